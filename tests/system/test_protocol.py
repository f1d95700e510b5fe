"""The requests of the socket protocol, well-formed and not."""

import fcntl
import mmap
import os
import socket
import subprocess
import sys
import time

import msgpack
import pytest

from harness import wire
from harness.daemon import Daemon
from harness.machine import (BUILD, NOBODY, ROOT, acting_as, need_root, output_of,
                             peak_resident_bytes, wait_until)
from harness.wire import DETAILS, IDENTITY, IMAGES, SAMPLES, SCHED, TEAMS, THREADS
from harness.workloads import build

pytestmark = pytest.mark.sanitized


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


def test_the_reply_gives_the_defaults(daemon, sleeper):
    reply = daemon.subscribe(TEAMS, pids=[sleeper.pid]).reply
    assert reply.items() >= dict(
        version=1, flags=TEAMS, interval=1000, stack_depth=512, latency_ms=50, transport="ring",
        buffer_size=16 << 20, snapshot_interval_ms=1000, pid=os.getpid(), uid=0,
        scope=f"pid {sleeper.pid} and descendants").items()
    assert reply.cpus >= os.cpu_count() == reply.online_cpus


def test_values_out_of_range_are_clamped_and_unknown_keys_ignored(daemon, sleeper):
    reply = daemon.subscribe(TEAMS, pids=[sleeper.pid], interval=1, stack_depth=5000, latency_ms=0,
                             buffer_size=100_001, colour={"a": [1, 2]}).reply
    assert (reply.interval, reply.stack_depth, reply.latency_ms) == (10, 4096, 1)
    assert reply.buffer_size == 100_000


@pytest.mark.parametrize("fields, code, word", [
    (dict(flags=0), "bad_request", "flags"),
    (dict(flags=0x41), "bad_request", "flags"),
    (dict(flags="teams"), "bad_request", "flags"),
    (dict(flags=-1), "bad_request", "flags"),
    (dict(flags=1.0), "bad_request", "flags"),
    (dict(stack_depth=0), "bad_request", "stack_depth"),
    (dict(interval=2**40), "bad_request", "interval"),
    (dict(buffer_size=65535), "bad_request", "buffer_size"),
    (dict(buffer_size=2**30 + 1), "limit", "buffer_size"),
    (dict(transport="pigeon"), "bad_request", "pigeon"),
    (dict(transport=1), "bad_request", "transport"),
    (dict(pids=[]), "bad_request", "pids"),
    (dict(pids=7), "bad_request", "pids"),
    (dict(pids=["7"]), "bad_request", "pids"),
    (dict(pids=[0]), "not_found", "process 0"),
    (dict(pids=[2**31 - 1]), "not_found", "process 2147483647"),
    (dict(pids=[2**31 - 1] * 65537), "limit", "65536"),
    (dict(pids=[2**31 - 1], cgroup="/"), "bad_request", "not both"),
    (dict(cgroup="/no/such/profilerd-test"), "not_found", "profilerd-test"),
    (dict(cgroup=""), "bad_request", "cgroup"),
    (dict(name="n" * 256), "limit", "name"),
], ids=lambda value: str(value)[:30])
def test_a_bad_subscription_is_refused_and_the_connection_goes_on(daemon, fields, code, word):
    connection = daemon.connect()
    reply = connection.request("subscribe", **{"flags": TEAMS, **fields})
    assert (reply.ok, reply.get("code")) == (False, code)
    assert word in reply.error
    assert not connection.descriptors
    assert connection.call("status").subscriptions == []


@pytest.mark.parametrize("request_map, code", [
    ({}, "bad_request"), ({"op": 3}, "bad_request"), ({"op": "dance"}, "bad_request"),
    ({"op": "next_buffer", "bytes_read": 0}, "bad_request"), ({"op": "stop"}, "bad_request"),
    ({"op": "stop", "id": "1"}, "bad_request"), ({"op": "stop", "id": 2**50}, "not_found"),
    ({"op": "open_image"}, "bad_request"), ({"op": "open_image", "image": 2**31}, "not_found"),
    ({"op": "open_image", "file": 2**31}, "not_found"),
], ids=str)
def test_other_bad_requests_get_a_code_and_a_sentence(daemon, request_map, code):
    connection = daemon.connect()
    connection.socket.sendall(msgpack.packb(request_map))
    reply = connection.receive()
    assert (reply.ok, reply.code) == (False, code) and " " in reply.error
    connection.call("status")


