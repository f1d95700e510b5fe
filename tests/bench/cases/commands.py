"""Each command that no other case times, on a small and a large input. They have no peers."""

import contextlib
import os
import pty
import subprocess

from bench.frame import run_measured, run_with_peak
from harness.daemon import Daemon
from harness.machine import CPUS
from harness.profctl import Profctl
from harness.workloads import SOURCES, Process, build

STOCK_PROGRAM = SOURCES / "stacks/stock_program.sh"
VIEWS = ["cpu", "offcpu", "wall", "io", "procs"]
LIVE_S = 3


def readers(recording):
    tid = recording.value("SELECT tid FROM thread_stats ORDER BY run_ns DESC LIMIT 1")
    return {"report": ["report", recording],
            **{f"report --view {view}": ["report", recording, "--view", view] for view in VIEWS},
            "why": ["why", recording, tid], "stat": ["stat", recording],
            "diff": ["diff", recording, recording],
            "dump": ["dump", recording, "-o", "part.db"],
            "symbolize": ["symbolize", recording, "-o", "named.db"]}


def time_each(bench, profctl, commands):
    results = bench.alternate(**{
        name: lambda words=words: run_with_peak(profctl.program, *words, cwd=bench.directory,
                                                env=profctl.environment)
        for name, words in commands.items()})
    for name, figures in results.items():
        bench.show(f"  {name}, in {figures['peak_bytes'].median / 1e6:.0f} MB", "ms",
                   figures["wall_ns"] / 1e6)


def time_readers(bench, profctl, *command):
    recording = profctl.record(*command, witness=False)
    print("  {switches:,} switches and {samples:,} samples".format(
        **recording.query("SELECT (SELECT count(*) FROM switches) AS switches, "
                          "(SELECT count(*) FROM samples) AS samples")[0]))
    time_each(bench, profctl, readers(recording))


def watch(profctl, pid, *words):
    """Its output goes to a terminal that `cat` empties."""
    far_end, terminal = pty.openpty()
    with subprocess.Popen(["cat"], stdin=far_end, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL):
        os.close(far_end)
        with open(terminal) as screen:
            return run_measured(profctl.program, *words, "--pid", pid, "--duration", f"{LIVE_S}s",
                                env={**profctl.environment, "TERM": "xterm"}, stdin=screen,
                                stdout=screen)


def time_watchers(bench, profctl):
    print("  watching 10,000 switches a second, with its start")
    with Process(build("steady"), 3600, cpu=CPUS[-1]) as steady:
        results = bench.alternate(**{
            name: lambda name=name: watch(profctl, steady.pid, *name.split())
            for name in ["stat", "top", "tail", "tail --json"]})
        for name, figures in results.items():
            bench.show(f"  {name}", "% of a CPU", figures["cpu_ns"] / (LIVE_S * 1e7))
        print("  with the daemon running")
        # Each round must start and then stop.
        pair = bench.alternate(both=lambda: {
            name: run_measured(profctl.program, name, *options, cwd=bench.directory,
                               env=profctl.environment)["wall_ns"] / 1e6
            for name, options in [("start", ["--pid", steady.pid]), ("stop", [])]})
    for name, series in pair["both"].items():
        bench.show(f"  {name}", "ms", series)
    time_each(bench, profctl, {"status": ["status"], "doctor": ["doctor"]})


def run(bench):
    with Daemon() as daemon, contextlib.closing(Profctl(bench.directory, daemon)) as profctl:
        time_readers(bench, profctl, STOCK_PROGRAM, "sqlite3")
        time_readers(bench, profctl, "sh", "-c",
                     '"$@" & for name in postgres redis-server g++; do "$0" $name; done; wait',
                     STOCK_PROGRAM, "taskset", "-c", CPUS[-1], build("activity"), "ping_pong",
                     10**6)
        time_watchers(bench, profctl)
