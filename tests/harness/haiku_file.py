"""Writes Haiku's recording files, and reads them by DebugAnalyzer's rules and state machine.

The layouts are spelled out here, apart from the project's structs.
"""

import struct
from collections import Counter, defaultdict

HEADER = struct.pack("<32sIIII", b"Haiku debug events", 1, 1, 0x33, 0)
RUNNING, READY, SUSPENDED, WAITING, EXITING = 1, 2, 5, 6, 7
SEMAPHORE, CONDITION, SNOOZE, SIGNAL, MUTEX = range(5)

# The number, the fixed part and the least size of each event that the analyzer accepts.
LAYOUTS = {
    "team_added": (2, "<iH", 9),
    "team_removed": (3, "<i", 4),
    "team_exec": (4, "<i32s", 40),
    "thread_added": (5, "<ii32s", 40),
    "thread_removed": (6, "<ii", 8),
    "scheduled": (10, "<qiiHH4xQ", 32),
    "enqueued": (11, "<qiB3x", 16),
    "dequeued": (12, "<qi4x", 16),
    "object": (13, "<I4xQQ", 32),
    "device_added": (14, "<i", 8),
    "device_removed": (15, "<i", 4),
    "request_scheduled": (16, "<qiii4xQqQBB6x", 56),
    "request_finished": (17, "<qi4xQi4xQ", 40),
    "operation_started": (18, "<qi4xQQqQB7x", 56),
    "operation_finished": (19, "<qi4xQQi4xQ", 48),
}
NAMES = {number: name for name, (number, _, _) in LAYOUTS.items()}


def event(name, *fields, tail=b"", cpu=0):
    number, layout, least = LAYOUTS[name]
    payload = (struct.pack(layout, *fields) + tail).ljust(least, b"\0")
    payload += bytes(-len(payload) % 4)
    return struct.pack("<BBH", number, cpu, len(payload)) + payload


def team_added(team, name, args=b""):
    return event("team_added", team, len(name) + 1, tail=name + b"\0" + args + b"\0")


def events_of(data):
    """Yields each event's name, CPU, fields and strings."""
    assert data[:40] == HEADER[:40]
    at = len(HEADER)
    while at < len(data):
        number, cpu, size = struct.unpack_from("<BBH", data, at)
        payload = data[at + 4:(at := at + 4 + size)]
        _, layout, least = LAYOUTS[NAMES[number]]
        assert len(payload) == size >= least and size % 4 == 0
        tail = payload[struct.calcsize(layout):]
        assert not tail or tail.endswith(b"\0")
        yield NAMES[number], cpu, struct.unpack_from(layout, payload), tail.split(b"\0")


class Analysis:
    """Fails on whatever the analyzer refuses, or would count wrongly.

    `ns` and `counts` are by thread, then by run, latency, preemption, wait or unspecified.
    """

    def __init__(self, data):
        self.teams, self.threads, self.devices, self.objects = {}, {}, {}, {}
        self.ns, self.counts = defaultdict(Counter), defaultdict(Counter)
        self.requests = []  # each finished one's device, thread, offset, length and direction
        self._states, self._cpus, self._pending, self._removed = {}, {}, {}, set()
        self._time = 0
        for name, cpu, fields, strings in events_of(data):
            if name in ("scheduled", "enqueued"):
                assert fields[0] >= self._time
                self._time = fields[0]
            getattr(self, f"_{name}")(cpu, strings, *fields)

    def _team_added(self, cpu, strings, team, args_offset):
        assert team not in self.teams and args_offset == len(strings[0]) + 1
        self.teams[team] = tuple(text.decode() for text in strings[:2])

    def _team_removed(self, cpu, strings, team):
        assert all(thread in self._removed for thread, (owner, _) in self.threads.items()
                   if owner == team)

    def _thread_added(self, cpu, strings, team, thread, name):
        assert team in self.teams and thread not in self.threads and name.endswith(b"\0")
        self.threads[thread] = (team, name.rstrip(b"\0").decode())
        self._states[thread] = ("unknown", 0)

    def _thread_removed(self, cpu, strings, team, thread):
        assert self.threads[thread][0] == team and thread not in self._cpus.values()
        self._removed.add(thread)
        del self._states[thread]

    def _object(self, cpu, strings, kind, key, referenced):
        self.objects[kind, key] = strings[0].decode()

    def _move(self, thread, state, charged=None):
        if charged:
            self.ns[thread][charged] += self._time - self._states[thread][1]
            self.counts[thread][charged] += 1
        self._states[thread] = (state, self._time)

    def _enqueued(self, cpu, strings, time, thread, priority):
        assert (priority == 0) == self.threads[thread][1].startswith("idle thread")
        state, since = self._states[thread]
        assert state in ("unknown", "running", "waiting", "stopped")
        if state == "running":
            self._states[thread] = ("still running", since)
        else:
            self._move(thread, "ready", {"waiting": "wait", "stopped": "unspecified"}.get(state))

    def _scheduled(self, cpu, strings, time, thread, previous, state, kind, key):
        assert self._cpus.get(cpu, thread) == previous
        if cpu in self._cpus:
            assert (self._states[previous][0] == "still running") == (state == READY)
            assert state != WAITING or kind in (SNOOZE, SIGNAL) or (kind, key) in self.objects
            self._move(previous, {READY: "preempted", WAITING: "waiting"}.get(state, "stopped"),
                       "run")
        self._cpus[cpu] = thread
        self._move(thread, "running", {"unknown": None, "ready": "latency",
                                       "preempted": "preemption"}[self._states[thread][0]])

    def _device_added(self, cpu, strings, device):
        self.devices[device] = strings[0].decode()

    def _request_scheduled(self, cpu, strings, time, device, team, thread, request, offset, length,
                           write, priority):
        assert request not in self._pending and self.threads[thread][0] == team
        self._pending[request] = [(self.devices[device], thread, offset, length, write)]

    def _operation_started(self, cpu, strings, time, device, request, operation, *place):
        self._pending[request].append("started")

    def _operation_finished(self, cpu, strings, time, device, request, operation, *result):
        self._pending[request].append("finished")

    def _request_finished(self, cpu, strings, time, device, request, status, transferred):
        description, *steps = self._pending.pop(request)
        assert steps == ["started", "finished"]
        self.requests.append(description)
