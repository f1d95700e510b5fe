"""push and fleet on real ClickHouse servers, against the recordings that were pushed."""

import contextlib
import gzip
import http.server
import itertools
import json
import re
import signal
import ssl
import subprocess
import threading
import urllib.error
from collections import Counter

import pytest

from harness.clickhouse import DIRECT, PASSWORD, Cluster, Server
from harness.machine import PATIENCE_S, ROOT, need_tool, output_of, reserve_port, wait_until
from harness.profctl import parse_folded
from harness.workloads import build

DATABASES = (f"test{number}" for number in itertools.count())
NASTY = "o'k\\`\"%_; DROP é\t<b>"


class Fleet:
    """A database of its own on a server."""

    def __init__(self, profctl, server):
        self.profctl, self.server, self.database = profctl, server, next(DATABASES)
        profctl.environment["no_proxy"] = "*"

    def words(self, command, url=None):
        return [command, "--to" if command == "push" else "--from", url or self.server.url,
                "--database", self.database]

    def push(self, *arguments, url=None, **options):
        return self.profctl.run(*self.words("push", url), *arguments, **options)

    def run(self, *arguments, **options):
        return self.profctl.run(*self.words("fleet"), *arguments, **options)

    def json(self, *arguments):
        return self.profctl.json(*self.words("fleet"), *arguments)

    def stacks(self, *arguments):
        return parse_folded(self.run("--format", "folded", *arguments).stdout)

    def value(self, select):
        return self.server.value(select.replace("DB.", f"{self.database}."))


class Relay(http.server.ThreadingHTTPServer):
    """Passes requests on to a server. `spoil(path)` can make it hang up instead of answering."""

    def __init__(self, server, spoil=lambda path: False, context=None):
        self.requests = []

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(handler):
                body = handler.rfile.read(int(handler.headers["Content-Length"]))
                body = gzip.decompress(body) if handler.headers["Content-Encoding"] else body
                self.requests.append((handler.path, body))
                try:
                    answer = DIRECT.open(server.url + handler.path, body)
                except urllib.error.HTTPError as refusal:
                    answer = refusal
                if not spoil(handler.path):
                    handler.send_response(answer.status)
                    text = answer.read()
                    handler.send_header("Content-Length", len(text))
                    handler.end_headers()
                    handler.wfile.write(text)

            def log_message(*arguments):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if context else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("fleet") / "server")) as running:
        yield running.start().wait()


@pytest.fixture
def fleet(module_profctl, server):
    return Fleet(module_profctl, server)


@pytest.fixture(scope="module")
def recordings(module_profctl):
    return [module_profctl.record(build("activity"), *steps, witness=False)
            for steps in (["spin", 200, "nap", 100, "ping_pong", 2000],
                          ["spin", 200, "spin_deep", 3, "spin_deep", 3, "sleep", 30])]


def total_of(recordings, view="cpu"):
    return sum((recording.stacks(view=view) for recording in recordings), Counter())


