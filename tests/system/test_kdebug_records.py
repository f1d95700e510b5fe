"""What the real capture lacks, in records that the tests write."""

import os
import random
import subprocess

import pytest

from harness import kdebug, wire
from harness.kdebug import KERNEL, RUN, Trace, replay
from harness.machine import BUILD, SANITIZED_BUILD

SHELL, OTHER, IDLE, DAEMON = 500, 600, 102, 103
THREADS = {SHELL: (50, "sh"), OTHER: (60, "other"), IDLE: (0, "kernel_task"),
           DAEMON: (0, "kernel_task")}
UUID = bytes(range(16))
WHOLE, TOO_DEEP, NOT_COPIED, BAD_FRAME = 0, 1, 2, 5


@pytest.fixture
def trace():
    return Trace(THREADS)


@pytest.fixture
def play(trace, tmp_path):
    return lambda *flags, **fields: replay(trace.save(tmp_path / "trace"), *flags, **fields)


def samples_of(stream):
    return [(detail.time, event.thread, list(event.samples), detail.kernel_frames, detail.end)
            for event, detail in stream.with_details("samples")]


def images_of(stream, team):
    """Those that are left at the end, as (start, size, path)."""
    images = {}
    for before, event in zip(stream.events, stream.events[1:]):
        if event.get("team") != team:
            continue
        if event.event == "image_added":
            images[event.info.id] = (event.info.text, before.size, event.info.name)
        elif event.event == "image_removed":
            del images[event.image]
        elif event.event == "team_exec":
            images.clear()
    return sorted(images.values())


def test_a_team_lasts_from_its_fork_through_an_exec_to_its_exit(trace, play):
    trace.image(SHELL, UUID, 0x10000, "/bin/sh")
    trace.new_thread(SHELL, 501, 51, "sh")
    trace.wake(SHELL, 501)
    trace.switch(SHELL, 501)
    trace.new_thread(501, 502, 51, "sh", for_exec=True)
    trace.exec(502, 51, "a-name-of-thirty-two-bytes-in-al")
    trace.wake(501, 502)
    trace.exit(501, 51, 9, 502)
    trace.exit(502, 51, 3 << 8, OTHER)
    stream = play(pids=[50])

    story = [event for event in stream.events if event.get("team") == 51 and "detail" not in
             event.event]
    assert [event.event for event in story] == [
        "team_added", "image_added", "thread_added", "thread_added", "team_exec",
        "thread_removed", "thread_removed", "team_exit", "team_removed"]
    assert stream.of("team_detail", team=51)[0].parent == 50
    assert story[4].thread_name == "a-name-of-thirty-two-bytes-in-a"
    assert (story[-2].exit_code, story[-2].signal) == (3, 0)
    assert not stream.of("team_added", team=60)


def test_a_process_cannot_give_another_an_exit_status(trace, play):
    trace.add(OTHER, 0x04010005, 50, 7 << 8)
    trace.add(OTHER, 0x0700000c, SHELL)
    assert play().of("team_exit", team=50)[0].exit_code == -1


def test_a_thread_names_itself(trace, play):
    trace.add(SHELL, 0x07010010 | kdebug.START, *kdebug.words(b"w" * 32))
    trace.add(SHELL, 0x07010010 | kdebug.END, *kdebug.words(b"rest"))
    assert [(event.thread, event.name) for event in play().of("thread_renamed")] == [
        (SHELL, "w" * 31)]


def test_tids_beyond_32_bits_get_ids_of_their_own(trace, play):
    for tid in (SHELL + 2**31 - 1, SHELL + 2**32, 2**64 - 1):
        trace.new_thread(SHELL, tid, 50, "sh")
    assert len({event.thread for event in play().of("thread_added", team=50)}) == 4


def test_samples_keep_their_times_and_share_a_user_stack_from_another_cpu(trace, play):
    first = trace.sample(SHELL, 50, [KERNEL + 1, KERNEL + 2])
    trace.us += 1000
    second = trace.sample(SHELL, 50, [KERNEL + 3])
    trace.switch(SHELL, OTHER, RUN)
    trace.us += 5000
    trace.switch(DAEMON, SHELL, cpu=1)
    trace.user_stack(SHELL, [0x1000, 0x2000, 0x3000, 0x4000, 0x5000], cpu=1)
    stream = play()
    user = [0x1000, 0x2000, 0x3000, 0x4000, 0x5000]
    assert samples_of(stream) == [(first, SHELL, [KERNEL + 1, KERNEL + 2, *user], 2, WHOLE),
                                  (second, SHELL, [KERNEL + 3, *user], 1, WHOLE)]
    assert stream.reply.interval == (second - first) // 1000


