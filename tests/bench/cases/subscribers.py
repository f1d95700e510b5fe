"""Eight subscribers beside one, both transports, the library, latency, and an idle daemon."""

import contextlib
import os
import subprocess
import time

from bench.frame import SpoiledRun, cpu_ns, wait_measured
from harness import wire
from harness.daemon import Daemon
from harness.machine import BUILD, CPUS, ROOT, need_cpus, wait_until, wakeups
from harness.workloads import Process, build

ROUNDS = 300_000
IDLE_S = 5


def start_subscriber(daemon, pid):
    program = build("subscriber", f"-I{ROOT}/client/lib", f"-I{ROOT}/protocol", f"-L{BUILD}/lib",
                    f"-Wl,-rpath,{BUILD}/lib", "-lprofilerd")
    process = Process(program, pid, cpu=CPUS[0],
                      env={**os.environ, "PROFILERD_SOCKET": daemon.socket})
    process.read_line()
    return process


def start_workload(*steps):
    process = Process(build("activity"), "wait", *steps, cpu=CPUS[-1])
    process.read_line()
    return process


def over_rings(daemon, count, *steps):
    with contextlib.ExitStack() as stack:
        workload = stack.enter_context(start_workload(*steps))
        readers = [stack.enter_context(start_subscriber(daemon, workload.pid))
                   for _ in range(count)]
        before = cpu_ns(daemon.engine_pid)
        workload.send_line()
        used = wait_measured(workload.popen)
        figures = {"workload_ns": used["cpu_ns"] / used["switches"]}
        for reader in readers:
            events, dropped, median_us, slow_us = map(int, reader.read_line().split())
            if dropped:
                raise SpoiledRun(f"{dropped} events were dropped")
            figures.update(median_ms=median_us / 1000, slow_ms=slow_us / 1000,
                           reader_ns=wait_measured(reader.popen)["cpu_ns"] / events)
        return {**figures, "daemon_ns": (cpu_ns(daemon.engine_pid) - before) / used["switches"]}


def over_socket(daemon, *steps):
    with start_workload(*steps) as workload, daemon.connect() as connection:
        reply = connection.call("subscribe", flags=wire.TEAMS | wire.SCHED | wire.DETAILS,
                                pids=[workload.pid], transport="socket", buffer_size=1 << 28)
        connection.socket.setblocking(True)
        with Process("cat", stdin=connection.socket, stdout=subprocess.DEVNULL, cpu=CPUS[0]):
            before = cpu_ns(daemon.engine_pid)
            workload.send_line()
            switches = wait_measured(workload.popen)["switches"]
            if any(entry.dropped for entry in daemon.status().subscriptions):
                raise SpoiledRun("events were dropped")
            daemon.connect().call("stop", id=reply.id)
            wait_until(lambda: is_resting(daemon), "the stream to end")
        return {"daemon_ns": (cpu_ns(daemon.engine_pid) - before) / switches}


def is_resting(daemon):
    before = cpu_ns(daemon.engine_pid)
    time.sleep(0.05)
    return cpu_ns(daemon.engine_pid) == before


def run(bench):
    need_cpus(2)
    steps = ["ping_pong", ROUNDS]
    with Daemon(prefix=["taskset", "-c", str(CPUS[0])]) as daemon:
        results = bench.alternate(bare=lambda: over_rings(daemon, 0, *steps),
                                  one=lambda: over_rings(daemon, 1, *steps),
                                  eight=lambda: over_rings(daemon, 8, *steps),
                                  socket=lambda: over_socket(daemon, *steps),
                                  naps=lambda: over_rings(daemon, 1, "nap", 6000))
        one, eight = results["one"], results["eight"]
        bench.show("a switch of a ping-pong, unobserved", "ns", results["bare"]["workload_ns"])
        bench.compare("the same with 8 subscribers", "ns", eight["workload_ns"], one["workload_ns"],
                      beside="1", must=1.1, goal=1.0)
        bench.show("the daemon's CPU per switch, with 1 ring", "ns", one["daemon_ns"])
        bench.show("the same for each further ring", "ns",
                   (eight["daemon_ns"] - one["daemon_ns"]) / 7)
        bench.compare("the same on the socket transport", "ns", results["socket"]["daemon_ns"],
                      one["daemon_ns"], beside="a ring")
        bench.show("a libprofilerd client's CPU per event", "ns", one["reader_ns"])
        for name, load in (("naps", "light"), ("one", "full")):
            bench.show(f"from event to subscriber under {load} load, median", "ms",
                       results[name]["median_ms"])
            bench.show("the same, 99th percentile (limit 75, goal 55)", "ms",
                       results[name]["slow_ms"])

        # The bridge keeps files for a while after the last subscriber, and wakes to close them.
        daemon.end_clients()
        time.sleep(15)
        before = wakeups(daemon.pids)
        time.sleep(IDLE_S)
        print(f"  wake-ups of an idle daemon in {IDLE_S} s: {wakeups(daemon.pids) - before}")
