"""Generated code: perf maps and jitdump, from a small compiler of our own and from real ones."""

from pathlib import Path

import pytest

from harness.machine import need_tool, output_of, read_into_cache, wait_until
from harness.stacks import (SAMPLES_ONLY, assert_callers, assert_whole, holding, sample,
                            user_stacks, wait_for_function)
from harness.toolchains import need_x86
from harness.workloads import SOURCES, build

# A container's own /tmp and pids. It also keeps maps out of the machine's /tmp.
CONTAINED = ["unshare", "--mount", "--pid", "--fork", "sh", "-c",
             'mount -t tmpfs none /tmp && "$@"', "contained"]
ENTER = r"_start;(?:[^;]+;)+main;enter_jit"


@pytest.mark.parametrize("kind, prefix", [("map", []), ("map", CONTAINED), ("jitdump", [])],
                         ids=["map", "map in a container", "jitdump"])
def test_each_sample_has_the_name_in_force_at_its_time(profctl, kind, prefix):
    need_x86()
    recorder = profctl.spawn("record", *SAMPLES_ONLY, "--", *prefix, build("stacks/jit"), kind)
    recording = profctl.open("profile.db")

    def run_round():
        recorder.send_line()
        return int(recorder.read_line().split()[1])

    pid, replaced = map(int, recorder.read_line().split())
    wait_for_function(recording, "first")
    # The old name stays in use until the recorder has had a turn to read the new one.
    noticed = wait_until(lambda: (end := run_round()) and
                         holding(user_stacks(recording), ";second") and end, "the new name")
    run_round()
    recorder.finish()
    if not prefix:
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    before = user_stacks(recording, f"time < {replaced}")
    after = user_stacks(recording, f"time > {noticed}")
    assert_callers(before, "called_from_jit", f"{ENTER};first")
    assert_callers(after, "called_from_jit", f"{ENTER};second")
    assert_callers(before, "first", ENTER)
    assert not holding(before, "second") and not holding(after, "first")


SCRIPT = """
function inner(n) { let sum = 0; for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0; return sum; }
function outer() { return JSON.parse(JSON.stringify([inner(20000)]), (key, value) => value); }
const start = process.cpuUsage();
while (process.cpuUsage(start).user < 1000000) for (let i = 0; i < 100; i++) outer();
"""


@pytest.mark.parametrize("option", ["--perf-basic-prof", "--perf-prof"])
def test_node_has_javascript_names_between_native_frames(profctl, option):
    prefix = CONTAINED if option == "--perf-basic-prof" else []
    read_into_cache(need_tool("node"))
    stacks = sample(profctl, *prefix, "node", option, "--no-turbo-inlining",
                    "--interpreted-frames-native-stack", "-e", SCRIPT)
    assert_whole(stacks, 0.98)
    inner = holding(stacks, r"^[^[].*[:*~^]inner ")
    assert inner.total() > 100
    assert not inner - holding(inner, r"^_start;.*;node::Start\(.*[:*~^]outer [^;]*;[^;]*inner ")


def run_java(profctl, tmp_path, *options):
    classes = tmp_path / "classes"
    output_of(need_tool("javac"), "-d", classes, SOURCES / "stacks/Nested.java")
    java = Path(need_tool("java")).resolve()
    read_into_cache(java.parents[1] / "lib/server/libjvm.so")
    recording = profctl.record(
        java, "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
        "-XX:-UsePerfData", "-XX:-Inline", *options, "-cp", classes, "Nested", 20000,
        options=SAMPLES_ONLY)
    Path(f"/tmp/perf-{recording.value('SELECT max(pid) FROM teams')}.map").unlink()
    return holding(user_stacks(recording), r"Nested.inner\(\)$")


# Each of these methods may still be interpreted.
JAVA_CALLERS = (r";JavaMain;.*;StubRoutines[^;]*;(Interpreter|void Nested.main\([^)]*\));"
                r"(Interpreter|void Nested.outer\(\));(Interpreter|void Nested.middle\(\));[^;]*$")


def test_a_jvm_with_frame_pointers_is_whole(profctl, tmp_path):
    stacks = run_java(profctl, tmp_path, "-XX:+PreserveFramePointer")
    assert_whole(stacks, 0.98)
    assert not holding(stacks, r"^[^[]") - holding(stacks, JAVA_CALLERS)


def test_a_jvm_without_frame_pointers_has_no_wrong_caller(profctl, tmp_path):
    stacks = run_java(profctl, tmp_path)
    assert stacks.total() > 100
    assert not holding(stacks, r"^[^[]") - holding(stacks, JAVA_CALLERS)
