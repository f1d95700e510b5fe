"""Running, runnable and blocked time, against the kernel's accounts and the workloads' own."""

import csv
import json
from collections import Counter

import pytest

from harness.machine import CPUS, need_cpus, stolen_ns
from harness.wire import Event
from harness.workloads import build

MS = 10**6


def accounts_in(text):
    return [json.loads(line, object_hook=Event) for line in text.splitlines()]


def by_tid(report):
    return {row.tid: row for row in report.groups}


@pytest.fixture(scope="module")
def contention(module_profctl):
    """Three threads compute and sleep on one CPU."""
    before = stolen_ns()
    recording = module_profctl.record(build("wall_time"), "contend", CPUS[0])
    recording.stolen_ns = stolen_ns() - before + 10 * MS
    return recording


def test_times_and_switches_equal_the_kernels(module_profctl, contention):
    start = module_profctl.json("report", contention, "--view", "procs").start_time
    accounts = accounts_in(contention.stdout)
    assert len(accounts) == 3
    for kernel in accounts:
        report = module_profctl.json("report", contention, "--view", "sched",
                                     "--until", f"{kernel.time - start}ns")
        ours = by_tid(report)[kernel.tid]
        for time in "run_ns", "runnable_ns":
            assert abs(ours[time] - kernel[time]) < 0.05 * kernel[time] + contention.stolen_ns
        assert (ours.blocks, ours.preemptions) == (kernel.blocks, kernel.preemptions)


def test_the_three_states_add_up_to_each_life(module_profctl, contention):
    report = module_profctl.json("report", contention, "--view", "sched")
    lives = by_tid(module_profctl.json("report", contention, "--view", "procs", "--by", "thread"))
    assert len(report.groups) == 4
    for row in report.groups:
        assert row.run_ns + row.runnable_ns + row.blocked_ns == lives[row.tid].wall_ns


def test_a_range_clips_the_waits_that_cross_its_ends(module_profctl, contention):
    start = contention.value("SELECT start_time FROM recording")
    since = contention.value("SELECT max(start_time) FROM threads") - start + MS
    until = contention.value("SELECT min(end_time) FROM threads") - start - MS
    report = module_profctl.json("report", contention, "--view", "sched",
                                 "--since", f"{since}ns", "--until", f"{until}ns")
    assert [row.wall_ns for row in report.groups] == [until - since] * 4


def test_why_names_the_rivals_for_the_cpu(module_profctl, contention):
    subject, *rivals = (account.tid for account in accounts_in(contention.stdout))
    why = module_profctl.json("why", contention, subject)
    assert sum(share.total_ns for share in why.shares) == why.wall_ns
    [runnable] = [share for share in why.shares if share.state == "runnable"]
    assert sum(row.total_ns for row in runnable.behind) == pytest.approx(
        why.runnable_ns, rel=0.02, abs=contention.stolen_ns)
    assert sum(row.threads for row in runnable.behind if row.name == "wall_time") >= len(rivals)


def test_stat_divides_the_same_totals_into_intervals(module_profctl, contention):
    totals = by_tid(module_profctl.json("report", contention, "--view", "sched"))
    result = module_profctl.run("stat", contention, "--every", "50ms", "--by", "thread", "--csv")
    rows = list(csv.DictReader(result.stdout.splitlines()))
    assert list(rows[0])[:10] == ["time", "wall_time", "pid", "name", "run_ns", "runnable_ns",
                                  "runnable_max_ns", "blocked_ns", "io_bytes", "lost"]
    for tid, total in totals.items():
        own = [row for row in rows if int(row["tid"]) == tid]
        assert len(own) >= total.wall_ns / (50 * MS) > 4
        for column in "run_ns", "runnable_ns", "blocked_ns":
            assert sum(int(row[column]) for row in own) == total[column]
        assert max(int(row["runnable_max_ns"]) for row in own) == total.delays.max_ns


def test_live_stat_counts_states_that_have_not_ended(profctl, spawn, sleeper):
    spinner = spawn(build("activity"), "wait", "spin", 60000)
    spinner.reach_wait()
    spinner.send_line()
    rows = accounts_in(profctl.run("stat", "--pid", sleeper.pid, "--pid", spinner.pid,
                                   "--every", "200ms", "--duration", "700ms", "--json").stdout)
    whole = [row for row in rows if row.duration_ns == 200 * MS][2:]
    assert {row.pid for row in whole} == {sleeper.pid, spinner.pid}
    for row in whole:
        time = row.blocked_ns if row.pid == sleeper.pid else row.run_ns + row.runnable_ns
        assert time == 200 * MS


