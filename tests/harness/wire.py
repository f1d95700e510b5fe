"""Decodes a ring's bytes into the maps that the socket transport sends.

The offsets are written out here, not taken from the C headers, so that a slip there fails a test.
"""

import struct

TEAMS, THREADS, IMAGES, SAMPLES, SCHED, IO = 0x01, 0x02, 0x04, 0x08, 0x10, 0x20
DETAILS, OFFCPU, SNAPSHOTS = 0x100, 0x200, 0x400
IDENTITY = TEAMS | THREADS | IMAGES
HAIKU = 0x3f
ALL = HAIKU | DETAILS | OFFCPU | SNAPSHOTS

RUNNING, READY, SUSPENDED, WAITING, EXITING = 1, 2, 5, 6, 7
SNOOZE, SIGNAL = 2, 3
WAKER_INTERRUPT, WAKER_UNKNOWN = 0, -2**31
KERNEL_ADDRESSES = 0xffff << 48
RING_HEADER_SIZE = 16

USER_EVENT, BUFFER_END = 0, 1


class WireError(AssertionError):
    pass


class Event(dict):
    """A map whose keys also read as attributes: event.thread."""

    def __getattr__(self, key):
        try:
            return self[key]
        except KeyError:
            raise AttributeError(f"no {key} in {self}") from None


def _string(data):
    text, terminator, padding = data.partition(b"\0")
    if not terminator or any(padding):
        raise WireError(f"a string is not ended and padded with zeros: {data!r}")
    return text.decode(errors="replace")


class Layout:
    """`fields` are name@offset/code, with codes as in the struct module.

    After the first `size` bytes come the `strings`, or the addresses called `frames`.
    With `slack`, the payload is as long as Haiku makes it: that much more than the characters.
    """

    def __init__(self, name, flag, size, fields, strings="", frames=None, slack=None):
        self.name, self.flag, self.size = name, flag, size
        self.strings, self.frames, self.slack = strings.split(), frames, slack
        self.keys, self.texts = [], []
        values, used = "<", bytearray(size)
        for field in fields.split():
            key, place = field.split("@")
            offset, code = place.split("/")
            values += f"{int(offset) - struct.calcsize(values)}x{code}"
            used[int(offset):struct.calcsize(values)] = b"\xff" * struct.calcsize("<" + code)
            self.keys.append(key)
            if code.endswith("s") and key != "build_id":
                self.texts.append(key)
        self.values = struct.Struct(values)
        self.padding = int.from_bytes(bytes(byte ^ 0xff for byte in used), "little")

    def decode(self, cpu, payload):
        fixed, tail = payload[:self.size], payload[self.size:]
        if len(fixed) < self.size or (tail and not self.strings and not self.frames):
            raise WireError(f"{self.name} has {len(payload)} bytes, not {self.size}")
        if int.from_bytes(fixed, "little") & self.padding:
            raise WireError(f"padding in {self.name} is not zero: {fixed.hex()}")
        event = Event(event=self.name, cpu=cpu)
        event.update(zip(self.keys, self.values.unpack_from(fixed)))
        for key in self.texts:
            event[key] = _string(event[key])
        if self.frames:
            event[self.frames] = list(struct.unpack(f"<{len(tail) // 8}Q", tail))
        if self.strings:
            self._decode_strings(event, tail, len(payload))
        return event

    def _decode_strings(self, event, tail, payload_size):
        *texts, padding = tail.split(b"\0", len(self.strings))
        if len(texts) < len(self.strings) or any(padding):
            raise WireError(f"strings of {self.name} are not ended and padded with zeros: {tail!r}")
        if self.slack and payload_size != (self.slack + sum(map(len, texts)) + 3) // 4 * 4:
            raise WireError(f"{self.name} with {texts} has {payload_size} bytes")
        if event.get("args_offset", len(texts[0]) + 1) != len(texts[0]) + 1:
            raise WireError(f"args_offset does not follow the name: {event} {texts}")
        event.update(zip(self.strings, (text.decode(errors="replace") for text in texts)))


