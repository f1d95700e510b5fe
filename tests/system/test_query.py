"""The SQL tables, and the selection options through them."""

import csv
import io
import sqlite3
from datetime import datetime

import pytest

from harness.workloads import build

PROMISED = {
    "teams": "pid parent_pid name args cgroup start_time end_time exit_status",
    "processes": "pid parent_pid name args cgroup start_time end_time exit_status",
    "threads": "tid pid name start_time end_time",
    "samples": "time cpu tid stack",
    "switches": "time cpu tid previous_tid previous_state",
    "wakeups": "time tid waker_tid",
    "waits": "start_time end_time tid kind syscall object waker_tid stack",
    "thread_stats": "tid run_ns runnable_ns blocked_ns blocks preemptions",
    "io_requests": "start_time end_time device pid tid write offset length status",
    "thread_snapshots": "time tid user_ns system_ns state policy priority read_bytes write_bytes",
    "task_snapshots": "time pid terminated_user_ns terminated_system_ns pageins resident_bytes "
                      "suspend_count flags",
    "losses": "time count",
}
LONG_SLEEP = "SELECT * FROM waits WHERE kind = 'sleep' AND stack LIKE '%;sleep_ms;%'"


@pytest.fixture(scope="module")
def recording(module_profctl):
    return module_profctl.record(
        build("activity"), "rename", "main", "touch", 40, "spin", 150, "threads", 3, "pin",
        "ping_pong", 25000, "sleep", 250, "join", "nap", 100,
        options=["--flags", "all", "--snapshot-every", "100ms"])


@pytest.fixture(scope="module")
def facts(recording):
    [row] = recording.query("""SELECT start_time AS start, end_time AS end,
        (SELECT tid FROM waits WHERE kind = 'sleep' LIMIT 1) AS main,
        (SELECT pid FROM teams ORDER BY start_time DESC) AS child FROM recording""")
    return row


def test_the_promised_tables_and_columns_exist(recording):
    listed = {(row.table, row.column) for row in recording.profctl.json("query", recording)}
    text = recording.profctl.run("query", recording).stdout
    for table, columns in PROMISED.items():
        assert {(table, column) for column in columns.split()} <= listed
        assert f"{table}: " in text
        recording.query(f"SELECT {', '.join(columns.split())} FROM {table} LIMIT 1")


def test_constraints_and_joins_give_what_plain_tables_give(recording, facts):
    plain = sqlite3.connect(":memory:")
    for table in ("switches", "wakeups", "waits", "samples", "threads"):
        text = recording.profctl.run("query", recording, "--csv", f"SELECT * FROM {table}").stdout
        names, *rows = csv.reader(io.StringIO(text))
        plain.execute(f"CREATE TABLE {table} ({', '.join(name + ' INTEGER' for name in names)})")
        plain.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(names))})",
                          [[cell or None for cell in row] for row in rows])
    plain.execute("CREATE INDEX by_tid ON switches (tid, time)")
    [(a,), (b,)] = (plain.execute("SELECT time FROM switches LIMIT 1 OFFSET ?", [n]).fetchone()
                    for n in (20000, 45000))
    tid = facts.child
    for query in [
        f"SELECT count(*), sum(time - {a}) FROM switches WHERE time >= {a} AND time < {b}",
        f"SELECT count(*) FROM switches WHERE time = {a} OR previous_tid = {tid}",
        f"SELECT count(*) FROM switches WHERE time > {a}.5 AND time <= '{b}' "
        f"AND tid IN ({tid}, -1)",
        f"SELECT count(*) FROM wakeups WHERE waker_tid = {tid} AND time BETWEEN {a} AND {b}",
        "SELECT count(*) FROM wakeups WHERE time > NULL OR tid = 1e300",
        f"SELECT count(*), sum(end_time - start_time) FROM waits WHERE start_time >= {a}",
        f"SELECT count(*), sum(end_time - start_time) FROM waits WHERE end_time <= {b}",
        f"SELECT count(*), max(end_time) FROM waits WHERE start_time < {a} AND end_time > {b}",
        f"SELECT count(*), sum(end_time - start_time) FROM waits WHERE tid = {tid}",
        "SELECT name, count(*) FROM samples JOIN threads USING (tid) GROUP BY 1 ORDER BY 1",
        """SELECT sum((SELECT time FROM switches s WHERE s.tid = w.tid AND s.time >= w.time
                       ORDER BY time LIMIT 1) - time) FROM wakeups w""",
        "SELECT count(*) FROM waits JOIN switches s ON s.time = end_time AND s.tid = waits.tid",
    ]:
        assert [tuple(row.values()) for row in recording.query(query)] == \
            plain.execute(query).fetchall(), query


def test_a_threads_times_add_up_to_its_life_and_to_its_waits(recording):
    rows = recording.query("""
        SELECT run_ns + runnable_ns + blocked_ns AS total, end_time - start_time AS life,
            blocked_ns, (SELECT sum(end_time - start_time) FROM waits
                         WHERE tid = t.tid AND kind != 'runnable') AS waited
        FROM thread_stats JOIN threads t USING (tid)""")
    assert len(rows) == 5
    for row in rows:
        assert abs(row.total - row.life) < 1e6 and row.blocked_ns == row.waited


