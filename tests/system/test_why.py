"""Each screen gives the true cause of a slow program whose cause is known."""

import re
import shlex

import pytest

from harness.machine import LoopDevice
from harness.workloads import build

MAKEFILE = """
link: big.o first second
first second: configured
\t@{activity} spin 150
big.o: first second
\t@./compile spin 900
configured:
\t@sleep 0.6
"""


def assert_fits_one_screen(text, lines=24):
    assert len(text.splitlines()) <= lines, text
    assert all(len(line) <= 100 or "profctl" in line for line in text.splitlines()), text


def suggestions(text):
    return [shlex.split(line) for line in re.findall(r"^(?:Next:| {5}) profctl (.*)", text, re.M)]


@pytest.fixture(scope="module")
def cache(module_profctl):
    return module_profctl.record(build("cached"), 2500)


def test_a_contended_mutex_leads_back_to_the_holder_that_sleeps(module_profctl, cache):
    why = module_profctl.json("why", cache, "worker")
    [lock] = [share for share in why.shares if share.get("object") == "cache_lock"
              and "pthread_mutex_lock" in share.stack]
    assert ";handle_request;cache_get;" in lock.stack
    holder = lock.causes[0]
    assert holder.name == "refresher"
    assert holder.total_ns > 0.5 * lock.total_ns
    assert holder.indirect_waits > holder.direct_waits > 0
    assert ";reload_entries;fetch_with_backoff;" in holder.doing[0].stack
    causes = [cause.name for share in why.shares for cause in share.get("causes", [])
              if share.get("syscall") in ("futex", "clock_nanosleep")]
    assert "bystander" not in causes


def test_the_screen_says_so_and_its_next_command_works(module_profctl, cache):
    text = module_profctl.run("why", cache, "worker").stdout
    assert_fits_one_screen(text)
    assert re.search(r"leads back to refresher \d+, the likely holder \(inferred", text), text
    assert re.search(r"> fetch_with_backoff +cached.c:\d+", text), text
    [command] = suggestions(text)
    assert "blocked on futex cache_lock" in module_profctl.run(*command).stdout


def test_the_overview_puts_the_lock_before_idle_waits(module_profctl, cache):
    overview = module_profctl.json("report", cache, "--by", "command")
    blocked = [wait for wait in overview.waits if wait.kind != "runnable"]
    assert blocked[0].object == "cache_lock"
    [row] = overview.groups
    assert sum(row[f"{kind}_wait_ns"] for kind in ("io", "lock", "other", "idle")) == row.blocked_ns


def test_a_wait_is_followed_through_another_process(profctl):
    recording = profctl.record(build("wall_time"), "chain")
    [wait] = [share for share in profctl.json("why", recording).shares
              if share.get("syscall") == "read" and share.object.startswith("pipe:")]
    # Of the 15 requests, those in which the client or the server was too late to wait drop out.
    chains = recording.value("""
        WITH named AS (SELECT name, tid FROM threads)
        SELECT count(*) FROM waits w JOIN wakeups u ON u.time BETWEEN w.start_time AND w.end_time
        WHERE ('wall_time', w.tid) IN named AND w.syscall = 'read' AND w.kind = 'other'
        AND ('server', u.tid) IN named AND ('backend', u.waker_tid) IN named""")
    [cause] = [cause for cause in wait.causes if cause.name == "backend"]
    assert cause.direct_waits == 0 and cause.indirect_waits == chains > 7
    assert ";query_storage;" in cause.doing[0].stack
    assert "by way of server" in profctl.run("why", recording).stdout


def test_the_summary_of_a_build_shows_its_serial_stretches(profctl, tmp_path):
    (tmp_path / "Makefile").write_text(MAKEFILE.format(activity=build("activity")))
    (tmp_path / "compile").symlink_to(build("activity"))
    recording = profctl.record("make", "-s", "-j4", env={"MAKEFLAGS": ""})
    text = recording.stderr
    stretches = re.findall(r"^ +[\d.]+s +([\d.]+) (m?s) +(\w+) +(.*)$", text, re.M)
    seconds = {(state.replace("runnable", "running"), command.split(" (")[0]):
               float(length) / (1000 if unit == "ms" else 1)
               for length, unit, state, command in stretches}
    assert seconds["running", "./compile spin 900"] > 0.85, text
    lives = "SELECT start_time / 1e9 AS start, end_time / 1e9 AS end FROM teams WHERE name = '{}'"
    [sleep] = recording.query(lives.format("sleep"))
    assert 0.5 < seconds["sleeping", "sleep 0.6"] < sleep.end - sleep.start + 0.03, text
    # The two that run together are serial only for as long as one outlives the other, or waits.
    first, second = recording.query(lives.format("activity"))
    alone = abs(first.start - second.start) + abs(first.end - second.end) + recording.value(
        "SELECT sum(blocked_ns) / 1e9 FROM thread_stats", "--thread", "activity")
    assert all(length < alone + 0.03 for (_, command), length in seconds.items()
               if "activity" in command), text
    for command in suggestions(text):
        profctl.run(*command)

    commands = profctl.json("report", recording, "--view", "procs", "--by", "command").groups
    runs = {row.name: row.runs for row in commands}
    assert runs == {"make": 1, "sleep": 1, "activity": 2, "compile": 1}


def test_a_wait_for_a_disk_names_who_else_used_that_disk(profctl, tmp_path, loop_device, closing):
    other_device = closing(LoopDevice(tmp_path / "other", 64 << 20))
    for name in "subject", "neighbour", "stranger":
        (tmp_path / name).symlink_to(build("wall_time"))
    # Each goes on until all have had five runs.
    recording = profctl.record("sh", "-c", f"""
        again() {{
            until [ -e subject.5 -a -e neighbour.5 -a -e stranger.5 ]; do
                ./$1 write $2 300; : >$1.$((runs += 1))
            done
        }}
        again neighbour {loop_device.path} & again stranger {other_device.path} &
        again subject {loop_device.path}; wait""", witness=False)
    wait = next(share for share in profctl.json("why", recording, "subject").shares
                if share.get("syscall") == "pwrite64" and share.get("device"))
    assert wait.device == loop_device.name
    assert {row.name for row in wait.device_traffic} == {"subject", "neighbour"}
