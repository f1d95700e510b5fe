"""Boots a system under QEMU, and runs a shell script in it."""

import os
import shutil
import subprocess
import tarfile
import time
from pathlib import Path

from harness.machine import ROOT
from vm.compilers import answer_requests

BUILT_FILES = ["bin", "lib", "common.a", "*.deb", "objects/client/symbols",
               "objects/kernel-bridge/linux/unwind"]

# The guest works on a copy at the same path, since a shared folder is unlike any real disk.
PREAMBLE = """
exec >/job/output 2>&1 </dev/null
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 PROFILERD_GUEST=1
cd '{checkout}' && tar -xf /job/files.tar
ulimit -n 65536
ln -s . build/sanitized
mkdir -p /usr/local/bin
for name in gcc g++ go; do ln -s "$PWD/tests/vm/compiler" /usr/local/bin/$name; done
"""
MANAGED = ('manager=/lib/systemd/systemd systemd.run="/bin/sh /job/run" systemd.show_status=0 '
           "systemd.run_success_action=poweroff-force systemd.run_failure_action=poweroff-force")


def has_kvm(architecture):
    flags = Path("/proc/cpuinfo").read_text().split()
    return (architecture.is_native and os.access("/dev/kvm", os.R_OK | os.W_OK)
            and (architecture.debian != "amd64" or "vmx" in flags or "svm" in flags))


def _share(tag, directory, *options):
    return ["-virtfs", ",".join([f"local,mount_tag={tag},path={directory},security_model=none",
                                 *options])]


class Guest:
    """`job` is /job in the guest. Its disk forgets every change, and it has no network."""

    def __init__(self, system, name, cpus=2, with_systemd=False):
        self.system, self.cpus, self.with_systemd = system, cpus, with_systemd
        self.job = system.directory / "jobs" / name
        shutil.rmtree(self.job, ignore_errors=True)
        self.job.mkdir(parents=True)

    def _command(self):
        system, architecture = self.system, self.system.architecture
        processor = (["-accel", "kvm", "-cpu", "host"] if has_kvm(architecture) else
                     ["-cpu", architecture.emulated_cpu])
        kernel_options = (f"console={architecture.console} quiet panic=-1 mitigations=off "
                          f"init_on_alloc=0 no_timer_check checkout={ROOT} "
                          + (MANAGED if self.with_systemd else ""))
        return [f"qemu-system-{architecture.machine}", "-nodefaults",
                "-no-reboot", "-display", "none", "-machine", architecture.board, *processor,
                "-smp", str(self.cpus), "-m", "4G", "-serial", f"file:{self.job}/console",
                "-kernel", system.kernel, "-initrd", system.initrd, "-append", kernel_options,
                "-drive", f"file={system.disk},format=raw,if=virtio,snapshot=on",
                "-device", "virtio-rng-pci",
                *_share("checkout", ROOT, "readonly=on"), *_share("job", self.job)]

    def run(self, script, build, timeout):
        """Shows the script's output as it comes. `build` becomes the guest's build/."""
        self._pack_files(build)
        (self.job / "compile").mkdir()
        (self.job / "run").write_text(PREAMBLE.format(checkout=ROOT) + script)
        (self.job / "output").touch()
        with subprocess.Popen(["timeout", "--foreground", str(timeout), *self._command()]) as qemu:
            with open(self.job / "output", errors="replace") as output:
                while qemu.poll() is None:
                    answer_requests(self.system, build, self.job / "compile")
                    print(output.read(), end="", flush=True)
                    time.sleep(0.1)
                print(output.read(), end="", flush=True)
        (self.job / "files.tar").unlink()

    def _pack_files(self, build):
        with tarfile.open(self.job / "files.tar", "w") as archive:
            for name in set(os.listdir(ROOT)) - {"build", ".git"}:
                archive.add(ROOT / name, name)
            for pattern in BUILT_FILES:
                for path in build.glob(pattern):
                    archive.add(path, "build" / path.relative_to(build))
