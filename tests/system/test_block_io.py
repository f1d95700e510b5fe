"""Block IO on a loop device of the test's own, against the device's counters."""

import fcntl
import os

import pytest

from harness.machine import ROOT, LoopDevice, output_of

SECTOR = 512
KIB = 1024


def record(profctl, device, *command, options=()):
    """Returns the recording, the device's requests in it, and how its counters grew."""
    before = device.counters()
    recording = profctl.record(*command, options=["--flags", "io", *options], witness=not options)
    grown = {name: value - before[name] for name, value in device.counters().items()}
    requests = recording.query("SELECT io_requests.*, threads.name FROM io_requests LEFT JOIN "
                               f"threads USING (tid) WHERE device = '{device.name}' ORDER BY 1")
    return recording, requests, grown


def direct_write(device, size, count):
    return ["dd", "if=/dev/zero", f"of={device.path}", f"bs={size}", f"count={count}",
            "oflag=direct", "status=none"]


@pytest.fixture
def clean_cache(tmp_path):
    """While much is dirty, as after a build, the kernel writes back new pages unasked."""
    output_of("sync", "-f", ROOT, tmp_path)


def writes(requests):
    return [request for request in requests if request.operation == "write"]


@pytest.mark.parametrize("scheduler", ["none", "mq-deadline"])
def test_n_direct_writes_give_n_requests_of_their_thread(module_profctl, loop_device, scheduler):
    (loop_device.sysfs / "queue/scheduler").write_text(scheduler)
    recording, requests, grown = record(module_profctl, loop_device,
                                        *direct_write(loop_device, 8 * KIB, 300))
    pid = recording.value("SELECT pid FROM teams")
    assert [(each.pid, each.tid, each.offset, each.length, each.status) for each in writes(requests)
            ] == [(pid, pid, n * 8 * KIB, 8 * KIB, 0) for n in range(300)]
    assert grown["writes"] == 300
    assert all(each.submit_time <= each.start_time < each.end_time for each in requests)


def test_a_write_that_is_split_keeps_its_submitter_and_its_bytes(module_profctl, loop_device):
    limit = loop_device.sysfs / "queue/max_sectors_kb"
    former = limit.read_text()
    limit.write_text("64")
    try:
        _, requests, grown = record(module_profctl, loop_device,
                                    *direct_write(loop_device, 1024 * KIB, 4))
    finally:
        limit.write_text(former)
    assert len(writes(requests)) == grown["writes"] >= 64
    assert sum(each.length for each in writes(requests)) == 4096 * KIB
    assert {each.name for each in writes(requests)} == {"dd"}


@pytest.mark.usefixtures("clean_cache")
def test_buffered_writes_are_merged_and_flushed_by_their_thread(module_profctl, loop_device):
    _, requests, grown = record(module_profctl, loop_device, "dd", "if=/dev/zero", "bs=4k",
                                f"of={loop_device.path}", "count=512", "conv=fsync", "status=none")
    assert sum(each.length for each in writes(requests)) == grown["write_sectors"] * SECTOR
    assert 0 < len(writes(requests)) < 512
    assert sum(each.operation == "flush" for each in requests) == grown["flushes"] == 1
    assert {(each.name, each.writeback) for each in requests} == {("dd", 0)}


@pytest.mark.usefixtures("clean_cache")
def test_writeback_is_labelled_and_bytes_equal_the_devices(module_profctl, loop_device, tmp_path):
    directory = loop_device.mount_ext4(tmp_path / "mounted")
    output_of("sync", "-f", directory)
    recording, requests, grown = record(
        module_profctl, loop_device, "sh", "-c",
        f"head -c 4M /dev/zero >{directory}/file && sync -f {directory}", options=["-a"])
    recording.path.unlink()
    assert sum(each.length for each in writes(requests)) == grown["write_sectors"] * SECTOR
    written_back = [each for each in requests if each.writeback]
    assert sum(each.length for each in written_back) == 4096 * KIB
    assert all(each.name.startswith("kworker") for each in written_back)


def test_a_failed_request_has_a_status(module_profctl, closing):
    backing = closing(open(os.memfd_create("disk", os.MFD_ALLOW_SEALING), "wb"))
    device = closing(LoopDevice(f"/proc/{os.getpid()}/fd/{backing.fileno()}", 1024 * KIB))
    fcntl.fcntl(backing, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
    _, requests, _ = record(module_profctl, device, "sh", "-c", '! "$@"', "sh",
                            *direct_write(device, 4 * KIB, 1))
    assert [(each.name, each.status < 0) for each in writes(requests)] == [("dd", True)]
