"""What reports make of threads: which is the main one, whose name counts, and which are idle."""

import json

import pytest

from harness.kdebug import RUN, Trace
from harness.workloads import build

PID, MAIN = 50, 500
PSYNCH_MUTEXWAIT, PSYNCH_CVWAIT = 301, 305


@pytest.fixture
def trace():
    """As on macOS, no thread has its process's id. The oldest is not listed first."""
    return Trace({502: (PID, "app"), MAIN: (PID, "app"), 501: (PID, "app"), 50: (60, "other")})


def take_turns(trace, *turns):
    """Each turn is a tid and how many microseconds it runs."""
    previous = 50
    for tid, length_us in turns:
        trace.switch(previous, tid, RUN)
        trace.us += length_us
        previous = tid
    trace.switch(previous, 50, RUN)


def imported(profctl, trace):
    profctl.run("import", trace.save(profctl.directory / "trace"))
    return profctl.open("profile.db")


def test_on_macos_the_oldest_thread_is_the_main_one(lone_profctl, trace):
    take_turns(trace, (MAIN, 3000), (501, 2000), (502, 1000))
    recording = imported(lone_profctl, trace)

    [thread] = lone_profctl.json("why", recording, "--pid", PID).threads
    assert thread.tid == MAIN
    overview = lone_profctl.run("report", "--pid", PID).stdout
    assert f"app {MAIN}" in overview and "app (2 threads)" in overview
    assert f"why profile.db {MAIN}\n" in lone_profctl.run("report", "--view", "procs").stdout


def test_on_macos_an_exec_makes_a_new_main_thread(lone_profctl, trace):
    take_turns(trace, (MAIN, 3000))
    trace.new_thread(MAIN, 510, PID, "app", for_exec=True)
    trace.exec(510, PID, "cc")
    trace.new_thread(510, 511, PID, "cc")
    take_turns(trace, (511, 2000), (510, 1000))
    recording = imported(lone_profctl, trace)

    def main_tid(*options):
        return lone_profctl.json("why", recording, "--pid", PID, *options).threads[0].tid

    assert (main_tid("--until", "2ms"), main_tid()) == (MAIN, 510)


def test_why_takes_a_pid_unless_a_thread_has_that_id(lone_profctl, trace):
    take_turns(trace, (MAIN, 3000))
    recording = imported(lone_profctl, trace)
    assert [lone_profctl.json("why", recording, number).threads[0].pid for number in (60, 50)] == [
        60, 60]


def test_an_export_marks_the_main_thread_and_keeps_its_id(lone_profctl, trace):
    for tid in (MAIN, 501, 502):
        trace.sample(tid, PID)
        trace.user_stack(tid, [0x1000])
    text = lone_profctl.run("export", imported(lone_profctl, trace), "--pid", PID,
                            "--format", "firefox").stdout
    assert {thread["tid"]: thread["isMainThread"] for thread in json.loads(text)["threads"]
            if thread["pid"] == str(PID)} == {MAIN: True, 501: False, 502: False}


def test_a_process_has_the_latest_name_of_its_main_thread(profctl):
    recording = profctl.record(build("activity"), "rename", "parent", "fork", "rename", "child",
                               "spin", 20)
    assert [row.name for row in recording.query("SELECT name FROM teams ORDER BY start_time")] == [
        "parent", "child"]
    commands = profctl.json("report", recording, "--view", "procs", "--by", "command").groups
    assert {row.name for row in commands} == {"parent", "child"}


def test_other_threads_do_not_rename_their_process(profctl):
    recording = profctl.record(build("cached"), 100)
    assert recording.value("SELECT count(*) FROM threads WHERE name = 'worker'")
    assert recording.value("SELECT name FROM teams") == "cached"


def test_on_macos_a_wait_for_a_condition_is_idle_and_one_for_a_mutex_is_not(lone_profctl, trace):
    for tid, call in ((501, PSYNCH_CVWAIT), (502, PSYNCH_MUTEXWAIT)):
        trace.switch(MAIN, tid, RUN)
        trace.call(tid, call, 0x1000 + tid)
        trace.switch(tid, MAIN)
    take_turns(trace, (MAIN, 3000))
    waits = lone_profctl.json("report", imported(lone_profctl, trace), "--pid", PID).waits
    assert [wait.syscall for wait in waits if wait.kind == "futex"] == ["psynch_mutexwait"]


def test_live_rows_by_command_part_when_one_of_two_namesakes_is_renamed(profctl, spawn):
    pair = [spawn(build("activity"), "wait", "rename", "renamed", "wait") for _ in range(2)]
    for process in pair:
        process.read_line()
    stat = profctl.spawn("stat", "--json", "--by", "command", "--every", "50ms",
                         "--duration", "60s", "--pid", f"{pair[0].pid},{pair[1].pid}")
    assert json.loads(stat.read_line())["name"] == "activity"
    pair[0].send_line()
    pair[0].read_line()
    while json.loads(stat.read_line())["name"] != "renamed":
        pass
    assert "activity" in [json.loads(stat.read_line())["name"] for _ in range(3)]
