"""`profctl web` without a browser: its guards, its API, its event stream and its metrics."""

import contextlib
import json
import re
import socket
import stat
import subprocess
from collections import Counter

import pytest

from harness.machine import cpu_ns, need_tool, stolen_ns, wait_until
from harness.web import Dashboard, run_to_next_wait
from harness.workloads import build

ODD_NAME = 'a"b\\c\n<i>'


@pytest.fixture(scope="module")
def recording(module_profctl):
    return module_profctl.record(build("cached"), 1500, witness=False)


@pytest.fixture(scope="module")
def web(module_profctl, recording):
    with contextlib.closing(Dashboard(module_profctl, recording)) as dashboard:
        yield dashboard


def checked_metrics(dashboard):
    text = dashboard.text("metrics")
    result = subprocess.run([need_tool("promtool"), "check", "metrics"], input=text, text=True,
                            capture_output=True)
    assert result.returncode == 0, result.stderr
    lines = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name[len("profilerd_"):]: float(value) for name, value in lines}


def self_times(flame):
    """Maps each path of names to its own time."""
    paths = [()]
    for parent, label, *_ in flame.boxes[1:]:
        row = flame.labels[label]
        paths.append((*paths[parent], row.name + ("_[k]" if row.kind == "kernel" else "")))
    return {path: box[3] for path, box in zip(paths, flame.boxes) if box[3]}


def test_it_listens_on_loopback_under_a_new_token_that_no_argument_holds(web, module_profctl,
                                                                         recording, closing):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/", web.url)
    assert closing(Dashboard(module_profctl, recording)).token != web.token
    with open(f"/proc/{web.process.pid}/net/tcp") as table:
        listening = [line.split()[1] for line in table if line.split()[3] == "0A"]
    assert f"0100007F:{web.port:04X}" in listening


@pytest.mark.parametrize("path", ["", "main.js", "api/info", "api/events", "metrics"])
def test_nothing_is_served_without_the_token_or_to_another_site(web, path):
    wrong = web.token[:-1] + ("0" if web.token[-1] != "0" else "1")
    for target, headers in [(f"/{path}", {}), (f"/{wrong}/{path}", {}),
                            (f"/{web.token[:-1]}/{path}", {}),
                            (f"/{path}", {"Authorization": f"Bearer {wrong}"}),
                            (path, {"Host": f"rebound.example:{web.port}"}),
                            (path, {"Host": "localhost.example"}),
                            (path, {"Origin": "http://other.example"}),
                            (path, {"Origin": "null"})]:
        with web.request(target, headers) as response:
            assert response.status == 403, (target, headers)
    for target, headers in [(path, {"Host": "localhost:9"}),
                            (f"/{path}", {"Authorization": f"Bearer {web.token}"})]:
        with web.request(target, headers) as response:
            assert response.status == 200
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            assert "Access-Control-Allow-Origin" not in response.headers


def test_bad_requests_are_told_what_is_wrong(web):
    for name, query, status, words in [
            ("threads", {"sinc": "1s"}, 400, "no parameter 'sinc'"),
            ("threads", {"since": "soon"}, 400, "'soon' is not a time"),
            ("threads", {"by": "colour"}, 400, "thread, process"),
            ("threads", {"ids": "x"}, 400, "ids cannot be 'x'"),
            ("timeline", {"columns": 10**9}, 400, "from 1 to"),
            ("timeline", {"lanes": "x1"}, 400, "lanes cannot be"),
            ("flame", {"base": "file"}, 400, "--base"),
            ("why", {}, 400, "name the threads"),
            ("why", {"thread": "nobody"}, 404, "no such thread"),
            ("nothing", {}, 404, "no 'nothing'")]:
        assert words in web.api(name, status, **query).error
    assert not web.api("threads", since="1h").groups
    assert not web.api("timeline", lanes="t99999,c99999,d99999").lanes


@pytest.mark.parametrize("query", [{}, {"since": "0.2s", "until": "1.2s", "thread": "work*"}])
def test_tables_agree_with_the_reports(web, module_profctl, recording, query):
    options = [word for name, value in query.items() for word in (f"--{name}", value)]

    def figures(rows):
        return {row.tid: (row.run_ns, row.runnable_ns, row.blocked_ns, row.blocks) for row in rows}

    report = module_profctl.json("report", recording, "--view", "sched", *options)
    assert len(report.groups) >= 6
    assert figures(web.api("threads", **query).groups) == figures(report.groups)
    waits = web.api("waits", **query).waits
    assert sum(row.total_ns for row in waits) == report.blocked_ns
    assert any(row.object == "cache_lock" and row.category == "lock" for row in waits)


