"""The live macOS back end, monitor and engine, on a fake of the system's calls."""

import os
import signal

import pytest

from harness import kdebug, wire
from harness.fake_mac import RUNNING, WAITING, FakeMac
from harness.kdebug import KERNEL, RUN
from harness.machine import BUILD, NOBODY, SANITIZED_BUILD, acting_as, wait_until
from harness.profctl import Profctl

SHELL, WORKER, OTHER, IDLE = 500, 501, 600, 102
TEXT, CACHE = 0x100000000, 0x180000000
UUID = bytes(range(16))
IDENTITY = wire.IDENTITY | wire.DETAILS


@pytest.fixture
def program(tmp_path):
    (tmp_path / "sh").write_text("the program")
    return tmp_path / "sh"


@pytest.fixture
def mac(tmp_path, program):
    mac = FakeMac(tmp_path / "mac")
    mac.set_process(0, "kernel_task", [(IDLE, RUNNING, 2, ""), (103, WAITING, 0, "VM_pageout")], 0)
    mac.set_process(50, "sh", [(SHELL, RUNNING, 0, ""), (WORKER, WAITING, 0, "worker")],
                    args=["", "-c", "true"],
                    regions=[(TEXT, 0x8000, program, True),
                             (TEXT + 0x8000, 0x4000, program, False)])
    mac.set_process(60, "other", [(OTHER, WAITING, 0, "")])
    return mac


@pytest.fixture
def daemon(mac):
    with mac.start_daemon(SANITIZED_BUILD if SANITIZED_BUILD.exists() else BUILD) as running:
        yield running
    assert mac.is_released or mac["owner"] == os.getpid()


def refusal(daemon, **fields):
    reply = daemon.connect().request("subscribe", **fields)
    assert not reply.ok
    return reply.code, reply.error


def test_the_trace_is_held_only_while_someone_subscribes(mac, daemon):
    assert mac.is_released
    for _ in range(2):
        stream = daemon.subscribe(wire.ALL, interval=2000)
        assert (mac["owner"], mac["is_enabled"], mac["is_sampling"]) == (daemon.pid, 1, 1)
        assert (mac["timer_period"], mac["timer_action"], mac["wait_action"]) == (48000, 1, 1)
        assert (mac["user_depth"], mac["kernel_depth"], mac["samplers"] & 0xd) == (256, 128, 0xd)
        assert stream.finish().of("thread_added", thread=WORKER)
        wait_until(lambda: mac.is_released, "the trace to be released")


def test_the_kernel_does_only_what_the_subscribers_want(mac, daemon):
    daemon.subscribe(wire.TEAMS)
    assert (mac.subclasses, mac["is_sampling"]) == ({0x0401, 0x1f05}, 0)
    slow = daemon.subscribe(wire.SAMPLES, interval=10000)
    fast = daemon.subscribe(wire.SAMPLES | wire.SCHED, interval=1000)
    assert mac["timer_period"] == 24000 and {0x0140, 0x2502} <= mac.subclasses
    fast.finish()
    wait_until(lambda: mac["timer_period"] == 240000 and mac["is_sampling"]
               and 0x0140 not in mac.subclasses, "a slower timer")
    slow.finish()
    wait_until(lambda: not mac["timer_action"] and not mac["is_sampling"] and mac["is_enabled"],
               "the timer to stop")


def test_a_refusal_names_the_holder_and_leaves_its_trace_alone(mac, daemon):
    mac["owner"], mac["is_set_up"], mac["is_enabled"] = os.getpid(), 1, 1
    code, error = refusal(daemon, flags=wire.SAMPLES)
    assert code == "busy" and f"fs_usage (pid {os.getpid()})" in error
    assert (mac["owner"], mac["is_enabled"]) == (os.getpid(), 1)
    mac["owner"] = mac["is_set_up"] = mac["is_enabled"] = 0
    assert daemon.subscribe(IDENTITY).finish().of("team_added", team=50)


def test_the_trace_of_a_killed_owner_is_taken_over(mac):
    with mac.start_daemon() as killed:
        killed.connect().call("subscribe", flags=wire.ALL)
        killed.kill()
    assert mac["is_sampling"] and mac["owner"] == killed.pid
    mac["action_count"], mac["timer_count"] = 5, 2
    with mac.start_daemon() as daemon:
        daemon.subscribe(wire.SAMPLES)
        assert (mac["owner"], mac["is_sampling"], mac["wait_action"]) == (daemon.pid, 1, 0)
    assert mac.is_released


