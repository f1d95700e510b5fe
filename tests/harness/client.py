"""A client of the socket protocol, for both transports. It shares no code with libprofilerd."""

import contextlib
import mmap
import os
import socket
import threading
import time

import msgpack

from harness import wire
from harness.machine import PATIENCE_S, wait_until
from harness.promises import check_stream
from harness.wire import Event

# Events that the kernel had made but the daemon not yet handled can predate a subscription.
EARLIEST_EVENT_NS = 10 * 10**9


class Connection:
    def __init__(self, path):
        """`path` can also be a socket that is connected."""
        self.path = self.socket = path
        if not isinstance(path, socket.socket):
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(str(path))
        self.socket.settimeout(PATIENCE_S)
        self.descriptors = []  # received and not yet taken
        self._unpacker = msgpack.Unpacker(object_hook=Event)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.socket.close()
        while self.descriptors:
            os.close(self.descriptors.pop())

    def send(self, op, **fields):
        self.socket.sendall(msgpack.packb({"op": op, **fields}))

    def receive(self):
        """Returns the next map, or None once the daemon has closed the connection."""
        while (message := next(self._unpacker, None)) is None:
            try:
                data, descriptors, _, _ = socket.recv_fds(self.socket, 1 << 18, 4)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self.descriptors += descriptors
            self._unpacker.feed(data)
        return message

    def request(self, op, **fields):
        # A daemon that turns a connection away says why, and hangs up.
        with contextlib.suppress(BrokenPipeError):
            self.send(op, **fields)
        return self.receive()

    def call(self, op, **fields):
        """Makes a request that must succeed."""
        reply = self.request(op, **fields)
        if not reply or reply.ok is not True:
            raise AssertionError(f"{op} {fields} got {reply}")
        return reply


class Stream:
    """A subscription, read on a thread of its own. A `stalled` one reads nothing until resume()."""

    def __init__(self, connection, flags, stalled=False, **fields):
        self.connection, self.flags = connection, flags
        self.transport = fields.get("transport", "ring")
        self.start_time = time.monotonic_ns()
        self.reply = connection.call("subscribe", flags=flags, **fields)
        self.batches = []  # the replies to next_buffer
        self.finished = False
        self._events, self._pieces, self._failure = [], [], None
        if self.transport == "ring":
            self.ring_descriptor = connection.descriptors[0]
            self.ring = mmap.mmap(self.ring_descriptor, self.reply.buffer_size,
                                  prot=mmap.PROT_READ)
        self._may_read = threading.Event()
        if not stalled:
            self.resume()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def stall(self):
        self._may_read.clear()

    def resume(self):
        self._may_read.set()

    def _read(self):
        try:
            # A stream can be silent for as long as it likes; finish() sets the limit.
            self.connection.socket.settimeout(None)
            read_some = self._read_batch if self.transport == "ring" else self._read_event
            while self._may_read.wait() and read_some():
                pass
        except Exception as failure:
            self._failure = failure

    def _read_batch(self):
        """Only copies, to keep up with a fast stream. `events` decodes."""
        batch = self.connection.call("next_buffer",
                                     bytes_read=self.batches[-1].size if self.batches else 0)
        self._pieces += wire.ring_pieces(self.ring, batch.start, batch.size)
        self.batches.append(batch)
        return not batch.get("end")

    def _read_event(self):
        event = self.connection.receive()
        if event is None:
            raise ConnectionError("the daemon closed the stream without an end")
        if event.event != "end":
            self._events.append(event)
        return event.event != "end"

    @property
    def events(self):
        """Every event so far."""
        if self._failure:
            raise self._failure
        while self._pieces:
            self._events += wire.decode_piece(self._pieces.pop(0))
        return self._events

    @property
    def dropped(self):
        if self.transport == "socket":
            return sum(event.count for event in self.of("lost"))
        return sum(batch.dropped for batch in self.batches)

    def of(self, event_name, /, **fields):
        """The events of one name whose fields have these values."""
        return [event for event in self.events
                if event["event"] == event_name and fields.items() <= event.items()]

    def with_details(self, event_name, /, **fields):
        """The same, each with the record that precedes it."""
        return [(event, detail) for detail, event in zip(self.events, self.events[1:])
                if event["event"] == event_name and fields.items() <= event.items()]

    def wait_for(self, event_name, /, **fields):
        return wait_until(lambda: self.of(event_name, **fields), f"{event_name} {fields}")[0]

    def wait_for_end(self):
        self.resume()
        self._reader.join(PATIENCE_S)
        if self._reader.is_alive():
            raise TimeoutError("the stream did not end")

    def finish(self):
        """Stops the subscription, reads it to its end and checks its promises. Returns self."""
        if self.finished:
            return self
        self.finished = True
        with Connection(self.connection.path) as other:
            other.request("stop", id=self.reply.id)
        self.wait_for_end()
        self.connection.close()
        check_stream(self.events, self.flags, self.reply.cpus, self.transport,
                     (self.start_time - EARLIEST_EVENT_NS, time.monotonic_ns()), self.dropped)
        return self

    def abandon(self):
        """Hangs up without a stop, as a client that dies does."""
        self.finished = True
        self.connection.socket.shutdown(socket.SHUT_RDWR)
        self.resume()
        self._reader.join(PATIENCE_S)
        self.connection.close()
