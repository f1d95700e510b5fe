"""Builds the programs in tests/workloads/, and runs them."""

import contextlib
import hashlib
import os
import select
import signal
import subprocess

from harness.machine import BUILD, PATIENCE_S, ROOT, need_tool, wait_until_asleep

SOURCES = ROOT / "tests/workloads"
FLAGS = ["-O2", "-g", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-D_GNU_SOURCE",
         "-pthread"]
COMPILERS = {".c": "gcc", ".S": "gcc", ".cc": "g++", ".cpp": "g++"}


def build(source, *flags, compiler=None, name=None):
    """Compiles SOURCE (`.c` is implied) once for each set of flags, and returns the result's path.

    The flags come last, so they override the usual ones and can name libraries or more sources.
    The result is shared: copy it before changing it.
    """
    path = SOURCES / source
    path = path if path.suffix else path.with_suffix(".c")
    command = [need_tool(compiler or COMPILERS[path.suffix]), *FLAGS, f"-I{ROOT}", str(path),
               *map(str, flags)]
    inputs = [path, *sorted(SOURCES.rglob("*.h")),
              *(SOURCES / flag for flag in map(str, flags) if (SOURCES / flag).is_file())]
    key = hashlib.sha256(repr((command, [file.read_bytes() for file in inputs])).encode())
    program = BUILD / "workloads" / key.hexdigest()[:12] / (name or path.stem)
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        unfinished = program.with_name(f"unfinished.{os.getpid()}")
        subprocess.run([*command, "-o", unfinished], check=True, cwd=SOURCES)
        unfinished.rename(program)
    return program


class Process:
    """A command with pipes to its stdin and stdout. close() ends it and its process group.

    A `held` one has its pid, but executes the command only on release(): subscribe in between.
    `cpu` pins it; other options go to Popen.
    """

    def __init__(self, *command, held=False, cpu=None, **options):
        words = [word if isinstance(word, bytes) else str(word) for word in command]
        if held:
            words = ["sh", "-c", 'kill -STOP $$ && exec "$@"', "held", *words]
        if cpu is not None:
            words = ["taskset", "-c", str(cpu), *words]
        self.popen = subprocess.Popen(words, **{
            "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0,
            "start_new_session": True, **options})
        self.pid = self.popen.pid
        self._held = held
        if held:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            wait_until_asleep(self.pid)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def release(self):
        if self._held:
            self._held = False
            os.kill(self.pid, signal.SIGCONT)
        return self

    def read_line(self):
        ready, _, _ = select.select([self.popen.stdout], [], [], PATIENCE_S)
        line = self.popen.stdout.readline() if ready else b""
        assert line, f"{self.popen.args} printed no line"
        return line.decode(errors="replace").rstrip("\n")

    def reach_wait(self):
        """Returns the pid that an `activity` prints at a `wait`, once that process sleeps."""
        pid = int(self.read_line().removeprefix("waiting "))
        wait_until_asleep(pid)
        return pid

    def send_line(self, line=""):
        self.popen.stdin.write(f"{line}\n".encode())

    def communicate(self, timeout=PATIENCE_S):
        """Releases it, closes its stdin and waits. Returns the rest of its stdout and stderr."""
        outputs = self.release().popen.communicate(timeout=timeout)
        return [(output or b"").decode(errors="replace") for output in outputs]

    def finish(self, status=0, timeout=PATIENCE_S):
        """The same, but checks the exit status and returns only stdout."""
        stdout, stderr = self.communicate(timeout)
        assert self.popen.returncode == status, f"{self.popen.args}:\n{stdout}{stderr}"
        return stdout

    def close(self):
        # Until the leader has been waited for, its id cannot pass to another process group.
        if self.popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.popen.kill()
        self.popen.__exit__(None, None, None)