def test_wakers_are_right_across_cpus(profctl):
    need_cpus(2)
    recording = profctl.record(build("wall_time"), "ping_pong", *CPUS[:2], 3000)
    [game] = accounts_in(recording.stdout)
    pairs = Counter((row.tid, row.waker_tid) for row in recording.query(
        f"SELECT tid, waker_tid FROM wakeups WHERE time BETWEEN {game.start} AND {game.end}"))
    # One that gets its answer before it has begun to wait needs no wake-up.
    assert pairs.total() > 300
    assert pairs[game.ping, game.pong] + pairs[game.pong, game.ping] >= pairs.total() - 6, pairs


def test_blocked_time_by_call_site_is_what_the_program_measures(profctl):
    before = stolen_ns()
    recording = profctl.record(build("wall_time"), "sites")
    stolen = stolen_ns() - before
    [measured] = accounts_in(recording.stdout)
    waits = profctl.json("report", recording, "--view", "offcpu").waits
    for function, blocked_ns in measured.items():
        [row] = [row for row in waits if f";{function};" in (row.stack or "")]
        # The program takes for blocked all time that the kernel calls neither run nor runnable.
        assert 0.9 * blocked_ns - stolen < row.total_ns < 1.1 * blocked_ns + stolen
        assert row.kind == "sleep"


def test_a_thread_that_was_asleep_before_has_its_stack(profctl, sleeper):
    recording = profctl.record(options=["--pid", sleeper.pid, "--duration", "400ms"])
    report = profctl.json("report", recording, "--view", "offcpu")
    wait = report.waits[0]
    assert wait.total_ns == pytest.approx(report.duration_ns, rel=0.1)
    assert ";main;wait_for_line;" in wait.stack
    assert (wait.syscall, wait.unfinished_ns) == ("read", wait.total_ns)


def test_io_equals_the_devices_counters(profctl, loop_device):
    before = loop_device.counters()
    recording = profctl.record(build("wall_time"), "write", loop_device.path, 200)
    after = loop_device.counters()
    report = profctl.json("report", recording, "--view", "io")
    [device] = [row for row in report.devices if row.device == loop_device.name]
    assert device.writes == after["writes"] - before["writes"] == 200
    assert device.written_bytes == 512 * (after["write_sectors"] - before["write_sectors"])
    assert sum(bucket["count"] for bucket in device.histogram) == device.requests
    assert device.max_depth == 1
    assert device.busy_ns == device.total_ns
    assert [(row.name, row.writes) for row in report.groups] == [("wall_time", 200)]

    waits = profctl.json("report", recording, "--view", "io", "--by", "stack").waits
    assert any(";write_directly;" in (wait.stack or "") for wait in waits)


def test_live_stat_loses_no_time_when_it_forgets_ended_threads(profctl, many_threads):
    churn = [word for _ in range(45) for word in ("threads", 500, "join")]
    rows = accounts_in(profctl.run("stat", "--every", "100ms", "--by", "thread", "--json", "--",
                                   build("activity"), *churn).stdout)
    main = [row for row in rows if row.tid == row.pid]
    assert len({row.tid for row in rows}) > 20000 or sum(row.lost for row in main)
    assert all(row.run_ns + row.runnable_ns + row.blocked_ns == row.duration_ns
               for row in main[1:-1])


def test_time_around_a_loss_is_marked(daemon, profctl, spawn):
    player = spawn(build("activity"), "wait", "ping_pong", 150000, "wait", "nap", 10, cpu=CPUS[0])
    player.reach_wait()
    profctl.run("start", "--pid", player.pid, "--flags", "sched")
    with daemon.frozen():
        player.send_line()
        player.read_line()
    player.finish()
    assert "events LOST" in profctl.run("stop").stderr

    report = profctl.json("report", "--view", "sched")
    assert report.lost > 0
    assert by_tid(report)[player.pid].uncertain_ns > 0
    assert "span a loss" in " ".join(profctl.run("why").stdout.split())
    rows = accounts_in(profctl.run("stat", "profile.db", "--json").stdout)
    assert sum(row.lost for row in rows if row.pid == player.pid) == report.lost
