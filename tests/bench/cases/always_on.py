"""The always-on unit's defaults, on a machine that makes 10,000 context switches a second."""

import contextlib
import re
from pathlib import Path

from bench.frame import Series, SpoiledRun, cpu_ns, memory_bytes, run_measured
from harness.daemon import Daemon
from harness.machine import CPUS, ROOT
from harness.profctl import Profctl, Recording
from harness.workloads import build

SECONDS = 20
SETTLING_S = 5
HIGHEST_RATE = 15_000
CPU_LIMIT_PERCENT, MEMORY_LIMIT_MB = 0.5, 125


def unit_options():
    unit = (ROOT / "systemd/profilerd-recorder.service.in").read_text()
    return " ".join(re.findall(r'^Environment="\w+=(.*)"', unit, re.M)).split()


def machine_switches():
    return int(re.search(r"^ctxt (\d+)", Path("/proc/stat").read_text(), re.M)[1])


def run_workload():
    before = machine_switches()
    used = run_measured("taskset", "-c", CPUS[-1], build("steady"), SECONDS)
    rate = (machine_switches() - before) / SECONDS
    if rate > HIGHEST_RATE:
        raise SpoiledRun(f"other work made it {rate:,.0f} switches a second")
    return {"workload_ns": used["cpu_ns"], "rate": rate}


def run_recorded(profctl):
    profctl.run("start", "--name", "always", "--output", "always.db", *unit_options())
    try:
        # The symbols of what runs here are read once, not all day.
        run_measured(build("steady"), SETTLING_S)
        [subscription] = profctl.json("status").subscriptions
        parts = {"daemon": profctl.daemon.pids, "recorder": [subscription.pid]}
        before = {part: sum(map(cpu_ns, pids)) for part, pids in parts.items()}
        figures = run_workload()
        for part, pids in parts.items():
            figures[f"{part}_ns"] = sum(map(cpu_ns, pids)) - before[part]
            figures[f"{part}_mb"] = sum(map(memory_bytes, pids)) / 1e6
        if losses := Recording(profctl, "always").query("SELECT * FROM losses LIMIT 3"):
            raise SpoiledRun(f"events were lost: {losses}")
        return figures
    finally:
        profctl.run("stop")
        (profctl.directory / "always.db").unlink()


def run(bench):
    with Daemon() as daemon, contextlib.closing(Profctl(bench.directory, daemon)) as profctl:
        results = bench.alternate(bare=run_workload, recorded=lambda: run_recorded(profctl))
    recorded = results["recorded"]
    bench.show("switches on the machine", "a second", recorded["rate"])

    percent = 100 / (SECONDS * 1e9 * len(CPUS))
    costs = {"added to the workload": recorded["workload_ns"] - results["bare"]["workload_ns"],
             "the daemon": recorded["daemon_ns"], "the recorder": recorded["recorder_ns"]}
    for part, cost in costs.items():
        bench.show(f"CPU, {part}", "%", cost * percent)
    for part in ("daemon", "recorder"):
        bench.show(f"memory, the {part}", "MB", recorded[f"{part}_mb"])

    total = sum(costs.values(), Series([0] * bench.runs)) * percent
    bench.compare("all CPU, of the machine's", "%", total, Series([CPU_LIMIT_PERCENT] * bench.runs),
                  beside="allowed", must=1)
    bench.compare("all memory, rings included", "MB",
                  recorded["daemon_mb"] + recorded["recorder_mb"],
                  Series([MEMORY_LIMIT_MB] * bench.runs), beside="allowed", must=1)
