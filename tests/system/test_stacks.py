"""Stacks of programs that are hard to unwind, each against the calls in its source."""

import re

import pytest

from harness.background import Recorder
from harness.machine import (ROOT, need_tool, output_of, read_into_cache, wait_until,
                             wait_until_asleep)
from harness.stacks import (SAMPLES_ONLY, TRUNCATED, assert_callers, assert_whole, holding, sample,
                            user_stacks)
from harness.toolchains import NO_TABLES, build_go, build_rust, need_x86
from harness.workloads import FLAGS, SOURCES, build

MAIN = r"_start;(?:[^;]+;)+main"
THREAD = r"(_*clone3?|thread_start|libc.so.6\+\w+);[^;]+"
TRAMPOLINE = "[^;]+"

CALLERS_OF_LEAF = {
    "deep": f"{MAIN};deep(;descend){{400}}",
    "too_deep": r"\[truncated\](;descend){400,511}",
    "large_frame": f"{MAIN};large_frame",
    "too_large_frame": r"\[truncated\](;main)?;too_large_frame",  # arm64 saves its caller low
    "signal_handler": f"{MAIN};signal_handler;interrupted;(.*;)?{TRAMPOLINE};handler",
    "signal_stack": f"{MAIN};signal_stack;interrupted;(.*;)?{TRAMPOLINE};handler",
    "nested_signals": f"{MAIN};nested_signals;.*;outer_handler;.*;interrupted;.*;handler",
    "fault": f"{MAIN};fault;faulting;{TRAMPOLINE};fault_handler",
    "thread": f"{THREAD};thread_main",
    "forked": f"{MAIN};forked",
    "cloned": "(_*clone|thread_start);clone_main",
    "fibre": "[^;[]+;fibre_main",
    "at_exit": "_start;.*;exit;(.*;)?exit_handler",
}


@pytest.fixture
def profctl(module_profctl):
    return module_profctl


@pytest.mark.parametrize("situation", CALLERS_OF_LEAF)
def test_callers_are_those_in_the_source(profctl, situation):
    stacks = sample(profctl, build("stacks/situations"), situation)
    assert_callers(stacks, "leaf", CALLERS_OF_LEAF[situation])


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ["-no-pie", "-fuse-ld=mold"]),
    ("gcc", ["-static"]),
    ("gcc", ["-Wl,-z,max-page-size=0x200000,-z,noseparate-code"]),
    ("gcc", ["-fno-asynchronous-unwind-tables"]),  # which leaves .debug_frame
    ("gcc", NO_TABLES),
    ("gcc", ["-m32"]),
    ("clang", ["-fuse-ld=lld"]),
    ("musl-gcc", ["-static"]),
], ids=str)
def test_every_way_to_build_gives_the_same_callers(profctl, compiler, flags):
    if "-m32" in flags:
        need_x86()
    program = build("stacks/situations", *flags, compiler=compiler)
    stacks = sample(profctl, program, "fault", "thread")
    assert_callers(stacks, "fault_handler", f"{MAIN};fault;faulting;{TRAMPOLINE}")
    assert_callers(stacks, "thread_main", THREAD)


def test_a_huge_program_with_only_frame_pointers_is_whole(profctl, tmp_path):
    need_x86()
    filler = tmp_path / "filler.S"
    filler.write_text('.section .text.unlikely,"ax"\n'  # which is linked before all other code
                      ".rept 40000\npush %rbp\nmov %rsp,%rbp\n.fill 1000,1,0xc3\n.endr\n")
    program = tmp_path / "huge"
    output_of("gcc", *FLAGS, *NO_TABLES, "-fno-omit-frame-pointer", "-Wl,-z,noexecstack",
              f"-I{ROOT}", filler, SOURCES / "stacks/situations.c", "-o", program)
    assert_callers(sample(profctl, program, "deep"), "leaf", CALLERS_OF_LEAF["deep"])


def test_a_program_started_by_naming_its_loader_is_whole(profctl):
    program = build("stacks/situations")
    loader = re.search(r"interpreter: (.*)]", output_of("readelf", "-l", program))[1]
    assert_callers(sample(profctl, loader, program, "plain"), "leaf", f"{MAIN};plain")


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_a_plt_stub_is_named_for_its_target_and_has_callers(profctl, linker):
    program = build("stacks/plt_loop", f"-fuse-ld={linker}", "-fno-pie", "-no-pie",
                    "-Wl,-z,norelro")
    assert_callers(sample(profctl, program), "getppid@plt", f"{MAIN};caller")