@pytest.mark.parametrize("victim, number", [("pid", signal.SIGTERM), ("pid", signal.SIGINT),
                                            ("engine_pid", signal.SIGKILL)])
def test_the_trace_is_released_on_every_way_out(mac, victim, number):
    with mac.start_daemon() as daemon:
        daemon.connect().call("subscribe", flags=wire.ALL)
        os.kill(getattr(daemon, victim), number)
        daemon.process.wait()
        daemon.kill()
    assert mac.is_released


def test_a_failure_at_any_step_of_the_start_leaves_nothing_behind(mac, daemon):
    for step in range(1, 17):
        mac["failing_call"] = step
        assert "cannot set up the kernel's trace" in refusal(daemon, flags=wire.ALL)[1]
        assert mac.is_released


def test_what_the_system_cannot_do_is_refused_and_spoils_no_subscription(mac, daemon):
    mac["lacks_waits"] = 1
    daemon.subscribe(wire.SAMPLES)
    assert refusal(daemon, flags=wire.OFFCPU)[0] == "unsupported"
    assert refusal(daemon, flags=wire.SAMPLES, cgroup="/")[0] == "unsupported"
    assert "allows 20000 Hz" in refusal(daemon, flags=wire.SAMPLES, interval=10)[1]
    assert (mac["is_sampling"], mac["timer_period"]) == (1, 24000)


def test_ordinary_users_are_refused(mac, daemon):
    with acting_as(NOBODY):
        connection = daemon.connect()
    assert connection.request("subscribe", flags=wire.SAMPLES).code == "denied"
    assert mac.is_released


def test_the_present_state_comes_from_a_survey(daemon, program):
    stream = daemon.subscribe(IDENTITY | wire.SCHED).finish()
    [(team, detail)] = stream.with_details("team_added", team=50)
    assert (team.name, team.args, detail.uid) == ("sh", " -c true", 501)
    assert {(thread.thread, thread.name, detail.state, detail.priority) for thread, detail in
            stream.with_details("thread_added") if thread.team in (50, kdebug.KERNEL_TASK)} == {
        (SHELL, "sh", wire.READY, 15), (WORKER, "worker", wire.WAITING, 15),
        (103, "VM_pageout", wire.WAITING, 15)}
    assert [(image.info.text, detail.size, image.info.name)
            for image, detail in stream.with_details("image_added", team=50)] == [
        (TEXT, 0x8000, str(program)), (CACHE, 2**32, "dyld_shared_cache")]


def test_a_child_is_followed_with_its_arguments_and_true_images(mac, daemon, program):
    stream = daemon.subscribe(wire.ALL & ~wire.SNAPSHOTS, pids=[50])
    mac.set_process(51, "cc", [(510, RUNNING, 0, "")], 50, 0, ["cc", "a.c"],
                    [(TEXT, 0x4000, program, True)])
    trace = mac.trace()
    trace.new_thread(SHELL, 510, 51, "sh")
    trace.exec(510, 51, "cc")
    trace.switch(SHELL, 510)
    trace.image(510, UUID, TEXT, "/bin/cc", inode=program.stat().st_ino)
    trace.image(510, UUID[::-1], 0x200000, "/forged")
    trace.sample(510, 51, [KERNEL + 1])
    trace.user_stack(510, [TEXT + 16])
    trace.disk(510, 0x2, 1, 0x1000004, 3, 512)
    mac.run(trace)

    stream.wait_for("samples", thread=510)
    [forged] = [image for image in stream.of("image_added") if image.info.name == "/forged"]
    stream.wait_for("image_removed", image=forged.info.id)
    stream.finish()
    [(change, detail)] = stream.with_details("team_exec", team=51)
    assert (change.args, detail.uid, detail.parent) == ("cc a.c", 0, 50)
    assert [(detail.size, detail.build_id) for image, detail in
            stream.with_details("image_added", team=51) if image.info.text == TEXT][-1] == (
        0x4000, UUID.hex())
    assert stream.of("io_scheduler_added", name="disk1s1")
    assert stream.of("io_request_scheduled", thread=510, offset=1536)
    assert not stream.of("team_added", team=60)


