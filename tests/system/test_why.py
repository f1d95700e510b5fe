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
    return module_profctl.record(build("cached"), 1200)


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
    causes = [cause.name for share in why.shares for cause in share.get("causes", [])]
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
    wait = profctl.json("why", recording).shares[0]
    assert (wait.syscall, wait.object[:5]) == ("read", "pipe:")
    cause = wait.causes[0]
    assert (cause.name, cause.direct_waits, cause.indirect_waits) == ("backend", 0, 15)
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
    assert seconds["sleeping", "sleep 0.6"] == pytest.approx(0.6, abs=0.1), text
    assert not any("activity" in command and length > 0.14
                   for (_, command), length in seconds.items())
    for command in suggestions(text):
        profctl.run(*command)

    commands = profctl.json("report", recording, "--view", "procs", "--by", "command").groups
    runs = {row.name: row.runs for row in commands}
    assert runs == {"make": 1, "sleep": 1, "activity": 2, "compile": 1}


def test_a_wait_for_a_disk_names_who_else_used_that_disk(profctl, tmp_path, loop_device, closing):
    other_device = closing(LoopDevice(tmp_path / "other", 64 << 20))
    for name in "subject", "neighbour", "stranger":
        (tmp_path / name).symlink_to(build("wall_time"))
    recording = profctl.record("sh", "-c", f"""
        again() {{ while [ ! -e done ]; do "$@"; done; }}
        again ./neighbour write {loop_device.path} 300 &
        again ./stranger write {other_device.path} 300 &
        ./subject write {loop_device.path} 1500; touch done; wait""", witness=False)
    [wait] = [share for share in profctl.json("why", recording, "subject").shares
              if share.get("syscall") == "pwrite64" and share.get("device")]
    assert wait.device == loop_device.name
    assert {row.name for row in wait.device_traffic} == {"subject", "neighbour"}
