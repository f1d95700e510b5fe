"""A pytest plugin for guests. A run is long, so it shows each failure as it happens."""

import sys


def pytest_runtest_logreport(report):
    if report.failed:
        lines = [line[:300] for line in report.longreprtext.splitlines()]
        print("", report.nodeid, *lines[-30:], "", sep="\n", file=sys.__stdout__, flush=True)