def test_a_sample_waits_for_a_user_stack_that_is_a_second_late(trace, play):
    trace.sample(SHELL, 50, [KERNEL + 1])
    for _ in range(5000):
        trace.us += 200
        trace.switch(OTHER, DAEMON, RUN, cpu=1)
        trace.switch(DAEMON, OTHER, RUN, cpu=1)
    arrival = trace.user_stack(SHELL, [0x1000])
    assert samples_of(play(wire.SAMPLES | wire.DETAILS)) == [
        (arrival, SHELL, [KERNEL + 1, 0x1000], 1, WHOLE)]


@pytest.mark.parametrize("cause", ["exit", "loss", "end"])
def test_a_sample_whose_user_stack_never_comes_says_so(trace, play, cause):
    trace.sample(SHELL, 50, [KERNEL + 1])
    if cause == "exit":
        trace.exit(SHELL, 50, 0, OTHER)
    elif cause == "loss":
        trace.lose()
        trace.sample(SHELL, 50, [KERNEL + 2])
        trace.user_stack(SHELL, [0x1000])
    assert samples_of(play())[0][1:] == (SHELL, [KERNEL + 1], 1, NOT_COPIED)


def test_kernel_threads_have_whole_stacks_and_idle_threads_none(trace, play):
    trace.sample(DAEMON, 0, [KERNEL + 1])
    trace.switch(DAEMON, IDLE)
    trace.add(IDLE, 0x01400025)
    trace.sample(IDLE, 0, [KERNEL + 2])
    stream = play()
    assert [sample[1:] for sample in samples_of(stream)] == [(DAEMON, [KERNEL + 1], 1, WHOLE)]
    assert stream.of("thread_scheduled", previous_thread=DAEMON, thread=-1)


@pytest.mark.parametrize("frames, flags, told, end", [
    ([0x1000, 0x2000], 0x15, 2, TOO_DEEP), ([0x1000, KERNEL, 0x2000], 0x5, 1, BAD_FRAME),
    ([0x1000, 0x2000, 0], 0x5, 2, WHOLE), ([0x1000], 0x4, 0, NOT_COPIED),
    ([0x1000] * 999, 0x5, 255, TOO_DEEP)])
def test_a_stack_says_why_it_ends(trace, play, frames, flags, told, end):
    trace.sample(SHELL, 50)
    trace.user_stack(SHELL, frames, flags=flags)
    assert samples_of(play())[0][2:] == (frames[:told], 0, end)


def test_a_wait_gets_the_stack_that_is_read_after_it_and_a_short_one_a_like_stack(trace, play):
    def wait_for_mutex(us):
        trace.call(SHELL, 301, 0x6000)
        blocked = trace.switch(SHELL, OTHER)
        trace.us += us
        woken = trace.wake(OTHER, SHELL)
        trace.switch(OTHER, SHELL, RUN)
        return woken - blocked

    long = wait_for_mutex(10**6)
    trace.wait_sample(SHELL, 50, [KERNEL + 1])
    trace.user_stack(SHELL, [0x1000, 0x3000], link=0x2000)
    short = wait_for_mutex(5)
    trace.sample(SHELL, 50)
    trace.user_stack(SHELL, [0x9000])
    stream = play()

    assert [list(event.frames) for event in stream.of("blocked_stack")] == [
        [KERNEL + 1, 0x1000, 0x2000, 0x3000]]
    first, second = stream.of("blocked_time")
    assert (first.duration_ns, first.inferred) == (long, 0)
    assert (second.duration_ns, second.inferred, second.slot) == (short, 1, first.slot)
    assert stream.of("wait_object_detail", syscall="psynch_mutexwait", address=0x6000, kind=2)
    assert len(stream.of("waker", waker=OTHER)) == 2 and len(stream.of("samples")) == 1


def test_a_wake_up_in_an_interrupt_has_no_waker(trace, play):
    trace.add(OTHER, 0x01050000 | kdebug.START)
    trace.wake(OTHER, SHELL)
    trace.add(OTHER, 0x01050000 | kdebug.END)
    trace.wake(OTHER, DAEMON, priority=97)
    wakeups = play().with_details("thread_enqueued_in_run_queue")[-2:]
    assert [(event.thread, event.priority, before.waker) for event, before in wakeups] == [
        (SHELL, 10, wire.WAKER_INTERRUPT), (DAEMON, 100, OTHER)]


