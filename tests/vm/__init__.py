"""Runs tests in QEMU guests: on other kernels and processors, and where they change the machine."""
