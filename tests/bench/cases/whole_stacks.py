"""The share of user stacks that reach their entry, and the file's bytes per sample."""

import re
import subprocess

from bench.frame import run_measured
from harness.daemon import Daemon
from harness.machine import need_tool, output_of
from harness.profctl import Profctl
from harness.stacks import SAMPLES_ONLY, TRUNCATED, user_stacks
from harness.toolchains import build_go, build_rust
from harness.workloads import SOURCES

STOCK = ["sqlite3", "python3", "g++", "redis-server", "nginx", "postgres"]

# perf does not say whether a stack is whole. It gets credit for coming this near to an entry.
ENTRY = re.compile(r" (_start|_dl_start\w*|_dl_init|__libc_start_\w+|start_thread|_*clone3?|"
                   r"runtime\.(goexit|mstart|mcall|morestack|rt0_go))\b")


def measure_ours(profctl, command):
    recording = profctl.record(*command, options=SAMPLES_ONLY, witness=False)
    stacks = user_stacks(recording)
    whole = sum(count for stack, count in stacks.items() if stack[0] != TRUNCATED)
    samples = recording.value("SELECT count(*) FROM samples")
    return whole / stacks.total(), recording.path.stat().st_size / samples


def measure_perf(path, command, mode):
    run_measured(need_tool("perf"), "record", "-N", "--no-bpf-event", "-m", 2048, "-F", 999,
                 "-e", "cpu-clock", "--call-graph", mode, "-o", path, "--", *command)
    text = output_of("perf", "script", "-i", path, "--no-inline", "-F", "tid,ip,sym",
                     stderr=subprocess.DEVNULL)
    samples = text.strip().split("\n\n")
    whole = sum(bool(ENTRY.search(sample)) for sample in samples)
    return whole / len(samples), path.stat().st_size / len(samples)


def run(bench):
    commands = {name: [SOURCES / "stacks/stock_program.sh", name] for name in STOCK}
    commands["Rust"] = [build_rust("stacks/sorting.rs"), 1000]
    commands["Go"] = [build_go("stacks/go/goroutines.go"), "all", 200]
    print(f"  {'':14}{'profilerd':>20}{'perf -g':>20}{'perf dwarf':>20}")
    with Daemon() as daemon:
        profctl = Profctl(bench.directory, daemon)
        for name, command in commands.items():
            results = [measure_ours(profctl, command),
                       *(measure_perf(bench.directory / "perf.data", command, mode)
                         for mode in ("fp", "dwarf"))]
            print(f"  {name:14}" + "".join(f"{share:>11.2%}{size:>7,.0f} B"
                                           for share, size in results), flush=True)
