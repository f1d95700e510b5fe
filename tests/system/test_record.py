"""profctl record, start, stop, status and tail, as a user meets them."""

import contextlib
import json
import os
import pty
import shutil
import signal
import termios
from pathlib import Path

import pytest

from harness.background import Recorder
from harness.machine import NOBODY, need_root, wait_until
from harness.profctl import Profctl
from harness.workloads import build

SCHED = ["--flags", "sched"]


def test_a_command_is_recorded_from_its_exec_and_its_child_is_hidden(profctl):
    recording = profctl.record(build("activity"), "fork", "exec", "true")
    teams = recording.query("SELECT * FROM teams ORDER BY start_time")
    assert [team.name for team in teams] == ["activity", "activity", "true"]
    assert [team.exit_status for team in teams] == [0, None, 0]
    assert teams[1].parent_pid == teams[0].pid and teams[1].end_time == teams[2].start_time
    assert teams[0].start_time == recording.value("SELECT start_time FROM recording")
    assert teams[0].args.endswith("activity fork exec true")
    assert recording.stderr.startswith("Recorded ") and "No events lost" in recording.stderr


def test_switches_equal_the_threads_own_counts(profctl):
    recording = profctl.record(build("activity"), "mark", "nap", 300, "ping_pong", 30000, "mark",
                               options=SCHED)
    (start, *before), (end, *after) = (map(int, line.split())
                                       for line in recording.stdout.splitlines())
    [row] = recording.query(f"""
        SELECT sum(previous_state = 6) AS blocks, sum(previous_state = 2) AS preemptions
        FROM switches WHERE previous_tid = (SELECT min(pid) FROM teams WHERE parent_pid NOT IN
                                            (SELECT pid FROM teams))
        AND time BETWEEN {start} AND {end}""")
    assert row.blocks + row.preemptions == sum(after) - sum(before) > 1000
    assert abs(row.blocks - (after[0] - before[0])) <= row.blocks // 50


def test_a_recording_stands_alone(profctl, tmp_path):
    program = shutil.copy(build("activity"), tmp_path / "gone")
    recording = profctl.record(program, "spin", 100)
    os.unlink(program)
    assert sorted(path.name for path in tmp_path.iterdir()) == [recording.path.name]
    assert recording.path.stat().st_mode & 0o777 == 0o600
    assert recording.path.read_bytes()[18:20] == b"\1\1"  # SQLite's mark of a file without a log
    assert recording.value("SELECT count(*) FROM samples WHERE stack LIKE '%;main;spin%'") > 50


@pytest.mark.parametrize("script, status", [("exit 3", 3), ("kill -9 $$", 137)])
def test_the_commands_status_is_passed_on(profctl, script, status):
    recording = profctl.record("sh", "-c", f"echo out; {script}", status=status, options=SCHED)
    assert recording.stdout == "out\n"
    assert recording.value("SELECT exit_status FROM teams") == status


def test_the_command_inherits_nothing_of_profctls(profctl, spawn):
    script = "ls /proc/$$/fd; ulimit -n; exec grep -E 'SigBlk|SigIgn' /proc/self/status"
    assert profctl.record("sh", "-c", script, options=SCHED, witness=False).stdout == \
        spawn("sh", "-c", script).finish()


@pytest.mark.parametrize("arguments, status, message", [
    (["--", "no-such-program"], 127, "cannot run no-such-program"),
    (["--", "/etc/passwd"], 126, "Permission denied"),
    (["--pid", 2**31 - 2], 1, "2147483646"),
    (["make", "-j4"], 2, "put -- before it"),
    (["--flags", "shed"], 2, "there is no flag 'shed'"),
    (["--duration", "soon"], 2, "such as 250ms"),
    (["--pid", 1, "--cgroup", "/"], 2, "do not go together"),
    (["-o", "nowhere/a.db", "--", "touch", "ran"], 1, "nowhere/a.db"),
])
def test_a_mistake_is_named_and_loses_no_recording(profctl, tmp_path, arguments, status, message):
    (tmp_path / "profile.db").write_text("earlier")
    assert message in profctl.run("record", *arguments, status=status).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["profile.db"]
    assert (tmp_path / "profile.db").read_text() == "earlier"


def test_with_a_pid_the_command_only_sets_the_length(profctl, spawn):
    target = spawn("sleep", 60)
    recording = profctl.record("sleep", 0.2, options=["--pid", target.pid])
    assert recording.value("SELECT group_concat(DISTINCT pid) FROM teams") == str(target.pid)
    assert recording.value("SELECT end_time - start_time FROM recording") > 0.2e9


def test_duration_ends_the_recording_and_not_the_command(profctl):
    process = profctl.spawn("record", "--duration", "200ms", *SCHED, "--", "sh", "-c",
                            "read line; exit 5")
    wait_until(lambda: b"waiting for sh" in process.popen.stderr.readline())
    assert profctl.open("profile.db").value("SELECT finished FROM recording") == 1
    process.finish(status=5)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_command_and_finishes_the_file(profctl, number):
    process = profctl.spawn("record", *SCHED, "--", build("activity"), "wait", "sleep", 60000)
    process.read_line()
    process.popen.send_signal(number)
    process.finish(status=128 + number)
    assert profctl.open("profile.db").value("SELECT finished FROM recording") == 1


