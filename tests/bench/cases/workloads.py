"""What a default recording costs on whole workloads, and how that grows with their size."""

from bench.frame import SpoiledRun, cpu_ns, run_measured, run_with_peak
from harness.daemon import Daemon
from harness.machine import ROOT, need_tool, peak_resident_bytes
from harness.profctl import Profctl
from harness.workloads import SOURCES, build

# This has no stacks for waits, wait objects or block IO, so it holds less than a recording.
PERF = ["record", "-z", "-N", "-m", "4096", "-e", "cpu-clock/freq=999,call-graph=dwarf/",
        "-e", "sched:sched_switch", "-e", "sched:sched_waking"]


def commands(directory):
    stock = SOURCES / "stacks/stock_program.sh"
    return {
        "hackbench": [need_tool("hackbench"), "--pipe", "--groups", 4, "--loops", 400],
        "a parallel build": ["make", "-s", "-B", "-j4", "-C", ROOT, f"BUILD={directory}/build",
                             f"{directory}/build/common.a"],
        "PostgreSQL under pgbench": [stock, "postgres"],
        "nginx under wrk": [stock, "nginx", "wrk"],
        "10,000 threads": [build("activity"), "threads", 10000, "join"],
        "a fork storm": [build("activity"), "forks", 2000],
    }


def with_profilerd(directory, daemon, command):
    path = directory / "workload.db"
    profctl = Profctl(directory, daemon)
    before = sum(map(cpu_ns, daemon.pids))
    figures = run_with_peak(profctl.program, "record", "-o", path, "--", *command,
                            env=profctl.environment)
    figures["cpu_ns"] += sum(map(cpu_ns, daemon.pids)) - before
    figures["peak_bytes"] += sum(map(peak_resident_bytes, daemon.pids))
    lost = profctl.open(path).value("SELECT total(count) FROM losses")
    figures["bytes"] = path.stat().st_size
    path.unlink()
    if lost:
        raise SpoiledRun(f"{lost:.0f} events were lost")
    return figures


def with_perf(directory, command):
    path = directory / "perf.data"
    figures = run_measured(need_tool("perf"), *PERF, "-o", path, "--", *command)
    figures["bytes"] = path.stat().st_size
    path.unlink()
    return figures


def with_new_daemon(directory, command):
    with Daemon() as daemon:
        return with_profilerd(directory, daemon, command)


def compare_cost(bench, daemon, name, command):
    bare, ours, perf = bench.alternate(
        bare=lambda: run_measured(*command),
        ours=lambda: with_profilerd(bench.directory, daemon, command),
        perf=lambda: with_perf(bench.directory, command)).values()
    bench.compare(f"{name}, {bare['cpu_ns'].median / 1e6:,.0f} ms of CPU: all CPU added", "ms",
                  (ours["cpu_ns"] - bare["cpu_ns"]) / 1e6, (perf["cpu_ns"] - bare["cpu_ns"]) / 1e6,
                  goal=1 / 4)
    bench.compare("file size", "kB", ours["bytes"] / 1e3, perf["bytes"] / 1e3, goal=1 / 4)


def compare_growth(bench, name, step, count):
    activity = build("activity")
    small, large = bench.alternate(**{
        str(size): lambda size=size: with_new_daemon(bench.directory, [activity, step, size])
        for size in (count, 10 * count)}).values()
    for figure, unit, scale in ("cpu_ns", "ms", 1e6), ("peak_bytes", "MB", 1e6):
        bench.compare(f"{10 * count:,} {name}, workload included", unit, large[figure] / scale,
                      small[figure] / scale, beside="a tenth", must=11)


def run(bench):
    with Daemon() as daemon:
        for name, command in commands(bench.directory).items():
            compare_cost(bench, daemon, name, command)
    compare_growth(bench, "round trips", "ping_pong", 50000)
    compare_growth(bench, "threads", "threads", 1000)
    compare_growth(bench, "processes", "forks", 400)
    compare_growth(bench, "images", "map_code", 6000)
