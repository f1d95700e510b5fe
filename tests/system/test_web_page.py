"""The dashboard's page and the HTML export, in headless Chromium."""

import contextlib
import re
import tempfile

import pytest

from harness.daemon import Daemon
from harness.machine import wait_until
from harness.profctl import Profctl
from harness.web import Browser, Dashboard, run_to_next_wait
from harness.workloads import build

CONTROL = 2  # as a modifier of a mouse event
HOSTILE = ["<script>alert(1)</script>", "</script><img src=x onerror=alert(2)>", "=cmd()",
           "<!--<script>", "\x1b[31mred"]


@pytest.fixture(scope="module")
def module_browser():
    with contextlib.closing(Browser()) as browser:
        yield browser


@pytest.fixture
def page(module_browser):
    yield module_browser
    module_browser.driver.get("about:blank")
    assert not module_browser.complaints()


@pytest.fixture(scope="module")
def recording(module_profctl):
    # On a slow disk, the journal's last sync could take up most of the timeline.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        return module_profctl.record(build("shop"), 600, f"{folder}/secret-journal", witness=False)


@pytest.fixture(scope="module")
def web(module_profctl, recording):
    with contextlib.closing(Dashboard(module_profctl, recording)) as dashboard:
        yield dashboard


def span_of(text):
    return tuple(map(int, text.split(",")))


def samples_shown(page):
    return int(re.search(r"([\d,]+) samples?", page.text("#flame-summary"))[1].replace(",", ""))


def pixels_of(page, selector, color):
    """Counts the pixels of a canvas that have one of the style sheet's colours."""
    return page.run("""
        const canvas = document.querySelector(arguments[0]);
        const color = getComputedStyle(canvas).getPropertyValue(arguments[1]).trim();
        const wanted = [1, 3, 5].map(at => parseInt(color.slice(at, at + 2), 16));
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        let count = 0;
        for (let i = 0; i < data.length; i += 4)
            count += wanted.every((value, channel) => data[i + channel] === value);
        return count;""", selector, f"--{color}")


def test_it_opens_with_every_thread_and_sample_in_light_and_dark(page, web, recording):
    page.open(web.url, theme="light")
    assert page.text("#title").startswith("shop 600") and "no events lost" in page.text("#facts")
    for row in recording.query("SELECT tid FROM threads WHERE tid > 0"):
        assert str(row.tid) in page.text("#labels")
    assert samples_shown(page) == recording.value("SELECT count(*) FROM samples")
    backgrounds = set()
    for _ in range(2):
        assert pixels_of(page, "#tracks canvas", "running") > 500
        assert pixels_of(page, "#tracks canvas", "blocked") > 5000
        backgrounds.add(page.run("return getComputedStyle(document.body).backgroundColor"))
        page.press("t")
    assert len(backgrounds) == 2


def test_a_dragged_range_and_clicked_threads_select_samples_and_live_in_the_address(page, web,
                                                                                    recording):
    page.open(web.url)
    page.drag(page.point("#totals", x=0.25), page.point("#totals", x=0.75))
    page.click(".label", "worker")
    page.click(".label", "compactor", modifiers=CONTROL)
    since, until = span_of(page.state()["range"])
    info = web.api("info")
    assert since / (info.end_time - info.start_time) == pytest.approx(0.25, abs=0.01)
    tids = [re.search(r"\d+", label)[0] for label in page.texts('.label[aria-selected="true"]')]
    expected = recording.value(f"SELECT count(*) FROM samples WHERE tid IN ({','.join(tids)})",
                               "--since", f"{since}ns", "--until", f"{until}ns")
    assert len(tids) == 2 and samples_shown(page) == expected

    page.driver.refresh()
    page.settle()
    assert samples_shown(page) == expected
    page.driver.back()
    page.wait_for("#scope", "worker")


def test_why_names_the_holder_of_the_lock_and_leads_to_it(page, web):
    workers = [str(row.id) for row in web.api("threads", thread="worker").groups]
    page.open(web.url, ids=",".join(workers))
    page.wait_for("#why", "blocked on futex cache_lock")
    assert "reload_entries" in page.text("#why .cause")
    page.run("[...document.querySelectorAll('#why .cause button')]"
             ".find(link => link.textContent.includes('refresher')).click()")
    page.wait_for("#why h2", "Why: refresher")


