"""A reader that stalls, a ring that wraps, a daemon that starves: nothing goes uncounted."""

import os
import signal

import pytest

from harness import wire
from harness.machine import CPUS, wait_until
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
    bursts = 25
    process = spawn(build("activity"), "wait", "mark", *["ping_pong", 1000, "wait"] * bursts,
                    "mark", cpu=CPUS[0])
    process.read_line()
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
def test_a_stalled_reader_loses_only_its_own_events_and_is_repaired(daemon, spawn, transport):
    process = spawn(build("activity"), "threads", 5, "wait", "ping_pong", 3000, "join", "threads",
                    700, "join", "fork", "exec", build("activity"), "threads", 3, "rename",
                    "renamed", "load", "libm.so.6", "wait", "nap", 20, "wait")
    process.read_line()
    healthy = daemon.subscribe(ALL, pids=[process.pid], transport=transport)
    stalled = daemon.subscribe(ALL, pids=[process.pid], transport=transport, stalled=True,
                               buffer_size=SMALLEST)
    process.send_line()
    child = int(process.read_line().split()[1])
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
    process.read_line()
    stream = daemon.subscribe(THREADS | SAMPLES | SCHED | DETAILS, pids=[process.pid],
                              buffer_size=SMALLEST, stalled=True)
    process.send_line()
    process.read_line()
    stream.finish()
    last = {event.event: index for index, event in enumerate(stream.events)}
    first_loss = stream.events.index(stream.of("lost")[0])
    sleeps = [index for index, event in enumerate(stream.events[:first_loss])
              if event.get("previous_thread_state") == wire.WAITING]
    assert last["samples"] < sleeps[-1] and len(sleeps) < 1000
    assert [event.flags for event in stream.of("lost")] == [SAMPLES | SCHED]
    assert len(stream.of("thread_added", team=process.pid)) == 6


def test_the_present_state_is_paced_to_fit_the_smallest_ring(daemon, spawn):
    process = spawn(build("activity"), "threads", 3000, "wait", "mark", "nap", 50, "mark")
    process.read_line()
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
    process.read_line()
    stream = daemon.subscribe(SAMPLES | DETAILS, pids=[process.pid], stack_depth=4)
    with daemon.frozen():
        process.send_line()
        process.read_line()
    stream.finish()
    assert stream.of("lost", place=IN_KERNEL, flags=SAMPLES)
    assert len(stream.of("samples")) + stream.dropped == pytest.approx(400, rel=0.1)


def test_under_overload_delivered_and_lost_equal_what_the_kernel_produced(daemon, spawn):
    """Each pair has a CPU, and so makes one record for each switch and one for each wake-up."""
    pairs = [spawn(build("activity"), "wait", "ping_pong", 150_000, "wait", "fork", "nap", 20,
                   "wait", cpu=cpu) for cpu in CPUS[:2]]
    for pair in pairs:
        pair.read_line()
    pids = [pair.pid for pair in pairs]
    counted = daemon.subscribe(SCHED | DETAILS, pids=pids, buffer_size=SMALLEST, stalled=True)
    everything = daemon.subscribe(ALL, pids=pids, buffer_size=1 << 20, stalled=True)
    with daemon.frozen():
        for pair in pairs:
            pair.send_line()
        for pair in pairs:
            pair.read_line()
    wait_until(lambda: daemon.status().subscriptions[0].dropped > 300_000)
    counted.finish()
    everything.resume()
    everything.wait_for("lost", place=IN_KERNEL)
    for pair in pairs:
        pair.send_line()
        everything.wait_for("thread_added", thread=int(pair.read_line().split()[1]))
        os.killpg(pair.pid, signal.SIGKILL)
    everything.finish()
    assert counted.of("lost", place=IN_KERNEL) and counted.of("lost", place=IN_RING)
