"""A reader that stalls, a ring that wraps, a daemon that starves: nothing goes uncounted."""

import mmap
import re
from pathlib import Path

import pytest

from harness import wire
from harness.machine import CPUS, cpu_ns, need_tool, stolen_ns, wait_until, wait_until_asleep
from harness.wire import ALL, DETAILS, IDENTITY, IO, SAMPLES, SCHED, TEAMS, THREADS
from harness.workloads import build

SMALLEST = 1 << 16
IN_KERNEL, IN_RING = 1, 2


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


def marks(output):
    """The time and the number of switches at each `mark` step."""
    lines = [line.split() for line in output.splitlines() if line[0].isdigit()]
    return [(int(time), int(voluntary) + int(involuntary))
            for time, voluntary, involuntary in lines]


def switches_out(stream, thread, start=0, end=2**63):
    return [event for event in stream.of("thread_scheduled", previous_thread=thread)
            if start < event.time <= end and event.thread != thread]


def picture(stream):
    """What a reader knows at the end: each team's images, and each thread's name."""
    images, threads = {}, {}
    for event in stream.events:
        match event.event:
            case "team_added" | "team_exec":
                images[event.team] = set()
            case "team_removed":
                del images[event.team]
            case "image_added" if event.team:
                images[event.team].add(event.info.id)
            case "image_removed" if event.team:
                images[event.team].remove(event.image)
            case "thread_added" | "thread_renamed":
                threads[event.thread] = event.name
            case "thread_removed":
                del threads[event.thread]
        if event.event == "team_exec":
            threads[event.team] = event.thread_name
    return images, threads


def test_a_256_kib_ring_wraps_many_times_with_nothing_lost(daemon, spawn):
    bursts = 30
    process = spawn(build("activity"), "wait", "mark", *["ping_pong", 1000, "wait"] * bursts,
                    "mark", cpu=CPUS[0])
    process.reach_wait()
    stream = daemon.subscribe(TEAMS | THREADS | SCHED, pids=[process.pid], buffer_size=1 << 18,
                              latency_ms=5)
    process.send_line()
    output = process.read_line() + "\n"
    # The reader sets the pace, so that a busy machine cannot make it fall behind.
    for done in range(1, bursts + 1):
        process.read_line()
        wait_until(lambda: len(stream.of("team_removed")) == done)
        process.send_line()
    (start, before), (end, after) = marks(output + process.finish())

    stream.finish()
    starts = [batch.start for batch in stream.batches]
    assert sum(later < earlier for earlier, later in zip(starts, starts[1:])) >= 10
    assert stream.dropped == 0
    assert len(switches_out(stream, process.pid, start, end)) == after - before


@pytest.mark.parametrize("transport", ["ring", "socket"])
def test_a_stalled_reader_loses_only_its_own_events_and_is_repaired(daemon, spawn, transport,
                                                                    many_threads):
    process = spawn(build("activity"), "threads", 5, "wait", "ping_pong", 3000, "join", "threads",
                    700, "join", "fork", "exec", build("activity"), "threads", 3, "rename",
                    "renamed", "load", "libm.so.6", "wait", "nap", 20, "wait", cpu=CPUS[0])
    process.reach_wait()
    healthy = daemon.subscribe(ALL, pids=[process.pid], transport=transport)
    stalled = daemon.subscribe(ALL, pids=[process.pid], transport=transport, stalled=True,
                               buffer_size=SMALLEST)
    process.send_line()
    child = process.reach_wait()
    healthy.wait_for("thread_renamed", name="renamed")
    stalled.resume()
    stalled.wait_for("thread_added", name="renamed")
    process.send_line()
    process.read_line()

    healthy.finish()
    stalled.finish()
    assert not healthy.of("lost", place=IN_RING)
    assert sum(loss.count for loss in stalled.of("lost", place=IN_RING)) > 5000
    assert picture(stalled) == picture(healthy)
    assert len(picture(stalled)[1]) == 5 + 2 * stalled.reply.cpus and child in picture(stalled)[0]


@pytest.mark.parametrize("transport", ["ring", "socket"])
def test_what_is_delivered_and_dropped_adds_up(daemon, spawn, loop_device, transport):
    writes = 3000
    process = spawn("dd", "if=/dev/zero", f"of={loop_device.path}", "bs=4k", f"count={writes}",
                    "oflag=direct", "status=none", held=True)
    healthy = daemon.subscribe(IO, pids=[process.pid])
    stalled = daemon.subscribe(IO, pids=[process.pid], buffer_size=SMALLEST, stalled=True,
                               transport=transport)
    process.finish()

    def io_events(stream):
        return sum("request" in event for event in stream.finish().events)

    assert io_events(stalled) + stalled.dropped == io_events(healthy) >= 4 * writes
    assert stalled.dropped > writes and healthy.dropped == 0


