"""A pytest plugin for guests, where a run is long: shows each failure as it happens."""

import sys


def pytest_runtest_logreport(report):
    if report.failed:
        print(f"\n___ {report.nodeid}\n{report.longreprtext[-4000:]}\n", file=sys.__stdout__,
              flush=True)
