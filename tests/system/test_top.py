"""`profctl top`, read from the screen of a tmux server that belongs to the test."""

import re
import shlex
import subprocess

import pytest

from harness.machine import need_tool, output_of, wait_until
from harness.workloads import build


class Terminal:
    """Runs profctl, and then prints its exit status."""

    def __init__(self, profctl, *arguments, size=(130, 32), term="tmux-256color"):
        self._tmux = [need_tool("tmux"), "-u", "-f", "/dev/null", "-S", profctl.directory / "tmux"]
        command = shlex.join(map(str, ["env", f"TERM={term}", profctl.program, "top", *arguments]))
        subprocess.run([*self._tmux, "new-session", "-d", "-x", str(size[0]), "-y", str(size[1]),
                        f"trap : INT; {command}; echo status $?; stty -a | grep -o ' echo '; cat"],
                       env={**profctl.environment, "SHELL": "/bin/sh"}, cwd=profctl.directory,
                       check=True)

    def screen(self):
        return output_of(*self._tmux, "capture-pane", "-p")

    def wait_for(self, pattern):
        try:
            return wait_until(lambda: re.search(pattern, self.screen(), re.M), timeout=30)
        except TimeoutError:
            pytest.fail(f"no {pattern} in\n{self.screen()}")

    def type(self, *keys):
        output_of(*self._tmux, "send-keys", *keys)

    def resize(self, columns, lines):
        output_of(*self._tmux, "resize-window", "-x", columns, "-y", lines)

    def close(self):
        output_of(*self._tmux, "kill-server")


@pytest.fixture
def top(profctl, closing):
    return lambda *arguments, **options: closing(Terminal(profctl, *arguments, **options))


FIGURE = r" +(?:[<\d.,]+(?:%| [a-zA-Z]+)?|·)"


def test_a_busy_process_is_first_with_its_hot_function_and_a_sleeper_shows_its_wait(top, spawn):
    busy = spawn(build("activity"), "wait", "spin", 60000)
    busy.reach_wait()
    busy.send_line()
    sleeper = spawn(build("activity", name="sleeper"), "sleep", 60000)
    terminal = top("--pid", busy.pid, "--pid", sleeper.pid, "--every", "300ms")
    cpu, runnable = terminal.wait_for(
        rf"HOTTEST FUNCTION\n +{busy.pid}  activity +([\d.]+)% +<?([\d.]+|·).* spin$").groups()
    assert float(cpu) + float(runnable.replace("·", "0")) == pytest.approx(100, abs=0.2)
    terminal.wait_for(r"^ +[\d.]+% +100\.0%  spin +main")
    terminal.wait_for(rf"^ +{sleeper.pid}  sleeper +· +· +· +100\.0%")

    terminal.type("Down")
    terminal.wait_for(rf"── sleeper {sleeper.pid} (?s:.*)timer +main > sleep_ms")
    terminal.type("Right", "Right", "Right")
    terminal.wait_for(rf"▼BLOCKED.*\n +{sleeper.pid}  sleeper")
    terminal.type("t", "/", "A", "C", "T", "Enter")
    terminal.wait_for(rf"TID  THREAD.*\n +{busy.pid}  activity .*\n\n")
    terminal.type("/", "x")
    terminal.wait_for("Nothing matches")
    terminal.type("Enter", "?")
    terminal.wait_for("sort by another column")
    terminal.type("q")
    terminal.wait_for("status 0\n echo")


def test_every_process_that_lives_for_a_millisecond_is_counted(top, spawn):
    shell = spawn("sh", "-c", "read go; for i in $(seq 50); do /bin/true; done; read end")
    terminal = top("--pid", shell.pid, "--every", "4s")
    terminal.wait_for(f"{shell.pid}  sh")
    shell.send_line()
    counts = {}  # by the period's time, since the runs can fall into several

    def count_runs():
        screen = terminal.screen()
        if row := re.search(r"  true (?:x(\d+)|ended)?", screen):
            counts[screen[:8]] = int(row[1] or "ended" in row[0])
        return sum(counts.values()) == 50

    wait_until(count_runs, "50 runs of true")


