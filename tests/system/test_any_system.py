"""The real kernel, by means that macOS has too. `make test-mac` runs these on a Mac."""

import pytest

from harness import wire
from harness.workloads import build


@pytest.fixture(scope="module")
def program():
    return build("portable", "-fno-omit-frame-pointer")


@pytest.fixture(scope="module")
def recording(module_profctl, program):
    return module_profctl.record(program, status=7, witness=False)


def test_samples_stand_for_the_cpu_time_and_have_names(recording):
    samples = sum(weight for stack, weight in recording.stacks().items()
                  if "main" in stack and "spin" in stack)
    assert 0.7 < samples * 1e6 / int(recording.stdout) < 3


def test_sleeps_have_their_lengths_and_stacks(recording):
    naps = recording.query("SELECT end_time - start_time AS ns FROM waits"
                           " WHERE kind = 'sleep' AND stack LIKE '%;nap;%'")
    assert len(naps) >= 5 and max(nap.ns for nap in naps) > 19e6


def test_a_team_keeps_the_promises_from_its_exec_to_its_exit(shared_daemon, spawn, program):
    process = spawn(program, "an argument", held=True)
    stream = shared_daemon.subscribe(wire.ALL, pids=[process.pid], snapshot_interval_ms=50)
    process.release()
    stream.wait_for("team_removed", team=process.pid)
    stream.finish()
    assert stream.of("team_exec", team=process.pid)[-1].args == f"{program} an argument"
    assert stream.of("team_exit", team=process.pid, exit_code=7)
    assert any(image.info.name.endswith("/portable") for image in stream.of("image_added"))
    assert stream.of("task_snapshot", team=process.pid) and stream.of("thread_snapshot")
    assert not stream.dropped
