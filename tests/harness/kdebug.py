"""Writes kdebug records as XNU does, and plays raw files through `profilerd --replay`."""

import socket
import struct
import subprocess

import pytest

from harness import wire
from harness.client import Connection, Stream
from harness.machine import BUILD, PATIENCE_S, ROOT
from harness.promises import check_stream

RECORD = struct.Struct("<QQQQQQII8x")
TICKS_PER_US = 24
KERNEL_TASK = 100000
KERNEL = 0xfffffe0007000000

WAIT, RUN, UNINTERRUPTIBLE, TERMINATING, IDLE = 0x01, 0x04, 0x08, 0x10, 0x80
START, END = 1, 2
MAPPED, UNMAPPED, SHARED_CACHE = 0x1f050000, 0x1f050014, 0x1f050028


def outside_file(name):
    """Captures of real devices are other people's, and are kept beside the project."""
    for folder in ROOT.parents:
        if (path := folder / "shared/reference/kdebug-data" / name).exists():
            return path
    pytest.skip(f"needs the real capture {name}")


def words(data, count=4):
    return struct.unpack(f"<{count}Q", data.ljust(8 * count, b"\0")[:8 * count])


class Trace:
    """Each record is a microsecond after the last. `threads` maps a tid to its pid and name."""

    def __init__(self, threads=(), start_us=10**6):
        self.threads, self.us, self.records = dict(threads), start_us, []

    def add(self, tid, event, *args, cpu=0):
        self.us += 1
        self.records.append(RECORD.pack(self.us * TICKS_PER_US, *(*args, 0, 0, 0, 0)[:4], tid,
                                        event, cpu))
        return self.us * 1000

    def take(self):
        records, self.records = self.records, []
        return b"".join(records)

    def save(self, path, padded=True):
        head = struct.pack("<II16xQ256x", 0x55aa0200, len(self.threads), TICKS_PER_US * 10**6)
        head += b"".join(struct.pack("<Qi20s", tid, pid or 1, name.encode())
                         for tid, (pid, name) in self.threads.items())
        path.write_bytes(head + bytes(-len(head) % 4096 if padded else 0) + b"".join(self.records))
        return path

    def switch(self, outgoing, incoming, state=WAIT, cpu=0, priorities=(31, 31)):
        self.add(outgoing, 0x01400000, 0, incoming, *priorities, cpu=cpu)
        return self.add(incoming, 0x01400080, outgoing, 0, state, cpu=cpu)

    def wake(self, waker, tid, cpu=0, priority=31):
        return self.add(waker, 0x01400018, tid, priority, cpu=cpu)

    def call(self, tid, number, *args, cpu=0):
        self.add(tid, 0x040c0000 | number << 2 | START, *args, cpu=cpu)

    def new_thread(self, creator, tid, pid, name, for_exec=False):
        self.add(creator, 0x07000004, tid, pid, for_exec, pid)
        self.add(creator, 0x07010004, *words(name.encode()))

    def exec(self, tid, pid, name):
        self.add(tid, 0x07000008, pid)
        self.add(tid, 0x07010008, *words(name.encode()))

    def exit(self, tid, pid, status, incoming):
        self.add(tid, 0x04010004 | START, pid, status)
        self.add(tid, 0x07000010, pid, pid)
        self.switch(tid, incoming, WAIT | TERMINATING)
        self.add(incoming, 0x0700000c, tid)

    def lose(self):
        return self.add(0, 0x07020008)

    def _frames(self, tid, header, data, frames, flags, cpu):
        self.add(tid, header, flags, len(frames), cpu=cpu)
        for at in range(0, len(frames), 4):
            self.add(tid, data, *frames[at:at + 4], cpu=cpu)

    def sample(self, tid, pid, kernel=(), cpu=0, flags=0x01, more=(), queue=0):
        """The first block. `more` are further records in it."""
        self.add(tid, 0x25000000 | START, 0xd, 1, 0, flags, cpu=cpu)
        self.add(tid, 0x25010004, pid, tid, queue, 0xfffc0003, cpu=cpu)
        for record in more:
            self.add(tid, *record, cpu=cpu)
        if kernel:
            self._frames(tid, 0x25020014, 0x2502000c, [*kernel, 0], 0xd, cpu)
        return self.add(tid, 0x25000000 | END, 0xd, cpu=cpu)

    def wait_sample(self, tid, pid, kernel=(), cpu=0):
        self.add(tid, 0x25090004, cpu=cpu)
        self.sample(tid, pid, kernel, cpu, flags=0x11)

    def user_stack(self, tid, frames, link=0xbad, cpu=0, flags=0x5):
        self.add(tid, 0x25000000 | START, 0xd, 1, 0, 0, cpu=cpu)
        self._frames(tid, 0x25020018, 0x25020010, [*frames, link], flags, cpu)
        return self.add(tid, 0x25000000 | END, 0xd, cpu=cpu)

    def image(self, tid, uuid, address, path="", inode=77, event=MAPPED, file_system=0x1000004):
        text = path.encode()
        pieces = [words(text[at:]) for at in range(16, len(text), 32)]
        self.add(tid, 0x07010000 | START | (0 if pieces else END), event, 9, *words(text, 2))
        for piece in pieces:
            self.add(tid, 0x07010000 | (END if piece is pieces[-1] else 0), *piece)
        self.add(tid, event, *words(uuid, 2), address, file_system)
        self.add(tid, event + 4, inode, 9)

    def disk(self, tid, bits, *args):
        return self.add(tid, 0x03020000 | bits << 2, *args)


def replay(path, flags=wire.ALL, build=BUILD, **fields):
    """Returns the whole stream, after checking its promises."""
    ours, theirs = socket.socketpair()
    with theirs:
        daemon = subprocess.Popen([build / "bin/profilerd", "--replay", path], stdin=theirs,
                                  stderr=subprocess.PIPE, text=True)
    try:
        with Connection(ours) as connection:
            stream = Stream(connection, flags, **fields)
            stream.wait_for_end()
    finally:
        log = daemon.communicate(timeout=PATIENCE_S)[1]
    assert daemon.returncode == 0, log
    check_stream(stream.events, flags, stream.reply.cpus, stream.transport, dropped=stream.dropped)
    return stream
