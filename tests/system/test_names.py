"""Names that come from the kernel, from data, and from files that are huge or damaged."""

import random
import re
import shutil
from pathlib import Path

import pytest

from harness.machine import output_of, peak_resident_bytes
from harness.stacks import SAMPLES_ONLY, assert_callers, holding, sample, wait_for_function
from harness.toolchains import need_x86
from harness.workloads import build

RUN = r"_start;(?:[^;]+;)+main"


def test_a_bpf_program_loaded_while_recording_is_named(profctl):
    if Path("/proc/sys/net/core/bpf_jit_kallsyms").read_text().strip() != "1":
        pytest.skip("needs a kernel that lists its BPF programs")
    stacks = profctl.record(build("stacks/bpf_program"), options=SAMPLES_ONLY).stacks()
    assert holding(stacks, r";main;syscall;(.*;)?bpf_prog_\w+_counting_\[k\]").total() > 50


@pytest.mark.parametrize("flags", [[], ["-no-pie", "-fuse-ld=lld"]], ids=str)
def test_a_futex_is_named_after_the_global_that_holds_it(profctl, flags):
    recording = profctl.record(build("stacks/global_locks", *flags))
    lone, inner, heap = recording.query("SELECT object FROM waits WHERE kind = 'futex' "
                                        "ORDER BY start_time")
    assert (lone.object, inner.object) == ("lone", "pool+0x10000")
    assert re.fullmatch("0x[0-9a-f]+", heap.object)


@pytest.mark.sanitized
def test_libraries_with_noise_in_their_tables_cost_only_their_own_frames(profctl, tmp_path):
    original = build("stacks/plugin", "-shared", "-fPIC", "-DSPIN_MS=15")
    sections = re.findall(r"\] \.(?:debug_|eh_frame|\w+tab)\S* +\w+ +\w+ (\w+) (\w+)",
                          output_of("readelf", "-SW", original))
    assert len(sections) >= 8
    noise, steps = random.Random(1), []
    for number, (offset, size) in enumerate(sections * 2):
        contents = bytearray(original.read_bytes())
        for _ in range(1 + number):
            contents[int(offset, 16) + noise.randrange(int(size, 16))] = noise.randrange(256)
        (tmp_path / f"{number}.so").write_bytes(contents)
        steps += ["open", f"./{number}.so", "run"]
    healthy = build("stacks/plugin", "-shared", "-fPIC", "-DWORK=healthy")
    stacks = sample(profctl, build("stacks/plugin_host"), *steps, "open", healthy, "run")
    assert_callers(stacks, "healthy", f"{RUN};plugin_run")


def test_a_program_in_a_chroot_finds_its_debug_file_there(profctl, tmp_path):
    program = shutil.copy(build("stacks/situations", "-static"), tmp_path / "program")
    build_id = re.search(r"Build ID: (\w+)", output_of("readelf", "-n", program))[1]
    folder = tmp_path / "usr/lib/debug/.build-id" / build_id[:2]
    folder.mkdir(parents=True)
    output_of("objcopy", "--only-keep-debug", program, folder / f"{build_id[2:]}.debug")
    output_of("strip", program)
    stacks = sample(profctl, "chroot", tmp_path, "/program", *["plain"] * 10)
    assert_callers(stacks, "leaf", f"{RUN};plain")


def test_a_perf_map_of_five_million_lines_takes_little_memory(profctl, spawn):
    need_x86()
    process = spawn(build("stacks/jit"), "map", held=True)
    path = Path(f"/tmp/perf-{process.pid}.map")
    recorder = profctl.spawn("record", *SAMPLES_ONLY, "--pid", process.pid, "--",
                             "sh", "-c", "echo && cat")
    recorder.read_line()
    try:
        output_of("sh", "-c", 'seq 5000000 | sed "s/$/0 10 filler/" > "$0"', path)
        process.finish()
        wait_for_function(profctl.open("profile.db"), "first|second")
        assert peak_resident_bytes(recorder.pid) < 100 << 20
        recorder.finish()
    finally:
        path.unlink()
