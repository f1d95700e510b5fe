"""Each format's real reader must find in an export what `profctl query` finds in the recording."""

import contextlib
import gzip
import json
import os
import pty
import signal
import sqlite3
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from collections import Counter

import pytest
from pytest import approx

from harness import readers
from harness.haiku_file import Analysis
from harness.machine import LoopDevice, need_tool, output_of, wait_until
from harness.workloads import build

FORMATS = ["folded", "pprof", "firefox", "perfetto", "callgrind", "haiku", "sqlite"]
SECRET = "hunter2-in-an-argument"
HOSTILE_THREAD = '<b>;"=x\x1b[2J\n'
WRITES = 20


@pytest.fixture(scope="module")
def recording(module_profctl):
    """Recursion, waits, contention, IO, execs, a hostile name, and five runs of one program."""
    activity = build("activity")
    script = ('"$0" spin_thread 60 spin_deep 5 ping_pong 300 sleep 50 nap 20 &&'
              '"$0" rename "$1" spin 30 && for i in 1 2 3 4 5; do "$2" spin 10; done &&'
              f'dd if=/dev/zero of="$3" bs=8k count={WRITES} oflag=direct 2>/dev/null; : "$4"')
    with contextlib.closing(LoopDevice(module_profctl.directory / "disk", 1 << 20)) as disk:
        return module_profctl.record("sh", "-c", script, activity, HOSTILE_THREAD,
                                     build("activity", name="repeated"), disk.path, SECRET)


def export(recording, format, *options):
    path = recording.profctl.directory / f"export.{format}"
    recording.profctl.run("export", recording, "--format", format, "-o", path, *options)
    return path


def function_counts(rows):
    """Takes rows with a stack and a weight. Returns each function's own and total weight."""
    own, total = Counter(), Counter()
    for row in rows:
        frames = [frame.removesuffix("_[k]") for frame in (row.stack or "[running]").split(";")]
        own[frames[-1]] += row.weight
        total.update(dict.fromkeys(frames, row.weight))
    return own, total


def sampled_functions(recording, *options):
    return function_counts(recording.query("SELECT stack, weight FROM samples", *options))


def tid_of(recording, name):
    return recording.value(f"SELECT tid FROM threads WHERE name = '{name}' "
                           "ORDER BY start_time LIMIT 1")


def thread_stats(recording, *options):
    return {row.tid: row for row in recording.query("SELECT * FROM thread_stats", *options)}