def test_a_wait_has_its_kind_object_waker_and_stack(recording, facts):
    [sleep] = recording.query(LONG_SLEEP, "--min", "240ms")
    assert (sleep.syscall, sleep.waker_tid) == ("clock_nanosleep", None)
    assert ";usleep;" in sleep.stack
    waits = recording.query("SELECT * FROM waits WHERE object = 'may_end'")
    assert [(wait.kind, wait.waker_tid) for wait in waits] == [("futex", facts.main)] * 3
    assert all("wait_for_join" in wait.stack for wait in waits)


def test_snapshots_hold_the_counters_and_null_for_what_linux_lacks(recording, facts):
    last = recording.query(f"SELECT * FROM thread_snapshots WHERE tid = {facts.main}")[-1]
    assert last.user_ns + last.system_ns > 0.14e9
    assert (last.policy, last.dispatch_queue) == ("timeshare", None)
    task = recording.query(f"SELECT * FROM task_snapshots WHERE pid = {facts.main}")
    assert 40 << 20 <= max(row.resident_bytes for row in task) < 50 << 20


def test_direct_writes_are_rows_with_their_submitter(profctl, loop_device):
    recording = profctl.record("dd", "if=/dev/zero", f"of={loop_device.path}", "bs=8192",
                               "count=25", "oflag=direct", options=["--flags", "io"])
    rows = recording.query("SELECT * FROM io_requests WHERE write AND length > 0")
    pid = recording.value("SELECT pid FROM teams")
    assert [(row.device, row.tid, row.offset, row.length, row.status) for row in rows] == \
        [(loop_device.name, pid, 8192 * i, 8192, 0) for i in range(25)]
    assert all(row.submit_time <= row.start_time < row.end_time for row in rows)


def test_a_range_clips_waits_however_it_is_written(recording, facts):
    def span(*options):
        [row] = recording.query("SELECT min(start_time) AS a, max(end_time) AS b FROM waits",
                                "--thread", "main", *options)
        return row.a, row.b

    [sleep] = recording.query(LONG_SLEEP, "--min", "240ms")
    since, until = sleep.start_time + 50_000_000, sleep.start_time + 100_000_000
    assert span("--since", f"{since - facts.start}ns", "--until", f"-{facts.end - until}ns") == \
        (since, until)
    wall = recording.value(f"SELECT wall_time({since})")
    assert abs(span("--since", wall)[0] - since) <= 1e6
    assert span("--since", datetime.fromisoformat(wall).strftime("%H:%M:%S.%f")) == \
        span("--since", wall)


def test_threads_are_selected_by_pid_tid_and_name(recording, facts):
    def pids(*options):
        return {row.pid for row in recording.query("SELECT pid FROM thread_stats", *options)}

    assert pids("--pid", facts.main) == {facts.main, facts.child} == pids("--thread", "ma*")
    assert pids("--pid", facts.child) == {facts.child} == pids("--thread", facts.child)
    assert recording.value("SELECT count(DISTINCT tid) FROM samples", "--pid", facts.child) == 1


@pytest.mark.parametrize("arguments, status, message", [
    (["SELECT 1", "--since", "1h"], 1, "it holds 0s to "),
    (["SELECT 1", "--since", "teatime"], 2, "is not a time"),
    (["SELECT 1", "--thread", "nobody"], 1, ": main "),
    (["SELECT * FROM absent"], 1, "no such table: absent"),
    (["DELETE FROM samples"], 1, "may not be modified"),
    (["VACUUM INTO 'written'"], 1, "cannot open or write files"),
    (["ATTACH 'written' AS a"], 1, "cannot open or write files"),
    (["SELECT load_extension('written')"], 1, "not authorized"),
])
def test_a_bad_question_is_answered_with_the_reason(recording, arguments, status, message):
    assert message in recording.profctl.run("query", recording, *arguments, status=status).stderr
    assert not (recording.path.parent / "written").exists()


def test_a_dump_holds_the_selection_and_nothing_else(recording, facts):
    profctl = recording.profctl
    middle = recording.value(f"SELECT time FROM switches WHERE tid = {facts.child} "
                             "LIMIT 1 OFFSET 5000")
    options = ["--since", f"{middle - facts.start}ns", "--until", "-0.1s", "--pid", facts.child]
    profctl.run("dump", recording, "-o", "part.db", *options)
    part = profctl.open("part.db")
    for query in ("SELECT * FROM samples", "SELECT * FROM thread_stats",
                  "SELECT start_time, end_time, kind, object, stack FROM waits"):
        assert part.query(query) == recording.query(query, *options) != []
    assert part.value("SELECT group_concat(tid) FROM threads") == str(facts.child)
    assert part.value(f"SELECT args FROM teams WHERE pid = {facts.main}") == ""
    assert "being read" in profctl.run("dump", recording, "-o", recording, status=1).stderr
