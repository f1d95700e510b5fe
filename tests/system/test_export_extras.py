"""An export's scratch files, the HTML export's timeline, and wake-ups across CPUs."""

import pytest

from harness import readers
from harness.machine import CPUS, need_cpus
from harness.web import Browser, Dashboard
from harness.workloads import build

SLEEPS = 30

# How many stretches of the last row, the thread's, show it running or runnable.
COUNT_MARKS = """
    const canvas = document.querySelector("#tracks canvas");
    const row = [...document.querySelectorAll("#labels .label")].pop();
    const inks = ["--running", "--runnable"].map(name =>
        getComputedStyle(canvas).getPropertyValue(name).trim());
    const { data, width } = canvas.getContext("2d").getImageData(
        0, row.offsetTop, canvas.width, row.offsetHeight);
    const marked = new Set();
    for (let i = 0; i < data.length; i += 4) {
        const hex = [...data.slice(i, i + 3)].map(value => value.toString(16).padStart(2, "0"));
        if (inks.includes(`#${hex.join("")}`))
            marked.add(i / 4 % width);
    }
    return [...marked].filter(x => !marked.has(x - 1)).length;"""


@pytest.fixture(scope="module")
def recording(module_profctl):
    return module_profctl.record(build("activity"), *["sleep", 30] * SLEEPS, witness=False)


@pytest.mark.parametrize("exported", [False, True])
def test_runs_far_briefer_than_a_pixel_all_show(module_profctl, recording, closing, tmp_path,
                                                exported):
    path = tmp_path / "page.html"
    module_profctl.run("export", recording, "--format", "html", "-o", path)
    page = closing(Browser())
    page.open(path.as_uri() if exported else closing(Dashboard(module_profctl, recording)).url)
    assert page.run(COUNT_MARKS) >= 0.8 * SLEEPS  # A stall can squeeze a few together.


def test_a_scratch_folder_is_gone_afterwards(module_profctl, recording, tmp_path):
    (tmp_path / "scratch").mkdir()
    for folder in [tmp_path / "scratch", ""]:
        module_profctl.run("export", recording, "--format", "sqlite", "-o", tmp_path / "plain",
                           env={"TMPDIR": str(folder)})
        assert (tmp_path / "plain").read_bytes().startswith(b"SQLite format 3")
    assert not list((tmp_path / "scratch").iterdir())


def test_an_export_without_scratch_space_says_so_and_leaves_no_file(module_profctl, recording,
                                                                    tmp_path):
    result = module_profctl.run("export", recording, "--format", "sqlite", "-o", tmp_path / "plain",
                                env={"TMPDIR": str(tmp_path / "missing")}, status=1)
    assert f"cannot make a scratch folder in {tmp_path}/missing" in result.stderr
    assert not list(tmp_path.iterdir())


def test_perfetto_names_a_waker_that_ran_on_another_cpu(profctl):
    need_cpus(2)
    recording = profctl.record("sh", "-c", f"taskset -c {CPUS[0]} head -c 50000000 /dev/zero | "
                               f"taskset -c {CPUS[1]} cat >/dev/null", options=["--flags", "sched"])
    profctl.run("export", recording, "--format", "perfetto", "-o", "trace")
    trace = readers.perfetto(
        profctl.directory / "trace",
        wakers="SELECT woken.tid, waker.tid, count(*) FROM thread_state state "
               "JOIN thread woken USING (utid) JOIN thread waker ON waker.utid = waker_utid "
               "WHERE irq_context IS NOT 1 GROUP BY 1, 2")
    wakers = recording.query("SELECT tid, waker_tid, count(*) AS count FROM wakeups "
                             "WHERE waker_tid IN (SELECT tid FROM threads) GROUP BY 1, 2")
    assert max(row["count"] for row in wakers) > 10
    assert all(list(row.values()) in trace["wakers"] for row in wakers)
