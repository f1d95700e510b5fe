"""A pytest plugin for guests, where a run is long: shows each failure as it happens."""

import sys


def pytest_runtest_logreport(report):
    if report.failed:
        lines = [line[:300] for line in report.longreprtext.splitlines()]
        print("", *lines[-30:], "", sep="\n", file=sys.__stdout__, flush=True)