def test_a_paused_screen_keeps_its_figures_while_the_stream_goes_on(top, spawn):
    """More threads come and go than the model keeps."""
    process = spawn(build("activity"), "wait", *["threads", 100, "join"] * 220, "rename", "after",
                    "wait")
    process.reach_wait()
    terminal = top("--pid", process.pid, "--every", "100ms", "--by", "thread", "--flags", "sched")
    terminal.wait_for(f"{process.pid}  activity")
    terminal.type("Space")
    terminal.wait_for("PAUSED")
    process.send_line()
    process.reach_wait()
    terminal.type("p")
    # Names are not figures: the new one shows unless the model was renewed before it came.
    terminal.wait_for(rf"PROCESS.*\n +{process.pid}  (activity|after) +· +· +· +100\.0%")
    terminal.type("t", "Space")
    terminal.wait_for(rf"{process.pid}  after +· +· +· +100\.0%")


def test_a_file_shows_the_figures_of_query(top, profctl, loop_device):
    recording = profctl.record("dd", "if=/dev/zero", f"of={loop_device.path}", "bs=1M", "count=8",
                               "oflag=direct", witness=False)
    [row] = recording.query("SELECT tid, run_ns * 100.0 / (end_time - start_time) AS cpu, "
                            "(SELECT sum(length) FROM io_requests) * 1e3 / (end_time - start_time) "
                            "AS megabytes FROM thread_stats, recording")
    cpu, rate, unit = top(recording).wait_for(
        rf"{row.tid}  dd ended +([\d.]+)%(?:{FIGURE}){{4}} +([\d.]+) ([MG])B").groups()
    assert float(cpu) == pytest.approx(row.cpu, abs=0.06)
    assert float(rate) * (1000 if unit == "G" else 1) == pytest.approx(row.megabytes, rel=0.06)


@pytest.mark.sanitized
def test_hostile_names_stay_text_on_a_screen_of_any_size(top, profctl):
    (profctl.directory / "in").write_text("\x1b[2J%s%n日本;main;\x1b]0\a\u202e" + "界" * 300 + " 5\n")
    profctl.run("import", "in")
    terminal = top("profile.db")
    terminal.wait_for(re.escape(r"\x1b[2J%s%n日本"))
    terminal.wait_for(re.escape(r"100.0%  \x1b]0\x07\u202e界界"))
    for size in [(1, 1), (9, 4), (30, 6), (500, 3), (45, 17)]:
        terminal.resize(*size)
        terminal.type("End", "Enter", "PageUp", "Left", "g", "p")
    terminal.wait_for("PROCESS.*▼")
    terminal.type("q")
    terminal.wait_for("status 0")


def test_a_command_keeps_its_output_and_its_status_but_not_the_screen(top, profctl):
    terminal = top("--", "sh", "-c", "echo from the command; until [ -e end ]; do sleep 0.02; done;"
                   "exit 3")
    terminal.wait_for("PROCESS")
    assert "from the command" not in terminal.screen()
    (profctl.directory / "end").touch()
    terminal.wait_for("^from the command\nstatus 3")


@pytest.mark.parametrize("key, status", [("q", 0), ("C-c", 130)])
def test_quitting_ends_the_command_and_restores_the_terminal(top, key, status):
    terminal = top("--", "sleep", 600)
    terminal.wait_for("PROCESS")
    terminal.type(key)
    terminal.wait_for(f"status {status}\n echo")


def test_without_a_terminal_that_it_can_draw_on_it_names_stat(top, profctl, spawn):
    assert "profctl stat" in profctl.run("top", status=1).stderr
    top("--pid", spawn("sleep", 600).pid, term="dumb").wait_for("profctl stat\nstatus 1")
