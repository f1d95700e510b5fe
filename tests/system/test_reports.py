"""The views and keys of `profctl report`, `diff`, and what they say when they cannot answer."""

import json
import re

import pytest

from harness.workloads import SOURCES, build

VIEWS = ["overview", "cpu", "offcpu", "wall", "sched", "io", "procs"]
KEYS = [None, "thread", "process", "command", "cgroup", "stack"]


def serve(profctl, pages, parse_ms, render_ms, *options):
    return profctl.record(build("wall_time"), "serve", pages, parse_ms, render_ms, options=options)


@pytest.fixture(scope="module")
def pages(module_profctl):
    return serve(module_profctl, 20, 30, 10)


@pytest.fixture(scope="module")
def samples_only(module_profctl):
    return serve(module_profctl, 10, 30, 10, "--flags", "samples")


@pytest.fixture(scope="module")
def mixed(module_profctl):
    """Has threads, processes and waits, under a name that a terminal would obey."""
    steps = "spin_thread 30 nap 50 sleep 20 ping_pong 200 spin 50 join fork spin 10".split()
    return module_profctl.record(build("activity"), "rename", b"a\x1b[2J\n\xff,=", *steps,
                                 options=["--flags", "all"])


def total_of(report, name):
    return sum(row.total_ns for row in report.functions if row.function == name)


def samples_in(recording, name):
    return recording.value(f"SELECT count(*) FROM samples WHERE stack || ';' LIKE '%;{name};%'")


def test_cpu_time_is_split_as_the_program_split_it(module_profctl, pages):
    report = module_profctl.json("report", pages, "--view", "cpu")
    serving_ns = total_of(report, "serve_page")
    assert total_of(report, "parse") / serving_ns == pytest.approx(0.75, abs=0.04)
    assert total_of(report, "render") / serving_ns == pytest.approx(0.25, abs=0.04)
    assert sum(row.self_ns for row in report.functions) == report.total_ns
    assert report.samples == pages.value("SELECT count(*) FROM samples")


def test_one_function_has_its_callers_callees_and_lines(module_profctl, pages):
    focus = module_profctl.json("report", pages, "--function", "SERVE_p")
    assert focus.function == "serve_page"
    assert [row.function for row in focus.callers] == ["serve"]
    assert [row.function for row in focus.callees[:2]] == ["parse", "render"]
    source = (SOURCES / "wall_time.c").read_text().splitlines()
    calls = [source[row.line - 1].split("(")[0].strip() for row in focus.lines[:2]]
    assert calls == ["parse", "render"]


def test_recursion_counts_once(profctl):
    recording = profctl.record(build("activity"), "spin_deep", 20)
    report = profctl.json("report", recording, "--view", "cpu")
    interval_ns = recording.value("SELECT interval_ns FROM recording")
    assert total_of(report, "descend") == samples_in(recording, "descend") * interval_ns > 0


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_and_key_gives_a_harmless_screen_and_json(module_profctl, mixed, view):
    for key in KEYS:
        command = ["report", mixed, "--view", view, *(["--by", key] if key else [])]
        heading, *lines = module_profctl.run(*command).stdout.splitlines()
        assert lines and all(line.isprintable() for line in lines)
        assert all(len(line) <= 100 for line in lines if str(mixed) not in line), "\n".join(lines)
        assert module_profctl.json(*command).view == view


@pytest.mark.parametrize("view, figure", [
    ("cpu", "total_ns"), ("offcpu", "total_ns"), ("wall", "total_ns"), ("sched", "blocked_ns"),
    ("procs", "run_ns")])
def test_every_key_divides_the_same_total(module_profctl, mixed, view, figure):
    reports = (module_profctl.json("report", mixed, "--view", view, "--by", key)
               for key in KEYS[1:-1])
    totals = {sum(row[figure] for row in report.groups) for report in reports}
    assert len(totals) == 1 and min(totals) > 0


def test_a_selection_leaves_out_other_threads(module_profctl, mixed):
    threads = module_profctl.json("report", mixed, "--view", "sched").groups
    for row in threads:
        alone = module_profctl.json("report", mixed, "--view", "sched", "--thread", row.tid)
        assert alone.groups == [row]
    waits = module_profctl.json("report", mixed, "--view", "offcpu", "--min", "5ms").waits
    assert waits and all(row.p50_ns >= 5e6 for row in waits)


