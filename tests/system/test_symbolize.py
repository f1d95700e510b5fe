"""profctl symbolize, on a recording of a stripped program that has since been deleted."""

import http.server
import os
import re
import shutil
import threading

import pytest

from harness.machine import output_of
from harness.stacks import assert_callers, holding, user_stacks
from harness.workloads import build

CALLERS = r"_start;.*;main;geometry::Shape<int>::grow\(int\) const;middle"
TABLES = ["teams", "threads", "switches", "wakeups", "thread_stats", "losses"]


def unstripped():
    return build("stacks/inlining.cc", "-fuse-ld=lld")  # whose offsets are not its addresses


@pytest.fixture(scope="module")
def stripped_recording(module_profctl):
    program = module_profctl.directory / "stripped"
    output_of("strip", "-o", program, unstripped())
    recording = module_profctl.record("sh", "-c", '"$0" 600; sleep 0.01', program)
    program.unlink()
    assert not holding(user_stacks(recording), "grow")
    return recording


@pytest.fixture
def recording(stripped_recording, lone_profctl, tmp_path):
    return lone_profctl.open(shutil.copy(stripped_recording, tmp_path / "profile.db"))


def test_debug_files_add_names_and_inlined_frames_and_nothing_else_changes(recording, tmp_path):
    (tmp_path / "debug/deep").mkdir(parents=True)
    output_of("objcopy", "--only-keep-debug", unstripped(), tmp_path / "debug/deep/any name")
    original = recording.path.read_bytes()
    recording.profctl.run("symbolize", recording, "--debug-dir", "debug")

    assert_callers(user_stacks(recording), "innermost", CALLERS)
    old = recording.profctl.open("profile.db.old")
    assert old.path.read_bytes() == original
    assert recording.path.stat().st_mode & 0o777 == 0o600
    for sql in [*(f"SELECT * FROM {table}" for table in TABLES), "SELECT time, tid FROM samples",
                "SELECT start_time, end_time, tid, kind, stack IS NULL FROM waits"]:
        assert sorted(map(str, recording.query(sql))) == sorted(map(str, old.query(sql))), sql


def test_another_build_adds_nothing_and_the_missing_build_id_is_named(recording, tmp_path):
    shutil.copy(build("stacks/inlining.cc", "-O1"), tmp_path / "stripped.debug")
    result = recording.profctl.run("symbolize", "--debug-dir", ".", "-o", "out.db")
    assert build_id() in result.stderr
    assert user_stacks(recording.profctl.open("out.db")) == user_stacks(recording)


def test_a_missing_directory_is_an_error_and_changes_nothing(recording):
    result = recording.profctl.run("symbolize", "--debug-dir", "nowhere", status=1)
    assert "nowhere" in result.stderr
    assert os.listdir(recording.path.parent) == ["profile.db"]


def build_id():
    return re.search(r"Build ID: (\w+)", output_of("readelf", "-n", unstripped()))[1]


def test_debuginfod_is_asked_only_on_request(recording, tmp_path):
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            requests.append(path)
            return str(unstripped() if path == f"/buildid/{build_id()}/debuginfo" else "")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*",
               "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache")}
        recording.profctl.run("symbolize", env=env)
        assert not requests
        recording.profctl.run("symbolize", "--debuginfod", env=env)
        server.shutdown()
    assert_callers(user_stacks(recording), "innermost", CALLERS)
