"""Benchmarks. Each file in cases/ is one, with a docstring and a function run(bench)."""