def test_totals_equal_the_recordings_after_a_double_push(fleet, recordings):
    for _ in range(2):
        for number, recording in enumerate(recordings):
            fleet.push(recording, "--host", f"host{number}")
    assert fleet.stacks() == total_of(recordings)
    blocked = total_of(recordings, "offcpu")
    assert fleet.stacks("--view", "offcpu") == pytest.approx(blocked, abs=3)

    hosts = {row.host: row for row in fleet.json("--by", "host").hosts}
    for number, recording in enumerate(recordings):
        row = hosts[f"host{number}"]
        assert row.samples == recording.value("SELECT count(*) FROM samples")
        assert row.runnable_ns == recording.value("SELECT sum(runnable_ns) FROM thread_stats")
        assert row.covered_ns == recording.value("SELECT end_time - start_time FROM recording")
        delays = sorted(each.ns for each in recording.query(
            "SELECT end_time - start_time AS ns FROM waits WHERE kind = 'runnable'"))
        assert row.runq_max_ns == delays[-1]
        assert delays[len(delays) * 98 // 100 - 1] <= row.runq_p99_ns <= delays[-1]


def test_io_and_losses_reach_the_fleet(fleet, loop_device):
    recording = fleet.profctl.record("dd", "if=/dev/zero", f"of={loop_device.path}", "bs=8k",
                                     "count=50", "oflag=direct", "status=none", witness=False)
    fleet.push(recording)
    [row] = fleet.json("--view", "io", "--by", "command").commands
    [local] = recording.query("SELECT count(*) AS count, sum(length) AS bytes, "
                              "max(end_time - start_time) AS longest FROM io_requests")
    assert (row.command, row.io_requests, row.io_bytes, row.io_max_ns) == ("dd", *local.values())

    recorder = fleet.profctl.spawn("record", "-o", "lossy.db", "--buffer-size", "64K", "--",
                                   build("activity"), "pin", "wait", "ping_pong", 100000, "wait")
    recorder.read_line()
    recorder.popen.send_signal(signal.SIGSTOP)
    recorder.send_line()
    recorder.read_line()
    recorder.popen.send_signal(signal.SIGCONT)
    recorder.finish()
    fleet.push("lossy.db")
    lost = fleet.profctl.open("lossy.db").value("SELECT sum(count) FROM losses")
    assert fleet.json().total.lost_events == lost > 0
    assert "incomplete" in fleet.run("--format", "folded").stderr


def test_a_stacks_text_is_sent_once_for_the_whole_fleet(fleet, recordings, closing):
    relay = closing(Relay(fleet.server))
    for host in "first", "second":
        relay.requests.clear()
        fleet.push(recordings[0], "--host", host, url=relay.url)
        assert any(b"main;spin" in body for _, body in relay.requests) == (host == "first")


def test_a_pusher_that_is_killed_in_mid_batch_counts_nothing_twice(fleet, recordings, closing):
    def kill_after_insert(path):
        if ".profiles" in path:
            pusher.popen.kill()
        return ".profiles" in path

    relay = closing(Relay(fleet.server, kill_after_insert))
    pusher = fleet.profctl.spawn(*fleet.words("push", relay.url), recordings[0])
    pusher.finish(status=-signal.SIGKILL)
    fleet.push(recordings[0])
    assert fleet.stacks() == total_of(recordings[:1])


def live(spool, *options):
    return ["--every", "1s", "-F", 999, "--spool", spool, *options]


def test_a_live_push_survives_kill_and_lost_answers(fleet, closing, tmp_path):
    def kill_after_insert(path):
        if ".profiles" in path and next(inserts) == 1:
            pusher.popen.kill()
        return ".profiles" in path

    inserts = itertools.count()
    relay = closing(Relay(fleet.server, kill_after_insert))
    pusher = fleet.profctl.spawn(*fleet.words("push", relay.url), *live(tmp_path), "--",
                                 build("activity"), "spin", 300, "wait")
    pusher.popen.wait(PATIENCE_S)
    stored = fleet.stacks()
    assert list(tmp_path.iterdir())
    fleet.push(*live(tmp_path), "--", "true")
    assert not list(tmp_path.iterdir())
    after = fleet.stacks("--command", "activity")
    run_ns = fleet.value("SELECT sum(run_ns) FROM DB.profiles FINAL WHERE command = 'activity'")
    assert after & stored == stored and after.total() <= 1.1 * run_ns / 1e6 + 5
    assert after.total() < 2 * 300
    assert fleet.value("SELECT count() - uniqExact(time, id) FROM DB.profiles FINAL") == 0


def test_batches_wait_for_a_server_that_is_down(module_profctl, closing, tmp_path):
    fleet = Fleet(module_profctl, closing(Server(tmp_path / "server")))
    spool = tmp_path / "spool"
    pusher = fleet.profctl.spawn(*fleet.words("push"), *live(spool), "--", build("split"), 1200)
    cpu_ns = sum(map(int, pusher.read_line().split()))
    wait_until(lambda: len(list(spool.glob("*.v1"))) >= 2, "batches in the spool")
    fleet.server.start()
    assert "cannot reach" in pusher.communicate()[1] and pusher.popen.returncode == 0
    run_ns = fleet.value("SELECT sum(run_ns) FROM DB.profiles FINAL")
    assert 0.9 * cpu_ns < fleet.json().total.cpu_ns < 1.1 * run_ns and run_ns >= 0.99 * cpu_ns
    assert not list(spool.iterdir())


def test_a_full_spool_drops_the_oldest_batches_and_counts_them(fleet, tmp_path):
    nowhere = f"http://127.0.0.1:{reserve_port()}"
    failed = fleet.push(*live(tmp_path, "--spool-size", 1, "--patience", "1ms"), "--", "sleep", 2.1,
                        url=nowhere, status=1)
    dropped = failed.stderr.count("the spool is full")
    assert dropped >= 2 and "1 batch waits" in failed.stderr
    fleet.push(*live(tmp_path), "--", "true")
    assert fleet.json().total.dropped_batches == dropped


def test_a_wrong_password_keeps_the_data_and_none_is_shown(fleet, recordings, tmp_path):
    spool = tmp_path / "spool"
    wrong = {"CLICKHOUSE_USER": "guarded", "CLICKHOUSE_PASSWORD": "mistaken"}
    for arguments in [recordings[0]], [*live(spool), "--", "env"]:
        failed = fleet.push(*arguments, env=wrong, status=1)
        assert "refuses the user or password" in failed.stderr
        assert "mistaken" not in failed.stdout + failed.stderr
    assert list(spool.iterdir())

    (tmp_path / "password").write_bytes(f"\ufeff\r\n {PASSWORD} \r\n".encode())
    fleet.push(*live(spool), "--user", "guarded", "--password-file", tmp_path / "password",
               "--", "true")
    assert fleet.value("SELECT count() FROM DB.profiles WHERE command = 'env'") >= 1
    for url in "http://guarded:secret@127.0.0.1:1", "http://127.0.0.1:1/?password=secret":
        assert "secret" not in fleet.push(recordings[0], url=url, status=2).stderr


def test_a_wrong_url_or_schema_version_is_named(fleet, recordings):
    assert "not the URL" in fleet.push(recordings[0], url="db:8123", status=2).stderr
    assert "not as ClickHouse's HTTP port" in fleet.push(
        recordings[0], url=f"http://127.0.0.1:{fleet.server.tcp_port}", status=1).stderr
    assert "has no profiles" in fleet.run(status=1).stderr
    fleet.server.run(f"CREATE DATABASE {fleet.database}")
    fleet.server.run(f"CREATE VIEW {fleet.database}.schema_version AS "
                     "SELECT 2 AS version, '' AS cluster")
    assert "schema version 2" in fleet.push(recordings[0], status=1).stderr
    assert "schema version 2" in fleet.run(status=1).stderr


def test_https_is_verified(fleet, recordings, closing, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    output_of(need_tool("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes",
              "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key,
              "-out", certificate, stderr=subprocess.DEVNULL)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    relay = closing(Relay(fleet.server, context=context))
    assert "cannot trust" in fleet.push(recordings[0], url=relay.url, status=1).stderr
    assert not relay.requests
    fleet.push(recordings[0], "--ca-file", certificate, url=relay.url)
    assert fleet.stacks() == total_of(recordings[:1])


def test_arguments_stay_on_the_host_unless_asked_for(fleet, recordings, closing):
    relay = closing(Relay(fleet.server))
    fleet.push(recordings[0], url=relay.url)
    assert not any(b"spin 200" in body for _, body in relay.requests)
    fleet.push(recordings[1], "--with-args")
    assert "spin 200 spin_deep" in fleet.value("SELECT max(args) FROM DB.profiles")


def test_names_and_labels_stay_text_and_select(fleet, recordings):
    fleet.push(recordings[0], "--host", NASTY, "--label", f" {NASTY} = {NASTY}", "--label", "a=b")
    fleet.push(recordings[1], "--host", "o'kx", "--label", "a=b")
    first, second = (total_of([recording]) for recording in recordings)
    assert fleet.stacks("--label", f"{NASTY}={NASTY}", "--label", "a=b") == first
    assert fleet.stacks("--host", NASTY.replace("\\", "\\\\")) == first
    assert fleet.stacks("--host", "o'k?") == second
    assert fleet.stacks("--host", "o*", "--command", "act*", "--cgroup", "/") == first + second
    assert "no interval matches" in fleet.run("--host", "o_kx", status=1).stderr
    assert {row.host for row in fleet.json().hosts} == {NASTY, "o'kx"}
    assert {row.label: row.hosts for row in fleet.json("--by", "label").labels} == {
        "a=b": 2, f"{NASTY}={NASTY}": 1}
    assert "\t" not in fleet.run().stdout


def test_a_diff_of_labels_finds_what_the_release_added(fleet, recordings):
    for recording, release in zip(recordings, ("old", "new")):
        fleet.push(recording, "--label", f"release={release}")
    diff = fleet.json("--label", "release=new", "--base-label", "release=old", "--sort", "total",
                      "--absolute")
    assert "descend" in [row.function for row in diff.functions if row.verdict == "more"]
    assert "descend" in fleet.run("--label", "release=new", "--base-label", "release=old", "--sort",
                                  "total", "--limit", 0).stdout


def push_folded(fleet, text, day, *options):
    """An import ends when its input was last written."""
    path = fleet.profctl.directory / "stacks.txt"
    path.write_text(text)
    output_of("touch", "-d", f"{day} 12:00:30 UTC", path)
    fleet.profctl.run("import", path, "-o", "imported.db", *options)
    fleet.push("imported.db")


def test_ranges_select_compare_and_expire(fleet):
    push_folded(fleet, "app;main;parse 900\napp;main;draw 100\n", "2020-01-01")
    push_folded(fleet, "app;main;parse 100\napp;main;draw 900\n", "tomorrow")
    noon = "2020-01-02T12:00:00Z"
    assert fleet.stacks("--until", noon)["app", "main", "parse"] == 900
    assert fleet.stacks("--since", "-1h")["app", "main", "parse"] == 100
    diff = fleet.json("--since", noon, "--base-until", noon)
    assert {row.function: row.verdict for row in diff.functions} == {
        "draw": "more", "parse": "less"}
    assert "2020-01-01" in fleet.run("--until", "2019-01-01T00:00:00Z", status=1).stderr

    assert "Dropped 1 day " in fleet.run("--expire", "30d").stdout
    assert fleet.stacks() == {("app", "main", "parse"): 100, ("app", "main", "draw"): 900}
    assert fleet.value("SELECT uniqExact(day) FROM DB.stacks") == 1


def test_hosts_that_sample_at_different_rates_add_up_by_time(fleet):
    push_folded(fleet, "app;main;fine 100\n", "2020-01-01", "--interval", "1ms")
    push_folded(fleet, "app;main;coarse 100\n", "2020-01-02", "--interval", "10ms")
    assert fleet.stacks() == {("app", "main", "fine"): 100, ("app", "main", "coarse"): 1000}


@pytest.mark.parametrize("view", ["cpu", "offcpu"])
def test_the_dashboard_and_other_formats_show_the_fleets_stacks(fleet, recordings, view, tmp_path):
    fleet.push(recordings[1])
    wanted = "descend" if view == "cpu" else "sleep_ms"
    fleet.run("--view", view, "--format", "pprof", "-o", tmp_path / "pprof")
    assert wanted.encode() in gzip.decompress((tmp_path / "pprof").read_bytes())
    assert wanted in fleet.run("--view", view, "--format", "callgrind").stdout
    assert "<script" in fleet.run("--view", view, "--format", "html").stdout

    dashboard = fleet.profctl.spawn(*fleet.words("fleet"), "--view", view, "--web")
    url = dashboard.read_line()
    wait_until(lambda: wanted in json.dumps(json.load(DIRECT.open(f"{url}api/flame?view={view}"))))
    dashboard.popen.terminate()
    dashboard.finish()


def test_the_sql_in_the_manual_runs(fleet, recordings):
    fleet.push(recordings[0])
    statements = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/fleet.md").read_text(), re.S)
    assert len(statements) >= 3
    for statement in statements:
        assert fleet.server.query(statement.replace("profilerd.", f"{fleet.database}.")), statement


def test_totals_are_exact_after_a_shard_was_down(module_profctl, recordings, closing, tmp_path):
    cluster = closing(Cluster(tmp_path)).start()
    fleet = Fleet(module_profctl, cluster.servers[0])
    hosts = [f"host{number}" for number in range(6)]
    for server in cluster.servers:
        assert "only this server" in fleet.push(
            recordings[0], "--cluster", "pair", "--host", hosts[0], "--patience", "1ms",
            url=server.url, status=None).stderr

    cluster.servers[1].close()
    pushers = [fleet.profctl.spawn(*fleet.words("push"), recordings[1], "--host", host)
               for host in hosts]
    for pusher in pushers:
        assert "trying again" in pusher.popen.stderr.readline().decode()
    cluster.servers[1].start()
    for pusher in pushers:
        pusher.finish()
    assert fleet.stacks() == total_of([recordings[0], *[recordings[1]] * len(hosts)])
    assert all(server.value(f"SELECT count() FROM {fleet.database}.profiles_local")
               for server in cluster.servers)


def test_one_push_sets_up_a_cluster_that_has_zookeeper(module_profctl, closing, tmp_path):
    cluster = closing(Cluster(tmp_path, with_zookeeper=True)).start()
    fleet = Fleet(module_profctl, cluster.servers[0])
    (tmp_path / "empty").write_text("app;main 1\n")
    fleet.profctl.run("import", tmp_path / "empty", "-o", "first.db")
    assert "knows no cluster" in fleet.push("first.db", "--cluster", "other", status=1).stderr
    fleet.push("first.db", "--cluster", "pair")
    fleet.server = cluster.servers[1]
    push_folded(fleet, "app;main;old 5\n", "2020-01-01")
    assert fleet.stacks().total() == 6
    assert "Replicated" in fleet.value(f"SELECT engine FROM system.tables WHERE database = "
                                       f"'{fleet.database}' AND name = 'profiles_local'")
    fleet.run("--expire", "1d")
    wait_until(lambda: fleet.stacks().total() == 1, "the old day to go")
