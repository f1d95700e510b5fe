"""Retention, dumps, triggers, and the faults that a recorder has to survive."""

import os
import signal
import time
from datetime import datetime

import pytest

from harness.background import NOISY_COMMANDS
from harness.daemon import Daemon
from harness.machine import CPUS, output_of, wait_until
from harness.workloads import build

SCHED = ["--flags", "sched"]
SPAN = "SELECT start_time AS start, end_time AS end, finished, failure FROM recording"


def span(recording):
    [row] = recording.query(SPAN, "--until", "1000d")  # With --until, it does not wait for now.
    return row


@pytest.fixture
def shifted_clock(tmp_path):
    """Returns the environment, and a file that holds the shift in seconds."""
    file = tmp_path / "shift"
    file.write_text("0")
    library = build("shifted_clock", "-shared", "-fPIC")
    return {"LD_PRELOAD": str(library), "CLOCK_SHIFT_FILE": str(file)}, file


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    output_of("mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk)
    yield disk
    output_of("umount", "--lazy", disk)


@pytest.mark.sanitized
def test_old_events_and_their_names_expire_while_states_carry_over(profctl, start, spawn):
    target = spawn("sh", "-c", "$0 spin 100 rename a-secret; exec $0 wait nap 99999",
                   build("activity"), held=True)
    recorder = start("--pid", target.pid, "--keep", "1s")
    target.release().reach_wait()
    blocked_at = time.monotonic_ns()
    wait_until(lambda: span(recorder.recording).start > blocked_at + 0.6e9, "the start to expire")

    [wait] = profctl.json("query", "flight", "SELECT * FROM waits")
    assert wait.syscall == "read" and "wait_for_line" in wait.stack and wait.unfinished
    assert 1e9 <= wait.end_time - wait.start_time < 4e9
    target.send_line()
    sent_at = time.monotonic_ns()
    profctl.run("dump", "--last", "500ms", "-o", "last.db")
    last = span(profctl.open("last.db"))
    assert last.finished and last.end - last.start == 0.5e9 and last.end >= sent_at
    recorder.stop()
    assert recorder.recording.value("SELECT group_concat(name) FROM threads") == "activity"


def test_no_event_is_lost_or_doubled_between_segments(start, spawn):
    target = spawn(build("activity"), "pin", "mark", "ping_pong", 60000, "mark", held=True)
    recorder = start("--pid", target.pid, *SCHED, "--max-size", "1M")
    (begin, *before), (end, *after) = (map(int, line.split())
                                       for line in target.finish().splitlines())
    recorder.stop()
    segments = output_of("sqlite3", recorder.path, "SELECT count(DISTINCT segment) FROM chunks")
    assert int(segments) > 1
    assert recorder.recording.value(f"""SELECT count(*) FROM switches
        WHERE previous_tid = {target.pid} AND time BETWEEN {begin} AND {end}""") == \
        sum(after) - sum(before)
    [row] = recorder.recording.query(f"""
        SELECT blocks + preemptions AS counted,
            (SELECT count(*) FROM switches
             WHERE previous_tid = t.tid AND previous_state != 7) AS seen
        FROM thread_stats t WHERE tid = {target.pid}""")
    assert row.counted == row.seen


def test_max_size_holds_with_the_log_while_others_read(profctl, start, spawn):
    recorder = start("--pid", spawn(*NOISY_COMMANDS).pid, *SCHED, "--max-size", "1M")
    first, sizes = span(recorder.recording).start, []

    def has_expired_for_a_while():
        sizes.append(recorder.bytes_on_disk())
        row = span(recorder.recording)
        return row.start - first > row.end - row.start

    wait_until(has_expired_for_a_while)
    assert recorder.recording.value("SELECT count(*) FROM teams") > 50
    assert 0.8 * 2**20 < max(sizes) <= 1.1 * 2**20
    assert "at least 1M" in profctl.run("start", "--max-size", "1023K", status=2).stderr


def test_a_killed_recorder_loses_at_most_two_seconds_and_is_continued(profctl, start, spawn):
    target = spawn(build("activity"), "nap", 10**9)
    options = ["--pid", target.pid, *SCHED, "--keep", "1h"]
    recorder = start(*options)
    time.sleep(2.2)
    killed_at = time.monotonic_ns()
    recorder.send(signal.SIGKILL)
    result = profctl.run("query", recorder.path, "--csv", "SELECT max(time) FROM switches")
    assert "is unfinished: its recorder was killed" in result.stderr
    assert killed_at - int(result.stdout.split()[1]) < 2e9

    before = span(recorder.recording)
    start(*options).stop()
    [gap] = recorder.recording.query("SELECT * FROM losses")
    assert (gap.place, gap.start_time) == ("gap", before.end) and gap.end_time > killed_at
    after = span(recorder.recording)
    assert after.start == before.start and after.finished
    life = recorder.recording.value(
        "SELECT sum(run_ns + runnable_ns + blocked_ns) FROM thread_stats")
    assert life == pytest.approx(after.end - after.start - (gap.end_time - gap.start_time), abs=2e7)


def test_after_a_reboot_times_go_on_by_the_wall_clock(start, sleeper, shifted_clock):
    environment, shift = shifted_clock
    options = ["--pid", sleeper.pid, *SCHED, "--keep", "1d"]
    start(*options).stop()
    # To the recorder, an hour that the monotonic clock did not count is a reboot.
    shift.write_text("3600")
    recorder = start(*options, env=environment)
    recorder.stop()
    [gap] = recorder.recording.query(
        "SELECT end_time - start_time AS ns, wall_time(end_time) AS wall FROM losses")
    assert gap.ns == pytest.approx(3600e9, abs=60e9)
    assert datetime.fromisoformat(gap.wall).timestamp() == pytest.approx(time.time() + 3600, abs=60)


def test_a_step_of_the_wall_clock_is_recorded_and_expires_nothing(start, spawn, shifted_clock):
    environment, shift = shifted_clock
    target = spawn(build("activity"), "nap", 10**9)
    recorder = start("--pid", target.pid, *SCHED, "--keep", "1m", env=environment)
    first = span(recorder.recording).start
    shift.write_text("86400")
    stepped_at = time.monotonic_ns()
    wait_until(lambda: span(recorder.recording).end > stepped_at + 0.5e9)
    recorder.stop()
    [row] = recorder.recording.query("""SELECT start_time, end_time - start_time AS ns,
        wall_time(start_time) AS a, wall_time(end_time) AS b FROM recording""")
    assert row.start_time == first
    assert (datetime.fromisoformat(row.b) - datetime.fromisoformat(row.a)).total_seconds() == \
        pytest.approx(86400 + row.ns / 1e9, abs=0.01)


def test_when_the_daemon_dies_a_foreground_recorder_finishes_and_fails(profctl):
    process = profctl.spawn("record", *SCHED, "--", build("activity"), "wait")
    pid = int(process.read_line().split()[1])
    profctl.run("query", "profile.db", "SELECT 1")
    profctl.daemon.kill()
    assert process.popen.wait() == 1
    os.kill(pid, 0)
    assert "closed the connection" in process.communicate()[1]
    row = span(profctl.open("profile.db"))
    assert row.finished and "closed the connection" in row.failure


def test_when_the_daemon_dies_a_background_recorder_records_the_gap(profctl, start, sleeper):
    recorder = start("--pid", sleeper.pid, *SCHED)
    profctl.daemon.kill()
    killed_at = time.monotonic_ns()
    wait_until(lambda: profctl.run("status", status=None).stdout.startswith("No profilerd"))
    with Daemon(socket=profctl.socket) as second:
        wait_until(lambda: second.status().subscriptions, "the recorder to come back")
        profctl.run("query", "flight", "SELECT 1")
        recorder.stop()
    [gap] = recorder.recording.query("SELECT * FROM losses")
    assert gap.place == "gap" and gap.start_time < killed_at < gap.end_time
    assert recorder.recording.value("SELECT count(*) FROM waits") == 2


def test_a_full_disk_ends_the_recording_readable_and_spares_the_command(profctl, small_disk):
    path = small_disk / "full.db"
    process = profctl.spawn("record", "-o", path, *SCHED, "--", build("activity"), "wait",
                            "ping_pong", 50000, "wait")
    pid = int(process.read_line().split()[1])
    profctl.run("query", path, "SELECT 1")
    with pytest.raises(OSError), open(small_disk / "filler", "wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass
    process.send_line()
    assert process.popen.wait() == 1
    os.kill(pid, 0)
    assert "full" in process.communicate()[1]
    assert profctl.open(path).value("SELECT name FROM threads LIMIT 1") == "activity"


def test_without_a_limit_a_recording_leaves_the_last_of_the_disk(profctl, small_disk, sleeper):
    output_of("mount", "-o", "remount,size=32m", small_disk)
    (small_disk / "filler").write_bytes(bytes(int(31.5 * 2**20)))
    path = small_disk / "low.db"
    result = profctl.run("record", "-o", path, *SCHED, "--pid", sleeper.pid, status=1)
    assert "nearly full" in result.stderr
    assert "ended early: the disk" in profctl.run("query", path, "SELECT 1").stderr
    assert sorted(file.name for file in small_disk.iterdir()) == ["filler", "low.db"]


def dumps(profctl):
    return sorted(profctl.directory.glob("flight.2*.db"))


def test_a_run_queue_trigger_saves_the_delay_once(profctl, start, spawn):
    target = spawn(build("activity"), "spin_thread", 200, "spin_thread", 200, "spin", 200, "join",
                   cpu=CPUS[0], held=True)
    recorder = start("--pid", target.pid, *SCHED, "--trigger", " RunQ > 500us")
    target.finish()
    recorder.stop()
    [path] = dumps(profctl)
    assert path.name.endswith("Z.runq.db") and path.stat().st_mode & 0o777 == 0o600
    assert profctl.open(path).value(
        "SELECT max(end_time - start_time) FROM waits WHERE kind = 'runnable'") > 500000


def test_an_io_trigger_fires_only_past_its_threshold(profctl, start, spawn, loop_device):
    for threshold, expected in (("1h", 0), ("1us", 1)):
        target = spawn("dd", "if=/dev/zero", f"of={loop_device.path}", "count=9", "oflag=direct",
                       "status=none", held=True)
        recorder = start("--pid", target.pid, "--flags", "io", "--trigger", f"io>{threshold}")
        target.finish()
        recorder.stop()
        assert len(dumps(profctl)) == expected
    assert profctl.open(dumps(profctl)[0]).value("SELECT count(*) FROM io_requests") > 0


def test_a_hang_fires_while_it_lasts_and_old_dumps_go(profctl, start, spawn, sleeper):
    old = [profctl.directory / f"flight.2020010{day}T000000.000Z.io.db" for day in (1, 2, 3)]
    for path in old:
        path.touch()
    target = spawn(build("activity"), "sleep", 600000, held=True)
    start("--pid", target.pid, "--pid", sleeper.pid, *SCHED, "--trigger", "blocked>200ms",
          "--trigger-dumps", 2)
    target.release()
    wait_until(lambda: not old[1].exists(), "a dump")
    kept, path = dumps(profctl)
    assert kept == old[2]
    assert profctl.open(path).value(
        f"SELECT end_time - start_time FROM waits WHERE tid = {target.pid} AND unfinished") > 1.2e9


def test_triggers_ignore_the_recorder_and_threads_that_slept_all_along(profctl, spawn, sleeper):
    process = spawn("sh", "-c", 'exec "$@" --pid $$', "sh", profctl.program, "start",
                    "--foreground", "-o", "flight.db", *SCHED, "--duration", "1s",
                    "--pid", sleeper.pid, "--trigger", "runq>1ns,blocked>1ms",
                    env=profctl.environment, cwd=profctl.directory)
    process.finish()
    assert profctl.open("flight.db").value(f"SELECT count(*) FROM waits WHERE tid = {process.pid}")
    assert dumps(profctl) == []


def test_a_delay_that_spans_a_loss_does_not_fire(profctl, start, spawn):
    target = spawn(build("activity"), "wait", "spin_thread", 0, "ping_pong", 100000, "sleep", 1600,
                   "join", "wait", cpu=CPUS[0])
    target.reach_wait()
    recorder = start("--pid", target.pid, *SCHED, "--buffer-size", "64K", "--trigger",
                     "blocked>1.5s")
    os.kill(recorder.pid, signal.SIGSTOP)
    target.send_line()
    target.read_line()
    target.finish()
    os.kill(recorder.pid, signal.SIGCONT)
    recorder.stop()
    assert recorder.recording.value("SELECT sum(count) FROM losses") > 0
    assert recorder.recording.value("SELECT count(*) FROM waits", "--min", "1.5s") > 0
    assert dumps(profctl) == []


@pytest.mark.parametrize("options, message", [
    (["--trigger", "runq"], "is not a trigger"),
    (["--trigger", "cpu>5ms"], "is not a trigger"),
    (["--trigger", "io>5ms", *SCHED], "needs io in --flags"),
])
def test_a_trigger_that_cannot_work_is_refused(lone_profctl, options, message):
    assert message in lone_profctl.run("start", *options, status=2).stderr