EVENTS = {
    2: Layout("team_added", TEAMS, 6, "team@0/i args_offset@4/H", "name args", slack=9),
    3: Layout("team_removed", TEAMS, 4, "team@0/i"),
    4: Layout("team_exec", TEAMS, 36, "team@0/i thread_name@4/32s", "args", slack=40),
    5: Layout("thread_added", THREADS, 40, "team@0/i thread@4/i name@8/32s"),
    6: Layout("thread_removed", THREADS, 8, "team@0/i thread@4/i"),
    7: Layout("image_added", IMAGES, 1112,
              "team@0/i id@8/i type@12/i sequence@16/i init_order@20/i init_routine@24/Q "
              "term_routine@32/Q device@40/i node@48/q name@56/1024s text@1080/Q data@1088/Q "
              "text_size@1096/i data_size@1100/i api_version@1104/i abi@1108/i"),
    8: Layout("image_removed", IMAGES, 8, "team@0/i image@4/i"),
    9: Layout("samples", SAMPLES, 8, "thread@0/i", frames="samples"),
    10: Layout("thread_scheduled", SCHED, 32,
               "time@0/q thread@8/i previous_thread@12/i previous_thread_state@16/H "
               "previous_thread_wait_object_type@18/H previous_thread_wait_object@24/Q"),
    11: Layout("thread_enqueued_in_run_queue", SCHED, 16, "time@0/q thread@8/i priority@12/B"),
    12: Layout("thread_removed_from_run_queue", SCHED, 16, "time@0/q thread@8/i"),
    13: Layout("wait_object_info", SCHED, 24, "type@0/I object@8/Q referenced_object@16/Q",
               "name", slack=32),
    14: Layout("io_scheduler_added", IO, 4, "scheduler@0/i", "name", slack=8),
    15: Layout("io_scheduler_removed", IO, 4, "scheduler@0/i"),
    16: Layout("io_request_scheduled", IO, 56,
               "time@0/q scheduler@8/i team@12/i thread@16/i request@24/Q offset@32/q length@40/Q "
               "write@48/? priority@49/B"),
    17: Layout("io_request_finished", IO, 40,
               "time@0/q scheduler@8/i request@16/Q status@24/i transferred@32/Q"),
    18: Layout("io_operation_started", IO, 56,
               "time@0/q scheduler@8/i request@16/Q operation@24/Q offset@32/q length@40/Q "
               "write@48/?"),
    19: Layout("io_operation_finished", IO, 48,
               "time@0/q scheduler@8/i request@16/Q operation@24/Q status@32/i transferred@40/Q"),
}