def middle_of(recording):
    times = [row.ns for row in recording.query(
        "SELECT time - start_time AS ns FROM samples, recording ORDER BY 1")]
    since, until = times[len(times) // 10] + 1, times[len(times) * 4 // 5] + 1
    return ["--since", f"{since}ns", "--until", f"{until}ns"]


SELECTIONS = {
    "all": lambda recording: [],
    "a range": middle_of,
    "one thread": lambda recording: ["--thread", tid_of(recording, "activity")],
}


@pytest.fixture(params=SELECTIONS)
def selection(request, recording):
    return SELECTIONS[request.param](recording)


def test_folded_has_each_sample_under_its_stack(recording, selection):
    found = Counter()
    for (_, *frames), weight in recording.stacks(*selection).items():
        found[";".join(frames)] += weight
    assert found == Counter(row.stack or "" for row in
                            recording.query("SELECT stack FROM samples", *selection))
    assert found.total() > 20


def test_folded_waits_add_up_to_the_microsecond(recording, selection):
    stats = thread_stats(recording, *selection).values()
    blocked_ns = sum(row.blocked_ns for row in stats)
    assert recording.stacks(*selection, view="offcpu").total() == approx(blocked_ns / 1000, abs=1)
    runnable_us = sum(weight for frames, weight in recording.stacks(*selection, view="wall").items()
                      if frames[-1] == "[runnable]")
    assert runnable_us == approx(sum(row.runnable_ns for row in stats) / 1000, abs=100)


def test_pprof_agrees_on_every_function(recording, selection):
    assert (readers.pprof_functions(export(recording, "pprof", *selection))
            == sampled_functions(recording, *selection))


def test_pprof_has_lines_and_labels_and_the_time_of_waits(recording):
    path = export(recording, "pprof")
    assert "activity.c:" in readers.pprof(path, "-top", "-lines", "-focus=descend")
    assert (readers.pprof_functions(path, "-tagfocus=thread=^repeated$")[0].total()
            == recording.value("SELECT count(*) FROM samples JOIN teams ON tid = pid WHERE name = "
                               "'repeated' AND time >= start_time"))
    own, total = readers.pprof_functions(export(recording, "pprof", "--view", "offcpu"),
                                         kind="offcpu")
    assert own.total() == sum(row.blocked_ns for row in thread_stats(recording).values())
    assert total["sleep_ms"] == recording.value(
        "SELECT sum(end_time - start_time) FROM waits WHERE kind != 'runnable' AND stack LIKE "
        "'%;sleep_ms;%'")


def test_callgrind_agrees_on_own_and_inclusive_costs_despite_recursion(recording):
    path = export(recording, "callgrind")
    own, total = sampled_functions(recording)
    assert recording.value("SELECT count(*) FROM samples WHERE stack LIKE '%descend;descend%'")
    assert readers.callgrind_functions(path, inclusive=False) == own + Counter({None: own.total()})
    inclusive = readers.callgrind_functions(path, inclusive=True)
    assert {name: inclusive[name] for name in total} == total
    assert inclusive["[thread repeated]"] >= 25


def test_the_firefox_profiler_agrees_on_functions_cpu_time_and_io(recording, closing):
    profiler = closing(readers.FirefoxProfiler(export(recording, "firefox")))
    threads = {thread["tid"]: thread for thread in profiler.threads()}
    names = {row.tid: row.name for row in recording.query("SELECT * FROM threads")}
    assert {tid: thread["name"] for tid, thread in threads.items()}.items() <= names.items()
    assert HOSTILE_THREAD in {thread["name"] for thread in threads.values()}

    main = tid_of(recording, "activity")
    assert profiler.functions(threads[main]) == sampled_functions(recording, "--thread", main)
    # Each sample carries the CPU time since the one before it.
    first, last = (recording.value(f"SELECT {end}(time) - start_time FROM samples, recording "
                                   f"WHERE tid = {main}") for end in ("min", "max"))
    sampled = thread_stats(recording, "--since", f"{first}ns", "--until", f"{last}ns")[main]
    assert sampled.run_ns - 1e6 < threads[main]["cpuMs"] * 1e6 < \
        thread_stats(recording)[main].run_ns + 1e6
    writes = [marker for marker in profiler.markers(threads[tid_of(recording, "dd")])
              if marker["data"].get("operation") == "write"]
    assert [marker["data"]["bytes"] for marker in writes] == [8192] * WRITES


def test_the_firefox_profiler_shows_waits_in_the_wall_view(recording, closing):
    main = tid_of(recording, "activity")
    path = export(recording, "firefox", "--view", "wall", "--thread", main)
    profiler = closing(readers.FirefoxProfiler(path))
    [thread] = profiler.threads()
    own, total = profiler.functions(thread)
    stacks = recording.stacks("--thread", main, view="wall")
    assert own.total() == approx(stacks.total() / 1000, abs=0.01)
    assert total["sleep_ms"] == approx(sum(weight for frames, weight in stacks.items()
                                           if "sleep_ms" in frames) / 1000, abs=0.01)
    assert total["sleep_ms"] > 49


@pytest.mark.parametrize("view", ["cpu", "offcpu", "wall"])
def test_firefox_tables_are_sound(recording, selection, view):
    """profiler-cli drops a sample with a bad index, and says nothing."""
    profile = json.loads(export(recording, "firefox", "--view", view, *selection).read_text())
    shared = profile["shared"]
    samples = [thread["samples"] for thread in profile["threads"]]
    for table in [*(table for table in shared.values() if "length" in table), *samples]:
        assert {len(column) for column in table.values() if isinstance(column, list)} == {
            table["length"]}
    assert all(prefix is None or prefix < row
               for row, prefix in enumerate(shared["stackTable"]["prefix"]))
    for table in samples:
        assert table["time"] == sorted(table["time"])
        assert all(0 <= stack < shared["stackTable"]["length"] for stack in table["stack"])
    weights = [weight for table in samples for weight in table["weight"]]
    if view == "cpu":
        assert weights == [1] * recording.value("SELECT count(*) FROM samples", *selection)
    else:
        assert sum(weights) == approx(recording.stacks(*selection, view=view).total() / 1000,
                                      abs=0.002)


def test_perfetto_agrees_on_scheduling_samples_and_io(recording, selection):
    trace = readers.perfetto(
        export(recording, "perfetto", *selection),
        names="SELECT tid, thread.name, pid FROM thread JOIN process USING (upid)",
        runs="SELECT tid, sum(dur), sum(end_state IN ('S', 'D', 'T')) FROM sched "
             "JOIN thread USING (utid) WHERE tid BETWEEN 1 AND 1e9 GROUP BY 1",
        wakers="SELECT woken.tid, waker.tid, count(*) FROM thread_state state "
               "JOIN thread woken USING (utid) JOIN thread waker ON waker.utid = waker_utid "
               "WHERE irq_context IS NOT 1 GROUP BY 1, 2",
        samples="SELECT tid, frame.name, count(*) FROM perf_sample JOIN thread USING (utid) "
                "JOIN stack_profile_callsite site ON site.id = callsite_id "
                "JOIN stack_profile_frame frame ON frame.id = frame_id GROUP BY 1, 2",
        requests="SELECT name, extract_arg(arg_set_id, 'debug.bytes'), dur, depth FROM slice")

    def query(sql):
        return [list(row.values()) for row in recording.query(sql, *selection)]

    assert all(row in trace["names"] for row in query("SELECT tid, name, pid FROM threads"))
    stats = {tid: row for tid, row in thread_stats(recording, *selection).items() if row.run_ns}
    assert ({tid: ns for tid, ns, _ in trace["runs"]}
            == approx({tid: row.run_ns for tid, row in stats.items()}, abs=1000))
    assert ({tid: blocks for tid, _, blocks in trace["runs"]}
            == {tid: row.blocks for tid, row in stats.items()})
    wakers = query("SELECT tid, waker_tid, count(*) FROM wakeups "
                   "WHERE waker_tid IN (SELECT tid FROM threads) GROUP BY 1, 2")
    assert sorted(row for row in trace["wakers"] if row[1] in stats) == sorted(wakers)
    assert ({(tid, name): count for tid, name, count in trace["samples"]}
            == Counter((tid, (stack or "[running]").split(";")[-1].removesuffix("_[k]"))
                       for tid, stack in query("SELECT tid, stack FROM samples")))
    assert sorted(trace["requests"]) == sorted(query(
        "SELECT operation, length, end_time - max(start_time, (SELECT min(time) FROM switches)), 0 "
        "FROM io_requests"))


def test_perfetto_samples_waits_in_the_offcpu_view(recording):
    main = tid_of(recording, "activity")
    [[count]] = readers.perfetto(export(recording, "perfetto", "--view", "offcpu"), count=(
        f"SELECT count(*) FROM perf_sample JOIN thread USING (utid) WHERE tid = {main}"))["count"]
    assert count == (thread_stats(recording)[main].blocked_ns
                     // recording.value("SELECT interval_ns FROM recording")) > 45


def test_haiku_meets_the_analyzers_rules_and_has_the_same_times(recording, selection):
    analysis = Analysis(export(recording, "haiku", *selection).read_bytes())
    stats = thread_stats(recording, *selection)
    assert ({tid: name for tid, (_, name) in analysis.threads.items() if tid > 0}
            == {row.tid: row.name for row in recording.query("SELECT * FROM threads", *selection)})
    assert {tid: analysis.ns[tid]["run"] for tid in stats} == {
        tid: row.run_ns for tid, row in stats.items()}
    assert sorted(request for request in analysis.requests if request[1] > 0) == sorted(
        tuple(row.values()) for row in recording.query(
            "SELECT device, tid, offset, length, write FROM io_requests WHERE tid > 0", *selection))
    if not selection:
        main = tid_of(recording, "activity")
        times = analysis.ns[main]
        assert times["wait"] + times["unspecified"] == stats[main].blocked_ns
        assert analysis.counts[main]["preemption"] == stats[main].preemptions


def test_the_timelines_stay_sound_when_events_were_lost(profctl):
    """The recorder is stopped for longer than the daemon keeps a backlog, and its ring fills."""
    script = ('kill -STOP $PPID; "$0" pin sleep 600 ping_pong 100000; kill -CONT $PPID; '
              '"$0" sleep 200 nap 50')
    recording = profctl.record("sh", "-c", script, build("activity"), witness=False,
                               options=["--buffer-size", "64K"])
    lost = recording.value("SELECT sum(count) FROM losses")
    assert f"lacks {lost:,} events" in profctl.run("export", recording, "--format", "folded").stderr
    assert Analysis(export(recording, "haiku").read_bytes()).ns
    assert readers.perfetto(export(recording, "perfetto"), lost=(
        "SELECT sum(extract_arg(arg_set_id, 'debug.events')) FROM slice"))["lost"] == [[lost]]
    markers = [data for thread in json.loads(export(recording, "firefox").read_text())["threads"]
               for data in thread["markers"]["data"]]
    assert sum(data.get("events", 0) for data in markers) == lost


def test_sqlite_has_every_table_as_a_plain_one(recording, selection):
    path = export(recording, "sqlite", "--with-args", *selection)

    def read(sql):
        return json.loads(output_of(need_tool("sqlite3"), "-json", path, sql) or "[]")

    assert read("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    tables = {row["name"] for row in read("SELECT name FROM sqlite_schema")}
    assert tables == {"clocks"} | {row.name for row in
                                   recording.query("SELECT name FROM sqlite_schema")}
    for table in tables - {"clocks"}:
        sql = f"SELECT * FROM {table}"
        assert read(sql) == recording.query(sql, *selection)


@pytest.mark.parametrize("format", FORMATS)
def test_arguments_are_left_out_unless_asked_for(recording, format):
    def has_secret(*options):
        data = export(recording, format, *options).read_bytes()
        return SECRET.encode() in (gzip.decompress(data) if format == "pprof" else data)

    assert not has_secret()
    assert has_secret("--with-args") == (format not in ("folded", "pprof", "callgrind"))
    assert export(recording, format).stat().st_mode & 0o777 == 0o600


def test_sqlite_keeps_the_column_of_arguments(recording):
    with contextlib.closing(sqlite3.connect(export(recording, "sqlite"))) as db:
        assert db.execute("SELECT DISTINCT args FROM teams").fetchall() == [(None,)]


@pytest.mark.parametrize("format", FORMATS)
def test_a_selection_gives_away_no_other_name(recording, format):
    data = export(recording, format, "--thread", "repeated").read_bytes()
    data = gzip.decompress(data) if format == "pprof" else data
    assert b"repeated" in data and b"spin_deep" not in data and b"<b>" not in data


def test_reused_tracks_hold_all_runs_of_a_program(recording):
    samples = recording.value("SELECT count(*) FROM samples", "--thread", "repeated")
    run_ns = recording.value("SELECT sum(run_ns) FROM thread_stats", "--thread", "repeated")
    for options, tracks in [([], 5), (["--reuse-threads"], 1)]:
        threads = json.loads(export(recording, "firefox", *options).read_text())["threads"]
        lengths = [thread["samples"]["length"] for thread in threads
                   if thread["name"] == "repeated"]
        assert (len(lengths), sum(lengths)) == (tracks, samples)
        analysis = Analysis(export(recording, "haiku", *options).read_bytes())
        runs = [analysis.ns[tid]["run"] for tid, (_, name) in analysis.threads.items()
                if name == "repeated"]
        assert (len(runs), sum(runs)) == (tracks, run_ns)
    assert readers.perfetto(export(recording, "perfetto", "--reuse-threads"), runs=(
        "SELECT count(DISTINCT utid), sum(dur) FROM sched JOIN thread USING (utid) "
        "WHERE name = 'repeated'"))["runs"] == [[1, approx(run_ns, abs=1000)]]


def test_threads_that_overlap_never_share_a_track(profctl):
    recording = profctl.record(build("activity"), *["threads", 3, "join"] * 4, witness=False)
    analysis = Analysis(export(recording, "haiku", "--reuse-threads").read_bytes())
    assert recording.value("SELECT count(*) FROM threads") == 13
    # A thread can outlive its join by a moment.
    assert 4 <= len([tid for tid in analysis.threads if tid > 0]) < 13


def test_hostile_function_names_stay_text(lone_profctl, closing):
    names = ['<script>"\\', "=cmd()|' x", "(1) std::f<a, b>(int)", "\x1b[2J\u202e", "ü 12"]
    (lone_profctl.directory / "in").write_text(f"t;{';'.join(names)} 3\n")
    lone_profctl.run("import", "in")
    recording = lone_profctl.open("profile.db")
    spelled = [name.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e") for name in names]
    assert recording.stacks() == {("t", *spelled): 3}
    assert set(readers.callgrind_functions(export(recording, "callgrind"), inclusive=True)) == {
        None, "[thread t]", *spelled}
    assert set(readers.pprof_functions(export(recording, "pprof"))[1]) == set(spelled)
    profiler = closing(readers.FirefoxProfiler(export(recording, "firefox")))
    assert set(profiler.functions(*profiler.threads())[1]) == set(names)
    assert readers.perfetto(export(recording, "perfetto"), frames=(
        "SELECT name FROM stack_profile_frame"))["frames"] == [[name] for name in names]


def test_a_thread_name_cannot_break_a_folded_line(recording):
    assert '<b>:"=x\\x1b[2J\\x0a' in {frames[0] for frames in recording.stacks()}


@pytest.mark.parametrize("format", ["pprof", "sqlite"])
def test_a_pipe_gets_the_same_bytes_and_a_terminal_none(recording, format):
    piped = recording.profctl.spawn("export", recording, "--format", format).popen.stdout.read()
    assert piped == export(recording, format).read_bytes()
    terminal, program_side = pty.openpty()
    with open(terminal), open(program_side):
        result = recording.profctl.run("export", recording, "--format", format, status=2,
                                       stdout=program_side)
    assert "name a file with -o" in result.stderr


def test_an_export_that_cannot_be_made_says_why_and_changes_nothing(profctl):
    recording = profctl.record("true", options=["--flags", "sched"], witness=False)
    kept = profctl.directory / "kept"
    kept.write_text("earlier")
    before = recording.path.read_bytes()
    for options, status, reason in [
            (["--format", "pprof", "-o", kept], 1, "with --view wall"),
            (["--format", "haiku", "-o", recording], 1, "is being read"),
            (["--format", "haiku", "-o", "/dev/full"], 1, "No space left"),
            (["--format", "svg"], 2, "folded"),
            (["--format", "folded", "--open"], 2, "firefox and perfetto"),
            ([], 2, "--format")]:
        assert reason in profctl.run("export", recording, *options, status=status).stderr
    assert kept.read_text() == "earlier" and recording.path.read_bytes() == before


def fetch(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(urllib.request.Request(url, headers=headers))
    except urllib.error.HTTPError as refusal:
        return refusal


def test_open_serves_the_viewer_alone_under_a_token(recording, tmp_path, closing):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$@" >{tmp_path}/opened\n')
    browser.chmod(0o755)
    server = recording.profctl.spawn("export", recording, "--format", "firefox", "--open",
                                     env={"BROWSER": str(browser), "SUDO_UID": "0"})
    site, _, url = server.read_line().partition("/from-url/")
    url = urllib.parse.unquote(url)
    token = url.split("/")[3]
    assert site == "https://profiler.firefox.com" and url.startswith("http://127.0.0.1:")
    opened = tmp_path / "opened"
    assert token not in wait_until(lambda: opened.exists() and opened.read_text())

    reply = fetch(url, Origin=site)
    assert reply.headers["Access-Control-Allow-Origin"] == site
    assert reply.read() == export(recording, "firefox").read_bytes()
    assert fetch(url.replace(token, "0" * len(token))).status >= 400
    assert fetch(url, Origin="https://example.com").status >= 400
    assert closing(readers.FirefoxProfiler(url)).threads()
    os.kill(server.pid, signal.SIGINT)
    server.finish()


def test_open_uses_the_port_that_perfetto_allows_or_says_that_it_is_taken(recording):
    """In a network of its own, since the port is fixed."""
    script = ('ip link set lo up; "$@" >url & until [ -s url ]; do sleep 0.02; done;'
              '"$@" 2>refusal; curl -sf --noproxy "*" -o fetched "$(sed "s/.*url=//" url)";'
              'kill $!')
    directory = recording.profctl.directory
    subprocess.run([need_tool("unshare"), "-n", "sh", "-c", script, "sh", recording.profctl.program,
                    "export", recording, "--format", "perfetto", "--open"], cwd=directory,
                   env={**os.environ, "BROWSER": "true"}, check=True, timeout=60)
    assert (directory / "url").read_text().startswith(
        "https://ui.perfetto.dev/#!/?url=http://127.0.0.1:9001/")
    assert (directory / "fetched").read_bytes() == export(recording, "perfetto").read_bytes()
    assert "port 9001 is taken" in (directory / "refusal").read_text()
