"""The machine that tests/unit/fake_mac.c shows to the macOS back end."""

import mmap
import os
import struct
import time

import pytest

from harness.daemon import Daemon
from harness.kdebug import Trace
from harness.machine import BUILD

PROGRAM = "tests/unit/fake_mac"
KERNEL_FIELDS = ("owner capacity is_set_up is_enabled flags is_sampling action_count samplers "
                 "user_depth kernel_depth timer_count timer_period timer_action wait_threshold "
                 "wait_action records_read lacks_waits failing_call").split()
FILTER_OFFSET = 8 * len(KERNEL_FIELDS)
RUNNING, WAITING = 1, 3


class FakeMac:
    """mac["owner"] reads and sets the kernel's state."""

    def __init__(self, directory):
        self.directory = directory
        directory.mkdir()
        (directory / "records").touch()
        with open(directory / "kernel", "w+b") as file:
            file.truncate(FILTER_OFFSET + 8192)
            self._kernel = mmap.mmap(file.fileno(), 0)

    def __getitem__(self, field):
        return struct.unpack_from("<Q", self._kernel, 8 * KERNEL_FIELDS.index(field))[0]

    def __setitem__(self, field, value):
        struct.pack_into("<Q", self._kernel, 8 * KERNEL_FIELDS.index(field), value)

    @property
    def subclasses(self):
        bits = int.from_bytes(self._kernel[FILTER_OFFSET:], "little")
        return {subclass for subclass in range(bits.bit_length()) if bits >> subclass & 1}

    @property
    def is_released(self):
        return not any(self[field] for field in ("owner", "is_set_up", "is_enabled", "is_sampling",
                                                 "timer_action", "wait_action"))

    def start_daemon(self, build=BUILD):
        if not (build / PROGRAM).exists():
            pytest.skip("needs `make test-unit`")
        return Daemon(program=PROGRAM, build=build,
                      env={**os.environ, "FAKE_MAC": str(self.directory)})

    def _write(self, pid, kind, data):
        (self.directory / "new").write_bytes(data)
        (self.directory / "new").rename(self.directory / f"{pid}.{kind}")

    def set_process(self, pid, name, threads, parent=1, uid=501, args=(), regions=()):
        """`threads` are (tid, state, flags, name); `regions` (start, size, path, is executable)."""
        self._write(pid, "threads", b"".join(
            struct.pack("<3Q8i32s", tid, 7000, 9000, pid, state, 2, flags, 250, 47, 31, 63,
                        name.encode()) for tid, state, flags, name in threads))
        self._write(pid, "regions", b"".join(
            struct.pack("<iI4Q16x1024s?", pid, os.stat(path).st_dev, start, size, 0,
                        os.stat(path).st_ino, bytes(path), is_executable)
            for start, size, path, is_executable in regions))
        path = f"/bin/{name}\0".encode()
        self._write(pid, "arguments", struct.pack("<i", len(args)) + path + bytes(-len(path) % 8) +
                    "\0".join([*args, "SECRET=1", ""]).encode())
        self._write(pid, "process", struct.pack("<2i2Iq4QIi32s", pid, parent, uid, 20, pid, 24, 48,
                                                5, 1 << 20, 0x8, 1, name.encode()))

    def remove_process(self, pid):
        for path in self.directory.glob(f"{pid}.*"):
            path.unlink()

    @staticmethod
    def trace():
        return Trace(start_us=time.monotonic_ns() // 1000)

    def run(self, trace):
        time.sleep(max(trace.us / 1e6 - time.monotonic(), 0))
        with open(self.directory / "records", "ab", buffering=0) as file:
            file.write(trace.take())