def test_a_process_cannot_forge_switches_or_samples_of_others(trace, play):
    trace.add(OTHER, 0x01400000, 0, SHELL)
    trace.add(OTHER, 0x01400080, SHELL, 0, kdebug.WAIT | kdebug.TERMINATING)
    trace.add(OTHER, 0x25000001, 0xd, 1, 0, 1)
    trace.add(OTHER, 0x25010004, 50, SHELL)
    trace.add(OTHER, 0x25000002)
    stream = play()
    assert not stream.of("samples") and not stream.of("thread_removed")
    assert not any(SHELL in (event.thread, event.previous_thread)
                   for event in stream.of("thread_scheduled"))


def test_images_reach_to_the_next_and_go_when_unmapped(trace, play):
    long_path = "/Applications/" + "very long/" * 20 + "libx.dylib"
    trace.image(SHELL, UUID, 0x100000, "/bin/sh")
    trace.image(SHELL, UUID[::-1], 0x180000000, event=kdebug.SHARED_CACHE)
    trace.image(SHELL, b"a" * 16, 0x180004000, "/usr/lib/libSystem.B.dylib", file_system=0)
    trace.image(SHELL, b"b" * 16, 0x300000, long_path)
    trace.image(SHELL, b"c" * 16, 0x200000, "/tmp/plugin")
    trace.image(SHELL, b"c" * 16, 0x200000, "/tmp/plugin", event=kdebug.UNMAPPED)
    stream = play()
    assert images_of(stream, 50) == [(0x100000, 0x100000, "/bin/sh"),
                                     (0x300000, 1 << 30, long_path),
                                     (0x180000000, 8 << 30, "dyld_shared_cache")]
    image, detail = stream.with_details("image_added", team=50)[0]
    assert (image.info.type, detail.build_id) == (1, UUID.hex())


def test_forged_images_touch_only_their_writer(trace, play):
    trace.image(SHELL, UUID, 0x100000, "/bin/sh")
    trace.image(OTHER, UUID, 0x100000, "/tmp/innocent")
    trace.image(OTHER, UUID, 0x100000, event=kdebug.UNMAPPED)
    trace.image(OTHER, UUID, KERNEL, "/kernel")
    trace.image(OTHER, UUID, 2**47 - 1, "x" * 3000)
    stream = play()
    assert images_of(stream, 50) == [(0x100000, 1 << 30, "/bin/sh")]
    assert images_of(stream, 60) == [(2**47 - 1, 1, "x" * 1023)]
    assert len({detail.file for detail in stream.of("image_detail")}) == 4


def test_disk_requests_pair_by_buffer_and_explain_a_wait(trace, play):
    trace.disk(SHELL, 0x2, 0xb0f, 0x1000004, 10, 8192)
    trace.switch(SHELL, OTHER, kdebug.WAIT | kdebug.UNINTERRUPTIBLE)
    trace.disk(DAEMON, 0x3, 0xb0f, 0, 4096, 5)
    trace.disk(OTHER, 0x4 | 0x8, 0xb0f, 0x1000005, 1, 512)
    trace.disk(DAEMON, 0x5, 0xb0f)
    stream = play()
    assert [(event.thread, event.offset, event.length, event.write, detail.flags)
            for event, detail in stream.with_details("io_request_scheduled")] == [
        (SHELL, 40960, 8192, 0, 0x8), (OTHER, 4096, 512, 1, 0x2)]
    assert [(event.scheduler, bool(event.status), event.transferred)
            for event in stream.of("io_request_finished")] == [(1, True, 4096), (2, False, 512)]
    assert stream.of("wait_object_detail", kind=1)


def test_a_loss_is_counted_and_the_schedule_goes_on(trace, play):
    before = trace.switch(SHELL, OTHER)
    trace.add(OTHER, 0x01400000, 0, SHELL)
    trace.us += 1000
    after = trace.lose()
    trace.switch(DAEMON, SHELL)
    stream = play()
    assert [(event.count, event.start_time, event.end_time) for event in stream.of("lost")] == [
        (1, before, after)]
    assert stream.of("thread_scheduled")[-1].previous_thread == DAEMON


def test_sampled_values_become_snapshots(trace, play):
    trace.sample(SHELL, 50, queue=0x16f000180, more=[
        (0x2501004c, 24 * 10**6, 48, 31 << 48 | 47 << 32), (0x25010024, 2 << 8),
        (0x25080004, 0x42, 1 << 32 | 9, 24, 240)])
    stream = play()
    [thread], [task] = stream.of("thread_snapshot"), stream.of("task_snapshot")
    assert dict(thread=SHELL, user_ns=10**9, system_ns=2000, base_priority=10, priority=15,
                run_mode=3, dispatch_queue=0x16f000180, suspend_count=2).items() <= thread.items()
    assert dict(team=50, flags=0x42, suspend_count=1, pageins=9, terminated_user_ns=1000,
                terminated_system_ns=10000).items() <= task.items()


