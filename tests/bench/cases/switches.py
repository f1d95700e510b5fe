"""What recording every context switch of the system costs, on a pipe ping-pong and on hackbench."""

import os
import subprocess

from bench.frame import SpoiledRun, cpu_ns, memory_bytes, run_measured, wait_measured
from harness import wire
from harness.client import Connection
from harness.daemon import Daemon
from harness.machine import CPUS, need_cpus, need_tool
from harness.profctl import Profctl
from harness.workloads import Process, build

PERF_EVENTS = ["-e", "sched:sched_switch", "-e", "sched:sched_waking"]
NO_PROFILER = {"own_ns": 0, "bytes": 0, "memory": 0}


def ping_pong():
    return run_measured("taskset", "-c", CPUS[-1], build("activity"), "ping_pong", 200000)


def hackbench():
    return run_measured(need_tool("hackbench"), "--pipe", "--groups", 4, "--loops", 400)


def on_first_cpu():
    os.sched_setaffinity(0, CPUS[:1])


def with_profilerd(profctl, workload):
    path = profctl.directory / "switches.db"
    daemon_pids = profctl.daemon.pids
    own_ns = -sum(map(cpu_ns, daemon_pids))
    recorder = profctl.spawn("record", "--flags", "sched", "-a", "-o", path, "--", "sh", "-c",
                             "echo && read line; :", preexec_fn=on_first_cpu)
    recorder.read_line()
    figures = workload()
    memory = sum(map(memory_bytes, [recorder.pid, *daemon_pids]))
    recorder.send_line()
    used = wait_measured(recorder.popen)
    own_ns += sum(map(cpu_ns, daemon_pids)) + used["cpu_ns"]
    lost = profctl.open(path).value("SELECT total(count) FROM losses")
    size = path.stat().st_size
    path.unlink()
    if lost:
        raise SpoiledRun(f"{lost:.0f} events were lost")
    return {**figures, "own_ns": own_ns, "bytes": size, "memory": memory}


def with_perf(directory, workload):
    path = directory / "perf.data"
    perf = subprocess.Popen([need_tool("perf"), "record", "-z", "-a", "-m", "4096", *PERF_EVENTS,
                             "-o", path, "--", "sh", "-c", "echo && read line; :"],
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                            preexec_fn=on_first_cpu)
    perf.stdout.readline()
    figures = workload()
    memory = memory_bytes(perf.pid)
    perf.stdin.close()
    messages = perf.stderr.read().decode()
    used = wait_measured(perf)
    size = path.stat().st_size
    path.unlink()
    if perf.returncode or " lost " in messages:
        raise SpoiledRun(messages.strip())
    return {**figures, "own_ns": used["cpu_ns"], "bytes": size, "memory": memory}


def measure(bench, profctl, workload):
    """Returns each contender's figures per switch."""
    results = bench.alternate(bare=lambda: {**workload(), **NO_PROFILER},
                              ours=lambda: with_profilerd(profctl, workload),
                              perf=lambda: with_perf(bench.directory, workload))
    for figures in results.values():
        for name in "cpu_ns", "own_ns", "bytes":
            figures[name] /= figures["switches"]
    return results["bare"], results["ours"], results["perf"]


def with_empty_programs():
    with Process(build("empty_hooks", "-lbpf"), "sched_switch", "sched_waking",
                 "sched_wakeup") as hooks:
        hooks.read_line()
        return ping_pong()


def outside_the_scope(daemon):
    with Process("cat") as other, Connection(daemon.socket) as connection:
        connection.call("subscribe", flags=wire.IDENTITY | wire.SCHED | wire.OFFCPU,
                        pids=[other.pid])
        return ping_pong()


def compare_outside(bench, daemon):
    results = bench.alternate(bare=ping_pong, empty=with_empty_programs,
                              ours=lambda: outside_the_scope(daemon))
    bare, empty, ours = (figures["cpu_ns"] / figures["switches"] for figures in results.values())
    bench.compare("CPU added per switch to a process outside every scope", "ns", ours - bare,
                  empty - bare, beside="empty BPF", must=1.5, goal=1.2)


def run(bench):
    need_cpus(2)
    with Daemon(preexec_fn=on_first_cpu) as daemon:
        bare, ours, perf = measure(bench, Profctl(bench.directory, daemon), ping_pong)
        compare_outside(bench, daemon)
    bench.show("ping-pong: CPU per switch without a profiler", "ns", bare["cpu_ns"])
    added = [each["cpu_ns"] - bare["cpu_ns"] for each in (ours, perf)]
    bench.compare("CPU added to the workload per switch", "ns", *added, must=1 / 4, goal=1 / 5)
    bench.compare("the profiler's own CPU per switch", "ns", ours["own_ns"], perf["own_ns"])
    bench.compare("both together", "ns", added[0] + ours["own_ns"], added[1] + perf["own_ns"],
                  must=1 / 3, goal=1 / 4)
    bench.compare("file size per switch", "bytes", ours["bytes"], perf["bytes"], must=1 / 2,
                  goal=1 / 4)
    bench.compare("memory, rings included", "MB", ours["memory"] / 1e6, perf["memory"] / 1e6)

    with Daemon() as daemon:
        _, ours, perf = measure(bench, Profctl(bench.directory, daemon), hackbench)
    bench.compare("hackbench on every CPU: the profiler's own CPU per switch", "ns", ours["own_ns"],
                  perf["own_ns"])
    bench.compare("file size per switch", "bytes", ours["bytes"], perf["bytes"], must=1 / 2,
                  goal=1 / 4)
