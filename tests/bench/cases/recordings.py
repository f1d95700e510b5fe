"""What a recording costs to begin, write and read, beside perf."""

import os
import signal

from bench.frame import SpoiledRun, cpu_ns, run_measured, run_with_peak
from harness.daemon import Daemon
from harness.machine import CPUS, need_tool, wait_until
from harness.profctl import Profctl
from harness.workloads import SOURCES, build

SWITCHES = 2_000_000


def profctl_measured(profctl, *arguments):
    return run_with_peak(profctl.program, *arguments, cwd=profctl.directory,
                         env=profctl.environment)


def perf_measured(bench, *arguments):
    return run_measured(need_tool("perf"), *arguments, cwd=bench.directory)


def without_a_daemon(profctl):
    figures = profctl_measured(profctl, "record", "--", "true")
    os.kill(profctl.json("status").pid, signal.SIGTERM)
    wait_until(lambda: not profctl.socket.exists(), "the daemon to end")
    return figures


def compare_start(bench, profctl):
    lone = Profctl(bench.directory)
    results = bench.alternate(warm=lambda: profctl_measured(profctl, "record", "--", "true"),
                              cold=lambda: without_a_daemon(lone),
                              perf=lambda: perf_measured(bench, "record", "-N", "-g", "--", "true"))
    for name, what in ("warm", "a daemon is running"), ("cold", "it starts the daemon"):
        bench.compare(f"record -- true, when {what}", "ms", results[name]["wall_ns"] / 1e6,
                      results["perf"]["wall_ns"] / 1e6, goal=1 / 4)


def ping_pong(switches):
    return ["taskset", "-c", CPUS[-1], build("activity"), "ping_pong", switches // 2]


def record_switches(profctl, switches, path):
    """Returns the recorder's own CPU time for each switch, without the summary's."""
    process = profctl.spawn("record", "--flags", "sched", "-o", path, "--", "sh", "-c",
                            '"$@" && sleep 0.1 && echo && read line', "sh", *ping_pong(switches),
                            cpu=CPUS[0])
    process.read_line()
    used = cpu_ns(process.pid)
    process.send_line()
    process.finish()
    if profctl.open(path).value("SELECT count(*) FROM losses"):
        raise SpoiledRun("events were lost")
    return {"ns": used / switches}


def compare_switches(bench, profctl):
    written = bench.alternate(ours=lambda: record_switches(profctl, SWITCHES, "long.db"))
    bench.show("the recorder's CPU per switch", "ns", written["ours"]["ns"])
    record_switches(profctl, SWITCHES // 10, "short.db")
    perf_measured(bench, "sched", "record", "-m", 4096, "--", *ping_pong(SWITCHES // 10))

    def query(path, sql):
        return lambda: profctl_measured(profctl, "query", path, sql)

    times = "SELECT * FROM thread_stats"
    results = bench.alternate(
        scan=query("long.db", "SELECT * FROM switches WHERE tid < -1000000"),
        moment=query("long.db", "SELECT * FROM switches WHERE time > "
                                "(SELECT end_time - 200000000 FROM recording) LIMIT 1"),
        long=query("long.db", times), short=query("short.db", times),
        perf=lambda: perf_measured(bench, "sched", "latency"))
    bench.show("2 million switches through SQL", "ms", results["scan"]["wall_ns"] / 1e6)
    bench.show("one moment of them", "ms", results["moment"]["wall_ns"] / 1e6)
    bench.show("their threads' times", "ms", results["long"]["wall_ns"] / 1e6)
    bench.compare("its peak memory, beside that for a tenth as many", "MB",
                  results["long"]["peak_bytes"] / 1e6, results["short"]["peak_bytes"] / 1e6,
                  beside="a tenth", must=1.2)
    bench.compare("threads' times from 200,000 switches", "ms", results["short"]["wall_ns"] / 1e6,
                  results["perf"]["wall_ns"] / 1e6, goal=1 / 4)


def compare_samples(bench, profctl):
    command = [need_tool("clang++"), "-O2", "-include", "regex", "-c",
               SOURCES / "stacks/inlining.cc"]

    def ours():
        profctl_measured(profctl, "record", "--flags", "samples", "--", *command)
        return {"kB": (bench.directory / "profile.db").stat().st_size / 1e3}

    def perf():
        perf_measured(bench, "record", "-N", "-z", "-e", "cpu-clock", "-F", 999, "--call-graph",
                      "dwarf", "--", *command)
        return {"kB": (bench.directory / "perf.data").stat().st_size / 1e3}

    results = bench.alternate(ours=ours, perf=perf)
    bench.compare("file size for the samples of a compiler", "kB", results["ours"]["kB"],
                  results["perf"]["kB"], goal=1 / 4)


def run(bench):
    with Daemon() as daemon:
        profctl = Profctl(bench.directory, daemon)
        compare_start(bench, profctl)
        compare_switches(bench, profctl)
        compare_samples(bench, profctl)
