"""`profctl stop` ends a recording whether or not a daemon can say where it is."""

import subprocess

import pytest

from harness.machine import PATIENCE_S

SCHED = ["--flags", "sched"]


def assert_stops(recorder, *arguments):
    assert "Wrote " in recorder.profctl.run("stop", *arguments).stderr
    assert recorder.has_ended(PATIENCE_S)
    assert recorder.recording.value("SELECT finished AND failure IS NULL FROM recording")


def kill_for_good(daemon):
    """No daemon starts where others can replace its socket, so a recorder cannot start one."""
    daemon.directory.chmod(0o777)
    daemon.kill()


@pytest.mark.parametrize("name, arguments", [("profile", []), ("flight", ["flight"]),
                                             ("flight", ["flight.db"])])
def test_a_recorder_is_stopped_while_the_daemon_is_down(daemon, start, sleeper, name, arguments):
    recorder = start("--pid", sleeper.pid, *SCHED, name=name)
    kill_for_good(daemon)
    assert_stops(recorder, *arguments)


def test_a_name_that_only_the_daemon_knew_gets_advice_that_works(profctl, start, sleeper):
    recorder = start("--pid", sleeper.pid, *SCHED, path=profctl.directory / "elsewhere.db")
    kill_for_good(profctl.daemon)
    assert "profctl stop FILE" in profctl.run("stop", "flight", status=1).stderr
    for command in (["report", "flight"], ["dump", "-o", "part.db"]):
        assert "goes by its file's name" in profctl.run(*command, status=1).stderr
    assert not recorder.has_ended()
    assert_stops(recorder, recorder.path)


def test_a_file_stops_its_own_recorder_and_no_other(start, sleeper):
    first, second = (start("--pid", sleeper.pid, *SCHED, name=name) for name in "ab")
    assert_stops(first, "a.db")
    assert not second.has_ended()
    assert "no running recording" in first.profctl.run("stop", "a.db", status=1).stderr


def test_a_recorder_says_in_its_own_name_that_it_lost_the_daemon(profctl, sleeper):
    process = profctl.spawn("start", "--foreground", "--pid", sleeper.pid, *SCHED,
                            stderr=subprocess.STDOUT)
    assert process.read_line().startswith("Recording 'profile'")
    kill_for_good(profctl.daemon)
    assert process.read_line().startswith("profctl: the daemon went away")
    profctl.run("stop")
    assert process.popen.wait(PATIENCE_S) == 0
