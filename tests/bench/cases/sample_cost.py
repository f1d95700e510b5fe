"""What a sample takes from the workload, and what a frame takes from the daemon."""

import subprocess
import time

from bench.frame import SpoiledRun, cpu_ns
from harness import wire
from harness.daemon import Daemon
from harness.machine import CPUS, need_cpus, need_tool, output_of
from harness.profctl import Profctl
from harness.stacks import SAMPLES_ONLY, TRUNCATED, user_stacks
from harness.workloads import Process, build

HERTZ = 4000
FRAMES = 40
MANY_FRAMES = 440


def workload(frames, *own_timer, milliseconds=500):
    return ["taskset", "-c", CPUS[-1], build("stacks/interruptions"), frames, milliseconds,
            *own_timer]


def gap_ns(output):
    return int(output.split()[1])


def measure_ours(profctl):
    recording = profctl.record(*workload(FRAMES), options=[*SAMPLES_ONLY, "-F", HERTZ],
                               witness=False)
    if recording.value("SELECT count(*) FROM losses") or \
            any(TRUNCATED in stack for stack in user_stacks(recording)):
        raise SpoiledRun("samples were lost or truncated")
    return {"gap_ns": gap_ns(recording.stdout)}


def measure_daemon(daemon, frames):
    """Its CPU time for each sample, with warm caches, from the kernel's ring to a subscriber's."""
    with Process(*workload(frames, milliseconds=60000)) as process:
        stream = daemon.subscribe(wire.SAMPLES | wire.DETAILS, pids=[process.pid], stalled=True,
                                  interval=10**6 // HERTZ, buffer_size=32 << 20)
        readings = []
        for _ in range(2):
            time.sleep(0.5)
            readings.append((time.monotonic_ns(), sum(map(cpu_ns, daemon.pids))))
    (start, cpu_before), (end, cpu_after) = readings
    samples = [each for each in stream.finish().of("sample_detail") if start <= each.time < end]
    if stream.dropped or any(sample.end for sample in samples):
        raise SpoiledRun("samples were lost or truncated")
    return {"ns": (cpu_after - cpu_before) / len(samples)}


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
            ours=lambda: measure_ours(profctl),
            shallow=lambda: measure_daemon(daemon, FRAMES),
            deep=lambda: measure_daemon(daemon, MANY_FRAMES),
            perf=lambda: measure_perf(bench.directory))
    timer, ours = results["timer"]["gap_ns"], results["ours"]
    bench.show("the timer interrupt alone", "ns", timer)
    bench.compare(f"taken from the workload per {FRAMES}-frame sample, beyond that", "ns",
                  ours["gap_ns"] - timer, results["perf"]["gap_ns"] - timer, must=1 / 2, goal=1 / 4)
    shallow, deep = results["shallow"]["ns"], results["deep"]["ns"]
    bench.show("all the daemon's CPU for such a sample", "ns", shallow)
    bench.show("and for each further frame (limit 100)", "ns",
               (deep - shallow) / (MANY_FRAMES - FRAMES))
