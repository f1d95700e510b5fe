"""Runs the given cmocka programs and pytest files side by side, and counts their cases."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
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


class Outcomes:
    """A pytest plugin that keeps one outcome for each test: a failed teardown fails it."""

    def __init__(self):
        self.by_test = {}

    def pytest_runtest_logreport(self, report):
        has_failed = self.by_test.get(report.nodeid) == "failed"
        if not has_failed and (report.when == "call" or not report.passed):
            self.by_test[report.nodeid] = report.outcome

    def pytest_collectreport(self, report):
        if not report.passed:
            self.by_test[report.nodeid] = report.outcome


def run_pytest(path):
    """Runs in a process of its own, whose last line of output is the counts."""
    outcomes = Outcomes()
    status = pytest.main(["-q", path], plugins=[outcomes])
    counts = Counter(outcomes.by_test.values())
    if status != pytest.ExitCode.OK and not counts["failed"]:
        counts["failed"] = 1
    print(f"\n{json.dumps(counts)}")


def run_system_file(path):
    start = time.monotonic()
    # Not a pipe, which a process that a test left behind would keep open.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        status = subprocess.call([sys.executable, __file__, "--pytest", path],
                                 stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        output.seek(0)
        text = output.read()
    counts = Counter(failed=1) if status else Counter(json.loads(text.splitlines()[-1]))
    details = text if counts["failed"] or counts["skipped"] else ""
    return counts, f"{details}{path}: {describe(counts)} in {time.monotonic() - start:.0f} s"


def run_file(path):
    return run_system_file(path) if path.endswith(".py") else run_unit_program(path)


def describe(counts):
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))


def main(paths):
    total = Counter()
    with ThreadPoolExecutor(int(os.environ.get("TEST_JOBS", 2))) as pool:
        for counts, text in pool.map(run_file, paths):
            print(text, flush=True)
            total += counts

    if os.environ.get("CI") == "true" and total["skipped"]:
        print("With CI=true, a skipped test counts as failed.")
        total["failed"] += total.pop("skipped")
    print(describe(total))
    return 1 if total["failed"] or not total else 0


if __name__ == "__main__":
    sys.exit(run_pytest(sys.argv[2]) if sys.argv[1:2] == ["--pytest"] else main(sys.argv[1:]))
