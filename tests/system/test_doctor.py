"""profctl doctor, on a sound machine and on ones that a private mount makes look otherwise."""

import contextlib
import json
import shutil
import subprocess

import pytest

from harness.daemon import Daemon
from harness.machine import BUILD, NOBODY
from harness.profctl import Profctl

CAPTURES = ["samples", "sched", "offcpu", "snapshots", "io"]


def examine(daemon, *prefix, status=0, **options):
    """The copy is within reach of other users."""
    program = shutil.copy(BUILD / "bin/profctl", daemon.directory)
    result = subprocess.run([*prefix, program, "doctor", "--json", "--socket", daemon.socket],
                            capture_output=True, text=True, cwd="/", **options)
    assert result.returncode == status, result.stdout + result.stderr
    return {finding["check"]: finding for finding in json.loads(result.stdout)}


def test_root_can_capture_everything(module_profctl):
    lines = [line.split()[:2] for line in module_profctl.run("doctor").stdout.splitlines()]
    for check in ["kernel", "bpf", "daemon", "access", *CAPTURES]:
        assert ["ok", check] in lines


def test_an_ordinary_user_learns_how_to_see_more(module_daemon):
    findings = examine(module_daemon, user=NOBODY, group=NOBODY)
    assert findings["access"]["result"] == "limited"
    assert "usermod -aG profiler" in findings["access"]["remedy"]
    assert all(findings[check]["result"] == "ok" for check in CAPTURES)


def test_a_user_who_is_shut_out_gets_the_daemons_reason():
    with Daemon(config="ordinary_users = no") as daemon:
        findings = examine(daemon, user=NOBODY, group=NOBODY, status=1)
    assert any(finding["result"] == "failed" and "profiler" in finding["detail"]
               for finding in findings.values())


def test_a_daemon_that_cannot_start_is_a_failure_with_its_reason(tmp_path):
    tmp_path.chmod(0o777)
    with contextlib.closing(Profctl(tmp_path)) as profctl:
        lines = profctl.run("doctor", status=1).stdout.splitlines()
    assert lines[-2].split()[:2] == ["failed", "daemon"]


@pytest.mark.parametrize("path, content, check, result, remedy", [
    ("/proc/sys/kernel/kptr_restrict", "2", "kernel names", "limited", "kptr_restrict=1"),
    ("/proc/sys/kernel/perf_event_max_sample_rate", "250", "sample rate", "limited", "sysctl"),
    ("/sys/kernel/btf", None, "bpf", "failed", "CONFIG_DEBUG_INFO_BTF"),
])
def test_what_the_machine_lacks_comes_with_its_remedy(module_daemon, tmp_path, path, content, check,
                                                      result, remedy):
    stand_in = tmp_path / "stand-in"
    stand_in.write_text(f"{content}\n") if content else stand_in.mkdir()
    findings = examine(module_daemon, "unshare", "--mount", "sh", "-c",
                       f'mount --bind {stand_in} {path} && exec "$@"', "sh",
                       status=int(result == "failed"))
    assert findings[check]["result"] == result and remedy in findings[check]["remedy"]
