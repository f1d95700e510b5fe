"""How many events the daemon carries, from a recorded schedule copied to many CPUs."""

from harness.daemon import Daemon
from harness.machine import BUILD, CPUS, need_tool, output_of
from harness.profctl import Profctl

# The values of enum task_state.
RUNNABLE, SLEEPING, WOKEN = 1, 2, 8

SCHEDULE = f"""
    SELECT time, cpu, previous_tid AS task, tid AS other,
        iif(previous_state = 2, {RUNNABLE}, {SLEEPING}) AS state FROM switches
    UNION ALL SELECT time, cpu, tid, ifnull(waker_tid, 0), {WOKEN} FROM wakeups
    ORDER BY time LIMIT 200000"""


def record_schedule(directory):
    with Daemon() as daemon:
        rows = Profctl(directory, daemon).record(
            "taskset", "-c", ",".join(map(str, CPUS[:2])), need_tool("hackbench"), "--pipe",
            "--groups", 2, "--fds", 4, "--loops", 20000, options=["--flags", "sched"],
            witness=False).query(SCHEDULE)
    numbers = {}

    def number(tid):
        return numbers.setdefault(tid, len(numbers) + 1) if tid > 0 else 0

    return "".join(f"{row.time - rows[0].time} {CPUS.index(row.cpu)} {number(row.task)} "
                   f"{number(row.other)} {row.state}\n" for row in rows if row.cpu in CPUS[:2])


def replay(schedule, cpus):
    _, events, cpu_ns = map(int, output_of(BUILD / "tests/bench/many_cpus", cpus, 2,
                                           input=schedule).split())
    return {"rate": events / cpu_ns * 1e3}


def run(bench):
    schedule = record_schedule(bench.directory)
    results = bench.alternate(**{str(cpus): lambda cpus=cpus: replay(schedule, cpus)
                                 for cpus in (2, 64, 256)})
    for cpus, figures in results.items():
        bench.show(f"{cpus} CPUs (goal 10)", "million events a second", figures["rate"])