def test_stacks_are_shed_first_and_the_life_cycle_last(daemon, spawn):
    process = spawn(build("activity"), "wait", "spin_deep", 300, "nap", 1000, "threads", 5, "wait")
    process.reach_wait()
    stream = daemon.subscribe(THREADS | SAMPLES | SCHED | DETAILS, pids=[process.pid],
                              buffer_size=SMALLEST, stalled=True)
    process.send_line()
    process.read_line()
    stream.finish()
    last = {event.event: index for index, event in enumerate(stream.events)}
    sleeps = [index for index, event in enumerate(stream.events)
              if event.get("previous_thread_state") == wire.WAITING]
    assert last["samples"] < sleeps[-1] and len(sleeps) < 1000
    flags = [event.flags for event in stream.of("lost", place=IN_RING)]
    assert flags[0] & SAMPLES and flags[-1] & SCHED and not any(each & THREADS for each in flags)
    assert len(stream.of("thread_added", team=process.pid)) == 6


def test_the_present_state_is_paced_to_fit_the_smallest_ring(daemon, spawn, many_threads):
    process = spawn(build("activity"), "threads", 3000, "wait", "mark", "nap", 50, "mark")
    process.reach_wait()
    stream = daemon.subscribe(IDENTITY | SCHED | DETAILS, pids=[process.pid], stalled=True,
                              buffer_size=SMALLEST)
    process.send_line()
    (start, before), (end, after) = marks(process.read_line() + "\n" + process.read_line())
    stream.resume()
    stream.finish()
    present_state = stream.events[:stream.events.index(stream.of("progress")[1], 1)]
    assert sum(event.event == "thread_added" and event.team == process.pid
               for event in present_state) == 3001
    assert len(switches_out(stream, process.pid, start, end)) == after - before


def test_a_starved_daemon_counts_every_sample_that_it_loses(daemon, spawn):
    process = spawn(build("activity"), "wait", *["spin_deep", 8000] * 4, "wait")
    process.reach_wait()
    stream = daemon.subscribe(SAMPLES | DETAILS, pids=[process.pid], stack_depth=4)
    before_ns = cpu_ns(process.pid) + stolen_ns()
    with daemon.frozen():
        process.send_line()
        process.read_line()
    stream.finish()
    assert stream.of("lost", place=IN_KERNEL, flags=SAMPLES)
    most_ms = (cpu_ns(process.pid) + stolen_ns() - before_ns) / 1e6
    assert 0.9 * 400 < len(stream.of("samples")) + stream.dropped < 1.1 * most_ms


def test_delivered_and_lost_equal_what_the_kernel_produced(daemon, spawn):
    """A thread makes a record each time that it leaves a CPU, takes one, and is woken."""
    process = spawn(build("activity"), "wait", "echo", 150_000, "wait", cpu=CPUS[0])
    partner = int(process.read_line().split()[1])
    process.send_line()
    echo = int(process.read_line().split()[1])

    def records():
        wait_until_asleep(echo)
        status = Path(f"/proc/{echo}/status").read_text()
        waits, preemptions = map(int, re.findall(r"voluntary_ctxt_switches:\s*(\d+)", status))
        return 3 * waits + 2 * preemptions

    before = records()
    connection = daemon.connect()
    size = connection.call("subscribe", flags=SCHED | DETAILS, pids=[echo],
                           buffer_size=1 << 27).buffer_size
    with daemon.frozen():
        process.send_line()
        assert process.read_line() == f"waiting {partner}"
    produced = records() - before
    connection.call("stop")

    # Decoding so many events would take long. Only real switches and wake-ups are records.
    lost, batch = 0, {}
    while not batch.get("end"):
        batch = connection.call("next_buffer", bytes_read=0)
        lost += batch.dropped
    with mmap.mmap(connection.descriptors[0], size, prot=mmap.PROT_READ) as ring:
        events, = wire.ring_pieces(ring, batch.start, batch.size)
    thread = re.escape(echo.to_bytes(4, "little"))
    switch = rb"(?<!\0\0\x04\0\x0e\0\0\0)\x0a.\x20\0.{8}(?:%b|.{4}%b)" % (thread, thread)
    wakeup = rb"\0\0\x08\0\x0d\0\0\0(?!\0\0\0\x80)"
    delivered = sum(len(re.findall(pattern, events, re.DOTALL)) for pattern in (switch, wakeup))
    assert lost > produced / 4
    # A wake-up that comes while the thread is still on its CPU is a record, but ends no wait.
    assert produced - 20 <= delivered + lost <= 1.002 * produced


def test_the_promises_hold_through_overload_and_after_it(daemon, spawn):
    hackbench = f"{need_tool('hackbench')} --pipe --groups {len(CPUS)} --loops 400 >/dev/null"
    script = f'{hackbench}; echo done; read line; exec {build("activity")} mark nap 50 mark wait'
    process = spawn("sh", "-c", script, held=True)
    stream = daemon.subscribe(ALL, pids=[process.pid], buffer_size=1 << 17, stalled=True)
    with daemon.frozen():
        process.release().read_line()
    wait_until(lambda: daemon.status().subscriptions[0].dropped)
    stream.resume()
    wait_until(lambda: len(stream.of("team_added")) == len(stream.of("team_removed")) + 2
               and stream.of("lost")
               and stream.of("progress")[-1].time > stream.of("lost")[-1].time)
    process.send_line()
    (start, before), (end, after) = marks(process.read_line() + "\n" + process.read_line())
    stream.finish()
    assert len(switches_out(stream, process.pid, start, end)) == after - before
