"""30 ms from a real arm64 device, through the decoder, a ring, the recorder and the reports."""

import os
import shutil
import struct
import subprocess
import tempfile
from collections import Counter

import pytest

from harness import kdebug, wire
from harness.kdebug import Trace, outside_file, replay
from harness.machine import BUILD, NOBODY

RECORDS_OFFSET = 53248


@pytest.fixture(scope="module")
def capture():
    return outside_file("libkperfdata/coreprofilesessiontap.bin")


@pytest.fixture(scope="module")
def records(capture):
    """(ticks, a1, a2, a3, a4, tid, id, cpu), read without the decoder."""
    records = list(kdebug.RECORD.iter_unpack(capture.read_bytes()[RECORDS_OFFSET:]))
    assert len(records) == 15552
    return records


@pytest.fixture(scope="module")
def stream(capture):
    return replay(capture)


def with_id(records, *ids):
    return [record for record in records if record[6] in ids]


def reported_switches(stream):
    return [event for event, before in stream.with_details("thread_scheduled")
            if before.event != "supplied_switch" and event.thread != event.previous_thread]


def test_every_switch_between_two_threads_is_told_as_it_happened(stream, records):
    switches = with_id(records, 0x01400000, 0x01400008)
    assert len(switches) == 445 and sum(record[2] == record[5] for record in switches) == 9
    idle = {record[5] for record in with_id(records, 0x01400025)}

    def name(tid, cpu):
        return -2 * cpu - 1 if tid in idle else tid

    expected = [(ticks * 125 // 3, cpu, name(outgoing, cpu), name(tid, cpu),
                 wire.READY if state & kdebug.RUN else wire.WAITING)
                for ticks, outgoing, _, state, _, tid, _, cpu in with_id(records, 0x01400080)]
    assert len(expected) == 436
    assert [(event.time, event.cpu, event.previous_thread, event.thread,
             event.previous_thread_state) for event in reported_switches(stream)] == expected


def test_wake_ups_name_their_wakers(stream, records):
    raw = {(record[0] * 125 // 3, record[1]): record[5] for record in with_id(records, 0x01400018)}
    assert len(raw) == 268
    told = {(event.time, event.thread): before.waker
            for event, before in stream.with_details("thread_enqueued_in_run_queue")
            if before.event == "waker" and before.waker != wire.WAKER_UNKNOWN}
    assert all(waker in (raw[key], wire.WAKER_INTERRUPT) for key, waker in told.items())
    assert 0 < Counter(told.values())[wire.WAKER_INTERRUPT] < len(told) / 2

    # The others found their thread still on its CPU.
    for time, tid in raw.keys() - told.keys():
        last = [event for event in stream.of("thread_scheduled")
                if event.time <= time and tid in (event.thread, event.previous_thread)][-1]
        assert last.thread == tid


def test_every_user_stack_is_a_sample_without_its_fix_up(stream):
    samples = stream.of("samples")
    assert len(samples) == 214
    assert sum(len(sample.samples) + 1 for sample in samples) == 3391
    assert (samples[0].thread, len(samples[0].samples) + 1) == (1483633, 26)
    assert samples[0].samples[0] == 0x1819698e8


def test_waits_have_their_calls_and_stacks(stream):
    calls = {detail.syscall for detail in stream.of("wait_object_detail")}
    assert {"workq_kernreturn", "mach_msg"} <= calls
    sampled = {(sample.thread, sample.samples[0]) for sample in stream.of("samples")}
    blocked = stream.of("blocked_stack")
    assert len(blocked) > 50
    assert all((stack.thread, stack.frames[0]) in sampled for stack in blocked)


def test_threads_come_from_the_map_and_from_records(stream):
    added = stream.with_details("thread_added")
    new = [(event.thread, event.team) for event, detail in added if not detail.flags & 1]
    assert new == [(1483721, 19884), (1483722, 19884), (1483723, 19885)]
    assert sum(event.thread > 0 for event, _ in added) == 1606 + 3
    assert stream.of("team_added", team=kdebug.KERNEL_TASK)[0].name == "kernel_task"
    assert stream.of("team_added", team=1)[0].name == "launchd"
    assert stream.reply.cpus == 6 and not stream.dropped


def test_disk_requests_are_paired_and_the_orphan_is_left_out(stream):
    requests = stream.of("io_request_scheduled")
    assert [(event.thread, event.length, event.write) for event in requests] == [
        (1483667, 0xc000, 0), (1483623, 0x1000, 0), (1483114, 0x1000, 0)]
    assert [(event.request, event.transferred) for event in stream.of("io_request_finished")] == [
        (event.request, event.length) for event in requests]


@pytest.mark.parametrize("flags", [wire.HAIKU, wire.ALL])
def test_a_small_ring_and_the_socket_lose_nothing(capture, flags):
    ring = replay(capture, flags, buffer_size=65536)
    assert not ring.dropped and len(ring.batches) > 2
    assert len(ring.of("samples")) == 214
    assert len(replay(capture, flags, transport="socket").events) == len(ring.events)


def test_an_ordinary_user_imports_it_and_reads_the_reports(capture, lone_profctl, records):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        for file in (capture, BUILD / "bin/profctl", BUILD / "bin/profilerd"):
            shutil.copy(file, folder)
        subprocess.run(["./profctl", "import", capture.name], cwd=folder, check=True,
                       user=None if os.geteuid() else NOBODY)
        recording = lone_profctl.open(shutil.copy(f"{folder}/profile.db", lone_profctl.directory))

    assert recording.value("SELECT count(*) FROM samples") == 214
    assert recording.value("SELECT count(*) FROM io_requests") == 3
    assert recording.value("SELECT stack FROM samples LIMIT 1").endswith("+0x1819698e8")
    switches = {row.time for row in recording.query("SELECT time FROM switches")}
    assert switches >= {record[0] * 125 // 3 for record in with_id(records, 0x01400080)}

    # Two of the six CPUs only ever ran their idle threads.
    running = recording.value("SELECT sum(run_ns) FROM thread_stats")
    assert 3 * 30e6 < running < 4 * 30.3e6
    assert lone_profctl.json("report", recording, "--view", "cpu")
    report = lone_profctl.run("report").stdout
    assert "30 ms, 6 CPUs, no events lost" in report and "searchd" in report
    assert "unseen call" not in report


def test_real_records_of_dyld_make_the_image_of_the_shared_cache(tmp_path):
    data = outside_file("pykdebugparser/dyld-and-exit-records.bin").read_bytes()
    records = [data[at:at + 64] for at in range(0, len(data), 64)]
    trace = Trace({struct.unpack_from("<Q", record, 40)[0]: (7, "app") for record in records})
    trace.records = records
    images = replay(trace.save(tmp_path / "trace")).with_details("image_added", team=7)

    # The library of the first record has no file, and lies in that cache.
    [cache] = with_id(kdebug.RECORD.iter_unpack(data), kdebug.SHARED_CACHE)
    [(image, detail)] = images
    assert (image.info.text, detail.build_id) == (cache[3], struct.pack("<QQ", *cache[1:3]).hex())
    assert image.info.text < 0x1aa753000 < image.info.text + detail.size
