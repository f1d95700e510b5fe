"""`why` on a range that ends in the middle of a wait."""

from harness.workloads import build


def test_a_wait_that_ends_after_the_range_has_its_stack_and_its_cause(profctl):
    recording = profctl.record(build("activity"), "fork", "nap", 3000)
    [wait] = recording.query("""SELECT w.start_time - r.start_time AS start, waker_tid,
        w.end_time - w.start_time AS ns FROM waits w, recording r WHERE syscall = 'wait4'
        ORDER BY ns DESC LIMIT 1""")
    since, length = wait.start + wait.ns // 4, wait.ns // 2

    why = profctl.json("why", recording, "--since", f"{since}ns", "--until", f"{since + length}ns")
    share = why.shares[0]
    assert (share.total_ns, share.unfinished_ns) == (length, 0)
    assert ";fork_and_wait;" in share.stack
    assert [(cause.tid, cause.total_ns) for cause in share.causes] == [(wait.waker_tid, length)]


def test_a_wait_that_never_ends_is_said_to_outlast_the_recording(profctl, sleeper):
    recording = profctl.record(options=["--pid", sleeper.pid, "--duration", "300ms"])
    text = profctl.run("why", recording, "--until", "100ms").stdout
    assert "100% (100 ms) had not ended when the recording did" in text
