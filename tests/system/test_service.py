"""The daemon as a process: its start and end, its privileges, its settings and its faults."""

import contextlib
import os
import resource
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness.client import Connection
from harness.daemon import Daemon
from harness.machine import (BUILD, CPUS, NOBODY, PATIENCE_S, acting_as, cpu_ns, need_root,
                             need_tool, process_stat, process_tree, wait_until, wakeups)
from harness.wire import ALL, DETAILS, IDENTITY, IMAGES, KERNEL_ADDRESSES, SAMPLES, TEAMS, THREADS
from harness.workloads import build

PROFILERD = BUILD / "bin/profilerd"


def run(*arguments, **options):
    return subprocess.run([PROFILERD, *arguments], capture_output=True, text=True,
                          timeout=PATIENCE_S, **options)


def status_of(pid, tid=None):
    lines = Path(f"/proc/{pid}/task/{tid or pid}/status").read_text().splitlines()
    return {key: value.split() for key, value in (line.split(":", 1) for line in lines)}


def has_ended(pid):
    try:
        return process_stat(pid)[3] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_no_thread_of_the_engine_has_privileges(shared_daemon, sleeper):
    shared_daemon.subscribe(ALL, pids=[sleeper.pid])
    engine = shared_daemon.engine_pid
    for tid in os.listdir(f"/proc/{engine}/task"):
        status = status_of(engine, tid)
        assert "0" not in status["Uid"] + status["Gid"] and status["Groups"] == []
        assert {status[key][0] for key in ("CapInh", "CapPrm", "CapEff", "CapAmb")} == {"0" * 16}
        assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    assert process_stat(engine)[19] == -15
    assert status_of(shared_daemon.pid)["Uid"] == ["0"] * 4


def test_a_daemon_on_one_cpu_still_counts_them_all(sleeper):
    with Daemon(prefix=["taskset", "-c", str(CPUS[0])]) as daemon:
        assert daemon.subscribe(TEAMS, pids=[sleeper.pid]).reply.online_cpus == os.cpu_count()


def test_an_idle_daemon_never_wakes(shared_daemon, sleeper):
    shared_daemon.subscribe(ALL, pids=[sleeper.pid])
    shared_daemon.end_clients()

    def stays_asleep():
        before = wakeups(shared_daemon.pids)
        time.sleep(1.2)
        return wakeups(shared_daemon.pids) == before

    wait_until(stays_asleep, "the daemon to rest", timeout=20)


def test_status_counts_the_cpu_time_of_both_processes(shared_daemon):
    before = sum(map(cpu_ns, shared_daemon.pids))
    assert before <= shared_daemon.status().cpu_ns <= sum(map(cpu_ns, shared_daemon.pids))


def test_a_second_daemon_leaves_the_first_alone(shared_daemon):
    second = run("--socket", shared_daemon.socket)
    assert second.returncode == 1 and "already listening" in second.stderr
    assert shared_daemon.status().pid == shared_daemon.pid


@pytest.mark.parametrize("victim", ["monitor", "engine"])
def test_the_death_of_one_process_ends_the_other_and_a_new_daemon_takes_over(sleeper, victim):
    with Daemon() as daemon:
        monitor, engine = daemon.pids
        connection = daemon.connect()
        connection.call("subscribe", flags=ALL, pids=[sleeper.pid])
        os.kill(monitor if victim == "monitor" else engine, signal.SIGKILL)
        assert connection.receive() is None
        wait_until(lambda: has_ended(monitor) and has_ended(engine))
        daemon.kill()
        if victim == "engine":
            assert daemon.process.returncode == 1 and "ended by signal 9" in daemon.log
        assert daemon.socket.exists() == (victim == "monitor")
        with Daemon(socket=daemon.socket) as successor:
            successor.subscribe(ALL, pids=[sleeper.pid])
        assert not daemon.socket.exists() and sleeper.popen.poll() is None


@pytest.mark.parametrize("mode, owner", [(0o777, 0), (0o775, 0), (0o755, NOBODY)])
def test_a_directory_that_others_can_write_is_refused(tmp_path, mode, owner):
    need_root()
    tmp_path.chmod(mode)
    os.chown(tmp_path, owner, owner)
    result = run("--socket", tmp_path / "s")
    assert result.returncode == 1 and f"can write to {tmp_path}" in result.stderr
    assert not os.listdir(tmp_path)