def test_the_vdso_is_named_and_has_callers(profctl):
    stacks = holding(sample(profctl, build("stacks/situations"), "vdso_calls"), "vdso_calls")
    in_vdso = holding(stacks, f"^{MAIN};vdso_calls;.*;__(vdso|kernel)_clock_gettime")
    assert in_vdso.total() > stacks.total() / 3


def test_frames_are_those_that_eu_stack_sees(profctl, spawn, closing):
    process = spawn(build("activity"), "wait", "spin", 100, "wait", "spin", 60000)
    process.reach_wait()
    recorder = closing(Recorder(profctl, *SAMPLES_ONLY, "--pid", process.pid))
    process.send_line()
    process.reach_wait()
    process.send_line()
    recorder.stop()
    stacks = user_stacks(recorder.recording)
    # It cannot always leave the vDSO, so it has to catch the thread in spin() itself.
    listing = wait_until(lambda: re.search(
        r"^#0 +\w+ +spin\n.*", output_of(need_tool("eu-stack"), "-i", "-p", process.pid),
        re.M | re.S), "it to spin again")[0]
    # It may show a function under another of its names: __libc_start_main_impl.
    theirs = re.findall(r"^#\d+ +\w+ +(\w+)", listing, re.M)[::-1]
    callers = [name.removesuffix("_impl") for name in theirs[:theirs.index("spin")]]
    assert_callers(stacks, "spin", ";".join(callers))


def test_inlined_cplusplus_frames_are_shown_and_demangled(profctl):
    stacks = sample(profctl, build("stacks/inlining.cc"), 600)
    assert_callers(stacks, "innermost", rf"{MAIN};geometry::Shape<int>::grow\(int\) const;middle")


def test_assembly_with_dwarf_expressions_never_has_a_wrong_caller(profctl):
    read_into_cache(need_tool("openssl"))
    stacks = sample(profctl, "openssl", "speed", "-seconds", 1, "rsa2048")
    assert_whole(stacks, 0.9, at_least=20)
    signing = holding(stacks, "BN_mod_exp_mont_consttime")
    assert signing.total() > 20
    assert not signing - holding(signing, r"^\[truncated\]|;__libc_start_main;")


def test_rust_is_whole_and_demangled(profctl):
    stacks = sample(profctl, build_rust("stacks/sorting.rs"), 1000)
    assert_whole(stacks, 0.995)
    assert_callers(stacks, "sorting::tally::Words::count", f"({MAIN}|{THREAD});.*;sorting::work")


GOROUTINE = "runtime.goexit;runtime.main;main.main"


@pytest.mark.parametrize("flags", [["-ldflags=-s -w"], ["-buildmode=pie"]], ids=str)
def test_go_is_whole_on_goroutines_and_the_system_stack(profctl, flags):
    stacks = sample(profctl, build_go("stacks/go/goroutines.go", *flags), "all", 200)
    assert_whole(stacks, 0.995)
    whole = holding(stacks, r"^[^[]")
    for function in ["main.compute", "main.allocate", "main.readClock", "main.callKernel"]:
        assert_callers(whole, function, f"{GOROUTINE};main.repeat", at_least=5)
    assert holding(whole, "main.compute;main.inlined")
    assert holding(whole, "main.readClock;time.Now;.*_clock_gettime")
    assert holding(whole, "main.allocate;.*;runtime.systemstack;")
    assert holding(whole, "main.recurse;runtime.morestack;runtime.newstack")


def test_go_and_c_that_call_each_other_are_one_stack(profctl):
    stacks = sample(profctl, build_go("stacks/go/callbacks.go"), 800)
    into_c = r"main._Cfunc_\w+;runtime.cgocall;runtime.asmcgocall(;_cgo_\w+)?"
    into_go = "goMiddle;crosscall2;runtime.cgocallback;.*;main.goMiddle"
    whole = holding(stacks, r"^[^[]")
    assert_callers(whole, "main.goLeaf", f"{GOROUTINE};{into_c};c_outer;{into_go}")
    assert_callers(whole, "c_inner", f"{GOROUTINE};{into_c};c_outer;{into_go};{into_c}")
    assert_whole(stacks, 0.99)


def test_a_sleeping_thread_on_a_signal_stack_is_whole(profctl, spawn):
    process = spawn(build("stacks/situations"), "signal_stack_sleep")
    process.read_line()
    wait_until_asleep(process.pid)
    recording = profctl.record(options=["--pid", process.pid, "--duration", "200ms"])
    [row] = recording.query("SELECT DISTINCT stack FROM waits WHERE stack LIKE '%pause%'")
    assert re.match(f"{MAIN};signal_stack_sleep;.*;sleeping_handler;", row.stack)
    assert TRUNCATED not in row.stack
