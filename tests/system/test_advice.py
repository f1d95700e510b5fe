"""What a command advises can be done, and an option that it takes has an effect."""

from harness.kdebug import Trace
from harness.workloads import build


def test_debug_files_are_not_advised_where_none_can_be_matched(lone_profctl):
    trace = Trace({500: (50, "app")})
    trace.sample(500, 50)
    trace.user_stack(500, [0x1000])
    lone_profctl.run("import", trace.save(lone_profctl.directory / "trace"))
    text = " ".join(lone_profctl.run("report", "--view", "cpu").stdout.split())
    assert "Without a build id" in text and "symbolize" not in text


def test_a_dump_refuses_to_leave_out_short_waits(profctl):
    recording = profctl.record(build("activity"), "nap", 10)
    result = profctl.run("dump", recording, "--min", "1ms", "-o", "part.db", status=2)
    assert "keeps every wait" in result.stderr
