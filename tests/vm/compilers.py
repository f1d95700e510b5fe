"""Compiles a guest's workloads on the host, since an emulated compiler takes far longer."""

import os
import subprocess

from harness.machine import BUILD, ROOT


def cross_compiler(system, name):
    if system.architecture.is_native:
        return [name]
    return [f"{system.architecture.machine}-linux-gnu-{name}", f"--sysroot={system.files}"]


def _compile(system, build, request):
    directory, name, *arguments = request.read_text().split("\0")[:-1]
    if "-o" not in arguments or name not in ("gcc", "g++", "go"):
        return
    arguments = [word.replace(f"{ROOT}/build/", f"{build}/") for word in arguments]
    arguments[arguments.index("-o") + 1] = request.with_suffix(".output")
    go_settings = {"GOARCH": system.architecture.debian, "CGO_ENABLED": "1", "GOPROXY": "off",
                   "CC": " ".join(cross_compiler(system, "gcc")), "GOTOOLCHAIN": "local",
                   "GOCACHE": str(BUILD / "workloads/go-cache")}
    if directory.startswith(str(ROOT)):
        subprocess.run([*(["go"] if name == "go" else cross_compiler(system, name)), *arguments],
                       cwd=directory, env={**os.environ, **go_settings}, capture_output=True)


def answer_requests(system, build, folder):
    """`folder` is where the script `compiler` leaves them."""
    for request in folder.glob("*.request"):
        _compile(system, build, request)
        request.rename(request.with_suffix(".done"))
