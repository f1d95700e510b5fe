"""1,000 hosts for an hour on two shards, and what a live pusher costs."""

import contextlib
import time

from bench.frame import Series, run_measured
from harness.clickhouse import Cluster
from harness.daemon import Daemon
from harness.machine import BUILD, cpu_ns
from harness.profctl import Profctl
from harness.workloads import SOURCES, Process, build

HOSTS, MINUTES = 1000, 60
STOCK = SOURCES / "stacks/stock_program.sh"
SETTLING_S, LIVE_S = 2, 10


def record_a_hosts_minute(profctl):
    """At 199 Hz these few seconds give the samples of a minute at 19 Hz with half a CPU busy."""
    script = f"for name in redis-server nginx python3 sqlite3; do {STOCK} $name; done"
    return profctl.record("sh", "-c", script, options=["-F", 199], witness=False)


def load(bench, profctl, cluster):
    recording, entry = record_a_hosts_minute(profctl), cluster.servers[0]
    for server in cluster.servers:
        profctl.run("push", "--to", server.url, "--cluster", "pair", "--patience", "1ms", recording,
                    status=None)
    took = run_measured(BUILD / "tests/bench/fleet_replay", entry.url, HOSTS, MINUTES, recording,
                        env=profctl.environment)
    [held] = entry.query("SELECT count() AS rows, sum(length(cpu.stack) + length(offcpu.stack)) "
                         "AS stacks FROM profilerd.profiles")
    stored = sum(server.value("SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND "
                              "table = 'profiles_local'") for server in cluster.servers)
    batches, seconds = HOSTS * MINUTES, took["wall_ns"] / 1e9
    print(f"  a host's minute: {held.rows / batches:.0f} rows, "
          f"with {held.stacks / batches:.0f} stacks\n"
          f"  taken, in combined inserts: {held.rows / seconds:,.0f} rows a second, "
          f"{batches / seconds:,.0f} host-minutes a second\n"
          f"  on disk: {stored / batches * 1440 / 1e6:.1f} MB per host and day", flush=True)
    return recording


def live_cost(profctl, url, *workload):
    with Process(*workload) as busy:
        pusher = profctl.spawn("push", "--to", url, "--pid", busy.pid, "-F", 19, "--every", "10s",
                               "--spool", profctl.directory / "spool")
        time.sleep(SETTLING_S)
        before = cpu_ns(pusher.pid)
        time.sleep(LIVE_S)
        used = cpu_ns(pusher.pid) - before
        pusher.popen.terminate()
        pusher.finish()
    return Series([used / LIVE_S / 1e7])


def run(bench):
    with Daemon() as daemon, contextlib.closing(Cluster(bench.directory)) as cluster:
        profctl = Profctl(bench.directory, daemon)
        profctl.environment["no_proxy"] = "*"
        url = cluster.start().servers[0].url
        recording = load(bench, profctl, cluster)
        fleet = [profctl.program, "fleet", "--from", url]
        results = bench.alternate(
            flame=lambda: run_measured(*fleet, "--format", "html", env=profctl.environment),
            overview=lambda: run_measured(*fleet, env=profctl.environment),
            push=lambda: run_measured(profctl.program, "push", "--to", url, recording,
                                      env=profctl.environment))
        bench.show("the fleet's flame graph (limit 2)", "s", results["flame"]["wall_ns"] / 1e9)
        bench.show("the fleet's overview", "s", results["overview"]["wall_ns"] / 1e9)
        bench.show("profctl push of one file", "ms", results["push"]["wall_ns"] / 1e6)
        bench.show("a live pusher's CPU, at 10,000 switches a second (limit 0.1)", "%",
                   live_cost(profctl, url, build("steady"), 60))
        bench.show("the same while its processes sleep", "%", live_cost(profctl, url, "sleep", 60))