def test_only_a_socket_is_replaced_and_no_link_is_followed(tmp_path):
    need_root()
    tmp_path.chmod(0o1777)
    (tmp_path / "notes").write_text("precious")
    assert "is not a socket" in run("--socket", tmp_path / "notes").stderr
    (tmp_path / "s.lock").symlink_to(tmp_path / "target")
    assert "s.lock" in run("--socket", tmp_path / "s").stderr
    assert (tmp_path / "notes").read_text() == "precious" and not (tmp_path / "target").exists()


def test_mistakes_at_the_start_name_their_cause(tmp_path):
    need_root()
    assert run("--frobnicate").returncode == run("start").returncode == 2
    assert "--socket" in run("--help").stdout
    assert "must have 1 to 107" in run("--socket", tmp_path / ("x" * 108)).stderr
    with open(PROFILERD, "rb") as program:
        result = subprocess.run([f"/proc/self/fd/{program.fileno()}", "--socket", tmp_path / "s"],
                                pass_fds=[program.fileno()], user=NOBODY, cwd="/", text=True,
                                capture_output=True)
    assert result.returncode == 1 and "sudo profilerd" in result.stderr


def test_a_daemon_on_demand_detaches_serves_root_and_exits_when_idle(tmp_path):
    need_root()
    (tmp_path / "config").write_text("idle_exit = 700ms")
    path = tmp_path / "s"
    read_end, write_end = os.pipe()
    starters = [subprocess.Popen([PROFILERD, "--on-demand", "--socket", "s", "--config", "config"],
                                 cwd=tmp_path, pass_fds=[write_end], stderr=subprocess.PIPE)
                for _ in range(3)]
    os.close(write_end)
    wait_until(path.exists)
    with wait_until(lambda: try_to_connect(path)) as connection, open(read_end) as inherited:
        assert [(starter.communicate()[1], starter.returncode) for starter in starters] == [
            (b"", 0)] * 3
        assert inherited.read() == ""
        pid = connection.call("status").pid
        assert os.getsid(pid) == pid and os.readlink(f"/proc/{pid}/cwd") == "/"
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        time.sleep(1)
        pids = process_tree(connection.call("status").pid)
    wait_until(lambda: all(map(has_ended, pids)))
    assert not path.exists()

    result = run("--on-demand", "--socket", tmp_path / "config")
    assert result.returncode == 1 and "is not a socket" in result.stderr


def try_to_connect(path):
    with contextlib.suppress(ConnectionRefusedError):
        return Connection(path)


def test_systemd_hands_over_the_socket_and_hears_only_while_the_engine_answers(tmp_path, closing):
    need_root()
    listener, manager = (closing(socket.socket(socket.AF_UNIX, kind))
                         for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM))
    listener.bind(str(tmp_path / "s"))
    listener.listen()
    manager.bind(str(tmp_path / "notify"))
    manager.settimeout(PATIENCE_S)
    script = f'LISTEN_PID=$$ exec "$@" 3<&{listener.fileno()}'
    environment = dict(LISTEN_FDS="1", NOTIFY_SOCKET=tmp_path / "notify", WATCHDOG_USEC="150000")
    with Daemon(socket=tmp_path / "s", prefix=[need_tool("bash"), "-c", script, "manager"],
                env=environment, pass_fds=[listener.fileno()]) as daemon:
        assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        os.kill(daemon.engine_pid, signal.SIGSTOP)
        manager.settimeout(0.4)
        with pytest.raises(TimeoutError):
            for _ in range(30):
                manager.recv(99)
        os.kill(daemon.engine_pid, signal.SIGCONT)
        manager.settimeout(PATIENCE_S)
        assert manager.recv(99) == b"WATCHDOG=1"
    assert (tmp_path / "s").exists() and not (tmp_path / "s.lock").exists()


