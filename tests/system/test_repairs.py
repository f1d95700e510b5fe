"""The bridge catches up after the kernel's rings have overflowed, or a file was slow to open."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import wire
from harness.daemon import Daemon
from harness.machine import CPUS, wait_until
from harness.workloads import build

pytestmark = pytest.mark.sanitized
WHOLE, NO_FILE = 0, 4


def living_threads(stream):
    living = set()
    for event in stream.events:
        if event.event == "thread_added" and event.thread > 0:
            living.add(event.thread)
        elif event.event == "thread_removed":
            living.discard(event.thread)
    return living


def living_images(stream, team):
    images = {}
    for event in stream.events:
        if event.event == "team_exec" and event.team == team:
            images.clear()
        elif event.event == "image_added" and event.team == team:
            images[event.info.id] = event.info.text
        elif event.event == "image_removed":
            images.pop(event.image, None)
    return sorted(images.values())


def executable_mappings(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return [int(line.split("-")[0], 16) for line in lines
            if line.split()[1][2] == "x" and "[vsyscall]" not in line]


def test_tasks_and_images_are_found_again_after_their_records_were_lost(daemon, spawn,
                                                                        many_threads):
    activity = build("activity")
    churn = ["threads", 1000, "join"] * 8
    process = spawn(activity, "threads", 3, "wait", "join", *churn, "map_code", 5000, "exec",
                    activity, "threads", 5, "map_code", 7, "wait", cpu=CPUS[0])
    process.reach_wait()
    stream = daemon.subscribe(wire.IDENTITY | wire.DETAILS, pids=[process.pid])
    with daemon.frozen():
        process.send_line()
        process.read_line()

    threads = set(map(int, os.listdir(f"/proc/{process.pid}/task")))
    wait_until(lambda: stream.of("team_exec") and living_threads(stream) == threads, "the threads")
    wait_until(lambda: living_images(stream, process.pid) == executable_mappings(process.pid),
               "the images")
    assert len(threads) == 6 and len(stream.of("team_exec")) == 1
    assert stream.of("lost", flags=wire.TEAMS | wire.THREADS)


def test_a_file_that_will_not_open_holds_the_stream_only_briefly(daemon, spawn, tmp_path):
    program = shutil.copy(build("activity"), tmp_path / "unseen")
    process = spawn("sh", "-c", f"read line; exec {program} spin 60000")
    stream = daemon.subscribe(wire.IDENTITY | wire.SAMPLES | wire.DETAILS, pids=[process.pid])

    def samples_ending(end):
        return len([each for each in stream.of("sample_detail") if each.end == end])

    # Every file is opened by the monitor.
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        process.send_line()
        wait_until(lambda: samples_ending(NO_FILE) > 50, "samples without their file")
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
    whole_before = samples_ending(WHOLE)
    wait_until(lambda: samples_ending(WHOLE) > whole_before + 50, "whole stacks")
    files = [detail.file for image, detail in stream.with_details("image_added")
             if image.info.name == str(program)]
    assert [bool(file) for file in files] == [False, True]


def test_kernel_symbols_keep_their_time_when_others_listen_for_them_too(daemon, spawn):
    """A wrong time could hold back a CPU's mappings for good. A new daemon loads BPF programs."""
    process = spawn(build("activity"), "wait")
    with Daemon() as other:
        streams = [each.subscribe(wire.IMAGES | wire.DETAILS, pids=[process.pid])
                   for each in (daemon, other)]
        Daemon().close()
        for each, stream in zip((daemon, other), streams):
            assert len(stream.finish().of("kernel_symbol")) / 2 > each.status().late