@pytest.mark.parametrize("data, code", [
    (b"GET / HTTP/1.0\r\n\r\n", "bad_request"),
    (b"\xc1", "bad_request"),
    (b"\x93\x01\x02\x03", "bad_request"),
    (b"\xdd\xff\xff\xff\xff", "limit"),
    (b"\xdf\xff\xff\xff\xff", "limit"),
    (b"\x81\xa1a\xdb\x00\x10\x00\x00", "limit"),
    (b"\x81\xa1a" * 9 + b"\x01", "limit"),
], ids=["http", "reserved byte", "array", "huge array", "huge map", "1 MiB string", "depth 9"])
def test_bytes_that_are_no_request_end_only_their_own_connection(daemon, sleeper, data, code):
    bystander = daemon.subscribe(TEAMS, pids=[sleeper.pid])
    before = peak_resident_bytes(daemon.engine_pid)
    connection = daemon.connect()
    connection.socket.sendall(data)
    assert connection.receive().code == code
    assert connection.receive() is None
    assert peak_resident_bytes(daemon.engine_pid) < before + (16 << 20)
    sleeper.finish()
    assert bystander.finish().of("team_removed", team=sleeper.pid)


def test_a_request_at_the_limits_is_served(daemon, sleeper):
    deep = [[[[[[[0]]]]]]]
    padding = (1 << 20) - len(msgpack.packb({"op": "status", "deep": deep, "pad": ""})) - 4
    daemon.connect().call("status", deep=deep, pad="x" * padding)
    stream = daemon.subscribe(TEAMS, pids=[sleeper.pid] * 65536)
    assert stream.finish().of("team_added", team=sleeper.pid)


def test_requests_can_trickle_in_or_come_all_at_once(daemon):
    connection = daemon.connect()
    for byte in msgpack.packb({"op": "status"}):
        connection.socket.sendall(bytes([byte]))
        time.sleep(0.002)
    assert connection.receive().ok
    connection.socket.sendall(b"".join(msgpack.packb({"op": "stop", "id": 10**9 + n})
                                       for n in range(2000)))
    connection.socket.shutdown(socket.SHUT_WR)
    assert [reply.error.split()[-1] for reply in iter(connection.receive, None)] == [
        str(10**9 + n) for n in range(2000)]


def test_a_request_that_stays_unfinished_is_timed_out():
    with Daemon(config="request_timeout = 200ms") as daemon:
        silent, slow = daemon.connect(), daemon.connect()
        start = time.monotonic()
        slow.socket.sendall(b"\x81\xa2op")
        assert "within 0.2 s" in slow.receive().error and slow.receive() is None
        assert time.monotonic() - start >= 0.2
        silent.call("status")


def test_a_client_that_never_reads_is_not_read_from(daemon):
    connection = daemon.connect()
    connection.socket.settimeout(0.3)
    with pytest.raises(TimeoutError):
        for _ in range(10_000):
            connection.socket.sendall(msgpack.packb({"op": "status"}) * 1000)
    daemon.status()


def test_the_ring_cannot_be_written_or_resized(daemon, sleeper):
    stream = daemon.subscribe(TEAMS, pids=[sleeper.pid], buffer_size=1 << 16)
    ring = stream.ring_descriptor
    assert os.fstat(ring).st_size == 1 << 16
    for change in (lambda: os.pwrite(ring, b"x", 0), lambda: os.ftruncate(ring, 0),
                   lambda: os.ftruncate(ring, 1 << 20), lambda: mmap.mmap(ring, 4096),
                   lambda: fcntl.fcntl(ring, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)):
        with pytest.raises(PermissionError):
            change()


def test_a_batch_can_be_released_in_parts_but_not_beyond_its_size(daemon, sleeper):
    connection = daemon.connect()
    connection.call("subscribe", flags=TEAMS, pids=[sleeper.pid], latency_ms=1)
    first = connection.call("next_buffer", bytes_read=0)
    with mmap.mmap(connection.descriptors[0], 16, prot=mmap.PROT_READ) as header:
        assert header[:] == first.start.to_bytes(8, "little") + first.size.to_bytes(8, "little")
    for wrong in (first.size + 4, 3):
        assert connection.request("next_buffer", bytes_read=wrong).code == "bad_request"
    rest = connection.call("next_buffer", bytes_read=8)
    assert (rest.start, rest.size) == (first.start + 8, first.size - 8)