def test_a_reload_takes_good_settings_and_keeps_them_after_bad_ones(sleeper):
    with Daemon() as daemon:
        def reload(text, expected):
            daemon.config.write_text(text)
            os.kill(daemon.pid, signal.SIGHUP)
            wait_until(lambda: expected in daemon.log)
            return daemon.subscribe(TEAMS, pids=[sleeper.pid]).reply.buffer_size

        assert reload("default_ring_size = 1M", "reloaded") == 1 << 20
        assert reload("default_ring_size = 2M\n\nnice = very", "profilerd.conf:3: nice") == 1 << 20


def test_a_log_that_nobody_reads_does_not_stall_the_daemon(sleeper):
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(write_end, bytes(4096))
    os.set_blocking(write_end, True)
    with open(read_end) as reader, open(write_end), Daemon(stderr=write_end) as daemon:
        daemon.subscribe(TEAMS, pids=[sleeper.pid]).finish()
        reader.close()
        daemon.subscribe(TEAMS, pids=[sleeper.pid]).finish()


def test_a_flood_of_connections_leaves_room_for_root(shared_daemon, sleeper):
    daemon = shared_daemon
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard_limit < 5000:
        pytest.skip("needs 5,000 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    bystander = daemon.subscribe(TEAMS, pids=[sleeper.pid])

    def flood(stack, uid, count):
        with acting_as(uid):
            sockets = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(count - 1)]
            for each in sockets:
                each.connect(str(daemon.socket))
            return stack.enter_context(Connection(daemon.socket))

    with contextlib.ExitStack() as stack:
        for user in range(60):
            flood(stack, 40_000 + user, 64).call("status")
        assert flood(stack, 40_060, 1).receive().code == "limit"
        flood(stack, 0, 255).call("status")
        assert "4096 connections" in flood(stack, 0, 1).receive().error
        sleeper.finish()
        bystander.wait_for("team_removed", team=sleeper.pid)
    wait_until(lambda: daemon.connect().request("status").ok)


def test_without_descriptors_the_daemon_refuses_and_does_not_spin(sleeper, spawn):
    limit = 200 + 8 * os.cpu_count()
    with Daemon(prefix=[need_tool("prlimit"), f"--nofile={limit}"]) as daemon:
        bystander = daemon.subscribe(TEAMS, pids=[sleeper.pid])
        connections = [daemon.connect() for _ in range(limit)]
        assert "descriptors" in connections[-1].receive().error
        assert connections[0].request("subscribe", flags=TEAMS, pids=[sleeper.pid]).code == "limit"
        before = cpu_ns(daemon.engine_pid)
        time.sleep(0.5)
        assert cpu_ns(daemon.engine_pid) - before < 0.1e9
        sleeper.finish()
        bystander.wait_for("team_removed", team=sleeper.pid)
        for connection in connections:
            connection.close()
        wait_until(lambda: daemon.connect().request("status").ok)


def test_threads_and_images_past_their_limits_count_as_lost(spawn, many_threads):
    threads = int(Path("/proc/loadavg").read_text().split()[3].split("/")[1]) + 1000
    with Daemon(config=f"max_threads = {threads}\nmax_images = 2") as daemon:
        process = spawn(build("activity"), "threads", 2000, "wait", held=True)
        samples = daemon.subscribe(IDENTITY | SAMPLES | DETAILS, pids=[process.pid])
        thread_stream, image_stream = (daemon.subscribe(flags, pids=[process.pid])
                                       for flags in (THREADS, TEAMS | IMAGES))
        process.release().read_line()
        seen = len(thread_stream.finish().of("thread_added", team=process.pid))
        assert seen < 2001 <= seen + thread_stream.dropped
        events = image_stream.finish().events
        after_exec = events[events.index(image_stream.of("team_exec")[-1]):]
        assert sum(event.event == "image_added" for event in after_exec) == 2
        assert image_stream.dropped >= 2
        # The C library has no image now, so the stacks that lead into it end before it.
        known = [range(event.info.text, event.info.text + event.info.text_size + 1)
                 for event in samples.finish().of("image_added")]
        assert any(detail.end for detail in samples.of("sample_detail"))
        assert all(any(address in image for image in known) for event in samples.of("samples")
                   for address in event.samples if address < KERNEL_ADDRESSES)
