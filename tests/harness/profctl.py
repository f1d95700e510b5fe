"""Runs profctl, and reads what it prints."""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

from harness import wire
from harness.machine import BUILD, PATIENCE_S
from harness.wire import Event
from harness.workloads import Process

FLAG_NAMES = {"teams": wire.TEAMS, "threads": wire.THREADS, "images": wire.IMAGES,
              "samples": wire.SAMPLES, "sched": wire.SCHED, "io": wire.IO, "offcpu": wire.OFFCPU,
              "snapshots": wire.SNAPSHOTS, "all": wire.ALL}

# A witness is read only at the end, so its ring bounds what checking it costs.
WITNESS_RING_BYTES = 1 << 20


def parse_folded(text):
    """Maps each (thread name, outermost frame, ..., leaf) to its weight."""
    stacks = Counter()
    for line in text.split("\n")[:-1]:
        frames, weight = line.rsplit(" ", 1)
        stacks[tuple(frames.split(";"))] += int(weight)
    return stacks


def _values(words, option):
    return [value for word, value in zip(words, words[1:]) if word == option]


class Profctl:
    """Runs in `directory`, with `daemon`, or else with a private socket where none listens."""

    def __init__(self, directory, daemon=None, build=BUILD):
        self.directory, self.daemon = Path(directory), daemon
        self.program = build / "bin/profctl"
        self.socket = daemon.socket if daemon else self.directory / "socket"
        self.environment = {**os.environ, "PROFILERD_SOCKET": str(self.socket)}
        self._processes = []
        self._recordings = 0

    def spawn(self, *arguments, env=None, **options):
        """Starts profctl and returns its Process. `env` adds to the environment."""
        self._processes.append(Process(self.program, *arguments, **{
            "cwd": self.directory, "env": {**self.environment, **(env or {})},
            "stderr": subprocess.PIPE, **options}))
        return self._processes[-1]

    def run(self, *arguments, status=0, witness=None, timeout=PATIENCE_S, **options):
        """Returns a CompletedProcess with text. Checks the exit status, unless it is None.

        `record` gets a witness, unless that is False: a second subscription to the same processes,
        whose promises are checked. With True, so does any other command that listens.
        """
        words = [str(word) for word in arguments]
        if witness is None:
            witness = self.daemon and words[:1] == ["record"] and status == 0
        process = self.spawn(*arguments, held=bool(witness), **options)
        if witness:
            stream = self._witness(words[:(words + ["--"]).index("--")], process.pid)
        stdout, stderr = process.communicate(timeout)
        result = subprocess.CompletedProcess(words, process.popen.returncode, stdout, stderr)
        assert status in (None, result.returncode), f"profctl {' '.join(words)}:\n{stderr}"
        assert "Sanitizer" not in stderr and "runtime error:" not in stderr, stderr
        if witness:
            stream.finish()
        return result

    def _witness(self, options, profctl_pid):
        """Asks for no more than profctl does, so the kernel works as it would without it."""
        flags = wire.IDENTITY | wire.DETAILS
        for name in ",".join(_values(options, "--flags") or ["samples,sched,io,offcpu"]).split(","):
            flags |= FLAG_NAMES.get(name, 0)
        hertz = next(filter(str.isdigit, _values(options, "-F")), 1000)
        pids = [int(pid) for pid in _values(options, "--pid") if pid.isdigit()]
        return self.daemon.subscribe(flags, pids=pids or [profctl_pid], stalled=True,
                                     interval=10**6 // int(hertz), stack_depth=16,
                                     buffer_size=WITNESS_RING_BYTES)

    def record(self, *command, options=(), **run_options):
        """Records a command, or what `options` name, into a new file. Returns its Recording."""
        self._recordings += 1
        path = self.directory / f"recording{self._recordings}.db"
        result = self.run("record", "-o", path, *options, *(["--", *command] if command else []),
                          **run_options)
        return Recording(self, path, result.stdout, result.stderr)

    def open(self, path):
        return Recording(self, self.directory / path)

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout, object_hook=Event)

    def close(self):
        for process in self._processes:
            process.close()


class Recording:
    """A file. `stdout` is what the recorded command printed, `stderr` has the summary."""

    def __init__(self, profctl, path, stdout="", stderr=""):
        self.profctl, self.path, self.stdout, self.stderr = profctl, path, stdout, stderr

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def query(self, sql, *options):
        """Returns rows, whose columns read as row["tid"] or row.tid."""
        return self.profctl.json("query", self.path, sql, *options)

    def value(self, sql, *options):
        """The result of a query for one row and one column."""
        [row] = self.query(sql, *options)
        [value] = row.values()
        return value

    def stacks(self, *options, view="cpu"):
        return parse_folded(self.profctl.run("export", self.path, "--format", "folded", "--view",
                                             view, *options).stdout)
