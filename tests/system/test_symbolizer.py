"""Names and lines for the files of real toolchains, against addr2line, nm and objdump."""

import re
import shutil
import struct
from pathlib import Path
from typing import NamedTuple

import pytest

from harness.machine import need_tool, output_of
from harness.toolchains import build_driver, build_go, build_rust, need_x86
from harness.workloads import build


class Frame(NamedTuple):
    function: str
    file: str
    line: int


class Symbol(NamedTuple):
    start: int
    frames: list


def look_up(program, addresses, *debug_dirs):
    driver = build_driver("stacks/name_addresses", "client/symbols", "-llzma", "-liberty")
    text = output_of(driver, program, *debug_dirs, input=hexadecimal(addresses))
    rows = [line.split("\t") for line in text.splitlines()]
    assert len(rows) == len(addresses) > 0
    return [Symbol(int(start, 16), [Frame(*words[i:i + 2], int(words[i + 2]))
                                    for i in range(0, len(words), 3)]) for start, *words in rows]


def hexadecimal(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def addr2line(program, addresses, tool="addr2line"):
    """For each address, its frames."""
    text = output_of(need_tool(tool), "-afiC", "-e", program, input=hexadecimal(addresses))
    return [[Frame(function, file, int(line.replace("?", "0"))) for function, file, line
             in re.findall(r"(.*)\n(.*):(\d+|\?).*\n", answer)]
            for answer in re.split(r"^0x\w+\n", text, flags=re.M)[1:]]


def functions(program, pattern=""):
    """Maps names to the addresses of their code."""
    rows = re.findall(r"^(\w+) (\w+) [tTW] (.*)", output_of("nm", "-SC", program), re.M)
    return {name: range(int(start, 16), int(start, 16) + int(size, 16))
            for start, size, name in rows if re.search(pattern, name)}


def code_of(program, pattern, step=1):
    return [address for code in functions(program, pattern).values() for address in code[::step]]


def places(frames):
    return [(Path(frame.file).name, frame.line) if frame.line else None for frame in frames]


OWN = "grow|^main$|insertion"


@pytest.mark.parametrize("compiler, flags", [
    ("g++", []),
    ("g++", ["-no-pie", "-gdwarf-4", "-fuse-ld=gold"]),
    ("g++", ["-fuse-ld=mold", "-gz"]),
    ("g++", ["-flto"]),
    ("clang++", ["-fuse-ld=lld", "-ffunction-sections", "-Wl,--gc-sections"]),
], ids=str)
def test_inlined_frames_and_lines_equal_those_of_addr2line(compiler, flags):
    program = build("stacks/inlining.cc", *flags, compiler=compiler)
    addresses = code_of(program, OWN)
    ours = look_up(program, addresses)
    theirs = addr2line(program, addresses, "llvm-addr2line")
    assert [places(symbol.frames) for symbol in ours] == [places(frames) for frames in theirs]
    assert any(re.fullmatch(r".*innermost.*;.*middle.*;geometry::Shape<int>::grow\(int\) const",
                            ";".join(frame.function for frame in symbol.frames)) for symbol in ours)


@pytest.mark.parametrize("flags", [[], ["-static"], ["-m32"]], ids=str)
def test_c_functions_are_those_of_addr2line_and_begin_where_nm_says(flags):
    if "-m32" in flags:
        need_x86()
    program = build("stacks/frame_shapes", *flags)
    for name, code in functions(program, r"^([a-z]\w+_frame|recurse|jump_table|main)$").items():
        for symbol, frames in zip(look_up(program, code), addr2line(program, code)):
            assert (symbol.start, symbol.frames[-1].function) == (code.start, name)
            assert symbol.frames == frames


def run_script(script, directory):
    output_of("sh", "-ec", script, cwd=directory)


SPLIT = "objcopy --only-keep-debug program program.debug; strip program; "
LINK = "objcopy --add-gnu-debuglink=program.debug program; "


@pytest.mark.parametrize("script", [
    SPLIT + LINK,
    SPLIT + "objcopy --compress-debug-sections=zlib program.debug; " + LINK,
    SPLIT + "objcopy --compress-debug-sections=zlib-gnu program.debug; " + LINK,
    SPLIT + "objcopy --compress-debug-sections=zstd program.debug; " + LINK,
    SPLIT + LINK + "mkdir .debug; mv program.debug .debug",
    "objcopy -R .note.gnu.build-id program; " + SPLIT + LINK,
    SPLIT + "mkdir -p given/any/depth; mv program.debug given/any/depth/other-name",
    "cp program twin; dwz -m common program twin; " + SPLIT + LINK,
], ids=["debuglink", "zlib", "zlib-gnu", "zstd", "dot-debug", "checksum", "debug-dir", "dwz"])
def test_a_separate_debug_file_gives_all_that_was_stripped(script, tmp_path):
    need_tool("dwz")
    original = build("stacks/inlining.cc")
    shutil.copy(original, tmp_path / "program")
    run_script(script, tmp_path)
    addresses = code_of(original, OWN)
    assert look_up(tmp_path / "program", addresses, tmp_path / "given") == \
        look_up(original, addresses)


def test_the_debug_file_of_another_build_is_not_used(tmp_path):
    original = build("stacks/frame_shapes")
    shutil.copy(original, tmp_path / "program")
    run_script(SPLIT + LINK, tmp_path)
    shutil.copy(build("stacks/frame_shapes", "-O0"), tmp_path / "program.debug")
    for symbol in look_up(tmp_path / "program", code_of(original, "_frame$"), tmp_path):
        assert symbol.frames == [Frame("", "", 0)]


def test_mini_debug_info_names_functions(tmp_path):
    need_tool("xz")
    original = build("stacks/frame_shapes")
    shutil.copy(original, tmp_path / "program")
    run_script(SPLIT + "strip -g program.debug; xz program.debug; "
               "objcopy --add-section .gnu_debugdata=program.debug.xz program", tmp_path)
    for name, code in functions(original, "_frame$").items():
        assert {symbol.frames[0].function for symbol in look_up(tmp_path / "program", code)} == \
            {name}


def drop_section_headers(path):
    contents = bytearray(path.read_bytes())
    struct.pack_into("<Q", contents, 0x28, 0)
    struct.pack_into("<HH", contents, 0x3c, 0, 0)
    path.write_bytes(contents)


@pytest.mark.parametrize("has_section_headers", [True, False])
def test_a_stripped_function_has_its_own_start_and_no_name(has_section_headers, tmp_path):
    original = build("stacks/frame_shapes", "-rdynamic")
    stripped = tmp_path / "program"
    output_of("strip", "-o", stripped, original)
    if not has_section_headers:
        drop_section_headers(stripped)
    for name, code in functions(original, "^(compare|on_signal|never_return)$").items():
        exported = name if name == "never_return" else ""
        assert all(symbol == (code.start, [Frame(exported, "", 0)])
                   for symbol in look_up(stripped, code))


@pytest.mark.parametrize("flags", [
    [], ["-no-pie"], ["-fcf-protection", "-Wl,-z,ibtplt"], ["-fuse-ld=lld"], ["-fuse-ld=gold"],
    ["-m32"],
], ids=str)
def test_plt_stubs_are_named_as_by_objdump(flags):
    need_x86()
    program = build("stacks/frame_shapes", *flags)
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", output_of("objdump", "-d", program), re.M)
    assert len(stubs) >= 5
    symbols = look_up(program, [int(address, 16) + 1 for address, _ in stubs])
    assert [symbol.frames[0].function for symbol in symbols] == [name for _, name in stubs]


def test_the_c_library_has_its_public_names_and_the_lines_of_its_debug_package():
    library = Path(output_of("gcc", "-print-file-name=libc.so.6").strip()).resolve()
    exports = output_of("nm", "-D", library)
    names = ["malloc", "free", "qsort_r", "nanosleep", "pthread_mutex_lock", "write"]
    addresses = [int(re.search(rf"^(\w+) \w {name}@@", exports, re.M)[1], 16) + 20
                 for name in names]
    symbols = look_up(library, addresses)
    assert [symbol.frames[-1].function for symbol in symbols] == names
    theirs = addr2line(library, addresses, "llvm-addr2line")
    if not theirs[0][0].line:
        pytest.skip("needs libc6-dbg")
    assert [places(symbol.frames) for symbol in symbols] == [places(frames) for frames in theirs]


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]], ids=str)
def test_rust_is_demangled_without_its_hash(mangling):
    program = build_rust("stacks/sorting.rs", *mangling)
    [code] = functions(program, r"tally::Words>?::count(::h\w+)?$").values()
    symbols = look_up(program, code[::7])
    [name] = {symbol.frames[-1].function for symbol in symbols}
    assert name in ("sorting::tally::Words::count", "<sorting::tally::Words>::count")
    assert [places(symbol.frames) for symbol in symbols] == \
        [places(frames) for frames in addr2line(program, code[::7], "llvm-addr2line")]


@pytest.mark.parametrize("source, flags", [
    ("goroutines", []), ("goroutines", ["-buildmode=pie"]), ("callbacks", []),
], ids=str)
def test_stripped_go_has_the_frames_of_its_dwarf(source, flags, tmp_path):
    original = build_go(f"stacks/go/{source}.go", *flags)
    output_of("strip", "-o", tmp_path / "program", original)
    addresses = code_of(original, r"^main\.[a-zA-Z]+$|^runtime.mallocgc$", step=5)
    ours = [symbol.frames for symbol in look_up(tmp_path / "program", addresses)]
    theirs = addr2line(original, addresses, "llvm-addr2line")
    assert any(len(frames) > 1 for frames in ours)
    assert [[(frame.function, frame.line) for frame in frames] for frames in ours] == \
        [[(frame.function, frame.line) for frame in frames] for frames in theirs]