def test_the_flame_graph_has_the_stacks_of_the_folded_export(web, recording):
    interval_ns = web.api("info").interval_ns
    folded = {path: count * interval_ns for path, count in recording.stacks().items()}
    assert self_times(web.api("flame", roots="thread", resolution=10**6)) == folded

    inverted = web.api("flame", inverted=1, kernel=0, search="COMPUTE")
    leaves = Counter()
    for path, time_ns in folded.items():
        leaves[[name for name in path if not name.endswith("_[k]")][-1]] += time_ns
    assert self_times(inverted)[("compute",)] == leaves["compute"]
    assert inverted.matching_ns == sum(time_ns for path, time_ns in folded.items()
                                       if "compute" in path)


def test_a_baseline_is_a_range_or_another_file(web, module_profctl, recording, closing):
    early = web.api("flame", view="wall", until="0.3s").boxes[0][2]
    assert web.api("flame", view="wall", base="range", base_until="0.3s").boxes[0][6] == early
    other = module_profctl.record(build("activity"), "spin", 50, witness=False)
    flame = closing(Dashboard(module_profctl, other, "--base", recording)).api("flame", base="file")
    totals = {flame.labels[box[1]].name: (box[2], box[6]) for box in flame.boxes[1:]}
    assert totals["spin"][0] > 0 == totals["spin"][1]
    assert totals["compute"][1] > 0 == totals["compute"][0]


def test_the_timeline_has_the_waits_and_wakers_of_sql(web, recording):
    threads = {row.id: row for row in web.api("threads").groups}
    worker = next(row for row in threads.values() if row.name == "worker")
    timeline = web.api("timeline", lanes=f"t{worker.id}", intervals=100000)
    found = {(timeline.start_time + start, length, threads[waker].tid)
             for start, length, shade, _, waker, _ in timeline.lanes[f"t{worker.id}"]["intervals"]
             if shade >= 2 and waker > 0}
    assert len(found) > 3
    assert found == {tuple(row.values()) for row in recording.query(
        "SELECT start_time, end_time - start_time, waker_tid FROM waits "
        f"WHERE tid = {worker.tid} AND kind != 'runnable' AND waker_tid > 0")}


def test_why_is_that_of_the_command(web, module_profctl, recording):
    def causes(answer):
        lock = next(share for share in answer.shares if share.get("object") == "cache_lock")
        return [(cause.name, cause.total_ns) for cause in lock.causes]

    assert causes(web.api("why", thread="worker")) == causes(
        module_profctl.json("why", recording, "worker"))


def test_io_and_its_metrics_equal_what_was_written(profctl, loop_device, closing):
    recording = profctl.record("dd", "if=/dev/zero", f"of={loop_device.path}", "bs=64K", "count=50",
                               "oflag=direct", witness=False)
    web = closing(Dashboard(profctl, recording))
    device = next(row for row in web.api("io").devices if row.device == loop_device.name)
    assert (device.writes, device.written_bytes) == (50, 50 << 16)
    metrics, label = checked_metrics(web), f'{{device="{loop_device.name}"}}'
    assert metrics[f"io_written_bytes_total{label}"] == 50 << 16
    assert metrics[f"io_latency_seconds_count{label}"] == device.requests
    assert sum(map(sum, web.api("heat").io.counts)) == recording.value(
        "SELECT count(*) FROM io_requests")


def test_metrics_add_up_and_their_labels_are_bounded(profctl, tmp_path, closing):
    names = [ODD_NAME, *(f"program{number}" for number in range(110))]
    for name in names:
        (tmp_path / name).symlink_to(build("activity"))
    recording = profctl.record("sh", "-c", '"$0" spin 40; for p; do "$p" spin 6; done',
                               *(tmp_path / name for name in names), witness=False)
    metrics = checked_metrics(closing(Dashboard(profctl, recording)))
    commands = {name: value for name, value in metrics.items() if name.startswith("command_cpu")}
    assert len(commands) == 101
    assert commands['command_cpu_seconds_total{command="a\\"b\\\\c\\n<i>"}'] >= 0.035
    assert sum(commands.values()) == pytest.approx(
        recording.value("SELECT sum(run_ns) FROM thread_stats WHERE tid > 0") / 1e9)
    assert metrics["run_queue_latency_seconds_sum"] == pytest.approx(
        recording.value("SELECT sum(runnable_ns) FROM thread_stats WHERE tid > 0") / 1e9)


