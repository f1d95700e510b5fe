"""How recordings are created and replaced, and what happens to files that cannot be trusted."""

import os
import random
import shutil
import signal
import sqlite3

import pytest

from harness.background import NOISY_COMMANDS
from harness.machine import NOBODY, ROOT, output_of, wait_until

FIXTURE = ROOT / "tests/fixtures/format-1.db"
TABLES = ("teams threads samples switches wakeups waits thread_stats io_requests thread_snapshots "
          "task_snapshots losses").split()
COUNTS = "SELECT " + ", ".join(f"(SELECT count(*) FROM {table}) AS {table}" for table in TABLES)
QUICKLY = ["--flags", "sched", "--", "true"]


@pytest.fixture
def copy(tmp_path):
    return shutil.copy(FIXTURE, tmp_path / "copy.db")


def alter(path, script):
    connection = sqlite3.connect(path)
    connection.executescript(script)
    connection.close()


def test_a_recording_of_format_1_opens_whole(lone_profctl):
    """Every release has to read this file as the first one did."""
    expected = FIXTURE.with_suffix(".txt").read_text()
    sql = FIXTURE.with_suffix(".sql").read_text()
    result = lone_profctl.run("query", FIXTURE, "--csv", sql, env={"TZ": "UTC"})
    assert (result.stdout.replace("\r", ""), result.stderr) == (expected, "")


@pytest.mark.parametrize("script, message", [
    ("PRAGMA application_id = 7", "is not a profilerd recording"),
    ("PRAGMA user_version = 2", "is from a newer version"),
    ("""DROP TABLE clocks; CREATE VIEW clocks AS WITH RECURSIVE n(x) AS
        (SELECT 1 UNION ALL SELECT x FROM n) SELECT x AS time, x, x FROM n""", "is a damaged"),
    ("DELETE FROM blocks WHERE id % 8 = 5", "is a damaged"),
    ("UPDATE blocks SET data = substr(data, 1, length(data) - 9) WHERE id % 8 = 1", "is a damaged"),
    ("UPDATE chunks SET end_time = 9e18", "is a damaged"),
    ("UPDATE info SET cpus = 0", "is a damaged"),
])
def test_a_changed_file_is_refused_by_name(lone_profctl, copy, script, message):
    alter(copy, script)
    assert f"copy.db {message}" in lone_profctl.run("query", copy, COUNTS, status=1).stderr


def test_what_is_no_recording_is_refused_by_name(lone_profctl, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("PERFILE2" * 500)
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "folder").mkdir()
    for name in ("empty", "text", "fifo", "folder"):
        assert f"{name} is not a" in lone_profctl.run("query", name, status=1).stderr
    assert "there is no file absent" in lone_profctl.run("query", "absent", status=1).stderr
    assert "there is no profile.db" in lone_profctl.run("query", status=1).stderr


def test_a_truncated_file_is_refused_by_name(lone_profctl, copy):
    size = copy.stat().st_size
    for kept in (size - 1, size - 4096, size // 2, 200):
        os.truncate(copy, kept)
        assert "copy.db is a damaged or truncated" in \
            lone_profctl.run("query", copy, COUNTS, status=1).stderr


@pytest.mark.sanitized
def test_random_damage_never_crashes_a_reader(lone_profctl, copy):
    generator = random.Random(1)
    statuses = set()
    for _ in range(25):
        damaged = bytearray(FIXTURE.read_bytes())
        for _ in range(4):
            page = generator.randrange(len(damaged) // 4096)
            damaged[4096 * page + generator.randrange(-200, 20)] = generator.randrange(256)
        copy.write_bytes(damaged)
        statuses.add(lone_profctl.run("query", copy, COUNTS, status=None).returncode)
    assert 1 in statuses <= {0, 1}


def test_the_previous_file_is_kept_and_the_new_one_goes_to_sudos_user(profctl, tmp_path):
    (tmp_path / "profile.db").write_text("earlier")
    profctl.run("record", *QUICKLY, env={"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)})
    assert (tmp_path / "profile.db.old").read_text() == "earlier"
    status = (tmp_path / "profile.db").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (NOBODY, NOBODY, 0o600)


def test_links_and_special_files_are_left_alone(profctl, tmp_path):
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "link").symlink_to("precious")
    (tmp_path / "dangling").symlink_to("absent")
    os.mkfifo(tmp_path / "fifo")
    before = sorted(tmp_path.iterdir())
    for name, reason in (("link", "symbolic link"), ("dangling", "symbolic link"),
                         ("fifo", "not a regular file"), (".", "a directory")):
        assert reason in profctl.run("record", "-o", name, *QUICKLY, status=1).stderr
        assert reason in profctl.run("dump", FIXTURE, "-o", name, status=1).stderr
    assert sorted(tmp_path.iterdir()) == before

    (tmp_path / "profile.db-wal").symlink_to("precious")
    (tmp_path / "folder").symlink_to(".")
    profctl.run("record", "-o", "folder/profile.db", *QUICKLY)
    assert (tmp_path / "precious").read_text() == "kept"


def test_a_file_that_is_being_written_is_not_replaced(profctl, start, spawn):
    scope = ["--pid", spawn("sleep", 60).pid, "--flags", "sched"]
    recorder = start(*scope, "--keep", "1m")
    for command in (["record", *scope], ["start", "--name", "b", "--keep", "1m", *scope],
                    ["dump", FIXTURE]):
        assert "is being written" in profctl.run(*command, "-o", recorder.path, status=1).stderr
    assert "No events lost" in recorder.stop()


def test_a_crashed_recording_keeps_its_rows_as_old_and_lends_none(profctl, start, spawn, tmp_path):
    sleeper = spawn("sleep", 60)
    recorder = start("--pid", sleeper.pid, "--flags", "sched")
    shutil.copy(recorder.path, tmp_path / "copied.db")
    recorder.send(signal.SIGKILL)
    assert "unfinished" in profctl.run("query", "copied.db", "SELECT 1", status=None).stderr
    for suffix in ("-wal", "-shm"):
        shutil.copy(f"{recorder.path}{suffix}", tmp_path / f"fresh.db{suffix}")

    for name in ("flight.db", "fresh.db"):
        profctl.run("record", "-o", name, *QUICKLY)
        assert profctl.open(name).value("SELECT name FROM teams") == "true"
    assert [path.name for path in tmp_path.glob("flight.db.old*")] == ["flight.db.old"]
    assert profctl.open("flight.db.old").value("SELECT max(pid) FROM teams") == sleeper.pid


def test_a_reader_that_stays_neither_grows_the_log_nor_spoils_the_end(profctl, start, spawn):
    recorder = start("--pid", spawn(*NOISY_COMMANDS).pid, "--flags", "sched", "--max-size", "1M")
    wait_until(lambda: recorder.recording.value("SELECT count(*) FROM switches") > 100)
    # It stalls on its full pipe, in the middle of the table.
    reader = profctl.spawn("query", "flight", "--csv",
                           "SELECT *, hex(randomblob(2000)) FROM switches")
    reader.read_line()

    def chunk(end):
        return int(output_of("sqlite3", "-cmd", ".timeout 60000", recorder.path,
                             f"SELECT {end}(id) FROM chunks"))

    newest = chunk("max")
    wait_until(lambda: chunk("min") > newest)
    assert recorder.bytes_on_disk() <= 1.1 * 2**20
    recorder.stop()
    shutil.copy(recorder.path, profctl.directory / "copied.db")
    assert profctl.open("copied.db").value("SELECT finished FROM recording") == 1
    assert reader.finish().count("\n") > 50