def test_samples_alone_serve_every_view_that_they_can(module_profctl, samples_only):
    cpu_ns = module_profctl.json("report", samples_only, "--view", "cpu").total_ns
    for view in "overview", "procs":
        [row] = module_profctl.json("report", samples_only, "--view", view).groups
        assert row.run_ns == cpu_ns
    lines = module_profctl.run("stat", samples_only, "--json").stdout.splitlines()
    rows = list(map(json.loads, lines))
    assert sum(row["run_ns"] for row in rows) == cpu_ns
    assert rows[0]["blocked_ns"] is None
    assert "parse" in samples_only.stderr


@pytest.mark.parametrize("command, missing", [
    ("report --view sched", "scheduling events"), ("why", "scheduling events"),
    ("report --view offcpu", "scheduling events"), ("report --view io", "block IO")])
def test_events_that_were_not_recorded_are_named(module_profctl, samples_only, command, missing):
    result = module_profctl.run(*command.split(), samples_only, status=1)
    assert f"needs {missing}" in result.stderr and "holds only CPU samples" in result.stderr
    assert not result.stdout


@pytest.mark.parametrize("command, holds", [
    ("why FILE nobody", r"wall_time \d+"), ("report FILE --thread nobody", "wall_time"),
    ("report FILE --since 1h", r"it holds 0s to \d"), ("stat FILE --since 1h", "it holds"),
    ("report FILE --function nothing_like_it", "hottest are: ")])
def test_what_is_not_there_gets_a_list_of_what_is(module_profctl, pages, command, holds):
    words = (pages if word == "FILE" else word for word in command.split())
    result = module_profctl.run(*words, status=1)
    assert re.search(holds, result.stderr), result.stderr
    assert not result.stdout


def test_the_summary_names_a_stripped_file_and_the_remedy(profctl):
    summary = profctl.record(build("wall_time", "-s", name="stripped"), "serve", 1, 100, 0).stderr
    assert re.search(r"without names are in stripped \(\d+%\)", summary), summary
    assert "profctl symbolize" in " ".join(summary.split())


def verdicts(profctl, *arguments):
    diff = profctl.json("diff", "--sort", "total", *arguments)
    return {row.function: row.verdict for row in diff.functions}


def test_diff_normalises_for_duration(module_profctl, pages, samples_only):
    diff = module_profctl.json("diff", samples_only, pages, "--sort", "total")
    [parse] = [row for row in diff.functions if row.function == "parse"]
    old, new = diff.recordings
    assert parse.old_scaled_ns == pytest.approx(parse.old_ns / old.duration_ns * 1e9)
    assert parse.new_scaled_ns == pytest.approx(parse.new_ns / new.duration_ns * 1e9)
    assert verdicts(module_profctl, samples_only, pages, "--absolute")["parse"] == "more"


def test_diff_finds_the_function_that_got_slower(module_profctl, pages):
    slower = serve(module_profctl, 20, 30, 30)
    found = verdicts(module_profctl, pages, slower, "--absolute")
    assert found["render"] == "more"
    # Its work is the same, but a busy host can stretch it in one recording.
    fewer, more = sorted(samples_in(recording, "parse") for recording in (pages, slower))
    assert found["parse"] == "noise" or fewer <= 0.9 * more
    assert verdicts(module_profctl, slower, pages, "--absolute")["render"] == "less"
    for old, new, remark in (pages, slower, "slower"), (slower, pages, "faster"):
        screen = module_profctl.run("diff", old, new, "--absolute", "--sort", "total",
                                    "--limit", 0).stdout
        assert re.search(rf"\brender .* {remark}$", screen, re.M), screen


def test_diff_finds_a_wait_that_got_longer(profctl):
    old, new = (profctl.record(build("activity"), "spin", 100, "sleep", ms) for ms in (50, 900))
    [wait] = [row for row in profctl.json("diff", old, new, "--absolute").waits
              if row.kind == "sleep"]
    assert wait.verdict == "more" and wait.new_ns > 0.8e9
    slept = "SELECT end_time - start_time FROM waits WHERE kind = 'sleep'"
    assert (wait.old_ns, wait.new_ns) == (old.value(slept), new.value(slept))


def test_imported_totals_are_compared_by_share(lone_profctl, tmp_path):
    for name, text in ("old", "app;main;parse 750\napp;main;render 250\n"), \
                      ("same", "app;main;parse 7400\napp;main;render 2600\n"), \
                      ("new", "app;main;parse 1500\napp;main;render 1500\n"):
        (tmp_path / name).write_text(text)
        lone_profctl.run("import", name, "-o", f"{name}.db")
    assert set(verdicts(lone_profctl, "old.db", "same.db").values()) == {"noise"}
    assert verdicts(lone_profctl, "old.db", "new.db")["render"] == "more"
    overview = lone_profctl.run("report", "old.db").stdout
    assert re.search(r"parse +75.0% +75.0% +main", overview), overview
    assert "WHEN" not in overview