def test_a_batch_waits_for_its_latency_unless_the_ring_is_half_full(daemon, spawn):
    process = spawn(build("activity"), "wait", "nap", 1000, "wait")
    process.reach_wait()
    connection = daemon.connect()
    start = time.monotonic()
    connection.call("subscribe", flags=TEAMS, pids=[process.pid], latency_ms=300)
    assert connection.call("next_buffer", bytes_read=0).size
    assert time.monotonic() - start > 0.28

    connection = daemon.connect()
    connection.call("subscribe", flags=SCHED, pids=[process.pid], latency_ms=60000,
                    buffer_size=1 << 16)
    process.send_line()
    connection.socket.settimeout(30)
    assert connection.call("next_buffer", bytes_read=0).size > 32000


def test_another_request_first_flushes_the_waiting_batch(daemon, sleeper):
    connection = daemon.connect()
    own = connection.call("subscribe", flags=TEAMS, pids=[sleeper.pid], latency_ms=60000)
    connection.send("next_buffer", bytes_read=0)
    batch = connection.request("stop", id=own.id)
    assert batch.size and connection.receive() == {"ok": True}
    assert connection.call("next_buffer", bytes_read=batch.size).end is True
    assert connection.request("subscribe", flags=TEAMS).code == "busy"


def test_status_lists_subscriptions_until_they_stop_or_close(daemon, sleeper):
    named = daemon.subscribe(IDENTITY, pids=[sleeper.pid], name="night", label="a.db")
    other = daemon.subscribe(THREADS, pids=[sleeper.pid], transport="socket")
    refusal = daemon.connect().request("subscribe", flags=TEAMS, pids=[sleeper.pid], name="night")
    assert refusal.code == "busy" and "night" in refusal.error

    status = daemon.status()
    assert (status.version, status.pid) == (1, daemon.pid) and status.cpu_ns > 0
    first, second = status.subscriptions
    assert (first.id, first.flags, first.name, first.label) == (
        named.reply.id, IDENTITY, "night", "a.db")
    assert (first.events, first.dropped) == (len(named.finish().events), 0)
    assert [entry.id for entry in daemon.status().subscriptions] == [second.id]
    other.abandon()
    wait_until(lambda: not daemon.status().subscriptions)


def test_both_transports_carry_the_same_events(daemon, spawn):
    process = spawn(build("activity"), "rename", b"caf\xc3\xa9\xff", "fork", "nap", 50, "spin", 50,
                    held=True)
    flags = IDENTITY | SAMPLES | SCHED | DETAILS
    streams = [daemon.subscribe(flags, pids=[process.pid], transport=transport)
               for transport in ("ring", "socket")]
    process.finish()

    def from_exec_to_exit(stream):
        last = stream.wait_for("team_removed", team=process.pid)
        events = stream.finish().events
        # The two stop at different times, and the kernel's symbols can change in between.
        start, end = events.index(stream.of("team_exec")[0]), events.index(last)
        return [event for event in events[start:end]
                if event.event not in ("progress", "wait_object_info", "wait_object_detail")]

    from_ring, from_socket = map(from_exec_to_exit, streams)
    assert from_ring == from_socket and len(from_ring) > 200
    assert streams[1].of("thread_renamed", name="café\ufffd")


def test_a_quiet_stream_shows_progress_every_second(daemon, sleeper):
    stream = daemon.subscribe(TEAMS | DETAILS, pids=[sleeper.pid], latency_ms=60000)
    time.sleep(3.5)
    events = stream.finish().events
    # Two enclose the present state, one closes the stream, and a stalled daemon can miss one.
    assert len(stream.of("progress")) >= 5 and events[-1].event == "progress"


def test_long_arguments_are_cut_and_pass_through_the_smallest_ring(daemon, spawn):
    long_word = "0123456789" * 4000
    process = spawn("sh", "-c", 'for n in 1 2 3 4 5; do /bin/true "$W"; read line; done; exit 0',
                    env={**os.environ, "W": long_word}, held=True)
    stream = daemon.subscribe(TEAMS, pids=[process.pid], buffer_size=1 << 16, latency_ms=1)
    process.release()
    for done in range(1, 6):
        wait_until(lambda: len(stream.of("team_removed")) == done)
        process.send_line()
    process.finish()
    for event in stream.finish().of("team_exec", thread_name="true"):
        assert 32767 <= len(event.args) <= 32768 and f"/bin/true {long_word}".startswith(event.args)
    assert len(stream.of("team_exec", thread_name="true")) == 5


def open_image(connection, **fields):
    connection.call("open_image", **fields)
    return os.fdopen(connection.descriptors.pop(), "rb")


