"""The stream checker and the ring decoder must object to each fault that they exist to find."""

import struct

import pytest

from harness import wire
from harness.promises import BrokenPromise, check_stream
from harness.wire import EXITING, READY, RUNNING, SNOOZE, WAITING, Event, WireError

IDLE, OTHER_IDLE, A, B, MUTEX = -1, -3, 100, 101, 4
KERNEL_ADDRESS = 0xffff888000001000


def event(event_name, /, cpu=0, **fields):
    return Event(event=event_name, cpu=cpu, **fields)


def team(number):
    return event("team_added", team=number)


def thread(number, team=A, name="worker"):
    return event("thread_added", team=team, thread=number, name=name)


def image(number, start, team=A):
    return event("image_added", team=team, info=Event(id=number, text=start, text_size=0x1000))


def sample(thread, *frames):
    return event("samples", thread=thread, samples=list(frames))


def enqueue(thread, priority=None, time=50):
    usual = 10 if thread > 0 else 0
    return event("thread_enqueued_in_run_queue", time=time, thread=thread,
                 priority=usual if priority is None else priority)


def switch(incoming, outgoing, state, cpu=0, wait=(SNOOZE, 0), time=50):
    return event("thread_scheduled", cpu, time=time, thread=incoming, previous_thread=outgoing,
                 previous_thread_state=state, previous_thread_wait_object_type=wait[0],
                 previous_thread_wait_object=wait[1])


def io(step, request=1, scheduler=1):
    return event("io_" + step, time=50, scheduler=scheduler, team=A, thread=A, request=request)


# A runs on CPU 0, and CPU 1 is idle.
PRESENT = [team(0), team(A), image(1, 0x1000), thread(IDLE, 0, "idle thread 1"),
           thread(OTHER_IDLE, 0, "idle thread 2"), thread(A), thread(B), switch(A, A, RUNNING),
           switch(OTHER_IDLE, OTHER_IDLE, RUNNING, cpu=1), event("io_scheduler_added", scheduler=1)]
A_BLOCKS = switch(IDLE, A, WAITING)
PROGRESS = event("progress", time=50)


def check(events, flags=wire.HAIKU, **options):
    check_stream(events, flags, cpus=2, **options)


def test_a_stream_that_keeps_the_promises_passes():
    check([*PRESENT, sample(A, 0x1800), io("request_scheduled"), io("operation_started"),
           event("wait_object_info", type=MUTEX, object=7),
           switch(IDLE, A, WAITING, wait=(MUTEX, 7)),
           io("operation_finished"), io("request_finished"), enqueue(A), enqueue(IDLE),
           switch(A, IDLE, READY), enqueue(B), enqueue(A), switch(B, A, READY),
           event("thread_removed_from_run_queue", time=50, thread=A), enqueue(A, 15),
           switch(A, B, EXITING), event("thread_removed", team=A, thread=B), thread(B),
           event("team_exec", team=A), image(2, 0x1000), sample(A, 0x1800)])


