"""What a sample takes from the workload, and what a frame takes from the daemon."""

import subprocess

from bench.frame import SpoiledRun, cpu_ns
from harness.daemon import Daemon
from harness.machine import CPUS, need_cpus, need_tool, output_of
from harness.profctl import Profctl
from harness.stacks import SAMPLES_ONLY, TRUNCATED, user_stacks
from harness.workloads import build

HERTZ = 4000
FRAMES = 40
MANY_FRAMES = 440


def workload(frames, *own_timer):
    return ["taskset", "-c", CPUS[-1], build("stacks/interruptions"), frames, 700, *own_timer]


def gap_ns(output):
    return int(output.split()[1])


def measure_ours(profctl, frames):
    before = sum(map(cpu_ns, profctl.daemon.pids))
    recording = profctl.record(*workload(frames), options=[*SAMPLES_ONLY, "-F", HERTZ],
                               witness=False)
    used = sum(map(cpu_ns, profctl.daemon.pids)) - before
    stacks = user_stacks(recording)
    if recording.value("SELECT count(*) FROM losses") or any(TRUNCATED in each for each in stacks):
        raise SpoiledRun("samples were lost or truncated")
    return {"gap_ns": gap_ns(recording.stdout), "daemon_ns": used / stacks.total()}


def measure_perf(directory):
    return {"gap_ns": gap_ns(output_of(
        need_tool("perf"), "record", "-N", "-B", "-m", 4096, "-e", "cpu-clock", "-F", HERTZ,
        "--call-graph", "dwarf,32000", "-o", directory / "perf.data", "--", *workload(FRAMES),
        stderr=subprocess.DEVNULL))}


def run(bench):
    need_cpus(2)
    with Daemon() as daemon:
        profctl = Profctl(bench.directory, daemon)
        results = bench.alternate(
            timer=lambda: {"gap_ns": gap_ns(output_of(*workload(FRAMES, HERTZ)))},
            ours=lambda: measure_ours(profctl, FRAMES),
            deep=lambda: measure_ours(profctl, MANY_FRAMES),
            perf=lambda: measure_perf(bench.directory))
    timer, ours = results["timer"]["gap_ns"], results["ours"]
    bench.show("the timer interrupt alone", "ns", timer)
    bench.compare(f"taken from the workload per {FRAMES}-frame sample, beyond that", "ns",
                  ours["gap_ns"] - timer, results["perf"]["gap_ns"] - timer, must=1 / 2, goal=1 / 4)
    bench.show("the daemon's CPU for such a sample, with starting and stopping", "ns",
               ours["daemon_ns"])
    bench.show("the daemon's CPU for each further frame (limit 100)", "ns",
               (results["deep"]["daemon_ns"] - ours["daemon_ns"]) / (MANY_FRAMES - FRAMES))
