"""`profctl import` on files that are spelled out here, and on our own exports."""

import os
import random
import struct

import pytest

from harness.haiku_file import (CONDITION, EXITING, HEADER, MUTEX, READY, RUNNING, SNOOZE, WAITING,
                                Analysis, event, team_added)
from harness.workloads import build

pytestmark = pytest.mark.sanitized

IDLE, A = 1, 70
FOLDED = """\
app;main;parse;read_[k] 12
app;[truncated];libz.so+0x1f0 3
worker 1;main;f(int, char) 5
"""
STACKS = {("app", "main", "parse", "read_[k]"): 12, ("app", "[truncated]", "libz.so+0x1f0"): 3,
          ("worker 1", "main", "f(int, char)"): 5}


@pytest.fixture
def imported(lone_profctl):
    def run(data, *options, status=0):
        (lone_profctl.directory / "input").write_bytes(data.encode() if isinstance(data, str)
                                                       else data)
        recording = lone_profctl.open("profile.db")
        recording.stderr = lone_profctl.run("import", "input", *options, status=status).stderr
        return recording
    return run


def rows(recording, sql):
    return [tuple(row.values()) for row in recording.query(sql)]


def enqueue(time, thread, cpu=0):
    return event("enqueued", time, thread, 0 if thread == IDLE else 10, cpu=cpu)


def switch(time, thread, previous, state, kind=0, key=0, cpu=0):
    return event("scheduled", time, thread, previous, state, kind, key, cpu=cpu)


def opening(cpu_time=b""):
    return [HEADER, team_added(1, b"kernel_team"), team_added(A, b"app", b"/bin/app -v"),
            event("thread_added", 1, IDLE, b"idle thread 1", tail=cpu_time),
            event("thread_added", A, A, b"app", tail=cpu_time)]


def story(start=0):
    """A runs for 2,300 ns, waits 2,000 for a mutex, and is runnable for 600."""
    return [switch(start, IDLE, IDLE, RUNNING), enqueue(start + 100, A), enqueue(start + 150, IDLE),
            switch(start + 150, A, IDLE, READY),
            event("object", MUTEX, 0x10, 0, tail=b"big lock\0"),
            switch(start + 1150, IDLE, A, WAITING, MUTEX, 0x10), enqueue(start + 3150, A),
            enqueue(start + 3200, IDLE), switch(start + 3200, A, IDLE, READY),
            enqueue(start + 4200, A), switch(start + 4200, IDLE, A, READY),
            switch(start + 4700, A, IDLE, READY),
            switch(start + 5000, IDLE, A, WAITING, SNOOZE, 99)]


@pytest.mark.parametrize("start", [0, 7 * 10**9])
@pytest.mark.parametrize("cpu_time", [b"", struct.pack("<q", 5)], ids=["2009", "2024"])
def test_a_haiku_file_gives_the_analyzers_figures(imported, cpu_time, start):
    recording = imported(b"".join(opening(cpu_time) + story(start)))
    assert rows(recording, "SELECT tid, run_ns, runnable_ns, blocked_ns, blocks, preemptions "
                           "FROM thread_stats") == [(A, 2300, 600, 2000, 2, 1)]
    assert rows(recording, "SELECT start_time, kind, object FROM waits WHERE kind = 'futex'") == [
        (start + 1150, "futex", "big lock")]
    assert rows(recording, f"SELECT name, args FROM teams WHERE pid = {A}") == [
        ("app", "/bin/app -v")]


def test_haikus_order_of_exit_its_execs_and_its_requests_are_understood(imported):
    recording = imported(b"".join(opening() + [
        switch(1000, A, A, RUNNING), event("device_added", 1, tail=b"scsi\0"),
        event("request_finished", 1100, 1, 0xdead, 0, 512),
        event("request_scheduled", 1200, 1, A, A, 0xbeef, 4096, 8192, 1, 10),
        event("operation_started", 1300, 1, 0xbeef, 1, 4096, 8192, 1),
        event("object", CONDITION, 0x20, 0, tail=b"I/O request finished\0"),
        switch(1400, IDLE, A, WAITING, CONDITION, 0x20),
        event("operation_finished", 1800, 1, 0xbeef, 1, 0, 8192),
        event("request_finished", 1900, 1, 0xbeef, 0, 8192), enqueue(1900, A),
        event("dequeued", 1950, A), enqueue(1950, A), enqueue(2000, IDLE),
        switch(2000, A, IDLE, READY), event("team_exec", A, b"ls", tail=b"ls -l\0"),
        event("team_removed", A), event("thread_removed", 1, A), switch(2500, IDLE, A, EXITING),
        enqueue(3000, 99)]))
    assert rows(recording, "SELECT tid, pid, name, end_time FROM threads") == [
        (A, A, "ls", 2500), (99, 0, "unknown thread 99", None)]
    assert rows(recording, f"SELECT name, end_time FROM teams WHERE pid = {A}") == [
        ("app", 2000), ("ls", 2500)]
    assert rows(recording, f"SELECT kind, start_time, end_time FROM waits WHERE tid = {A}") == [
        ("io", 1400, 1900), ("runnable", 1900, 2000)]
    assert rows(recording, "SELECT start_time, end_time, device, tid, write, offset, length "
                           "FROM io_requests") == [(1300, 1900, "scsi", A, 1, 4096, 8192)]


def test_each_cpu_gets_its_opening_switch_although_haiku_numbers_them_alike(imported):
    recording = imported(b"".join(opening() + [
        switch(10, A, A, RUNNING, cpu=1), switch(10, IDLE, IDLE, RUNNING, cpu=1),
        switch(90, 5, A, WAITING, SNOOZE, cpu=0)]))
    recording.profctl.run("export", recording, "--format", "haiku", "-o", "again")
    assert Analysis((recording.profctl.directory / "again").read_bytes()).ns[A] == {"run": 80}