def test_a_file_without_padding_or_thread_map_names_threads_from_samples(tmp_path):
    trace = Trace()
    trace.sample(SHELL, 50)
    trace.user_stack(SHELL, [0x1000])
    stream = replay(trace.save(tmp_path / "trace", padded=False))
    assert stream.of("thread_added", team=50, thread=SHELL) and stream.of("samples", thread=SHELL)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_ROUNDS", 6))))
def test_records_in_any_order_keep_the_promises(trace, tmp_path, seed):
    pick = random.Random(seed).choice
    tids, pids = [*THREADS, *range(700, 712)], [0, 50, 60, 61, 62]
    addresses = [0, 1, 0x1000, 0x1001, 0x5000, 2**30, 2**40, 2**47, KERNEL, 2**64 - 1]
    steps = [
        lambda: trace.switch(pick(tids), pick(tids), pick([1, 1, 4, 4, 9, 0x11]), pick([0, 1, 2])),
        lambda: trace.wake(pick(tids), pick(tids), priority=pick([0, 31, 255])),
        lambda: trace.call(pick(tids), pick([3, 301, 334, 9999]), pick(addresses)),
        lambda: trace.new_thread(pick(tids), pick(tids), pick(pids), "new"),
        lambda: trace.exec(pick(tids), pick(pids), "next"),
        lambda: trace.sample(pick(tids), pick(pids), [pick(addresses)], flags=pick([1, 0x11])),
        lambda: trace.wait_sample(pick(tids), pick(pids), [pick(addresses)]),
        lambda: trace.user_stack(pick(tids), [pick(addresses) for _ in range(pick([0, 2, 5]))]),
        lambda: trace.image(pick(tids), UUID, pick(addresses), "/x", event=pick(
            [kdebug.MAPPED, kdebug.UNMAPPED, kdebug.SHARED_CACHE])),
        lambda: trace.disk(pick(tids), pick([0, 1, 2, 3]), pick([1, 2]), 1, pick(addresses), 512),
        lambda: trace.add(pick(tids), pick([0x0700000c, 0x01400025, 0x07020008]), pick(tids)),
        lambda: trace.records.pop(),
    ]
    for _ in range(3000):
        trace.us += pick([0, 0, 0, 50, 20000, -30])
        trace.add(SHELL, 0)
        pick(steps)()
    build = SANITIZED_BUILD if (SANITIZED_BUILD / "bin/profilerd").exists() else BUILD
    stream = replay(trace.save(tmp_path / "trace"), build=build, buffer_size=65536)
    assert len(stream.of("samples")) > 50 and len(stream.of("thread_scheduled")) > 50


@pytest.mark.parametrize("damage, complaint", [
    (lambda data: b"", "not a raw kdebug file"),
    (lambda data: data[:100], "ends inside its header"),
    (lambda data: data[:4] + b"\xff" * 4 + data[8:], "ends inside its header"),
    (lambda data: data[:24] + bytes(8) + data[32:], "claims 0 ticks"),
    (lambda data: data[:4096], "holds no records"),
    (lambda data: b"\x00\x10\x00\x00" + data[4:], "version 3"),
    (lambda data: data, "profctl import")])
def test_a_file_that_cannot_be_played_is_refused_with_the_reason(trace, tmp_path, damage,
                                                                 complaint):
    trace.switch(SHELL, OTHER)
    path = trace.save(tmp_path / "trace")
    path.write_bytes(damage(path.read_bytes()))
    result = subprocess.run([BUILD / "bin/profilerd", "--replay", path], stdin=subprocess.DEVNULL,
                            capture_output=True, text=True)
    assert result.returncode == 1 and complaint in result.stderr


def test_import_explains_a_damaged_file_and_keeps_an_earlier_recording(trace, lone_profctl):
    trace.switch(SHELL, OTHER)
    path = trace.save(lone_profctl.directory / "trace")
    assert "0 lost" in lone_profctl.run("import", path).stderr
    earlier = (lone_profctl.directory / "profile.db").read_bytes()
    path.write_bytes(path.read_bytes()[:300])
    assert "ends inside its header" in lone_profctl.run("import", path, status=1).stderr
    with open(path) as stream:
        assert "save it as a file" in lone_profctl.run("import", "-", stdin=stream, status=1).stderr
    assert (lone_profctl.directory / "profile.db").read_bytes() == earlier
