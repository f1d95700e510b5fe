"""A Debian 12 system for a guest: its files, disk, kernel and initial RAM disk."""

import compileall
import os
import platform
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.machine import BUILD, ROOT, output_of

PACKAGES = """bash busybox-static coreutils dash diffutils e2fsprogs elfutils findutils g++ grep
    libc-bin libc6-dbg libcmocka-dev mawk mount openssl procps python3-msgpack python3-pytest
    rt-tests sed sqlite3 util-linux xz-utils""".split()
INSTALLED_PACKAGES = ["systemd", "udev", "dbus"]
PACKAGES_OF = {"amd64": ["libc6-i386"], "arm64": []}
BOOT_MODULES = ["virtio_pci", "virtio_blk", "crc32c_generic", "ext4", "9pnet_virtio", "9p", "loop",
                "overlay"]


@dataclass(frozen=True)
class Architecture:
    debian: str
    machine: str
    console: str
    board: str
    emulated_cpu: str

    @property
    def is_native(self):
        return self.machine == platform.machine()


AMD64 = Architecture("amd64", "x86_64", "ttyS0", "q35", "Nehalem")
# Pointer authentication is on, with the cheap algorithm.
ARM64 = Architecture("arm64", "aarch64", "ttyAMA0", "virt", "max,pauth-impdef=on,sve=off,sme=off")


def _build_libraries():
    group = (ROOT / "packages.txt").read_text().split("[build]")[1].split("[")[0]
    return [name for name in group.split() if name.endswith("-dev")]


class System:
    """Made once, in build/vm/ARCHITECTURE/. `files` is also the sysroot for cross-compiling."""

    def __init__(self, architecture):
        self.architecture = architecture
        self.directory = BUILD / "vm" / architecture.debian
        self.files = self.directory / "files"
        self.disk = self.directory / "disk"
        self.initrd = self.directory / "initrd"

        packages = ",".join([f"linux-image-{architecture.debian}", *PACKAGES, *_build_libraries(),
                             *PACKAGES_OF[architecture.debian],
                             *(INSTALLED_PACKAGES if architecture.is_native else [])])
        stamp = self.directory / "packages"
        if not stamp.exists() or stamp.read_text() != packages:
            self._fetch(packages)
            self._make_disk()
            stamp.write_text(packages)
        self._make_initrd()

    @property
    def kernel(self):
        [path] = self.files.glob("boot/vmlinuz-*")
        return path

    @property
    def release(self):
        return self.kernel.name.removeprefix("vmlinuz-")

    def _fetch(self, packages):
        print(f"fetching Debian 12 for {self.architecture.debian}", flush=True)
        shutil.rmtree(self.files, ignore_errors=True)
        self.directory.mkdir(parents=True, exist_ok=True)
        # The install scripts of another architecture cannot run here, so it is only unpacked.
        variant = "essential" if self.architecture.is_native else "extract"
        subprocess.run(["mmdebstrap", "--quiet", f"--variant={variant}", f"--include={packages}",
                        f"--architectures={self.architecture.debian}", "--dpkgopt=force-unsafe-io",
                        "bookworm", self.files], check=True, env={**os.environ, "INITRD": "No"})
        if not self.architecture.is_native:
            self._configure()

    def _configure(self):
        """Does what the tests need of the install scripts."""
        output_of("depmod", "--basedir", self.files, self.release)
        (self.files / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n"
                                               "nobody:x:65534:65534::/:/bin/false\n")
        (self.files / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
        (self.files / "usr/bin/awk").symlink_to("mawk")
        for library in self.files.glob("usr/lib/python3*"):
            compileall.compile_dir(library, quiet=2, stripdir=str(self.files), prependdir="/")
        # The cross-linker would follow an absolute link out of the sysroot.
        for link in self.files.glob("usr/lib/*/*.so"):
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(self.files / target.relative_to("/"), link.parent))

    def _make_disk(self):
        self.disk.unlink(missing_ok=True)
        output_of("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", self.files, self.disk,
                  "8G")

    def _make_initrd(self):
        listing = output_of("modprobe", "--dirname", self.files, "--set-version", self.release,
                            "--config", "/dev/null", "--show-depends", "--all", *BOOT_MODULES)
        modules = dict.fromkeys(re.findall(r"^insmod (\S+)", listing, re.MULTILINE))
        with tempfile.TemporaryDirectory() as name, open(self.initrd, "wb") as archive:
            contents = Path(name)
            shutil.copy(self.files / "bin/busybox", contents)
            shutil.copy(Path(__file__).with_name("init"), contents)
            for order, module in enumerate(modules):
                shutil.copy(module, contents / f"{order:02}.ko")
            subprocess.run(["cpio", "--quiet", "--create", "--format=newc"], cwd=contents,
                           input="\n".join(os.listdir(contents)).encode(), stdout=archive,
                           check=True)
