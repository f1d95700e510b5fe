"""Runs tests in QEMU guests of Debian 12. Needs root, and Debian's archive the first time."""

import argparse
import os
import shlex
import subprocess
import sys

from harness.machine import BUILD, ROOT
from vm.compilers import cross_compiler
from vm.guest import Guest
from vm.runs import RUNS
from vm.system import System

TIMEOUT_S = 40 * 60
SCRIPT = """
uname -srvm
PYTHONPATH=tests python3 -m pytest -p vm.plugin -q -rs --tb=short {arguments}
echo $? >/job/status
"""


def build_for(system, run):
    """Returns the folder of a build that runs on the system."""
    build, settings = BUILD, []
    if not system.architecture.is_native:
        build = system.directory / "build"
        settings = [f"CC={' '.join(cross_compiler(system, 'gcc'))}", f"SYSROOT={system.files}"]
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", f"BUILD={build.relative_to(ROOT)}",
                    *settings, "deb" if run.with_systemd else "all"],
                   cwd=ROOT, check=True, env={**os.environ, "MAKEFLAGS": ""})
    return build


def passes(run, arguments):
    print(f"== {run.name}", flush=True)
    system = System(run.architecture)
    build = build_for(system, run)
    guest = Guest(system, run.name, run.cpus, run.with_systemd)
    guest.run(SCRIPT.format(arguments=shlex.join(arguments or run.tests)), build, TIMEOUT_S)
    status = guest.job / "status"
    if not status.exists():
        print(f"The guest did not finish. Its console:\n{(guest.job / 'console').read_text()}")
    return status.exists() and status.read_text() == "0\n"


def main():
    parser = argparse.ArgumentParser(prog="make test-vm", description=__doc__)
    parser.add_argument("only", nargs="?", default="",
                        help="a part of a run's name: " + ", ".join(run.name for run in RUNS))
    parser.add_argument("pytest", nargs=argparse.REMAINDER, help="in place of the run's tests")
    options = parser.parse_args()
    runs = [run for run in RUNS if options.only in run.name]
    if not runs or os.geteuid() != 0:
        parser.error("needs root" if runs else f"no run is called '{options.only}'")
    failed = [run.name for run in runs if not passes(run, options.pytest)]
    print(f"failed: {', '.join(failed)}" if failed else "every guest passed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
