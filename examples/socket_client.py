#!/usr/bin/python3
"""Prints each program that a process and its descendants execute, until the process exits.

    sudo ./socket_client.py PID

All that it needs is a Unix socket and MessagePack (Debian's python3-msgpack).
"""

import os
import socket
import sys
from collections.abc import Iterator
from typing import Any

import msgpack

TEAM_EVENTS = 0x01


def subscribe(**request: object) -> Iterator[dict[str, Any]]:
    """Yields the reply, and then the events."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ.get("PROFILERD_SOCKET", "/run/profilerd/profilerd.sock"))
        connection.sendall(msgpack.packb(dict(request, op="subscribe", transport="socket")))
        yield from msgpack.Unpacker(connection.makefile("rb", buffering=0))


def main(pid: int) -> None:
    messages = subscribe(flags=TEAM_EVENTS, pids=[pid])
    reply = next(messages)
    if not reply["ok"]:
        sys.exit(reply["error"])
    print("watching", pid, flush=True)

    for event in messages:
        match event["event"]:
            case "team_exec":
                # A process chooses its arguments; repr() keeps them harmless on a terminal.
                print(event["team"], repr(event["args"]), flush=True)
            case "lost":
                print(event["count"], "events lost", file=sys.stderr)
            case "team_removed" if event["team"] == pid:
                return
            case "end":
                return
    sys.exit("the daemon closed the connection")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].isdigit():
        sys.exit(f"usage: {sys.argv[0]} PID")
    main(int(sys.argv[1]))