def test_a_terminal_gets_a_progress_line_below_the_commands_output(profctl):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    profctl.run("record", *SCHED, "--", "sleep", 1.2, stderr=theirs, env={"TERM": "xterm"},
                witness=False)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # at its end
        while piece := terminal.read(4096):
            shown += piece
    progress, _, summary = shown.decode().partition("\x1b[r")
    assert "\x1b[1;23r\x1b[24;1H\x1b[KRecording for " in progress and "Recorded " in summary


def test_start_and_stop_need_nothing_set_up(lone_profctl, spawn):
    need_root()
    assert lone_profctl.json("status") == {"running": False, "subscriptions": []}
    assert "no recording is running" in lone_profctl.run("stop", status=1).stderr
    target = spawn(build("activity"), "spin", 200, held=True)
    lone_profctl.run("start", "--flags", "sched,samples", "--pid", target.pid,
                     env={"A_SECRET": "1"})
    status = lone_profctl.json("status")
    try:
        assert Path(f"/proc/{status.pid}/environ").read_bytes() == b""
        [listed] = status.subscriptions
        assert (listed.name, listed.file) == ("profile", str(lone_profctl.directory / "profile.db"))
        assert "samples,sched" in lone_profctl.run("status").stdout
        target.finish()
    finally:
        summary = lone_profctl.run("stop").stderr
        os.kill(status.pid, signal.SIGTERM)
    assert "Wrote profile.db" in summary
    assert lone_profctl.open("profile.db").value("SELECT count(*) FROM samples") > 100


def test_several_recordings_are_told_apart_by_name(profctl, start, spawn):
    scope = ["--pid", spawn("sleep", 60).pid, *SCHED]
    first, second = start(*scope, name="first"), start(*scope, name="second")
    assert "already running" in profctl.run("start", "--name", "first", *scope, status=1).stderr
    assert "first, second" in profctl.run("stop", status=1).stderr
    assert "first, second" in profctl.run("stop", "third", status=1).stderr
    first.stop()
    assert not second.has_ended()
    profctl.run("stop")
    assert second.recording.value("SELECT finished FROM recording") == 1


def test_a_background_recording_outlasts_its_processes_until_its_duration(start, spawn):
    target = spawn("true", held=True)
    recorder = start("--pid", target.pid, *SCHED, "--duration", "700ms")
    target.finish()
    assert recorder.has_ended(timeout=30)
    [row] = recorder.recording.query("SELECT finished, end_time - start_time AS ns FROM recording")
    assert row.finished and row.ns >= 0.7e9


def test_an_ordinary_user_records_reads_and_stops(daemon, closing, spawn):
    home = daemon.directory / "home"
    (home / "bin").mkdir(parents=True)
    shutil.copy(daemon.build / "bin/profctl", home / "bin")
    program = shutil.copy(build("activity"), home)
    os.chown(home, NOBODY, NOBODY)
    profctl = closing(Profctl(home, daemon, home))
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    recording = profctl.record(program, "spin", 100, "sleep", 50, witness=False, **user)
    assert recording.path.stat().st_uid == NOBODY
    assert recording.value("SELECT count(*) FROM samples WHERE stack LIKE '%main;spin%'") > 50
    assert recording.value("SELECT stack FROM waits WHERE kind = 'sleep'").count(";usleep;") == 1
    assert recording.value("SELECT count(*) FROM waits WHERE stack GLOB '*_[[]k]*'") == 0

    target = spawn(program, "wait", **user)
    target.read_line()
    recorder = closing(Recorder(profctl, "--pid", target.pid, "--keep", "1m", **user))
    profctl.run("dump", "-o", "part.db", **user)
    assert "no recording of yours" in profctl.run("stop", status=1).stderr
    assert profctl.json("query", "flight", "SELECT uid FROM teams")[0].uid == NOBODY
    assert "Wrote flight.db" in recorder.stop(**user)
    assert profctl.open("part.db").value("SELECT group_concat(DISTINCT uid) FROM teams") == \
        str(NOBODY)


def tail(profctl, *arguments):
    output = profctl.run("tail", "--json", *arguments).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_tail_names_ids_and_frames(profctl):
    events = tail(profctl, "--", build("activity"), "rename", "busy", "spin", 50, "sleep", 50)
    assert (events[0]["event"], events[0]["team_name"]) == ("team_exec", "activity")
    assert (events[-1]["event"], events[-1]["exit_code"]) == ("team_removed", 0)
    assert [event["time"] for event in events] == sorted(event["time"] for event in events)
    assert any(event["event"] == "samples" and event["thread_name"] == "busy" and
               ";main;spin" in event["stack"] for event in events)
    assert any(event.get("previous_thread") == events[0]["team"] and
               event.get("wait_kind") == "sleep" for event in events)


def test_tail_shows_only_what_was_asked_for_and_as_text(profctl):
    name = b"a\x1b[2J\n\xff"
    command = ["--flags", "threads", "--", build("activity"), "rename", os.fsdecode(name)]
    assert [(event["event"], event.get("name")) for event in tail(profctl, *command)] == \
        [("thread_renamed", name.decode(errors="replace")), ("thread_removed", None)]
    lines = profctl.run("tail", *command).stdout.splitlines()
    assert len(lines) == 2 and "name=a\\x1b[2J" in lines[0] and "\x1b" not in "".join(lines)


def test_tail_prints_while_the_command_runs(profctl):
    process = profctl.spawn("tail", "--flags", "teams", "--", "sleep", 60)
    assert "team_exec" in process.read_line()
