"""Measures contenders in turn, and prints medians, spreads and ratios."""

import contextlib
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness.machine import CPUS, cpu_ns, need_tool  # noqa: F401 (the cases take cpu_ns from here)

SPOILED_RUNS_ALLOWED = 3
RING_BUFFER = 27


class SpoiledRun(Exception):
    """A contender raises this when it lost events: the run is repeated, and does not count."""


class TooManySpoiledRuns(Exception):
    pass


class Series(list):
    """One figure from each round. Arithmetic goes round by round, so that drift cancels."""

    def _combine(self, other, operation):
        others = other if isinstance(other, list) else [other] * len(self)
        return Series(map(operation, self, others))

    def __add__(self, other):
        return self._combine(other, lambda a, b: a + b)

    def __sub__(self, other):
        return self._combine(other, lambda a, b: a - b)

    def __mul__(self, other):
        return self._combine(other, lambda a, b: a * b)

    def __truediv__(self, other):
        return self._combine(other, lambda a, b: a / b if b else float("inf"))

    @property
    def median(self):
        return statistics.median(self)

    def describe(self, unit=""):
        low, middle, high = (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
                             for value in (min(self), self.median, max(self)))
        return f"{middle} {unit}".strip() + f" ({low} to {high})"


class Bench:
    def __init__(self, directory, runs):
        self.directory, self.runs = directory, runs

    def alternate(self, **contenders):
        """Calls each contender once a round, in rotating order. Each returns a dict of figures.

        Returns results[contender][figure], a Series.
        """
        names = list(contenders)
        results = {name: {} for name in names}
        for number in range(self.runs):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                for figure, value in self._run_unspoiled(name, contenders[name]).items():
                    results[name].setdefault(figure, Series()).append(value)
        return results

    @staticmethod
    def _run_unspoiled(name, contender):
        for _ in range(SPOILED_RUNS_ALLOWED + 1):
            try:
                return contender()
            except SpoiledRun as reason:
                print(f"  a run of {name} does not count: {reason}", flush=True)
        raise TooManySpoiledRuns(f"no run of {name} counted")

    @staticmethod
    def show(measure, unit, series):
        print(f"  {measure}: {series.describe(unit)}", flush=True)

    @staticmethod
    def compare(measure, unit, ours, theirs, beside="perf", must=None, goal=None):
        """`must` and `goal` are the highest ratios of ours to theirs that meet them."""
        ratio = ours / theirs
        verdicts = [f"{label} {limit:.2g}: {'met' if ratio.median <= limit else 'MISSED'}"
                    for label, limit in (("limit", must), ("goal", goal)) if limit]
        print(f"  {measure}\n"
              f"    {'profilerd':<12}{ours.describe(unit)}\n"
              f"    {beside:<12}{theirs.describe(unit)}\n"
              f"    {'ratio':<12}{'; '.join([ratio.describe(), *verdicts])}", flush=True)


def wait_measured(popen):
    """Waits for a process. Returns its CPU time and switches, with its children's."""
    _, status, usage = os.wait4(popen.pid, 0)
    popen.returncode = os.waitstatus_to_exitcode(status)
    return {"cpu_ns": (usage.ru_utime + usage.ru_stime) * 1e9,
            "switches": usage.ru_nvcsw + usage.ru_nivcsw}


def run_measured(*command, **options):
    """Runs a command that must succeed. Returns wall_ns, cpu_ns and switches."""
    with tempfile.TemporaryFile() as errors:
        start = time.monotonic_ns()
        popen = subprocess.Popen([str(word) for word in command],
                                 **{"stdout": subprocess.DEVNULL, "stderr": errors, **options})
        figures = {**wait_measured(popen), "wall_ns": time.monotonic_ns() - start}
        if popen.returncode:
            errors.seek(0)
            raise RuntimeError(f"{popen.args} failed:\n{errors.read().decode(errors='replace')}")
    return figures


def run_with_peak(*command, **options):
    """Also returns peak_bytes. A direct child of this interpreter would inherit its peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        figures = run_measured(need_tool("time"), "--format=%M", "--output", peak.name, *command,
                               **options)
        return {**figures, "peak_bytes": int(peak.read()) * 1024}


def bpf_map_bytes(pid):
    total = 0
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            info = {key: int(value)
                    for key, value in re.findall(r"^(\w+):\s+(\d+)$", path.read_text(), re.M)}
            if "map_type" in info:
                # Older kernels count nothing for a ring buffer.
                is_ring = info["map_type"] == RING_BUFFER
                total += max(info["memlock"], info["max_entries"] if is_ring else 0)
    return total


def memory_bytes(pid):
    """Its share of what is resident, and in full the kernel's maps and rings."""
    total = bpf_map_bytes(pid)
    mappings = re.findall(r"^\w+-\w+ (.*)\nSize: +(\d+)(?:.*\n)+?Pss: +(\d+)",
                          Path(f"/proc/{pid}/smaps").read_text(errors="replace"), re.M)
    for name, size_kb, share_kb in mappings:
        total += 1024 * int(size_kb if "[perf_event]" in name else
                            0 if "bpf-map" in name else share_kb)
    return total


def describe_machine():
    models = [line.partition(":")[2].strip()
              for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line]
    system = os.uname()
    return (f"{len(CPUS)} CPUs, {models[0] if models else system.machine}, Linux {system.release}. "
            "Figures are medians (lowest to highest).")
