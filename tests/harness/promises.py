"""Checks a stream against the promises of docs/protocol.md. It knows nothing of the daemon."""

from collections import defaultdict

from harness import wire
from harness.wire import DETAILS, IMAGES, TEAMS, THREADS

# What a reader of the scheduling events knows of a thread.
UNKNOWN, ON_CPU, LEAVING, QUEUED, BLOCKED = "unknown", "running", "leaving", "queued", "waiting"

# A record, and the events that may come next.
PRECEDES = {
    "team_detail": ("team_added", "team_exec"),
    "team_exit": ("team_removed",),
    "thread_detail": ("thread_added",),
    "thread_exit": ("thread_removed",),
    "image_detail": ("image_added",),
    "sample_detail": ("samples",),
    "waker": ("thread_enqueued_in_run_queue",),
    "supplied_switch": ("thread_scheduled",),
    "io_detail": ("io_request_scheduled",),
}
ALWAYS_PRECEDED_BY = {event: record for record, events in PRECEDES.items() for event in events
                      if record not in ("waker", "supplied_switch")}
KEYS = ("request", "operation", "object", "referenced_object", "previous_thread_wait_object",
        "wait_object")
NEVER_PRESENT_STATE = ("samples", "team_exec", "io_request_scheduled", "io_request_finished")
STACK_WHOLE = 0


class BrokenPromise(AssertionError):
    pass


def require(condition, promise):
    if not condition:
        raise BrokenPromise(promise)


def is_idle(thread):
    return thread < 0 and thread % 2 == 1


def covers(image, address):
    return image[0] <= address < image[1]


