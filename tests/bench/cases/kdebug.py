"""How many kdebug records the macOS decoder takes, alone and through `profctl import`."""

import array
import random

import pytest

from bench.frame import Series, run_measured
from harness.kdebug import KERNEL, RUN, WAIT, Trace, outside_file
from harness.machine import BUILD, output_of

RECORDS = 4_000_000
CPUS, THREADS = 8, 2000
CAPTURE_RECORDS_OFFSET = 53248


def busy_machine(directory, with_stacks):
    """Threads that wake one another. Every record is one that the decoder acts on."""
    pick = random.Random(1).randrange
    trace = Trace({1000 + i: (100 + i // 8, f"process {i // 8}") for i in range(THREADS)})
    on_cpu, waiting = list(trace.threads)[:CPUS], list(trace.threads)[CPUS:]
    while len(trace.records) < 100_000:
        cpu, at = pick(CPUS), pick(len(waiting))
        old, new = on_cpu[cpu], waiting[at]
        on_cpu[cpu], waiting[at] = new, old
        trace.wake(old, new, cpu)
        if with_stacks:
            trace.call(old, 305, 0x6000 + old, cpu=cpu)
        trace.switch(old, new, WAIT if pick(9) else RUN, cpu)
        if with_stacks:
            sample = trace.wait_sample if pick(4) else trace.sample
            sample(new, trace.threads[new][0], [KERNEL + 1 + i for i in range(8)], cpu)
            trace.user_stack(new, [0x1000 + pick(64), *range(0x2000, 0x2018)], cpu=cpu)
    records = trace.take()
    return trace.save(directory / "head").read_bytes(), records


def real_capture(directory):
    data = outside_file("libkperfdata/coreprofilesessiontap.bin").read_bytes()
    return data[:CAPTURE_RECORDS_OFFSET], data[CAPTURE_RECORDS_OFFSET:]


def repeat(path, head, records):
    """Writes the records again and again, each time later. Returns how many that makes."""
    words = array.array("Q", records)
    times = words[::8]
    span, copies = max(times) - min(times) + 1, RECORDS // len(times)
    with open(path, "wb") as file:
        file.write(head)
        for copy in range(copies):
            words[::8] = array.array("Q", [time + copy * span for time in times])
            file.write(words)
    return copies * len(times)


def run(bench):
    path = bench.directory / "trace"
    for title, make in [("switches alone", lambda folder: busy_machine(folder, False)),
                        ("a stack at every switch", lambda folder: busy_machine(folder, True)),
                        ("a real capture, repeated", real_capture)]:
        try:
            count = repeat(path, *make(bench.directory))
        except pytest.skip.Exception as reason:
            print(f"  {title}: {reason}")
            continue
        results = bench.alternate(
            decoder=lambda: {"ns": int(output_of(BUILD / "tests/bench/kdebug_decoder",
                                                 path).split()[1])},
            whole=lambda: {"ns": run_measured(BUILD / "bin/profctl", "import", path, "-o",
                                              bench.directory / "trace.db")["cpu_ns"]})
        for name, what in [("decoder", "decoder (limit 20)"), ("whole", "profctl import")]:
            rate = Series(count * 1e3 / ns for ns in results[name]["ns"])
            bench.show(f"{title}: {what}", "million records a CPU second", rate)
