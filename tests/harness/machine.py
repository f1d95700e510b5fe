"""Where the programs are, what a test needs of the machine, and what it borrows from it."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("PROFILERD_BUILD", "build")
SANITIZED_BUILD = BUILD / "sanitized"
CPUS = sorted(os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count()))
NOBODY = 65534

# Only a test that is failing waits this long.
PATIENCE_S = int(os.environ.get("TEST_PATIENCE", "60"))


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def need_tool(name):
    """Returns the program's path."""
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    return path or pytest.skip(f"needs {name}: run `sudo make deps test`")


def need_cpus(count):
    if len(CPUS) < count:
        pytest.skip(f"needs {count} CPUs")


def output_of(*command, **options):
    return subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True,
                          check=True, **options).stdout


def wait_until(condition, what="a condition", timeout=PATIENCE_S):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.005)
    return value


def process_stat(pid, tid=None):
    """The fields of /proc/PID/stat from the state on, by their numbers in proc(5)."""
    text = Path(f"/proc/{pid}/task/{tid}/stat" if tid else f"/proc/{pid}/stat").read_bytes()
    state, *numbers = text.rpartition(b")")[2].split()
    return dict(enumerate([state.decode(), *map(int, numbers)], start=3))


def read_of_each_thread(pid, name):
    """The texts of a file in /proc/PID/task/*, but for threads that end meanwhile."""
    texts = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for tid in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                texts.append(Path(f"/proc/{pid}/task/{tid}/{name}").read_text(errors="replace"))
    return texts


def wait_until_asleep(pid):
    """Until every thread has left its CPU to wait. /proc/PID/stat shows that state too early."""
    def is_asleep():
        return ("running\n" not in read_of_each_thread(pid, "syscall") and
                all(stat.rpartition(") ")[2][0] in "ST"
                    for stat in read_of_each_thread(pid, "stat")))

    if sys.platform == "linux":
        wait_until(is_asleep, f"process {pid} to sleep")


def process_tree(pid):
    """The pids of a process and its living descendants."""
    pids = [pid]
    for parent in pids:
        for children in read_of_each_thread(parent, "children"):
            pids += map(int, children.split())
    return pids


def cpu_ns(pid):
    """All the CPU time that a living process has used, in its ended threads too."""
    return time.clock_gettime_ns(~pid << 3 | 2)  # what clock_getcpuclockid() gives


def stolen_ns():
    """The time that the host and interrupts have taken from all CPUs, in steps of 10 ms.

    Depending on the kernel, a thread's CPU time leaves it out. Running time and samples do not.
    """
    irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[6:9])
    return (irq + softirq + steal) * 10**7


def wakeups(pids):
    """How often the living threads of these processes have gone to sleep."""
    return sum(int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])
               for pid in pids for status in read_of_each_thread(pid, "status"))


def peak_resident_bytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def read_into_cache(*programs):
    """With their libraries. The daemon waits only briefly for unwind tables on a slow disk."""
    libraries = [word for word in output_of("ldd", *programs).split()
                 if word.startswith("/") and not word.endswith(":")]
    subprocess.run(["cat", *programs, *libraries], stdout=subprocess.DEVNULL, check=True)


_reserved_ports = []


def reserve_port():
    """A loopback port that the kernel gives to nobody else. A server with SO_REUSEADDR binds it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reserved_ports.append(holder)
    return holder.getsockname()[1]


class LoopDevice:
    """A block device that nothing else uses, so that its counters are the truth about a test."""

    def __init__(self, backing_file, size):
        need_root()
        self.backing_file = Path(backing_file)
        self.backing_file.touch()
        os.truncate(backing_file, size)
        self.path = output_of(need_tool("losetup"), "--find", "--show", backing_file).strip()
        self.name = Path(self.path).name
        self.sysfs = Path("/sys/block") / self.name
        self._mount_point = None

    def counters(self):
        names = ("reads read_merges read_sectors read_ms writes write_merges write_sectors "
                 "write_ms in_flight busy_ms queue_ms discards discard_merges discard_sectors "
                 "discard_ms flushes flush_ms").split()
        return dict(zip(names, map(int, (self.sysfs / "stat").read_text().split())))

    def mount_ext4(self, directory):
        output_of(need_tool("mkfs.ext4"), "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0",
                  self.path)
        directory.mkdir()
        output_of("mount", self.path, directory)
        self._mount_point = directory
        return directory

    def close(self):
        if self._mount_point:
            output_of("umount", self._mount_point)
        output_of(need_tool("losetup"), "--detach", self.path)
        os.truncate(self.backing_file, 0)


class Cgroup:
    """A new version 2 cgroup. `path` is its directory, `name` what /proc/PID/cgroup calls it."""

    def __init__(self, parent=None):
        need_root()
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        roots = [Path(fields[1]) for fields in mounts if fields[2] == "cgroup2"]
        if not roots:
            pytest.skip("needs cgroup version 2")
        self.path = Path(tempfile.mkdtemp(prefix="profilerd-test-",
                                          dir=parent.path if parent else roots[0]))
        self.name = f"/{self.path.relative_to(roots[0])}"

    def add(self, pid):
        (self.path / "cgroup.procs").write_text(str(pid))

    def close(self):
        (self.path / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (self.path / "cgroup.events").read_text(),
                   "the cgroup to empty")
        self.path.rmdir()


@contextlib.contextmanager
def acting_as(uid, groups=()):
    """Sockets that connect inside this block carry another user's credentials."""
    own_groups = os.getgroups()
    os.setgroups(list(groups))
    os.setegid(uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(own_groups)