class Checker:
    """Follows one stream. A method called on_NAME checks the event NAME."""

    def __init__(self, flags, cpus, transport, times, lossy):
        self.flags, self.cpus, self.transport, self.lossy = flags, cpus, transport, lossy
        self.time, self.latest_time = times
        self.previous = None
        self.progress_count = 0
        self.teams = set()
        self.team_of = {}
        self.threads_of = defaultdict(set)
        self.images = defaultdict(dict)  # team -> id -> (start, end)
        self.strays = defaultdict(set)  # team -> sampled addresses that lay in no image
        self.states = {}
        self.on_cpu = {}
        self.leaving = None  # enqueued while running: its switch-out must come next
        self.wait_objects = set()
        self.devices = set()
        self.requests = set()

    def has(self, flags):
        return self.flags & flags == flags

    def feed(self, event):
        name = event["event"]
        self.check_wanted(name)
        if "cpu" in event:
            require(event["cpu"] < self.cpus, "the CPU exists")
        if "time" in event:
            require(event["time"] >= self.time, "times never decrease")
            require(event["time"] <= self.latest_time, "times are CLOCK_MONOTONIC nanoseconds")
            self.time = event["time"]
        for key in KEYS:
            require(event.get(key, 0) < wire.KERNEL_ADDRESSES, "keys are never kernel addresses")
        if name == "cpu_number":
            return
        if self.flags & DETAILS:
            self.check_records(name)
        if handler := getattr(self, "on_" + name, None):
            handler(event)
        self.previous = event

    def check_wanted(self, name):
        require(name in wire.FLAGS_OF_EVENT, "the event is a known one")
        require(self.has(wire.FLAGS_OF_EVENT[name]) or (name, self.transport) == ("lost", "socket"),
                "only events that were asked for are sent")

    def check_records(self, name):
        before = self.previous["event"] if self.previous else None
        require(before or name == "progress", "a progress record opens the stream")
        require(name in PRECEDES.get(before, (name,)), "a record comes just before its event")
        require(before == ALWAYS_PRECEDED_BY.get(name, before), "an event has its detail record")
        require(self.progress_count > 1 or name not in NEVER_PRESENT_STATE,
                "the present state comes first")

    def on_progress(self, event):
        self.progress_count += 1

    # Teams, threads and images

    def need_team(self, team):
        require(team in self.teams or not self.has(TEAMS), "a team is announced first")

    def need_thread(self, thread):
        require(thread != 0, "no thread has id 0")
        require(thread in self.team_of or not self.has(THREADS), "a thread is announced first")

    def names_team(self, event):
        self.need_team(event["team"])

    def names_thread(self, event):
        self.need_thread(event["thread"])

    on_team_moved = on_task_snapshot = names_team
    on_thread_renamed = on_thread_snapshot = on_blocked_stack = on_blocked_time = names_thread

    def on_team_added(self, event):
        require(event["team"] >= 0, "team ids are pids")
        require(event["team"] not in self.teams, "a living team is announced once")
        self.teams.add(event["team"])

    def on_team_exec(self, event):
        self.need_team(event["team"])
        self.images.pop(event["team"], None)
        self.strays.pop(event["team"], None)

    def on_team_removed(self, event):
        self.on_team_exec(event)
        require(not self.threads_of[event["team"]], "a team is removed after its threads")
        self.teams.remove(event["team"])

    def on_thread_added(self, event):
        team, thread = event["team"], event["thread"]
        self.need_team(team)
        require(thread not in self.team_of, "a living thread is announced once")
        require(thread != 0 and (thread < 0) == (team == 0), "stand-ins alone are in team 0")
        require(thread > 0 or is_idle(thread) == event["name"].startswith("idle thread "),
                "idle stand-ins are called `idle thread N`")
        self.team_of[thread] = team
        self.threads_of[team].add(thread)
        if self.has(DETAILS):
            require(self.previous["thread"] == thread, "a record describes its event")
            if self.previous["state"] in (wire.WAITING, wire.SUSPENDED):
                self.states[thread] = BLOCKED

    def on_thread_removed(self, event):
        thread = event["thread"]
        self.need_thread(thread)
        require(self.team_of.pop(thread) == event["team"], "a thread stays in its team")
        self.threads_of[event["team"]].remove(thread)
        require(self.states.pop(thread, UNKNOWN) not in (ON_CPU, LEAVING),
                "a thread is removed after its last switch")

    def on_image_added(self, event):
        team, info = event["team"], event["info"]
        self.need_team(team)
        size = self.previous["size"] if self.has(DETAILS) else info["text_size"]
        span = (info["text"], info["text"] + size)
        require(team == 0 or info["text"] < wire.KERNEL_ADDRESSES, "kernel images are team 0's")
        require(info["id"] not in self.images[team], "a mapped image is announced once")
        # Without team events, a reader is not told of the exec that discards images.
        if team and self.has(TEAMS):
            require(not any(span[0] < end and start < span[1]
                            for start, end in self.images[team].values()),
                    "an image is removed before anything is mapped over it")
            require(not any(covers(span, address) for address in self.strays[team]),
                    "an image is announced before a sample in it")
        self.images[team][info["id"]] = span

    def on_image_removed(self, event):
        require(self.images[event["team"]].pop(event["image"], None),
                "an image is announced first")

    def on_samples(self, event):
        thread, frames = event["thread"], event["samples"]
        self.need_thread(thread)
        require(not is_idle(thread), "idle CPUs yield no samples")
        whole = False
        if self.has(DETAILS):
            require(self.previous["kernel_frames"] <= len(frames), "a record describes its event")
            whole = self.previous["end"] == STACK_WHOLE
        if not self.has(TEAMS | THREADS | IMAGES):
            return
        team = self.team_of[thread]
        user_frames = [address for address in frames if address < wire.KERNEL_ADDRESSES]
        for address in {*user_frames[:1], *(address - 1 for address in user_frames[1:])}:
            if not any(covers(image, address) for image in self.images[team].values()):
                require(not whole, "an image is announced before a sample in it")
                self.strays[team].add(address)

    # Scheduling

    def on_waker(self, event):
        if event["waker"] not in (wire.WAKER_INTERRUPT, wire.WAKER_UNKNOWN):
            self.need_thread(event["waker"])

    def on_wait_object_info(self, event):
        self.wait_objects.add((event["type"], event["object"]))

    def on_thread_enqueued_in_run_queue(self, event):
        thread, priority = event["thread"], event["priority"]
        self.need_thread(thread)
        require(priority <= 120 and (priority == 0) == is_idle(thread),
                "priorities are on Haiku's scale")
        require(self.leaving is None, "a preempted thread is enqueued just before its switch-out")
        state = self.states.get(thread, UNKNOWN)
        require(state != QUEUED, "exactly one enqueue ends each wait")
        if state == ON_CPU:
            require(self.previous["event"] != "waker", "only a wait is ended by a waker")
            self.leaving = thread
        self.states[thread] = LEAVING if state == ON_CPU else QUEUED

    def on_thread_removed_from_run_queue(self, event):
        self.need_thread(event["thread"])
        require(self.states.get(event["thread"], UNKNOWN) in (QUEUED, UNKNOWN),
                "only a queued thread is removed from the run queue")
        self.states[event["thread"]] = BLOCKED

    def on_thread_scheduled(self, event):
        cpu, thread, previous = event["cpu"], event["thread"], event["previous_thread"]
        self.need_thread(thread)
        self.need_thread(previous)
        require(thread > 0 or (-thread - 1) // 2 % 256 == cpu, "a stand-in keeps to its CPU")
        require(cpu in self.on_cpu or thread == previous, "the present state comes first")
        require(self.on_cpu.get(cpu, previous) == previous,
                "the thread that leaves a CPU is the one last seen to take it")
        if thread != previous:
            require(self.progress_count > 1 or not self.has(DETAILS),
                    "the present state comes first")
            self.switch_out(event)
        if thread != self.on_cpu.get(cpu):
            state = self.states.get(thread, UNKNOWN)
            require(state not in (ON_CPU, LEAVING), "a thread runs on one CPU at a time")
            require(state != BLOCKED, "exactly one enqueue ends each wait")
        self.leaving = None
        self.states[thread] = ON_CPU
        self.on_cpu[cpu] = thread

    def switch_out(self, event):
        thread, state = event["previous_thread"], event["previous_thread_state"]
        require(state in (wire.READY, wire.SUSPENDED, wire.WAITING, wire.EXITING),
                "a thread leaves a CPU in one of Haiku's states")
        require(self.leaving == (thread if state == wire.READY else None),
                "a preempted thread is enqueued just before its switch-out")
        key = (event["previous_thread_wait_object_type"], event["previous_thread_wait_object"])
        if state == wire.WAITING and key[0] not in (wire.SNOOZE, wire.SIGNAL):
            require(key in self.wait_objects, "a wait object is described before its first use")
        # Without thread events, the id of a thread that exits can come back unannounced.
        self.states[thread] = {wire.READY: QUEUED, wire.EXITING: UNKNOWN}.get(state, BLOCKED)

    # IO

    def on_io_scheduler_added(self, event):
        require(event["scheduler"] not in self.devices, "a device is announced once")
        self.devices.add(event["scheduler"])

    def need_device(self, event):
        require(event["scheduler"] in self.devices, "a device is announced before its requests")

    def on_io_scheduler_removed(self, event):
        self.need_device(event)
        self.devices.remove(event["scheduler"])

    def on_io_request_scheduled(self, event):
        self.need_device(event)
        self.need_team(event["team"])
        self.need_thread(event["thread"])
        require(event["request"] not in self.requests or self.lossy,
                "unfinished requests have different keys")
        self.requests.add(event["request"])

    def on_io_operation_started(self, event):
        self.need_device(event)
        require(event["request"] in self.requests or self.lossy,
                "a request is scheduled before the rest of its events")

    on_io_operation_finished = on_io_operation_started

    def on_io_request_finished(self, event):
        self.on_io_operation_started(event)
        self.requests.discard(event["request"])


def _context(events, index):
    """The events just before a broken promise, and the last that named the same threads."""
    def threads(event):
        return {event.get(key) for key in ("thread", "previous_thread", "waker")} - {None}

    named = threads(events[index])
    related = [at for at in range(index) if named & threads(events[at])][-6:]
    shown = sorted({*related, *range(max(index - 4, 0), index + 1)})
    return "\n".join(f"  {at}: {str(events[at])[:400]}" for at in shown)


def check_stream(events, flags, cpus, transport="ring", times=(0, 2**63), dropped=None):
    """Raises BrokenPromise, or returns the checker with what a reader knows at the end.

    `times` bound the stream; `dropped` is its replies' sum.
    """
    lost = sum(event["count"] for event in events if event["event"] == "lost")
    checker = Checker(flags, cpus, transport, times, lossy=bool(lost or dropped))
    for index, event in enumerate(events):
        try:
            checker.feed(event)
        except BrokenPromise as broken:
            raise BrokenPromise(f"broken promise: {broken} (flags {flags:#x})\n"
                                + _context(events, index)) from None
    if flags & DETAILS and dropped is not None:
        require(lost == dropped,
                f"no event disappears uncounted: {dropped} were dropped, and {lost} marked as lost")
    return checker
