"""Questions about the stacks of a recording, which are given as a Counter of tuples of frames."""

import re
from collections import Counter

from harness.machine import wait_until

SAMPLES_ONLY = ["--flags", "samples"]
TRUNCATED = "[truncated]"


def user_stacks(recording, where="1"):
    """Outermost frame first, without kernel frames. A sample with no user frame is left out."""
    stacks = Counter()
    rows = recording.query(f"SELECT stack, count(*) AS n FROM samples WHERE {where} GROUP BY 1")
    for row in rows:
        frames = row.stack.split(";") if row.stack else []
        stacks[tuple(frame for frame in frames if not frame.endswith("_[k]"))] += row.n
    del stacks[()]
    return stacks


def sample(profctl, *command, **options):
    return user_stacks(profctl.record(*command, options=SAMPLES_ONLY, witness=False, **options))


def sample_in_steps(profctl, command, *functions):
    """The command prints a line and reads one after each function, and goes on once it is named.

    That keeps its files in place, however long the daemon and the recorder take to read them.
    """
    recorder = profctl.spawn("record", "-o", "steps.db", *SAMPLES_ONLY, "--", *command)
    recording = profctl.open("steps.db")
    for function in functions:
        recorder.read_line()
        wait_for_function(recording, function)
        recorder.send_line()
    recorder.finish()
    return user_stacks(recording)


def wait_for_function(recording, pattern):
    wait_until(lambda: holding(user_stacks(recording), f";(?:{pattern})(;|$)"), pattern)


def holding(stacks, pattern):
    """The stacks in whose folded text a regular expression is found."""
    return Counter({stack: count for stack, count in stacks.items()
                    if re.search(pattern, ";".join(stack))})


def describe(stacks):
    return "".join(f"\n{count} {';'.join(stack)}" for stack, count in stacks.most_common(10))


def assert_whole(stacks, share=1.0, at_least=50):
    broken = Counter({stack: count for stack, count in stacks.items() if stack[0] == TRUNCATED})
    assert stacks.total() >= at_least, describe(stacks)
    assert broken.total() <= (1 - share) * stacks.total(), describe(broken)


def assert_callers(stacks, function, pattern, at_least=30):
    """Wherever `function` occurs, the folded text before it must match `pattern` in full."""
    callers = Counter()
    for stack, count in stacks.items():
        if function in stack:
            callers[stack[:stack.index(function)]] += count
    assert callers.total() >= at_least, describe(stacks)
    wrong = callers - holding(callers, f"^(?:{pattern})$")
    # One sample can meet the kernel halfway through changing the registers, and then names nobody.
    wrong -= Counter([(TRUNCATED,)])
    assert not wrong, describe(wrong)
