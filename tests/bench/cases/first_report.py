"""From the end of a workload to its CPU report, beside perf's DWARF mode.

perf is spared its search for inlined frames, which can take minutes.
"""

import time

from bench.frame import run_measured
from harness.daemon import Daemon
from harness.machine import ROOT, need_tool
from harness.profctl import Profctl
from harness.workloads import SOURCES


def measure(directory, record, command, report, **options):
    ended = directory / "ended"
    run_measured(*record, "--", "sh", "-c", '"$@" && date +%s%N > "$0"', ended, *command,
                 cwd=directory, **options)
    report_ns = run_measured(*report, cwd=directory, **options)["wall_ns"]
    return {"since_end_ms": (time.time_ns() - int(ended.read_text())) / 1e6,
            "report_ms": report_ns / 1e6}


def compare(bench, profctl, command):
    return bench.alternate(
        ours=lambda: measure(bench.directory, [profctl.program, "record"], command,
                             [profctl.program, "report", "--view", "cpu"], env=profctl.environment),
        perf=lambda: measure(bench.directory, [need_tool("perf"), "record", "-N", "-m", 2048, "-e",
                                               "cpu-clock", "-F", 999, "--call-graph", "dwarf"],
                             command, ["perf", "report", "--stdio", "--no-inline"]))


def run(bench):
    clang = [need_tool("clang++"), "-O2", "-include", "regex", "-c", SOURCES / "stacks/inlining.cc"]
    make = ["make", "-sB", "-j2", "-C", ROOT, f"BUILD={bench.directory}/build",
            f"{bench.directory}/build/common.a"]
    with Daemon() as daemon:
        profctl = Profctl(bench.directory, daemon)
        for title, command, must, goal in [("clang, with 170 MB of libraries", clang, 1 / 2, None),
                                           ("a parallel build", make, 1 / 10, 1 / 30)]:
            results = compare(bench, profctl, command)
            for figure, what in [("since_end_ms", "from its end"), ("report_ms", "report alone")]:
                bench.compare(f"{title}: {what}", "ms", results["ours"][figure],
                              results["perf"][figure], must=must, goal=goal)
