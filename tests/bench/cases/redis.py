"""What default `record` costs redis under redis-benchmark, beside perf for the same information.

perf takes samples and switches, with a DWARF stack at each sample and switch. Both watch
only the server. With one client the server blocks after every request; with fifty, seldom.
"""

import contextlib

import subprocess
import time

from bench.frame import Bench, SpoiledRun, cpu_ns
from harness.daemon import Daemon
from harness.machine import CPUS, need_cpus, need_tool
from harness.profctl import Profctl
from harness.redis import Redis
from harness.workloads import Process

LOADS = {50: 100_000, 1: 20_000}  # clients: requests
MEASURES = {"slowdown (limit 5%)": "wall_us", "added to the server's CPU time": "cpu_us"}
UNTIL_TOLD = ["--", "sh", "-c", "echo && read line; :"]


def serve(redis, clients):
    start_cpu, start = cpu_ns(redis.pid), time.monotonic_ns()
    output = redis.benchmark("-t", "set", "-c", clients, "-n", LOADS[clients], cpu=CPUS[1]).finish()
    assert '"SET"' in output, output
    return {"wall_us": (time.monotonic_ns() - start) / 1e3 / LOADS[clients],
            "cpu_us": (cpu_ns(redis.pid) - start_cpu) / 1e3 / LOADS[clients]}


def serve_under(profiler, path, redis, clients):
    with profiler:
        profiler.read_line()
        time.sleep(0.3)  # Symbols are loaded meanwhile.
        figures = serve(redis, clients)
        profiler.finish()
    return {**figures, "bytes": path.stat().st_size}


def under_profctl(profctl, redis, clients):
    path = profctl.directory / "redis.db"
    figures = serve_under(profctl.spawn("record", "--pid", redis.pid, "-o", path, *UNTIL_TOLD),
                          path, redis, clients)
    if profctl.json("report", path, "--view", "procs").lost:
        raise SpoiledRun("events were lost")
    return figures


def under_perf(path, redis, clients):
    perf = Process(need_tool("perf"), "record", "-p", redis.pid, "-m", 4096, "-o", path, "-N", "-B",
                   "--call-graph", "dwarf", "-e", "cpu-clock/freq=999/", "-e", "sched:sched_switch",
                   "--switch-events", *UNTIL_TOLD, stderr=subprocess.PIPE)
    figures = serve_under(perf, path, redis, clients)
    path.unlink()
    return figures


def compare_with(bench, profctl, redis, clients):
    bare, ours, theirs = bench.alternate(
        bare=lambda: serve(redis, clients), ours=lambda: under_profctl(profctl, redis, clients),
        perf=lambda: under_perf(bench.directory / "perf.data", redis, clients)).values()
    print(f"  with {clients} client(s)")
    bench.show("time for a request, unprofiled", "us", bare["wall_us"])
    for measure, figure in MEASURES.items():
        percents = ((side[figure] / bare[figure] - 1) * 100 for side in (ours, theirs))
        bench.compare(measure, "%", *percents, must=1 / 3)
    bench.compare("file", "MB", ours["bytes"] / 1e6, theirs["bytes"] / 1e6)


def run(bench: Bench):
    need_cpus(2)
    with Daemon() as daemon, contextlib.closing(Profctl(bench.directory, daemon)) as profctl, \
            Redis(bench.directory, cpu=CPUS[0]) as redis:
        for clients in LOADS:
            compare_with(bench, profctl, redis, clients)
