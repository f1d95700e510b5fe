"""Samples, switches and waits, against what the workload and the kernel count themselves."""

import os
import re
import signal
import sys

import pytest

from harness import wire
from harness.machine import CPUS, need_cpus
from harness.workloads import build


def test_a_75_25_split_is_reported_within_3_points(module_profctl):
    recording = module_profctl.record(build("split"), 2000)
    larger_ns, smaller_ns = map(int, recording.stdout.split())
    count = "SELECT count(*) FROM samples WHERE stack GLOB '*;main;{}*'"
    larger, smaller = (recording.value(count.format(name)) for name in ("larger", "smaller"))
    assert larger / (larger + smaller) == pytest.approx(0.75, abs=0.03)
    sampled_ns = (larger + smaller) * recording.value("SELECT interval_ns FROM recording")
    # The program's own clock leaves out what the host took, and its running time does not.
    run_ns = recording.value("SELECT run_ns FROM thread_stats")
    assert 0.9 * (larger_ns + smaller_ns) < sampled_ns < 1.1 * run_ns


@pytest.mark.parametrize("steps", [("nap", 500), ("ping_pong", 5000),
                                   ("spin_thread", 60, "spin", 60)],
                         ids=["sleeps", "pipes", "preemptions"])
def test_a_threads_switches_equal_its_own_counts(module_profctl, steps):
    recording = module_profctl.record("taskset", "-c", CPUS[0], build("activity"), "mark", *steps,
                                      "mark", options=["--flags", "sched"], witness=False)
    (start, *before), (end, *after) = (map(int, line.split())
                                       for line in recording.stdout.splitlines())
    [counts] = recording.query(f"""
        SELECT sum(previous_state = 6) AS blocks, sum(previous_state = 2) AS preemptions
        FROM switches WHERE time BETWEEN {start} AND {end}
        AND previous_tid = (SELECT pid FROM teams ORDER BY start_time)""")
    assert [counts.blocks, counts.preemptions] == [b - a for a, b in zip(before, after)]
    assert counts.blocks + counts.preemptions > 0


def test_short_sleeps_on_two_cpus_give_sane_durations(module_profctl):
    need_cpus(2)
    script = " ".join(f"taskset -c {cpu} {build('activity')} mark nap 1000 mark &"
                      for cpu in CPUS[:2])
    recording = module_profctl.record("sh", "-c", f"{script} wait")
    length = recording.value("SELECT end_time - start_time FROM recording")
    [waits] = recording.query("""
        SELECT count(*) AS count, min(end_time - start_time) AS shortest, min(tid) AS lowest_tid,
            max(end_time - start_time) AS longest FROM waits WHERE kind IN ('sleep', 'runnable')""")
    # A nap can be over before its thread has left the CPU. Each of the others is two waits.
    blocks = sorted(int(line.split()[1]) for line in recording.stdout.splitlines())
    assert waits.count >= 1.9 * (sum(blocks[2:]) - sum(blocks[:2])) > 1000 and waits.lowest_tid > 0
    assert 0 <= waits.shortest <= waits.longest < length
    assert recording.value("SELECT count(*) FROM waits WHERE kind = 'sleep' AND "
                           "waker_tid IS NOT NULL") == 0


# Before Linux 6.5, a sender leaves its packet to ksoftirqd if that happens to be awake.
KSOFTIRQD_TAKES_PACKETS = [*map(int, re.findall(r"\d+", os.uname().release))] < [6, 5]

BLOCKERS = """
import fcntl, os, socket, threading, time

def pipe():
    reader, writer = os.pipe()
    return f"pipe:[{os.fstat(reader).st_ino}]", lambda: os.read(reader, 1), \\
        lambda: os.write(writer, b"x")

def tcp():
    server = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(server.getsockname())
    accepted, _ = server.accept()
    ends = ["%s:%d" % end for end in (client.getsockname(), client.getpeername())]
    return "tcp socket " + " to ".join(ends), lambda: client.recv(1), lambda: accepted.send(b"x")

def eventfd():
    fd = os.eventfd(0)
    return "[eventfd]", lambda: os.read(fd, 8), lambda: os.eventfd_write(fd, 1)

def locked_file():
    holder, waiter = open("locked", "w"), open("locked")
    fcntl.flock(holder, fcntl.LOCK_EX)
    return os.path.realpath("locked"), lambda: fcntl.flock(waiter, fcntl.LOCK_EX), holder.close

for kind in pipe, tcp, eventfd, locked_file:
    name, block, release = kind()
    thread = threading.Thread(target=block)
    thread.start()
    # The first argument of the call that it is blocked in: a descriptor, if it is the right call.
    call = f"/proc/self/task/{thread.native_id}/syscall"
    while not 2 < int([*open(call).read().split(), "0"][1], 16) < 99:
        time.sleep(0.01)
    release()
    thread.join()
    print(kind.__name__, thread.native_id, os.getpid(), name)
"""


def test_waits_name_their_call_their_object_and_their_waker(module_profctl):
    recording = module_profctl.record(sys.executable, "-c", BLOCKERS, options=["--flags", "sched"])
    calls = {"pipe": "read", "tcp": "recvfrom", "eventfd": "read", "locked_file": "flock"}
    for line in recording.stdout.splitlines():
        kind, tid, waker, name = line.split(maxsplit=3)
        [wait] = recording.query(f"SELECT object, waker_tid FROM waits WHERE tid = {tid} AND "
                                 f"syscall = '{calls.pop(kind)}' AND kind = 'other'")
        assert wait.object == name
        if kind == "tcp" and KSOFTIRQD_TAKES_PACKETS and (wait.waker_tid or -1) < 0:
            continue
        assert wait.waker_tid == int(waker)
    assert not calls


@pytest.mark.parametrize("nice, priority", [(0, 10), (19, 1), (-20, 20), (1, 9), (-1, 11)])
def test_priorities_are_on_haikus_scale(shared_daemon, spawn, nice, priority):
    process = spawn(build("activity"), "nap", 5, held=True)
    os.setpriority(os.PRIO_PROCESS, process.pid, nice)
    stream = shared_daemon.subscribe(wire.THREADS | wire.SCHED, pids=[process.pid])
    process.finish()
    enqueues = stream.finish().of("thread_enqueued_in_run_queue", thread=process.pid)
    assert {event.priority for event in enqueues} == {priority}


@pytest.mark.parametrize("flags", ["samples", "sched", "io"])
def test_exit_codes_and_signals_are_recorded(module_profctl, flags):
    recording = module_profctl.record("sh", "-c", "sh -c 'exit 7'; sh -c 'kill -KILL $$'; exit 3",
                                      options=["--flags", flags], status=3)
    ends = recording.query("SELECT exit_status, signal FROM teams WHERE exit_status IS NOT NULL "
                           "ORDER BY end_time")
    assert [(row.exit_status, row.signal) for row in ends] == [
        (7, None), (128 + signal.SIGKILL, signal.SIGKILL), (3, None)]


def test_a_thread_that_was_stopped_before_the_start_is_found_waiting(shared_daemon, spawn):
    process = spawn("true", held=True)
    stream = shared_daemon.subscribe(wire.THREADS | wire.SCHED | wire.DETAILS, pids=[process.pid])
    process.finish()
    detail = stream.finish().of("thread_detail", thread=process.pid)[0]
    assert stream.of("wait_object_detail", object=detail.wait_object)[0].name == "stopped"
    assert stream.of("waker")[0].waker < 0
