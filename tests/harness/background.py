"""A recorder that `profctl start` left running."""

import contextlib
import os
import select
import signal

from harness.machine import PATIENCE_S

# Its random arguments do not compress, so it fills a recording quickly.
NOISY_COMMANDS = ["sh", "-c", "while :; do /bin/true $(head -c 6000 /dev/urandom | base64); done"]


class Recorder:
    """close() kills it if it is still there. `recording` reads its file."""

    def __init__(self, profctl, *options, name="flight", path=None, **run_options):
        self.profctl, self.name = profctl, name
        self.path = path or profctl.directory / f"{name}.db"
        self.recording = profctl.open(self.path)
        self.stderr = profctl.run("start", "--name", name, "-o", self.path, *options,
                                  **run_options).stderr
        self.pid = int(self.stderr.rpartition("(pid ")[2].partition(")")[0])
        self._handle = os.pidfd_open(self.pid)

    def has_ended(self, timeout=0):
        return bool(select.select([self._handle], [], [], timeout)[0])

    def send(self, number):
        """Sends a signal that ends it, and waits."""
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._handle, number)
        assert self.has_ended(PATIENCE_S)

    def stop(self, **options):
        """Returns the summary."""
        return self.profctl.run("stop", self.name, **options).stderr

    def bytes_on_disk(self):
        total = 0
        for suffix in ("", "-wal", "-shm"):
            with contextlib.suppress(FileNotFoundError):
                total += os.stat(f"{self.path}{suffix}").st_size
        return total

    def close(self):
        self.send(signal.SIGKILL)
        os.close(self._handle)
