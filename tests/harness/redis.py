"""A redis-server of one's own, on a free loopback port."""

from harness.machine import need_tool, reserve_port
from harness.workloads import Process


class Redis(Process):
    def __init__(self, directory, *options, cpu=None):
        self.port = reserve_port()
        super().__init__(need_tool("redis-server"), "--bind", "127.0.0.1", "--port", self.port,
                         "--dir", directory, "--save", "", *options, cpu=cpu)
        while "Ready to accept connections" not in self.read_line():
            pass

    def command(self, *words):
        return Process(need_tool("redis-cli"), "-p", self.port, *words).finish()

    def benchmark(self, *options, cpu=None):
        """Starts redis-benchmark, and returns its Process."""
        return Process(need_tool("redis-benchmark"), "-p", self.port, "--csv", *options, cpu=cpu)