@pytest.mark.sanitized
def test_live_it_streams_each_second_and_forgets_what_has_expired(profctl, spawn, tmp_path):
    """So short a history makes many segments, and the server open its file anew."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    process = spawn(build("activity"), "wait", "spin", 300, "wait", "rename", "later", "spin", 200,
                    "wait")
    web = Dashboard(profctl, "--pid", process.pid, "--keep", "1s", env={"TMPDIR": str(scratch)})
    origin = web.api("info").origin_time
    events = web.events()
    stolen_before = stolen_ns()
    process.send_line()
    run_ns = 0
    for name, data in events:
        run_ns += sum(row.run_ns for row in data.groups) if name == "period" else 0
        if name == "progress" and data.start_time > origin + 3.5e9 and run_ns >= 290e6:
            break
    assert run_ns < 1.25 * cpu_ns(process.pid) + stolen_ns() - stolen_before

    process.send_line()
    wait_until(lambda: any(path[0] == "later" and "spin" in path
                           for path in self_times(web.api("flame", roots="thread"))), "new names")
    assert web.api("why", thread="later").wall_ns > 0
    wait_until(lambda: sum(value for name, value in checked_metrics(web).items()
                           if name.startswith("command_cpu")) > 0.49, "all CPU time")
    assert checked_metrics(web)["daemon_cpu_seconds_total"] > 0
    web.close()
    assert not list(scratch.iterdir())


def test_a_command_is_shown_after_its_end_and_its_recording_is_kept(profctl, closing):
    web = closing(Dashboard(profctl, "-o", "kept.db", "--", build("cached"), 400))
    next(data for name, data in web.events() if data.get("state") == "complete")
    kept = profctl.open("kept.db")
    flame = web.api("flame", roots="thread", resolution=10**6)
    assert self_times(flame).keys() == kept.stacks().keys()
    assert sum(row.blocked_ns for row in web.api("threads").groups) == kept.value(
        "SELECT sum(blocked_ns) FROM thread_stats WHERE tid > 0")
    assert sorted(path.name for path in profctl.directory.glob("kept*")) == ["kept.db"]


def test_a_running_recording_is_followed_to_its_end(profctl, spawn, closing):
    process = spawn(build("activity"), "wait", "spin", 100, "wait")
    profctl.run("start", "--name", "followed", "-o", "followed.db", "--pid", process.pid)
    try:
        web = closing(Dashboard(profctl, "followed"))
        assert web.api("info").state == "live"
        run_to_next_wait(process)
    finally:
        profctl.run("stop", "followed")
    wait_until(lambda: web.api("info").state == "complete")
    assert web.api("flame").samples == profctl.open("followed.db").value(
        "SELECT count(*) FROM samples") > 50
    assert not (profctl.directory / "followed.db-wal").exists()


def test_losses_reach_the_stream_and_the_metrics(profctl, spawn, closing):
    process = spawn(build("activity"), "pin", "wait", "ping_pong", 100000, "wait")
    web = closing(Dashboard(profctl, "--pid", process.pid, "--buffer-size", "64K"))
    events = web.events()
    with web.frozen():
        run_to_next_wait(process)
    assert next(data for name, data in events if name == "loss")["count"] > 0
    wait_until(lambda: checked_metrics(web)["lost_events_total"] == web.api("info").lost > 0)


def test_a_token_file_keeps_the_address_across_restarts(module_profctl, recording, tmp_path):
    path = tmp_path / "token"
    first = Dashboard(module_profctl, recording, "--token-file", path)
    assert path.read_text() == f"{first.token}\n" and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "cannot listen" in module_profctl.run("web", recording, "--port", first.port,
                                                 status=1).stderr
    first.close()
    path.write_bytes(f" {first.token}\r\n\r\n".encode())
    with contextlib.closing(Dashboard(module_profctl, recording, "--token-file", path, "--port",
                                      first.port)) as second:
        assert second.url == first.url
    path.write_text("guessable\n")
    assert "32 hexadecimal digits" in module_profctl.run("web", recording, "--token-file", path,
                                                         status=1).stderr


def test_the_browser_gets_the_address_through_a_private_file(module_profctl, recording, tmp_path):
    script, given = tmp_path / "browser", tmp_path / "given"
    script.write_text(f'#!/bin/sh\nprintf %s "$*" >{given}.new && mv {given}.new {given}\n')
    script.chmod(0o755)
    web = Dashboard(module_profctl, recording, "--open",
                    env={"BROWSER": str(script), "SUDO_UID": ""})
    wait_until(given.exists)
    page = tmp_path / given.read_text()
    assert web.token not in str(page) and web.url in page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    web.close()
    assert not page.parent.exists()


@pytest.mark.sanitized
def test_clients_that_leave_early_do_no_harm(lone_profctl, recording, closing):
    web = closing(Dashboard(lone_profctl, recording))
    for path in ["api/events", "api/why?thread=worker", "api/flame"] * 4:
        with socket.create_connection(("127.0.0.1", web.port)) as client:
            client.sendall(f"GET /{web.token}/{path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    for name in ["threads", "waits", "io", "functions", "flame", "heat", "timeline"]:
        assert json.loads(web.text(f"api/{name}?since=0.1s"))["lost"] == 0
    assert web.api("why", thread="worker").shares
    assert next(web.events())[1].state == "complete"
