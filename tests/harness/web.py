"""Runs `profctl web`, asks its API, and drives its page in headless Chromium."""

import contextlib
import http.client
import json
import os
import signal
import time
import urllib.parse

import pytest

from harness.machine import PATIENCE_S, need_tool, wait_until
from harness.wire import Event


def run_to_next_wait(activity):
    """Lets an `activity` do what lies between its first two waits."""
    activity.read_line()
    activity.send_line()
    activity.read_line()


class Dashboard:
    """`profctl web ARGUMENTS`. close() checks that it ends cleanly."""

    def __init__(self, profctl, *arguments, **options):
        self.process = profctl.spawn("web", *arguments, **options)
        self.url = self.process.read_line()
        address = urllib.parse.urlsplit(self.url)
        self.port, self.token = address.port, address.path.strip("/")

    def request(self, path, headers=None, method="GET"):
        """`path` follows the token, unless it begins with a slash. Returns the response."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        connection.request(method, path if path.startswith("/") else f"/{self.token}/{path}",
                           headers={"Connection": "close", **(headers or {})})
        return connection.getresponse()

    def text(self, path, status=200):
        with self.request(path) as response:
            body = response.read().decode()
        assert response.status == status, body
        return body

    def api(self, name, status=200, /, **query):
        path = f"api/{name}?{urllib.parse.urlencode(query, doseq=True)}"
        return json.loads(self.text(path, status), object_hook=Event)

    def events(self):
        """Connects at once, and returns an iterator of (name, data)."""
        response = self.request("api/events")
        deadline = time.monotonic() + PATIENCE_S

        def read():
            with response:
                for line in response:
                    assert time.monotonic() < deadline, "the awaited event did not come"
                    if line.startswith(b"event: "):
                        data = json.loads(next(response)[len("data: "):], object_hook=Event)
                        yield line.split()[1].decode(), data
        return read()

    @contextlib.contextmanager
    def frozen(self):
        """It does not run inside this block, so its ring fills."""
        os.kill(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.process.pid, signal.SIGCONT)

    def close(self, status=0):
        if self.process.popen.returncode is None:
            os.kill(self.process.pid, signal.SIGINT)
            self.process.finish(status)


class Browser:
    """One headless Chromium. `driver` is Selenium's."""

    def __init__(self, size=(1440, 900)):
        chromium = need_tool("chromium")
        webdriver = pytest.importorskip("selenium.webdriver")
        options = webdriver.ChromeOptions()
        options.binary_location = str(chromium)
        for flag in ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                     "--disable-background-networking", "--disable-component-update",
                     "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
                     "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                     *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        options.ignore_local_proxy_environment_variables()
        service = webdriver.chrome.service.Service(str(need_tool("chromedriver")))
        self.driver = webdriver.Chrome(service=service, options=options)
        self.driver.set_script_timeout(PATIENCE_S)
        self.resize(*size)

    def resize(self, width, height):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def open(self, url, **state):
        self.driver.get("about:blank")
        self.driver.get(f"{url}#{urllib.parse.urlencode(state)}" if state else url)
        self.settle()

    def settle(self):
        """Waits until the page has drawn the answers to all its questions, unless it is live."""
        self.driver.execute_async_script("""
            const done = arguments[0];
            let quiet = 0;
            (function check() {
                const status = document.getElementById("status").textContent;
                const isBusy = document.body.getAttribute("aria-busy") !== "false";
                quiet = isBusy || status.startsWith("Reading") ? 0 : quiet + 1;
                quiet > 2 || status.includes("Live") ? done() : requestAnimationFrame(check);
            })();""")

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def texts(self, selector):
        """The text of each visible element that matches."""
        return self.run("return [...document.querySelectorAll(arguments[0])]"
                        ".filter(e => e.offsetParent || e.id === 'tooltip' && !e.hidden)"
                        ".map(e => e.innerText)", selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def wait_for(self, selector, words):
        wait_until(lambda: words in self.text(selector), f"'{words}' in {selector}")

    def state(self):
        """What the address holds."""
        return dict(urllib.parse.parse_qsl(self.run("return location.hash.slice(1)")))

    def point(self, selector, words="", x=0.5, y=0.5):
        """A place in the first match that has the words: in pixels if an int, else as a share."""
        left, top, width, height = self.run(
            "const { x, y, width, height } = [...document.querySelectorAll(arguments[0])]"
            ".find(e => e.offsetParent && e.textContent.includes(arguments[1]))"
            ".getBoundingClientRect(); return [x, y, width, height]", selector, words)
        return (left + (x if isinstance(x, int) else x * width),
                top + (y if isinstance(y, int) else y * height))

    def mouse(self, kind, point, **details):
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {
            "type": kind, "x": point[0], "y": point[1], **details})

    def hover(self, point):
        self.mouse("mouseMoved", point)

    def drag(self, start, end, **details):
        self.hover(start)
        self.mouse("mousePressed", start, button="left", buttons=1, clickCount=1, **details)
        if end != start:
            self.mouse("mouseMoved", end, button="left", buttons=1)
        self.mouse("mouseReleased", end, button="left", clickCount=1, **details)
        self.settle()

    def click(self, selector, words="", x=0.5, y=0.5, **details):
        point = self.point(selector, words, x, y)
        self.drag(point, point, **details)

    def press(self, *keys):
        """Types text, and keys by Selenium's names in angle brackets: "<ENTER>"."""
        from selenium.webdriver import ActionChains, Keys
        ActionChains(self.driver).send_keys(
            *(getattr(Keys, key[1:-1]) if key[0] == "<" else key for key in keys)).perform()
        self.settle()

    def complaints(self):
        """Uncaught errors and breaches of the content security policy since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE" and entry["source"] != "network"]

    def close(self):
        self.driver.quit()
