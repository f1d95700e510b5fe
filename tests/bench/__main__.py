"""Runs the benchmarks whose names contain any of the given words, or all of them."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

import pytest

from bench.frame import Bench, TooManySpoiledRuns, describe_machine

CASES = sorted(path.stem for path in (Path(__file__).parent / "cases").glob("*.py"))


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("words", nargs="*", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=5, help="of each contender (default 5)")
    options = parser.parse_args()
    names = [name for name in CASES if any(word in name for word in options.words or [""])]
    if not names:
        parser.error(f"no such benchmark; there are: {', '.join(CASES)}")

    print(describe_machine())
    unmeasured = []
    for name in names:
        case = importlib.import_module(f"bench.cases.{name}")
        print(f"\n{name}: {case.__doc__.splitlines()[0]}", flush=True)
        with tempfile.TemporaryDirectory(prefix="profilerd-bench-") as directory:
            try:
                case.run(Bench(Path(directory), options.runs))
            except (pytest.skip.Exception, TooManySpoiledRuns) as reason:
                print(f"  not measured: {reason}")
                unmeasured.append(name)
    return f"\nNot measured: {', '.join(unmeasured)}" if unmeasured else 0


if __name__ == "__main__":
    sys.exit(main())
