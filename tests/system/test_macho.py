"""Names from Mach-O files and shared caches, beside LLVM's reading of the same files."""

import plistlib
import re
import shutil
import struct
from collections import defaultdict

import pytest

from harness import kdebug
from harness.machine import BUILD, ROOT, need_tool, output_of
from harness.toolchains import build_driver
from harness.workloads import SOURCES

TEXT = 0x100000000
LOADED = 0x104a00000
CROSS_BUILT = BUILD / "macos/check"
NAMES = {"_main": "main", "_hidden": "hidden", "__ZN5space5outerEi": "space::outer(int)"}


def llvm(tool, *arguments):
    return output_of(need_tool(f"{tool}-14"), *arguments)


def functions_of(program):
    """Maps each function's distance from the header to its names."""
    functions = defaultdict(set)
    for address, name in re.findall(r"^(\w+) \(__TEXT,__text\) .* (\S+)$",
                                    llvm("llvm-nm", "-m", program), re.M):
        if name != "__mh_execute_header":
            functions[int(address, 16) - TEXT].add(name)
    return functions


def uuid_of(program):
    return bytes.fromhex(llvm("llvm-dwarfdump", "--uuid", program).split()[1].replace("-", ""))


def look_up(program, addresses):
    driver = build_driver("stacks/name_addresses", "client/symbols", "-llzma", "-liberty")
    text = output_of(driver, program, input="".join(f"{address:x}\n" for address in addresses))
    return [(int(start, 16), name) for start, name, *_ in
            (line.split("\t") for line in text.splitlines())]


@pytest.fixture(scope="module")
def thin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("macho")
    for arch in ("arm64", "x86_64"):
        clang = [need_tool("clang"), "-target", f"{arch}-apple-macos13"]
        output_of(*clang, "-O1", "-g", "-c", SOURCES / "macho.c", "-o", folder / f"{arch}.o")
        llvm("ld64.lld", "-arch", arch, "-platform_version", "macos", "13", "13",
             folder / f"{arch}.o", "-o", folder / arch)
    return {arch: folder / arch for arch in ("arm64", "x86_64")}


@pytest.fixture
def name_in_trace(lone_profctl):
    """Imports a sample at each offset in an image. Returns the recording."""
    def run(uuid, path, offsets, event=kdebug.MAPPED):
        trace = kdebug.Trace({500: (50, "app")})
        trace.image(500, uuid, LOADED, str(path), event=event)
        for offset in offsets:
            trace.sample(500, 50)
            trace.user_stack(500, [LOADED + offset])
        lone_profctl.run("import", trace.save(lone_profctl.directory / "trace"))
        return lone_profctl.open("profile.db")
    return run


def leaves(recording):
    return [row.stack.split(";")[-1] for row in recording.query("SELECT stack FROM samples")]


def expected_names(program):
    return {start + 1: NAMES[name] for start, [name] in functions_of(program).items()}


@pytest.mark.parametrize("name", ["profilerd", "profctl"])
def test_every_function_of_our_own_programs_is_named_as_by_llvm_nm(name):
    if not (program := CROSS_BUILT / "bin" / name).exists():
        pytest.skip("needs `make macos-check`")
    functions = functions_of(program)
    starts = sorted(functions)
    assert len(starts) > 300
    for addresses in (starts, [start - 1 for start in starts[1:]]):
        answers = look_up(program, addresses)
        assert [start for start, _ in answers] == starts[:len(addresses)]
        assert all(f"_{name}" in functions[start] for start, name in answers)


@pytest.mark.parametrize("arch", ["arm64", "x86_64"])
def test_a_fat_file_is_read_by_uuid_or_by_offset(thin, arch, tmp_path, name_in_trace):
    fat = tmp_path / "fat"
    llvm("llvm-lipo", "-create", *thin.values(), "-output", fat)
    names = expected_names(thin[arch])
    assert len(names) == 3
    assert leaves(name_in_trace(uuid_of(thin[arch]), fat, names)) == list(names.values())
    slice_offset = fat.read_bytes().index(thin[arch].read_bytes())
    assert look_up(fat, [slice_offset + offset for offset in names]) == [
        (slice_offset + offset - 1, name) for offset, name in names.items()]


def test_a_file_with_another_uuid_names_nothing(thin, name_in_trace):
    offsets = expected_names(thin["arm64"])
    assert leaves(name_in_trace(b"x" * 16, thin["arm64"], offsets)) == [
        f"arm64+{offset:#x}" for offset in offsets]


