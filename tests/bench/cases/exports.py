"""Folded and pprof exports beside `perf script`, and every format on a large recording."""

from bench.cases.sched_report import ping_pong
from bench.frame import run_measured, run_with_peak
from harness.daemon import Daemon
from harness.machine import need_tool
from harness.profctl import Profctl
from harness.workloads import SOURCES

FORMATS = ["folded", "pprof", "callgrind", "firefox", "perfetto", "haiku", "sqlite"]
SWITCHES = 1_000_000
STOCK_PROGRAM = SOURCES / "stacks/stock_program.sh"


def export(profctl, recording, format, *options):
    return [profctl.program, "export", recording, "--format", format, *options]


def compare_with_perf(bench, profctl, program):
    perf, data = need_tool("perf"), bench.directory / "perf.data"
    recording = profctl.record(STOCK_PROGRAM, program, options=["--flags", "samples"],
                               witness=False)
    run_measured(perf, "record", "-N", "-m", 2048, "-e", "cpu-clock", "-F", 999, "--call-graph",
                 "dwarf", "-o", data, "--", STOCK_PROGRAM, program)
    # We give inlined frames; perf is spared them, since it would run addr2line.
    results = bench.alternate(
        folded=lambda: run_measured(*export(profctl, recording, "folded")),
        pprof=lambda: run_measured(*export(profctl, recording, "pprof")),
        perf=lambda: run_measured(perf, "script", "--no-inline", "-i", data))
    samples = recording.value("SELECT count(*) FROM samples")
    for format in "folded", "pprof":
        bench.compare(f"{format}, {samples:,} samples of {program}", "ms",
                      results[format]["wall_ns"] / 1e6, results["perf"]["wall_ns"] / 1e6, must=0.1)


def time_every_format(bench, profctl):
    recording = profctl.record("sh", "-c", '"$@" & "$0" g++; "$0" python3; wait', STOCK_PROGRAM,
                               *ping_pong(SWITCHES), options=["-F", 10000], witness=False)
    print("  a recording of {switches:,} switches and {samples:,} samples".format(
        **recording.query("SELECT (SELECT count(*) FROM switches) AS switches, "
                          "(SELECT count(*) FROM samples) AS samples")[0]))
    results = bench.alternate(**{
        format: lambda format=format: run_with_peak(*export(profctl, recording, format, "-o",
                                                            bench.directory / format))
        for format in FORMATS})
    for format in FORMATS:
        size = (bench.directory / format).stat().st_size / 1e6
        peak = results[format]["peak_bytes"].median / 1e6
        bench.show(f"{format} ({size:.3g} MB, in {peak:.0f} MB of memory)", "ms",
                   results[format]["wall_ns"] / 1e6)

    for format in "folded", "haiku":
        results = bench.alternate(ours=lambda: run_measured(
            profctl.program, "import", format, "-o", "imported.db", cwd=bench.directory))
        bench.show(f"import of that {format} file", "ms", results["ours"]["wall_ns"] / 1e6)


def run(bench):
    with Daemon() as daemon:
        profctl = Profctl(bench.directory, daemon)
        for program in "sqlite3", "python3", "g++":
            compare_with_perf(bench, profctl, program)
        time_every_format(bench, profctl)