def test_an_id_that_is_used_again_makes_two_threads_also_in_exports(imported):
    def life(time, name):
        return [team_added(9, name), event("thread_added", 9, 9, name), enqueue(time, 9),
                enqueue(time, IDLE), switch(time, 9, IDLE, READY), event("team_removed", 9),
                event("thread_removed", 1, 9), switch(time + 50, IDLE, 9, EXITING)]

    recording = imported(b"".join(opening() + [switch(0, IDLE, IDLE, RUNNING)]
                                  + life(100, b"first") + life(200, b"second")))
    recording.profctl.run("export", recording, "--format", "haiku", "-o", "again")
    threads = Analysis((recording.profctl.directory / "again").read_bytes()).threads
    assert (threads[9], threads[10000009]) == ((9, "first"), (10000009, "second"))


@pytest.mark.parametrize("missing", [1, 20, 34])
def test_a_haiku_file_that_is_cut_short_gives_what_it_holds_and_says_so(imported, missing):
    recording = imported(b"".join(opening() + story())[:-missing])
    assert "cut short" in recording.stderr
    assert "cut short" in recording.profctl.run("report", recording).stderr
    assert recording.value(f"SELECT run_ns FROM thread_stats WHERE tid = {A}") == 2000


def test_every_view_and_format_takes_a_file_whose_events_make_no_sense(imported):
    chance = random.Random(os.environ.get("TEST_SEED", 6))
    events = story() + [event("thread_removed", 1, A), event("team_removed", A), *opening()[1:],
                        event("team_exec", A, b"ls"), switch(9000, 5, A, EXITING, cpu=3)]
    recording = imported(b"".join(opening() + chance.choices(events, k=500)))
    for view in ["sched", "offcpu", "wall", "io", "procs"]:
        recording.profctl.run("report", recording, "--view", view)
    for format in ["folded", "pprof", "firefox", "perfetto", "callgrind", "sqlite", "haiku"]:
        recording.profctl.run("export", recording, "--format", format, "--view", "wall",
                              "-o", "out")
    assert Analysis((recording.profctl.directory / "out").read_bytes()).ns


def test_a_recording_keeps_its_times_through_a_haiku_file(profctl):
    recording = profctl.record(build("activity"), "ping_pong", 200, "nap", 10, witness=False)
    profctl.run("export", recording, "--format", "haiku", "-o", "sched")
    profctl.run("import", "sched")
    sql = "SELECT tid, name, run_ns, blocked_ns, blocks, preemptions FROM thread_stats ORDER BY tid"
    assert profctl.open("profile.db").query(sql) == recording.query(sql)


@pytest.mark.parametrize("text", [
    FOLDED, FOLDED.replace("\n", "\r\n"), FOLDED.replace("\n", "\r"), "\ufeff" + FOLDED,
    FOLDED.rstrip(), "\n" + FOLDED.replace("\n", " \t\n\n"), FOLDED.replace(";", " ; "),
    FOLDED.replace(" 12", "\t12.0"), "# made in 2026\n" + FOLDED + "app;unused 0\n",
    FOLDED.replace(" 12", " 5") + "app;main;parse;read_[k] 7\n",
], ids=["plain", "crlf", "cr", "bom", "unended", "blanks", "spaced", "tab", "comment", "repeated"])
def test_folded_text_is_read_as_people_save_it(imported, text):
    assert imported(text).stacks() == STACKS


def test_the_reports_work_on_folded_text(imported):
    recording = imported(FOLDED, "--interval", "10ms")
    assert recording.value("SELECT count(*) FROM samples") == 20
    assert "200 ms" in recording.profctl.run("report", recording, "--view", "cpu").stdout
    assert "main" in recording.profctl.run("report", recording).stdout


def test_huge_weights_cost_nothing_and_stay_exact(imported):
    recording = imported("app;f 900000000000\napp;g 1\napp 2\n", "--interval", "1ns")
    assert recording.stacks() == {("app", "f"): 900000000000, ("app", "g"): 1, ("app",): 2}
    assert "use --format pprof" in recording.profctl.run(
        "export", recording, "--format", "perfetto", "-o", "out", status=1).stderr
    assert not (recording.profctl.directory / "out").exists()


def test_folded_text_that_is_cut_short_gives_its_whole_lines(imported):
    recording = imported(FOLDED + "app;main;pa")
    assert "cut short in line 4" in recording.stderr
    assert recording.stacks() == STACKS


def test_a_file_that_is_refused_gets_the_reason_and_replaces_nothing(imported):
    recording = imported(FOLDED)
    for data, reason in [
            ("a;b 1\na;c\na;d 2\n", "line 2: 'a;c' is not a whole number"),
            ("a;b 1.5\n", "'1.5' is not a whole number"),
            ("a;b -1\n", "'-1' is not a whole number"),
            ("a;b 99999999999999999999999\n", "--interval"),
            ("a;" + "b" * 70000 + " 1\n", "64 KiB"),
            ("\n\n", "holds no samples"),
            (FOLDED.encode("utf-16"), "UTF-16"),
            (b"\x7fELF\0\0", "not a Haiku recording"),
            (HEADER[:40], "inside its header"),
            (HEADER, "holds no events"),
            (HEADER[:32] + struct.pack("<IIII", 2, 1, 0, 0), "version 2"),
            (HEADER[:32] + struct.pack(">IIII", 1, 1, 0, 0), "big-endian")]:
        assert reason in imported(data, status=1).stderr
    assert recording.stacks() == STACKS
    assert not (recording.profctl.directory / "profile.db.old").exists()