@pytest.mark.parametrize("source", ["dSYM", "debug directory"])
def test_a_stripped_function_keeps_its_start_and_gets_its_name_back(thin, tmp_path, name_in_trace,
                                                                    source):
    program, stripped = thin["x86_64"], tmp_path / "app"
    names = expected_names(program)
    [hidden] = [offset for offset, name in names.items() if name == "hidden"]
    llvm("llvm-strip", "-x", program, "-o", stripped)
    recording = name_in_trace(uuid_of(program), stripped, [hidden])
    assert leaves(recording) == [f"app+{hidden - 1:#x}"]
    if source == "dSYM":
        llvm("dsymutil", shutil.copy(program, tmp_path / "app"), "-o", tmp_path / "app.dSYM")
        llvm("llvm-strip", "-x", stripped)
    recording.profctl.run("symbolize", *([] if source == "dSYM" else ["--debug-dir",
                                                                      program.parent]))
    assert leaves(recording) == ["hidden"]


def cache_file(uuid, mappings, header_size, tables=b"", libraries=0, subcaches=0):
    """`mappings` are (address, bytes). The tables come at 0x400, the mappings from 0x4000 on."""
    data = bytearray(0x4000)
    struct.pack_into("<16sII", data, 0, b"dyld_v1  arm64e", header_size, len(mappings))
    struct.pack_into("<16s", data, 0x58, uuid)
    struct.pack_into("<QQ", data, 0x88, 0x400, libraries)
    struct.pack_into("<II", data, 0x188, 0x400 + 32 * libraries, subcaches)
    data[0x400:0x400 + len(tables)] = tables
    for index, (address, contents) in enumerate(mappings):
        struct.pack_into("<QQQ", data, header_size + 32 * index, address, len(contents), len(data))
        data += contents
    return data


@pytest.mark.parametrize("header_size, suffix", [(0x200, ".02.dyldlinkedit"), (0x1c8, ".1")])
def test_a_shared_cache_names_a_library_from_a_subcache(thin, tmp_path, name_in_trace, header_size,
                                                        suffix):
    program = thin["arm64"].read_bytes()
    address, _, offset = struct.unpack_from("<QQQ", program, program.index(b"__LINKEDIT") + 16)
    tables = struct.pack("<16sQII", b"l" * 16, TEXT, 0x4000, 0)
    tables += struct.pack("<16sQ32s", b"s" * 16, 0, suffix.encode() if header_size > 0x1c8 else b"")
    cache = tmp_path / "caches/dyld_shared_cache_arm64e"
    cache.parent.mkdir()
    cache.write_bytes(cache_file(b"m" * 16, [(TEXT - 0x8000, bytes(64)), (TEXT, program[:0x4000])],
                                 header_size, tables, libraries=1, subcaches=1))
    cache.with_name(cache.name + suffix).write_bytes(
        cache_file(b"s" * 16, [(address - 100, bytes(100) + program[offset:])], header_size))

    names = {offset + 0x8000: name for offset, name in expected_names(thin["arm64"]).items()}
    recording = name_in_trace(b"m" * 16, "", [*names, 0x20], kdebug.SHARED_CACHE)
    recording.profctl.run("symbolize", "--debug-dir", cache.parent)
    assert leaves(recording) == [*names.values(), "dyld_shared_cache+0x20"]


def test_make_install_on_a_mac_puts_a_plist_that_matches_the_daemon(tmp_path):
    if not (CROSS_BUILT / "bin/profilerd").exists():
        pytest.skip("needs `make macos-check`")
    output_of("make", "-s", "-C", ROOT, "-o", "all", "-o", "man", "install", "SYSTEM=darwin",
              "MAN_PAGES=", "LIBRARY_PREFIX=/none", f"BUILD={CROSS_BUILT}", f"DESTDIR={tmp_path}")
    job = plistlib.loads((tmp_path / "Library/LaunchDaemons/profilerd.plist").read_bytes())
    daemon = (tmp_path / job["ProgramArguments"][0].lstrip("/")).read_bytes()
    [(name, socket)] = job["Sockets"].items()
    assert f"\0{name}\0".encode() in daemon and f"{socket['SockPathName']}\0".encode() in daemon
    assert (socket["SockPathMode"], job["ProcessType"]) == (0o666, "Interactive")
    assert (tmp_path / "usr/local/lib/libprofilerd.dylib").exists()
    assert not list(tmp_path.rglob("*systemd*"))
