"""Runs tests in QEMU guests of Debian 12. Needs root, and Debian's archive the first time."""

import argparse
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass

from harness.machine import BUILD, ROOT
from vm.compilers import cross_compiler
from vm.guest import Guest
from vm.system import AMD64, ARM64, Architecture, System

TIMEOUT_S = 2 * 3600
PROGRAMS = ["bin/profilerd", "bin/profctl", "lib/libprofilerd.so", "tests/unit/simulator"]

SCRIPT = """
uname -srvm
PYTHONPATH=tests python3 -m pytest -p vm.plugin -q {arguments}
echo $? >/job/status
"""


@dataclass(frozen=True)
class Run:
    name: str
    architecture: Architecture
    tests: str
    with_systemd: bool = False


RUNS = [
    Run("amd64", AMD64, "tests/system"),
    Run("arm64", ARM64, "tests/system"),
]


def make(*arguments):
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", *map(str, arguments)], cwd=ROOT,
                   check=True, env={**os.environ, "MAKEFLAGS": ""})


def build_for(system):
    """Returns the folder of a build that runs on the system."""
    build, compiler = BUILD, []
    if not system.architecture.is_native:
        build = system.directory / "build"
        compiler = [f"CC={' '.join(cross_compiler(system, 'gcc'))}", f"SYSROOT={system.files}"]
    build = build.relative_to(ROOT)
    make(f"BUILD={build}", *compiler, *(build / program for program in PROGRAMS))
    return ROOT / build


def passes(run, pytest_arguments):
    print(f"== {run.name}", flush=True)
    system = System(run.architecture)
    guest = Guest(system, run.name, with_systemd=run.with_systemd)
    guest.run(SCRIPT.format(arguments=shlex.join(pytest_arguments) or run.tests),
              build_for(system), TIMEOUT_S)
    status = guest.job / "status"
    if not status.exists():
        print(f"the guest did not finish; its console:\n{(guest.job / 'console').read_text()}")
    return status.exists() and status.read_text().strip() == "0"


def main():
    parser = argparse.ArgumentParser(prog="vm", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a part of a run's name: "
                        + ", ".join(run.name for run in RUNS))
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
