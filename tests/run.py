"""Runs cmocka programs and pytest files, given as arguments, and counts their cases together."""

import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

try:
    import pytest
except ImportError:
    sys.exit("the tests need packages that are missing\n  sudo make deps test")

UNIT_TIMEOUT_S = 300


def run_unit_program(path):
    """Returns the count of each outcome, and the text to show."""
    result = subprocess.run(
        ["timeout", str(UNIT_TIMEOUT_S), path], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        text=True, errors="replace", env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "TAP"})
    counts = Counter(
        "skipped" if skip else "failed" if negation else "passed"
        for negation, skip in re.findall(r"(not )?\bok \d+ (?:-|(# SKIP))", result.stdout))
    planned = sum(map(int, re.findall(r"^1\.\.(\d+)$", result.stdout, re.MULTILINE)))

    # A crash, an early exit or a leak is no case's failure.
    if not counts["failed"] and (result.returncode or not planned or counts.total() < planned):
        counts["failed"] = 1
    details = result.stdout if counts["failed"] or counts["skipped"] else ""
    return counts, f"{details}{path}: {describe(counts)}"


class Outcomes(dict):
    """A pytest plugin that keeps one outcome for each test: a failed teardown fails it."""

    def pytest_runtest_logreport(self, report):
        if self.get(report.nodeid) != "failed" and (report.when == "call" or not report.passed):
            self[report.nodeid] = report.outcome

    def pytest_collectreport(self, report):
        if not report.passed:
            self[report.nodeid] = report.outcome


def run_system_tests(paths):
    outcomes = Outcomes()
    status = pytest.main(["-q", "--durations=5", *paths], plugins=[outcomes])
    counts = Counter(outcomes.values())
    if status != pytest.ExitCode.OK and not counts["failed"]:
        counts["failed"] = 1
    return counts


def describe(counts):
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))


def main(paths):
    total = Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for counts, text in pool.map(run_unit_program, [p for p in paths if p[-3:] != ".py"]):
            print(text, flush=True)
            total += counts
    if system_tests := [path for path in paths if path.endswith(".py")]:
        total += run_system_tests(system_tests)

    if os.environ.get("CI") == "true" and total["skipped"]:
        print("With CI=true, a skipped test counts as failed.")
        total["failed"] += total.pop("skipped")
    print(describe(total))
    return 1 if total["failed"] or not total else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