def test_a_wait_is_shown_with_its_waker_and_zooms_to_microseconds(page, web, recording):
    [wait] = recording.query(
        "SELECT * FROM waits WHERE object = 'cache_lock' AND stack LIKE '%cache_get%' AND "
        "waker_tid IN (SELECT tid FROM threads WHERE name = 'refresher') "
        "ORDER BY end_time - start_time DESC LIMIT 1")
    end = wait.end_time - web.api("info").origin_time
    page.open(web.url, view=f"{end - 500000},{end + 500000}")
    assert int(page.run("return document.querySelector('#tracks canvas').dataset.arrows")) > 0
    page.hover((page.point("#tracks canvas", x=0.49)[0], page.point(".member", str(wait.tid))[1]))
    page.wait_for("#tooltip", f"Woken by refresher {wait.waker_tid}")
    assert "futex cache_lock" in page.text("#tooltip") and "cache_get" in page.text("#tooltip")

    page.press("w" * 14)
    wait_until(lambda: len(range(*span_of(page.state()["view"]))) < 5000)
    assert pixels_of(page, "#tracks canvas", "blocked") > 1000


def test_the_keyboard_reaches_threads_tabs_and_flame_graph(page, web):
    page.open(web.url)
    page.run("document.getElementById('tracks').focus()")
    page.press("<END>", "<ENTER>")
    page.wait_for("#why h2", "compactor")
    page.press("<ESCAPE>")
    assert "ids" not in page.state()

    page.press("/", "merge_seg", "<ENTER>")
    flame = web.api("flame", search="merge_seg")
    shown = float(re.search(r"([\d.]+)% match", page.text("#flame-summary"))[1])
    assert shown == pytest.approx(100 * flame.matching_ns / flame.boxes[0][2], abs=0.051)
    page.press("i")
    page.run("document.getElementById('flame').focus()")
    page.press("<DOWN>", "<ENTER>")
    assert page.text("#flame-reading").startswith("compute") and page.state()["focus"]
    page.press("<BACKSPACE>", "v", "4")
    assert page.state().items() >= {"profile": "offcpu", "tab": "waits"}.items()
    assert "focus" not in page.state() and "cache_lock" in page.text("tbody")


def test_a_baseline_shows_what_is_new(page, web):
    info = web.api("info")
    start = next(row for row in web.api("threads").groups if row.name == "compactor").start_time
    page.open(web.url, range=f"0,{start - info.origin_time}")
    page.press("b", "<ESCAPE>")
    for x in range(5, 100, 5):
        page.hover(page.point("#flame canvas", x=x / 100, y=27))
        if page.text("#tooltip").startswith("compactor"):
            break
    assert "new: the baseline has 0" in page.text("#tooltip")


def test_tables_sort_and_lead_to_the_longest_wait(page, web):
    page.open(web.url, tab="threads")
    blocks = sorted(row.blocks for row in web.api("threads").groups)
    for expected in (blocks[::-1], blocks):
        page.click("th button", "Blocks")
        assert [int(text.replace(",", "")) for text in page.texts("td:nth-child(5)")] == expected

    page.click("#tab-waits")
    longest = web.api("waits").waits[0]
    page.click("tbody .link")
    since, until = span_of(page.state()["range"])
    assert (until - since, page.state()["ids"]) == (longest.max_ns, str(longest.max_id))

    page.open(web.url, tab="functions", search="handle_req")
    page.click("tbody tr")
    assert "parse_request" in page.text(".detail") and "shop.c:" in page.text(".detail")


def test_io_has_a_lane_a_table_and_a_heat_map(page, module_profctl, loop_device, closing):
    recording = module_profctl.record("dd", "if=/dev/zero", f"of={loop_device.path}", "bs=100000",
                                      "count=50", "conv=fsync", witness=False)
    page.open(closing(Dashboard(module_profctl, recording)).url, tab="io")
    assert loop_device.name in page.text("#labels") and pixels_of(page, "#tracks canvas", "io")
    assert re.search(f"{loop_device.name}.*5.00 MB", page.text("tbody tr"))
    page.press("6")
    assert f"{recording.value('SELECT count(*) FROM io_requests')} request" in page.text(".heat")
    assert pixels_of(page, ".heat:last-child canvas", "io")