# The payloads of USER_EVENT, by their first four bytes. Offsets count from after those.
RECORDS = dict(enumerate([
    Layout("lost", DETAILS, 40,
           "flags@0/I time@4/q start_time@12/q end_time@20/q count@28/Q place@36/I"),
    Layout("progress", DETAILS, 8, "time@0/q"),
    Layout("cpu_number", DETAILS, 4, "number@0/I"),
    Layout("team_detail", DETAILS | TEAMS, 36,
           "team@0/i time@4/q start_time@12/q parent@20/i inner_pid@24/i uid@28/I flags@32/I",
           "cgroup"),
    Layout("team_moved", DETAILS | TEAMS, 12, "team@0/i time@4/q", "cgroup"),
    Layout("team_exit", DETAILS | TEAMS, 20, "team@0/i end_time@4/q exit_code@12/i signal@16/i"),
    Layout("thread_detail", DETAILS | THREADS, 36,
           "thread@0/i time@4/q start_time@12/q wait_object@20/Q state@28/H priority@30/H "
           "flags@32/I"),
    Layout("thread_renamed", DETAILS | THREADS, 44, "thread@0/i time@4/q name@12/32s"),
    Layout("thread_exit", DETAILS | THREADS, 12, "thread@0/i end_time@4/q"),
    Layout("image_detail", DETAILS | IMAGES, 68,
           "image@0/i time@4/q size@12/Q file_offset@20/Q file@28/I build_id_size@32/I "
           "build_id@36/32s"),
    Layout("kernel_symbol", DETAILS | IMAGES, 20, "size@0/I time@4/q address@12/Q", "name"),
    Layout("sample_detail", DETAILS | SAMPLES, 12, "kernel_frames@0/H end@2/H time@4/q"),
    Layout("waker", DETAILS | SCHED, 4, "waker@0/i"),
    Layout("supplied_switch", DETAILS | SCHED, 0, ""),
    Layout("wait_object_detail", DETAILS | SCHED, 20, "kind@0/I object@4/Q address@12/Q",
           "syscall name"),
    Layout("io_detail", DETAILS | IO, 20, "operation@0/H flags@2/H submit_time@4/q length@12/Q"),
    Layout("blocked_stack", OFFCPU, 16, "thread@0/i time@4/q kernel_frames@12/H end@14/H",
           frames="frames"),
    Layout("blocked_time", OFFCPU, 16, "thread@0/i duration_ns@4/q slot@12/H inferred@14/H"),
    Layout("thread_snapshot", SNAPSHOTS, 104,
           "thread@0/i time@4/q present@12/I state@16/B policy@17/B priority@18/B "
           "base_priority@19/B user_ns@20/Q system_ns@28/Q read_bytes@36/Q write_bytes@44/Q "
           "runnable_ns@52/Q voluntary_switches@60/Q involuntary_switches@68/Q "
           "dispatch_queue@76/Q max_priority@84/I cpu_usage@88/I run_mode@92/I "
           "suspend_count@96/I flags@100/I"),
    Layout("task_snapshot", SNAPSHOTS, 56,
           "team@0/i time@4/q present@12/I suspend_count@16/I terminated_user_ns@20/Q "
           "terminated_system_ns@28/Q pageins@36/Q resident_bytes@44/Q flags@52/I"),
], start=1))

FLAGS_OF_EVENT = {layout.name: layout.flag for layout in [*EVENTS.values(), *RECORDS.values()]}

# The fields that each bit of a snapshot's `present` stands for.
OPTIONAL_FIELDS = ["read_bytes write_bytes", "runnable_ns",
                   "voluntary_switches involuntary_switches", "max_priority", "cpu_usage",
                   "run_mode", "dispatch_queue", "suspend_count", "flags"]


def _reshape(event):
    """Gives an event the form that it has on the socket transport."""
    if event["event"] == "image_added":
        outer = Event({key: event.pop(key) for key in ("event", "cpu", "team")})
        return Event(outer, info=event)
    if "build_id" in event:
        event["build_id"] = event["build_id"][:event.pop("build_id_size")].hex()
    elif "present" in event:
        present = event.pop("present")
        for bit, keys in enumerate(OPTIONAL_FIELDS):
            for key in [] if present >> bit & 1 else keys.split():
                event.pop(key, None)
    return event


def ring_pieces(ring, start, size):
    """Copies the unread bytes of a mapped ring: one piece, or two where they wrap."""
    capacity = len(ring) - RING_HEADER_SIZE
    if start > capacity or size > capacity:
        raise WireError(f"start {start} and size {size} do not fit a ring of {capacity} bytes")
    spans = [(start, min(start + size, capacity)), (0, start + size - capacity)]
    return [ring[RING_HEADER_SIZE + low:RING_HEADER_SIZE + high]
            for low, high in spans if high > low]


def decode_piece(piece):
    at = 0
    while at < len(piece) and piece[at] != BUFFER_END:
        number, cpu, size = struct.unpack_from("<BBH", piece, at)
        payload = piece[at + 4:at + 4 + size]
        if size % 4 or len(payload) < size:
            raise WireError(f"event {number} at {at} of {len(piece)} bytes has size {size}")
        at += 4 + size
        layout = EVENTS.get(number)
        if number == USER_EVENT:
            layout, payload = RECORDS.get(int.from_bytes(payload[:4], "little")), payload[4:]
        if not layout:
            raise WireError(f"event {number} is unknown: {piece[at - size:at].hex()}")
        yield _reshape(layout.decode(cpu, payload))