def test_only_a_file_that_is_really_mapped_is_lent(mac, daemon, program):
    stream = daemon.subscribe(IDENTITY, pids=[50])
    secret = program.with_name("secret")
    secret.write_text("for root")
    trace = mac.trace()
    trace.image(SHELL, UUID, 0x200000, str(secret), inode=secret.stat().st_ino)
    mac.run(trace)
    wait_until(lambda: len(stream.of("image_added", team=50)) == 3, "the forged image")
    true, _, forged = stream.of("image_added", team=50)

    connection = daemon.connect()
    assert connection.request("open_image", image=forged.info.id).code == "not_found"
    connection.call("open_image", image=true.info.id)
    assert os.read(connection.descriptors[0], 99) == b"the program"
    secret.rename(program)
    assert connection.request("open_image", image=true.info.id).code == "not_found"


def test_a_loss_is_counted_and_followed_by_a_new_survey(mac, daemon):
    stream = daemon.subscribe(IDENTITY | wire.SCHED)
    mac.remove_process(60)
    mac.set_process(50, "make", [(SHELL, WAITING, 0, "")], args=["make"])
    mac.set_process(70, "new", [(700 + i, WAITING, 0, "") for i in range(1500)], 50)
    trace = mac.trace()
    trace.lose()
    mac.run(trace)
    stream.wait_for("team_removed", team=60)
    stream.finish()
    assert stream.dropped == daemon.status().kernel_lost == 1
    assert stream.of("team_exec", team=50, args="make")
    assert stream.of("thread_removed", thread=WORKER)
    assert len(stream.of("thread_added", team=70)) == 1500


def test_snapshots_join_libproc_and_kperf(mac, daemon):
    stream = daemon.subscribe(IDENTITY | wire.SAMPLES | wire.SNAPSHOTS, pids=[50],
                              snapshot_interval_ms=20)
    trace = mac.trace()
    trace.sample(SHELL, 50, queue=0x16f000180, more=[(0x25080004, 0x2)])
    mac.run(trace)
    sampled = stream.wait_for("thread_snapshot", thread=SHELL, dispatch_queue=0x16f000180)
    other = stream.wait_for("thread_snapshot", thread=WORKER)
    assert dict(state=1, policy=2, user_ns=7000, system_ns=9000, cpu_usage=250, priority=15,
                base_priority=10, max_priority=20, run_mode=3).items() <= sampled.items()
    assert sampled.keys() - other.keys() == {"run_mode", "dispatch_queue"}
    task = stream.wait_for("task_snapshot", flags=0xa)
    assert dict(team=50, terminated_user_ns=1000, terminated_system_ns=2000, pageins=5,
                resident_bytes=1 << 20, suspend_count=1).items() <= task.items()


def test_profctl_records_more_than_one_read_holds(mac, daemon, tmp_path, closing):
    profctl = closing(Profctl(tmp_path, daemon))
    profctl.run("start", "-o", "mac.db", "--pid", 50)
    trace = mac.trace()
    for _ in range(2000):
        trace.call(WORKER, 305, 0x6000)
        trace.switch(WORKER, SHELL)
        trace.sample(SHELL, 50)
        trace.user_stack(SHELL, [TEXT + 0x10, TEXT + 0x21])
        trace.wake(SHELL, WORKER)
        trace.switch(SHELL, WORKER, RUN)
        trace.wait_sample(WORKER, 50)
        trace.user_stack(WORKER, [TEXT + 0x30], link=TEXT + 0x41)
    mac.run(trace)
    profctl.run("stop")
    recording = profctl.open("mac.db")
    assert recording.stacks() == {("sh", "sh+0x20", "sh+0x10"): 2000}
    assert recording.value(f"SELECT count(*) FROM waits WHERE waker_tid = {SHELL}"
                           " AND kind = 'futex' AND stack LIKE '%sh+0x40;sh+0x30'") == 2000


def test_reports_follow_the_thread_that_an_exec_makes(mac, daemon, tmp_path, closing):
    profctl = closing(Profctl(tmp_path, daemon))
    profctl.run("start", "-o", "mac.db", "--pid", 60)
    trace = mac.trace()
    trace.new_thread(OTHER, 601, 60, "other", for_exec=True)
    trace.exec(601, 60, "cc")
    trace.exit(OTHER, 60, 0, 601)
    trace.new_thread(601, 602, 60, "cc")
    trace.sample(601, 60)
    trace.user_stack(601, [TEXT])
    mac.run(trace)
    profctl.run("stop")
    assert "thread 601 of cc (pid 60)" in profctl.run("why", "mac.db").stdout
    report = profctl.run("report", "mac.db", "--view", "cpu", "--by", "command").stdout
    assert "cc" in report.split() and "other" not in report.split()
