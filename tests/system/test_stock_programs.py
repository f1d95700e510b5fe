"""Debian's own programs: stripped, optimised and without frame pointers."""

import pytest

from harness.machine import CPUS, need_tool, output_of, read_into_cache, stolen_ns
from harness.stacks import SAMPLES_ONLY, assert_whole, user_stacks
from harness.workloads import SOURCES


@pytest.mark.parametrize("name", ["sqlite3", "python3", "g++", "redis-server", "nginx"])
def test_stacks_are_whole_and_none_is_dropped(profctl, name):
    read_into_cache(need_tool(f"/usr/bin/{name}" if name == "python3" else name))
    if name == "g++":
        read_into_cache(output_of(name, "-print-prog-name=cc1plus").strip())
    stolen_before = stolen_ns()
    # On one CPU, since the kernel can charge a thread for the time that an idle CPU takes to wake.
    recording = profctl.record("taskset", "-c", CPUS[-1], "bash", "-c", '"$0" "$1" && times',
                               SOURCES / "stacks/stock_program.sh", name, options=SAMPLES_ONLY)
    stolen_ms = (stolen_ns() - stolen_before) / 1e6
    assert_whole(user_stacks(recording), 0.995, at_least=100)
    # `times` prints the shell's user and system time, then its children's: 0m1.234s
    used_ms = sum(1000 * float(word[2:-1]) for word in recording.stdout.split())
    assert recording.value("SELECT count(*) FROM samples") > 0.85 * used_ms - stolen_ms