@pytest.mark.parametrize("promise, events", [
    ("team is announced first", [thread(7, team=7)]),
    ("team is announced first", [image(2, 0x1000, team=7)]),
    ("team is announced once", [team(A)]),
    ("team is removed after its threads", [event("team_removed", team=A)]),
    ("thread is announced first", [sample(7)]),
    ("thread is announced first", [enqueue(7)]),
    ("thread is announced first", [switch(7, A, WAITING)]),
    ("thread is announced first", [event("thread_removed", team=A, thread=B), enqueue(B)]),
    ("thread is announced first", [Event(io("request_scheduled"), thread=7)]),
    ("thread is announced once", [thread(B)]),
    ("removed after its last switch", [event("thread_removed", team=A, thread=A)]),
    ("before a sample in it", [sample(A, 0x5800), image(2, 0x5000)]),
    ("before anything is mapped over it", [image(2, 0x1800)]),
    ("image is announced first", [event("image_removed", team=A, image=2)]),
    ("device is announced before", [io("request_scheduled", scheduler=2)]),
    ("request is scheduled before", [io("request_finished")]),
    ("different keys", [io("request_scheduled"), io("request_scheduled")]),
    ("times never decrease", [enqueue(B, time=49)]),
    ("stand-ins alone are in team 0", [thread(7, team=0)]),
    ("stand-ins alone are in team 0", [thread(-2)]),
    ("kernel images are team 0's", [image(2, KERNEL_ADDRESS)]),
    ("called `idle thread N`", [thread(-5, 0, "swapper")]),
    ("keeps to its CPU", [switch(OTHER_IDLE, A, WAITING)]),
    ("enqueued just before", [switch(B, A, READY)]),
    ("enqueued just before", [enqueue(A), enqueue(B), switch(B, A, READY)]),
    ("enqueued just before", [enqueue(A), A_BLOCKS]),
    ("exactly one enqueue", [A_BLOCKS, enqueue(IDLE), switch(A, IDLE, READY)]),
    ("exactly one enqueue", [A_BLOCKS, enqueue(A), enqueue(A)]),
    ("last seen to take it", [switch(IDLE, B, WAITING)]),
    ("one CPU at a time", [enqueue(OTHER_IDLE), switch(A, OTHER_IDLE, READY, cpu=1)]),
    ("described before", [switch(IDLE, A, WAITING, wait=(MUTEX, 7))]),
    ("Haiku's scale", [enqueue(B, priority=0)]),
    ("Haiku's scale", [enqueue(B, priority=139)]),
    ("idle CPUs yield no samples", [sample(OTHER_IDLE)]),
    ("never kernel addresses", [io("request_scheduled", request=KERNEL_ADDRESS)]),
    ("never kernel addresses", [event("wait_object_info", type=MUTEX, object=KERNEL_ADDRESS)]),
    ("only events that were asked for", [PROGRESS]),
    ("CPU exists", [Event(sample(A), cpu=2)]),
])
def test_a_broken_promise_is_found(promise, events):
    with pytest.raises(BrokenPromise, match=promise):
        check(PRESENT + events)


@pytest.mark.parametrize("promise, events", [
    ("opens the stream", [switch(A, A, RUNNING)]),
    ("present state comes first", [PROGRESS, PROGRESS, A_BLOCKS]),
    ("present state comes first", [PROGRESS, event("sample_detail"), sample(A)]),
    ("has its detail record", [PROGRESS, PROGRESS, sample(A)]),
    ("just before its event", [PROGRESS, PROGRESS, event("sample_detail"), PROGRESS]),
    ("disappears uncounted", [PROGRESS, PROGRESS, event("lost", count=2)]),
])
def test_a_broken_promise_about_records_is_found(promise, events):
    with pytest.raises(BrokenPromise, match=promise):
        check(events, wire.DETAILS | wire.SAMPLES | wire.SCHED, dropped=3)


def test_times_from_another_clock_are_found():
    with pytest.raises(BrokenPromise, match="CLOCK_MONOTONIC"):
        check(PRESENT, times=(0, 49))


def framed(number, payload):
    return struct.pack("<BBH", number, 1, len(payload)) + payload


def test_a_wrapped_ring_is_read_up_to_the_marker_and_then_from_the_start():
    older, newer = framed(3, struct.pack("<i", 7)), framed(2, b"\x08\0\0\0\x03\0sh\0sh -\0\0\0")
    ring = bytes(16) + newer + older + b"\x01\xff\xff\xff"
    pieces = wire.ring_pieces(ring, start=len(newer), size=len(ring) - 16)
    assert [decoded for piece in pieces for decoded in wire.decode_piece(piece)] == [
        event("team_removed", 1, team=7),
        event("team_added", 1, team=8, args_offset=3, name="sh", args="sh -")]


@pytest.mark.parametrize("fault, data", [
    ("padding", framed(11, bytes(15) + b"\1")),
    ("padded with zeros", framed(5, bytes(8) + b"name\0stale".ljust(32, b"\0"))),
    ("padded with zeros", framed(5, bytes(8) + b"x" * 32)),
    ("padded with zeros", framed(14, bytes(4) + b"vda\0\0\0\0\1")),
    ("args_offset", framed(2, b"\x08\0\0\0\x02\0sh\0sh -\0\0\0")),
    ("has 8 bytes", framed(14, bytes(4) + b"vda\0")),
    ("has 12 bytes", framed(11, bytes(12))),
    ("has size 6", framed(3, bytes(6))),
    ("has size 8", framed(8, bytes(8))[:-4]),
    ("unknown", framed(20, bytes(4))),
])
def test_a_malformed_event_is_found(fault, data):
    with pytest.raises(WireError, match=fault):
        list(wire.decode_piece(data))