def test_an_image_is_lent_read_only_also_after_its_process_has_gone(daemon, spawn, tmp_path):
    program = tmp_path / "short-lived"
    program.write_bytes(contents := build("activity").read_bytes())
    program.chmod(0o755)
    process = spawn(program, "wait", held=True)
    stream = daemon.subscribe(IDENTITY | DETAILS, pids=[process.pid])
    process.release().read_line()
    (image, detail), = wait_until(lambda: [pair for pair in stream.with_details("image_added")
                                           if pair[0].info.name == str(program)])
    program.unlink()
    process.finish()
    stream.wait_for("team_removed")
    # The subscription ends but keeps its connection, as a recorder's does while it finishes.
    daemon.connect().call("stop", id=stream.reply.id)
    wait_until(lambda: stream.batches[-1].get("end"))
    for fields in (dict(image=image.info.id), dict(file=detail.file)):
        with open_image(daemon.connect(), **fields) as file:
            assert file.read() == contents
            assert fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def test_the_kernel_image_lends_a_sealed_symbol_list(daemon, sleeper):
    stream = daemon.subscribe(IMAGES, pids=[sleeper.pid])
    kernel = wait_until(lambda: [image.info for image in stream.of("image_added", team=0)
                                 if image.info.name == "[kernel]"])[0]
    with open_image(daemon.connect(), image=kernel.id) as file:
        assert b" schedule\n" in file.read()
        with pytest.raises(OSError):
            os.pwrite(file.fileno(), b"x", 0)


def test_a_connection_has_one_unread_descriptor_at_a_time(daemon, sleeper):
    stream = daemon.subscribe(IMAGES, pids=[sleeper.pid])
    image = stream.wait_for("image_added", team=sleeper.pid).info.id
    connection = daemon.connect()
    for _ in range(20):
        connection.send("open_image", image=image)
    one_reply = len(connection.socket.recv(4096, socket.MSG_PEEK))
    time.sleep(0.1)
    unread = fcntl.ioctl(connection.socket, 0x541B, bytes(4))  # FIONREAD
    assert int.from_bytes(unread, "little") == one_reply
    open_image(daemon.connect(), image=image).close()
    assert all(connection.receive().ok for _ in range(20)) and len(connection.descriptors) == 20


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    example = tmp_path_factory.mktemp("example") / "ring_client"
    output_of("gcc", "-Wall", "-Werror", ROOT / "examples/ring_client.c", f"-I{ROOT}/client/lib",
              f"-I{ROOT}/protocol", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lprofilerd",
              "-o", example)
    return example


def test_the_library_refuses_a_listener_that_is_not_roots(example, spawn, tmp_path, closing):
    need_root()
    impostor = closing(socket.socket(socket.AF_UNIX))
    impostor.bind(str(tmp_path / "s"))
    with acting_as(NOBODY):
        impostor.listen()
    client = spawn(example, os.getpid(), env={"PROFILERD_SOCKET": tmp_path / "s"},
                   stderr=subprocess.STDOUT)
    assert f"user {NOBODY}, not to root's" in client.finish(status=1)


def test_the_c_example_counts_samples_and_switches(daemon, spawn, example):
    process = spawn(build("activity"), "spin", 200, "nap", 150, held=True)
    client = spawn(example, process.pid, env={"PROFILERD_SOCKET": daemon.socket})
    assert client.read_line() == f"watching {process.pid}"
    start = time.monotonic()
    process.finish()
    life_ms = 1000 * (time.monotonic() - start)
    samples, switches, lost = (int(word) for word in client.finish().split() if word.isdigit())
    assert 150 < samples < 1.1 * life_ms and switches >= 100 and lost == 0


def test_the_python_example_prints_each_program(daemon, spawn):
    process = spawn("sh", "-c", "/bin/true one; /bin/true two; exit", held=True)
    client = spawn(sys.executable, ROOT / "examples/socket_client.py", process.pid,
                   env={"PROFILERD_SOCKET": daemon.socket})
    assert client.read_line() == f"watching {process.pid}"
    process.finish()
    programs = [line.split(" ", 1)[1] for line in client.finish().splitlines()]
    assert programs[1:] == ["'/bin/true one'", "'/bin/true two'"]


@pytest.mark.parametrize("flags", [1 << bit for bit in range(11) if wire.ALL >> bit & 1])
def test_each_flag_works_alone(daemon, spawn, flags):
    process = spawn(build("activity"), "fork", "spin", 20, "nap", 5, "sleep", 30, held=True)
    stream = daemon.subscribe(flags, pids=[process.pid], snapshot_interval_ms=10)
    process.finish()
    assert stream.finish().events or flags == wire.IO
