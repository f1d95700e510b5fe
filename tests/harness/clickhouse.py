"""ClickHouse servers, and a ZooKeeper for them, on loopback."""

import contextlib
import json
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from harness.machine import need_tool, reserve_port, wait_until
from harness.wire import Event

PASSWORD = "open sesame"
ZOOKEEPER_JAR = Path("/usr/share/java/zookeeper.jar")
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

USERS = f"""<yandex><profiles><default/></profiles><quotas><default/></quotas><users>
<default><password/><profile>default</profile><quota>default</quota>
    <networks><ip>127.0.0.1</ip></networks></default>
<guarded><password>{PASSWORD}</password><profile>default</profile><quota>default</quota>
    <networks><ip>127.0.0.1</ip></networks></guarded>
</users></yandex>"""


class Service:
    process = None

    def start(self):
        with open(self.directory / "log", "ab") as log:
            self.process = subprocess.Popen(self.command, cwd=self.directory, stdout=log,
                                            stderr=log, stdin=subprocess.DEVNULL)
        return self

    def wait(self):
        def listens():
            assert self.process.poll() is None, (self.directory / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0 and self.is_ready(probe)
        wait_until(listens, "a server to listen")
        return self

    def is_ready(self, probe):
        return True

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class ZooKeeper(Service):
    def __init__(self, directory):
        if not ZOOKEEPER_JAR.exists():
            pytest.skip("needs ZooKeeper: run `sudo make deps test`")
        self.directory, self.port = directory, reserve_port()
        directory.mkdir()
        (directory / "zoo.cfg").write_text(
            f"dataDir={directory}\nclientPort={self.port}\nclientPortAddress=127.0.0.1\n"
            "admin.enableServer=false\ntickTime=2000\nforceSync=no\npreAllocSize=1024\n")
        self.command = [need_tool("java"), "-XX:TieredStopAtLevel=1", "-cp", ZOOKEEPER_JAR,
                        "org.apache.zookeeper.server.ZooKeeperServerMain", "zoo.cfg"]

    def is_ready(self, probe):
        """It listens a while before it serves, which ClickHouse 18.16 does not survive."""
        with contextlib.suppress(OSError):
            probe.settimeout(1)
            probe.sendall(b"srvr")
            return b"Mode:" in probe.makefile("rb").read()


class Server(Service):
    """`settings` is more XML for its configuration."""

    def __init__(self, directory):
        self.directory, self.settings = directory, ""
        self.port, self.tcp_port, self.interserver_port = (reserve_port() for _ in range(3))
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [need_tool("clickhouse-server"), f"--config-file={directory}/config.xml"]
        directory.mkdir()
        (directory / "users.xml").write_text(USERS)

    def start(self):
        (self.directory / "config.xml").write_text(f"""<yandex>
            <logger><level>warning</level><console>1</console></logger>
            <listen_host>127.0.0.1</listen_host><http_port>{self.port}</http_port>
            <tcp_port>{self.tcp_port}</tcp_port><path>{self.directory}/</path>
            <interserver_http_host>127.0.0.1</interserver_http_host>
            <interserver_http_port>{self.interserver_port}</interserver_http_port>
            <mark_cache_size>5368709120</mark_cache_size><users_config>users.xml</users_config>
            <default_profile>default</default_profile>{self.settings}</yandex>""")
        return super().start()

    def run(self, statement):
        try:
            return DIRECT.open(f"{self.url}/?output_format_json_quote_64bit_integers=0",
                               statement.encode()).read().decode()
        except urllib.error.HTTPError as refusal:
            raise AssertionError(refusal.read().decode()) from None

    def query(self, select):
        text = self.run(f"{select} FORMAT JSONEachRow")
        return [json.loads(line, object_hook=Event) for line in text.splitlines()]

    def value(self, select):
        [row] = self.query(select)
        [value] = row.values()
        return value


class Cluster:
    """Two shards, in a cluster named `pair`."""

    def __init__(self, directory, with_zookeeper=False):
        self.servers = [Server(directory / f"shard{number}") for number in range(2)]
        self.keepers = [ZooKeeper(directory / "zookeeper")] if with_zookeeper else []
        shards = "".join("<shard><internal_replication>true</internal_replication><replica>"
                         f"<host>127.0.0.1</host><port>{server.tcp_port}</port>"
                         "</replica></shard>" for server in self.servers)
        for number, server in enumerate(self.servers):
            server.settings = f"<remote_servers><pair>{shards}</pair></remote_servers>" + "".join(
                f"<zookeeper><node><host>127.0.0.1</host><port>{keeper.port}</port></node>"
                "</zookeeper><distributed_ddl><path>/ddl</path></distributed_ddl>"
                f"<macros><shard>{number}</shard><replica>only</replica></macros>"
                for keeper in self.keepers)

    def start(self):
        first, second = self.servers
        for keeper in self.keepers:
            keeper.start().wait()
        first.start().wait()
        # 18.16 crashes on ON CLUSTER until its own thread has reached ZooKeeper and made the queue.
        wait_until(lambda: not self.keepers or first.query(
            "SELECT name FROM system.zookeeper WHERE path = '/' AND name = 'ddl'"), "the DDL queue")
        second.start().wait()
        return self

    def close(self):
        for service in self.servers + self.keepers:
            service.close()
