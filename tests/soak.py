"""Runs a daemon and a flight recorder under process churn, while subscribers come and go.

Fails if a stream breaks a promise, or if memory, descriptors or the recorder's file keep growing.
"""

import argparse
import contextlib
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from harness import wire
from harness.daemon import Daemon
from harness.profctl import Profctl
from harness.workloads import Process, build

# Each round runs a new file, so that nothing that is cached by file or image can stay.
CHURN = """while :; do
    cp "$1" "$2/program"
    "$2/program" fork threads 4 spin 3 load libm.so.6 nap 10 ping_pong 50 join exec /bin/true
    rm "$2/program"
    sleep 0.02
done"""
FILE_SIZE = "4M"
# A figure is flat if its peak in the last third is at most this far above that in the middle third.
SLACK = {"daemon KiB": 2048, "daemon descriptors": 32, "recorder KiB": 4096,
         "recorder descriptors": 32, "file KiB": 512}


def private_kib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])


def measure(daemon, recorder, directory):
    def total(pids, name):
        return {f"{name} KiB": sum(map(private_kib, pids)),
                f"{name} descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)}

    return {**total(daemon.pids, "daemon"), **total([recorder], "recorder"),
            "file KiB": sum(file.stat().st_size for file in directory.glob("flight.db*")) // 1024}


def come_and_go(daemon, pid, dice):
    streams = [daemon.subscribe(dice.getrandbits(11) & wire.ALL or wire.ALL, pids=[pid],
                                transport=dice.choice(["ring", "socket"]),
                                interval=dice.choice([300, 1000, 5000]),
                                buffer_size=dice.choice([1 << 16, 1 << 22]),
                                stalled=dice.random() < 0.3) for _ in range(dice.randint(1, 4))]
    time.sleep(dice.uniform(0.1, 2))
    for stream in streams:
        if dice.random() < 0.3:
            stream.abandon()
    daemon.end_clients(remaining=1)
    return len(streams)


def soak(minutes, directory, stack):
    daemon = stack.enter_context(Daemon())
    profctl = stack.enter_context(contextlib.closing(Profctl(directory, daemon)))
    churn = stack.enter_context(Process("sh", "-c", CHURN, "churn", build("activity"), directory))
    profctl.run("start", "-o", "flight.db", "--max-size", FILE_SIZE, "--pid", churn.pid)
    recorder = daemon.status().subscriptions[0].pid

    dice, readings, subscribers = random.Random(1), [], 0
    start = time.monotonic()
    shown = -1
    while (minute := (time.monotonic() - start) / 60) < minutes:
        subscribers += come_and_go(daemon, churn.pid, dice)
        readings.append(measure(daemon, recorder, directory))
        if int(minute) > shown:
            shown = int(minute)
            print(f"{shown:3} min, {subscribers} subscribers: {readings[-1]}", flush=True)
    profctl.run("stop")
    return readings


def main():
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("minutes", type=float)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        readings = soak(minutes, Path(directory), stack)

    third = len(readings) // 3
    grown = []
    for figure, slack in SLACK.items():
        middle, last = (max(reading[figure] for reading in part)
                        for part in (readings[third:2 * third], readings[2 * third:]))
        print(f"{figure}: at most {middle} in the middle third, {last} in the last")
        if last > middle + slack:
            grown.append(figure)
    return f"still growing: {', '.join(grown)}" if grown else 0


if __name__ == "__main__":
    sys.exit(main())
