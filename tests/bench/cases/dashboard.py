"""The dashboard in headless Chromium, on 10 million switches and 1 million samples, and live.

The recording is made up: 200 threads on 8 CPUs wake each other at random, on 50,000 stacks. A time
ends when the page has drawn the answers to all its questions, so it includes the browser's work.
"""

import contextlib
import random
import statistics
import time

from bench.frame import Bench
from harness.daemon import Daemon
from harness.machine import BUILD, output_of, peak_resident_bytes
from harness.profctl import Profctl
from harness.web import Browser, Dashboard
from harness.workloads import Process, build

ZOOMS = [0.3, 0.05, 0.02, 0.012, 0.003, 1e-4, 1e-7]  # shares of the recording
TABS = ["flame", "functions", "threads", "waits", "io", "latency"]
LIVE_EVENTS = 10

# Runs in each new page, and notes when pictures are drawn.
WATCHER = """
    window.drawn = [];
    new MutationObserver(() => {
        const canvas = document.querySelector("#tracks canvas");
        if (canvas.dataset.until && document.querySelector(".label.member, .label .swatch"))
            drawn.push([Date.now(), Number(canvas.dataset.until)]);
    }).observe(document, { subtree: true, attributeFilter: ["data-until"] });"""

CHANGE = """
    const [fragment, done] = arguments, start = performance.now();
    history.replaceState(null, "", fragment);
    dispatchEvent(new PopStateEvent("popstate"));
    const finish = () => requestAnimationFrame(() => done(performance.now() - start));
    const isBusy = () => document.body.getAttribute("aria-busy") === "true";
    if (!isBusy())
        return finish();
    new MutationObserver((_, observer) => isBusy() || (observer.disconnect(), finish()))
        .observe(document.body, { attributeFilter: ["aria-busy"] });"""


def measure_file(browser, profctl, path):
    start = time.time()
    with contextlib.closing(Dashboard(profctl, path)) as web:
        browser.driver.get(web.url)
        browser.settle()
        info = web.api("info")
        drawn = browser.run("return drawn")
        figures = {"first": drawn[0][0] - start * 1e3,
                   "whole": next(at for at, until in drawn if until == info.end_time) - start * 1e3}
        length = info.end_time - info.start_time

        def change(tab, key, share):
            since = int(random.uniform(0, 1 - share) * length)
            return browser.driver.execute_async_script(
                CHANGE, f"#tab={tab}&{key}={since},{since + int(share * length)}")

        for name, times in [("zoom", [change("flame", "view", share) for share in ZOOMS]),
                            ("selection", [change(tab, "range", share) for tab in TABS
                                           for share in (0.99, 0.3, 0.02)])]:
            figures[name], figures[f"slowest {name}"] = statistics.median(times), max(times)
        figures["memory"] = peak_resident_bytes(web.process.pid) / 1e6
        browser.driver.get("about:blank")
    return figures


def measure_live(browser, profctl):
    """From when a thread is woken until the timeline has been drawn past that moment."""
    with Process(build("activity"), *["wait"] * (LIVE_EVENTS + 1)) as process, \
            contextlib.closing(Dashboard(profctl, "--pid", process.pid)) as web:
        browser.open(web.url)
        time.sleep(1)
        moments = []
        for _ in range(LIVE_EVENTS):
            moments.append((time.time() * 1e3, time.monotonic_ns()))
            process.send_line()
            time.sleep(random.uniform(0.3, 0.4))
        time.sleep(1)
        drawn = browser.run("return drawn")
        browser.driver.get("about:blank")
    delays = [next(at for at, until in drawn if until > event_time and at > wall) - wall
              for wall, event_time in moments]
    return {"live": statistics.median(delays), "slowest live": max(delays)}


def run(bench: Bench):
    path = bench.directory / "busy.db"
    output_of(BUILD / "tests/bench/busy_server", path, 200, 10_000_000, 1_000_000)
    with Daemon() as daemon, contextlib.closing(Profctl(bench.directory, daemon)) as profctl, \
            contextlib.closing(Browser()) as browser:
        browser.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": WATCHER})
        results = bench.alternate(ours=lambda: {**measure_file(browser, profctl, path),
                                                **measure_live(browser, profctl)})["ours"]
    for figure, what, unit in [
            ("first", "from the command to the first picture (limit 1,000)", "ms"),
            ("whole", "to the picture of the whole recording", "ms"),
            ("zoom", "a zoom, with its flame graph (limit 100)", "ms"),
            ("slowest zoom", "the slowest of them", "ms"),
            ("selection", "a selection, in each tab (limit 100)", "ms"),
            ("slowest selection", "the slowest of them", "ms"),
            ("memory", "the server's peak memory (limit 200)", "MB"),
            ("live", "from a live event to its picture (limit 250)", "ms"),
            ("slowest live", "the slowest of them", "ms")]:
        bench.show(what, unit, results[figure])
