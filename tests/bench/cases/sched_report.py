"""`report --view sched` on 2 million switches, beside `perf sched latency`.

Both record the same ping-pong, once. A recording a quarter as long shows how memory grows.
"""

import contextlib

from bench.frame import Bench, run_measured, run_with_peak
from harness.daemon import Daemon
from harness.machine import CPUS, need_tool
from harness.profctl import Profctl
from harness.workloads import build

SWITCHES = 2_000_000


def ping_pong(switches):
    return ["taskset", "-c", CPUS[-1], build("activity"), "ping_pong", switches // 2]


def run(bench: Bench):
    perf, data = need_tool("perf"), bench.directory / "perf.data"
    with Daemon() as daemon, contextlib.closing(Profctl(bench.directory, daemon)) as profctl:
        long, short = (profctl.record(*ping_pong(count), witness=False)
                       for count in (SWITCHES, SWITCHES // 4))
        report = profctl.json("report", long, "--view", "sched")
        switches = sum(row.blocks + row.preemptions for row in report.groups)
        assert switches > 0.99 * SWITCHES and not report.lost, report
    run_measured(perf, "sched", "record", "-m", "4096", "-C", CPUS[-1], "-o", data, "--",
                 *ping_pong(SWITCHES))

    results = bench.alternate(
        ours=lambda: run_with_peak(profctl.program, "report", long, "--view", "sched"),
        short=lambda: run_with_peak(profctl.program, "report", short, "--view", "sched"),
        perf=lambda: run_with_peak(perf, "sched", "latency", "-i", data))
    ours, theirs = results["ours"], results["perf"]
    bench.compare("time", "ms", ours["wall_ns"] / 1e6, theirs["wall_ns"] / 1e6, goal=0.1)
    bench.compare("peak memory", "MB", ours["peak_bytes"] / 1e6, theirs["peak_bytes"] / 1e6,
                  goal=0.1)
    bench.show("our peak memory on a quarter of the switches", "MB",
               results["short"]["peak_bytes"] / 1e6)
