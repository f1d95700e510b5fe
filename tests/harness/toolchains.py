"""Builds workloads in other languages, and programs that drive the project's own modules."""

import hashlib
import os
import platform
import subprocess

import pytest

from harness.machine import BUILD, ROOT, need_tool
from harness.workloads import SOURCES, build

NO_TABLES = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def need_x86():
    if platform.machine() != "x86_64":
        pytest.skip("needs x86-64")


def build_driver(source, folder, *libraries):
    """Links a program in tests/workloads/ with the modules of one folder of the project."""
    objects = [BUILD / "objects" / path.relative_to(ROOT).with_suffix(".o")
               for path in sorted((ROOT / folder).glob("*.c"))
               if not path.stem.endswith("_darwin")]
    sanitizers = ["-fsanitize=address,undefined"] if BUILD.name == "sanitized" else []
    return build(source, f"-I{ROOT}/protocol", *objects, BUILD / "common.a", *sanitizers,
                 "-ldw", "-lelf", "-ldeflate", "-lzstd", *libraries)


def _build_once(source, command_for, **environment):
    source = SOURCES / source
    inputs = [path.read_bytes() for path in sorted(source.parent.iterdir()) if path.is_file()]
    key = hashlib.sha256(repr((command_for(source, ""), environment, inputs)).encode())
    program = BUILD / "workloads" / key.hexdigest()[:12] / source.stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        unfinished = program.with_name(f"unfinished{os.getpid()}")
        subprocess.run(command_for(source, unfinished), check=True, cwd=source.parent,
                       env={**os.environ, **environment})
        unfinished.rename(program)
    return program


def build_go(source, *flags):
    return _build_once(
        source, lambda path, out: [need_tool("go"), "build", *flags, "-o", out, path.name],
        GOCACHE=str(BUILD / "workloads/go-cache"), GOPROXY="off", GOTOOLCHAIN="local")


def build_rust(source, *flags):
    return _build_once(source, lambda path, out: [need_tool("rustc"), "-O", "-g", *flags,
                                                  "-o", out, path])
