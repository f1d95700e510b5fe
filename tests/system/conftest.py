"""The fixtures of the system tests. tests/harness/ has the classes behind them."""

import contextlib
import fcntl
import signal

import pytest

from harness.background import Recorder
from harness.daemon import Daemon
from harness.machine import BUILD, SANITIZED_BUILD, Cgroup, LoopDevice
from harness.profctl import Profctl
from harness.workloads import Process, build


def pytest_configure(config):
    config.addinivalue_line("markers", "sanitized: runs the programs built with ASan and UBSan")
    # A background job or nohup ignores these, and so would every program that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.SIGQUIT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


def _build_for(request):
    if not request.node.get_closest_marker("sanitized"):
        return BUILD
    if not (SANITIZED_BUILD / "bin/profilerd").exists():
        pytest.skip("needs `make sanitized`")
    return SANITIZED_BUILD


@pytest.fixture
def closing():
    """closing(thing) returns the thing, and closes it after the test, the newest first."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def daemon(request):
    """Fails the test if the daemon dies, ends badly, or breaks a promise in any stream."""
    with Daemon(build=_build_for(request)) as running:
        yield running


@pytest.fixture(scope="module")
def module_daemon(request):
    with Daemon(build=_build_for(request)) as running:
        yield running


@pytest.fixture
def shared_daemon(module_daemon):
    """Like `daemon`, but started once for a file's tests, which saves loading its programs."""
    yield module_daemon
    module_daemon.end_clients()


@pytest.fixture
def profctl(daemon, tmp_path, closing):
    return closing(Profctl(tmp_path, daemon, daemon.build))


@pytest.fixture
def lone_profctl(request, tmp_path, closing):
    """profctl with no daemon running."""
    return closing(Profctl(tmp_path, build=_build_for(request)))


@pytest.fixture(scope="module")
def module_profctl(module_daemon, tmp_path_factory):
    """For a recording that several tests of a module read."""
    directory = tmp_path_factory.mktemp("recordings")
    with contextlib.closing(Profctl(directory, module_daemon, module_daemon.build)) as runner:
        yield runner


@pytest.fixture
def spawn(closing):
    """spawn(*command, held=False, cpu=None) gives a Process that does not outlive the test."""
    return lambda *command, **options: closing(Process(*command, **options))


@pytest.fixture
def start(profctl, closing):
    """start(*options, name="flight") gives a Recorder that does not outlive the test."""
    return lambda *options, **settings: closing(Recorder(profctl, *options, **settings))


@pytest.fixture
def sleeper(spawn):
    """A process that waits until its finish()."""
    process = spawn(build("activity"), "wait")
    process.reach_wait()
    return process


@pytest.fixture
def many_threads():
    """Tests that start threads by the hundred take turns, since one counts all on the machine."""
    with open(__file__) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@pytest.fixture
def loop_device(tmp_path, closing):
    return closing(LoopDevice(tmp_path / "disk", 64 << 20))


@pytest.fixture
def cgroup(closing):
    return closing(Cgroup())