def test_views_with_nothing_to_show_say_why(page, web, module_profctl, closing):
    page.open(web.url, range="0,1")
    assert "No CPU samples" in page.text("#pane")
    page.press("5")
    assert "No block IO" in page.text("#pane")
    samples = module_profctl.record(build("activity"), "spin", 50, options=["--flags", "samples"],
                                    witness=False)
    page.open(closing(Dashboard(module_profctl, samples)).url, tab="waits")
    assert "needs scheduling events" in page.text("#pane")
    assert pixels_of(page, "#tracks canvas", "running") > 500


@pytest.mark.parametrize("exported", [False, True])
def test_hostile_names_in_imported_stacks_stay_text(page, lone_profctl, closing, exported):
    folder = lone_profctl.directory
    (folder / "odd.folded").write_text("".join(f"{name};main;{name} 5\n" for name in HOSTILE))
    lone_profctl.run("import", "odd.folded", "-o", "odd.db")
    lone_profctl.run("export", "odd.db", "--format", "html", "-o", "odd.html")
    page.open((folder / "odd.html").as_uri() if exported
              else closing(Dashboard(lone_profctl, "odd.db")).url)
    assert samples_shown(page) == 5 * len(HOSTILE) and not page.texts("#timeline")
    for key in "23":
        page.press(key)
        for name in HOSTILE:
            assert name.replace("\x1b", "\\x1b") in page.text("tbody")
    assert page.run("return document.querySelectorAll('body img, body script').length") == 0


def test_live_it_follows_and_says_when_the_daemon_or_the_server_has_gone(page, spawn, closing,
                                                                         tmp_path):
    process = spawn(build("activity"), "wait", "rename", "<b>late</b>", "spin", 200, "wait")
    with Daemon() as daemon:
        web = Dashboard(closing(Profctl(tmp_path, daemon)), "--pid", process.pid)
        page.open(web.url, tab="functions")
        page.wait_for("#status", "Live")
        process.send_line()
        page.wait_for("#labels", "<b>late</b>")
        page.wait_for("tbody", "spin")
        with daemon.frozen():
            page.wait_for("#banner", "No events are arriving")
        page.wait_for("#status", "Live")
        web.close()
    page.wait_for("#banner", "connection to profctl web is lost")
    assert "spin" in page.text("tbody")


def test_losses_are_shown(page, module_profctl, spawn, closing):
    process = spawn(build("activity"), "pin", "wait", "ping_pong", 100000, "wait")
    web = closing(Dashboard(module_profctl, "--pid", process.pid, "--buffer-size", "64K"))
    page.open(web.url)
    with web.frozen():
        run_to_next_wait(process)
    page.wait_for("#loss", "events lost")
    wait_until(lambda: pixels_of(page, "#totals", "bad"), "a mark on the timeline")


def test_the_export_shows_every_view_without_a_server(page, module_profctl, recording, tmp_path):
    path = tmp_path / "shop.html"
    module_profctl.run("export", recording, "--format", "html", "-o", path)
    page.open(path.as_uri())
    assert page.text("#title") == "shop"
    assert samples_shown(page) == recording.value("SELECT count(*) FROM samples")
    page.drag(page.point("#totals", x=0.5), page.point("#totals", x=0.52))
    assert "view" in page.state() and pixels_of(page, "#tracks canvas", "blocked") > 5000
    page.click(".label", "refresher")
    page.wait_for("#why", "sleeping on a timer")
    for key, words in [("2", "compute"), ("3", "compactor"), ("4", "cache_lock"),
                       ("6", "Waits for a CPU")]:
        page.press(key)
        assert words in page.text("#pane")
    assert page.run("return performance.getEntriesByType('resource').length") == 0


def test_the_export_holds_no_arguments_or_other_threads_unless_asked(module_profctl, recording):
    def export(*options):
        text = module_profctl.run("export", recording, "--format", "html", *options).stdout
        assert "Content-Security-Policy" in text
        return text

    assert "shop 600" not in export() and "shop 600" in export("--with-args")
    part = export("--thread", "compactor")
    assert "merge_segments" in part
    assert not any(name in part for name in ("refresher", "handle_request", "secret-journal"))
