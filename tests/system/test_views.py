"""Seeded property tests of the daemon's views, on the random kernel of tests/unit/simulator.c."""

import os
import random
from collections import Counter

import pytest

from harness import wire
from harness.machine import SANITIZED_BUILD, output_of
from harness.promises import BLOCKED, ON_CPU, QUEUED, UNKNOWN, check_stream
from harness.wire import ALL, DETAILS, HAIKU, IDENTITY, OFFCPU, SCHED

SIMULATOR = SANITIZED_BUILD / "tests/unit/simulator"
SEED = int(os.environ.get("TEST_SEED", "1"))
ROUNDS = int(os.environ.get("TEST_ROUNDS", "1"))
SCOPES = ["system", "pids", "cgroup", "user"]
CPUS = 3
NO_SLOT = 0xffff


class Simulation:
    """Both streams have kept the promises. `checkers` hold what each reader knew at the end."""

    def __init__(self, directory, seed, flags, scope):
        if not SIMULATOR.exists():
            pytest.skip("needs the programs that `make test` builds")
        lines = [line.split() for line in output_of(SIMULATOR, seed, flags, scope,
                                                    directory).splitlines()]
        self.dropped = [int(words[1]) for words in lines if words[0] == "dropped"]
        self.teams = {int(words[1]): dict(user=words[2] == "1", cgroup=words[3] == "1", system=True,
                                          pids=True, images=set(map(int, words[4:])))
                      for words in lines if words[0] == "team"}
        self.threads = {int(words[1]): (int(words[2]), int(words[3]), " ".join(words[4:]))
                        for words in lines if words[0] == "thread"}
        self.streams = [list(wire.decode_piece((directory / name).read_bytes()))
                        for name in ("roomy", "cramped")]
        self.checkers = [check_stream(events, flags, CPUS, dropped=dropped)
                         for events, dropped in zip(self.streams, self.dropped)]


@pytest.fixture(scope="module", ids=str,
                params=[(SEED + n, scope) for n in range(ROUNDS) for scope in SCOPES])
def simulation(request, tmp_path_factory):
    seed, scope = request.param
    result = Simulation(tmp_path_factory.mktemp("simulation"), seed, ALL, scope)
    result.scope = scope
    assert result.dropped[1] > result.dropped[0] + 500
    return result


def test_every_reader_ends_with_the_true_picture(simulation):
    states = {wire.RUNNING: [ON_CPU], wire.READY: [QUEUED, UNKNOWN]}
    for checker, events in zip(simulation.checkers, simulation.streams):
        teams = checker.teams - {0}
        in_scope = {team for team, truth in simulation.teams.items() if truth[simulation.scope]}
        # Orphans from before the subscription are no descendants.
        assert teams == in_scope or (simulation.scope == "pids" and {1} < teams < in_scope)
        assert all(set(checker.images[team]) == simulation.teams[team]["images"] for team in teams)
        names = {}
        for event in events:
            if event.event in ("thread_added", "thread_renamed"):
                names[event.thread] = event.name
            elif event.event == "team_exec":
                names[event.team] = event.thread_name
        threads = {thread: truth for thread, truth in simulation.threads.items()
                   if truth[0] in teams}
        assert {thread for thread in checker.team_of if thread > 0} == set(threads)
        for thread, (team, state, name) in threads.items():
            assert (checker.team_of[thread], names[thread]) == (team, name)
            assert checker.states.get(thread, UNKNOWN) in states.get(state, [BLOCKED])


def test_a_slot_is_named_only_if_the_reader_has_its_stack(simulation):
    inferred = 0
    for events in simulation.streams:
        slots, has_stack = set(), set()
        for event in events:
            if event.event == "thread_removed":
                slots = {slot for slot in slots if slot[0] != event.thread}
            elif event.event == "blocked_stack":
                has_stack.add(event.thread)
            elif event.event == "blocked_time" and not event.inferred:
                has_stack.remove(event.thread)
                slots.add((event.thread, event.slot))
            elif event.event == "blocked_time" and event.slot != NO_SLOT:
                assert (event.thread, event.slot) in slots
                inferred += 1
    assert inferred


def test_kernel_addresses_reach_only_those_who_see_everything(simulation):
    addresses = [address for events in simulation.streams for event in events
                 for address in [*event.get("samples", []), *event.get("frames", []),
                                 event.get("info", {}).get("text", 0)]]
    assert (max(addresses) >= wire.KERNEL_ADDRESSES) == (simulation.scope != "user")


@pytest.mark.parametrize("scope", SCOPES)
def test_samples_and_io_are_delivered_or_counted(tmp_path, scope):
    simulation = Simulation(tmp_path, SEED, wire.SAMPLES | wire.IO | OFFCPU, scope)
    roomy, cramped = (Counter(event.event for event in events) for events in simulation.streams)
    assert simulation.dropped[0] == 0 < simulation.dropped[1] == (roomy - cramped).total()


@pytest.mark.parametrize("number", range(12 * ROUNDS))
def test_the_promises_hold_with_any_flags(tmp_path, number):
    dice = random.Random(SEED * 1000 + number)
    usual = [HAIKU, SCHED, IDENTITY | SCHED | DETAILS, SCHED | DETAILS]
    flags = usual[number] if number < len(usual) else dice.getrandbits(11) & ALL | dice.choice(
        [wire.IMAGES, SCHED])
    assert Simulation(tmp_path, dice.getrandbits(32), flags, dice.choice(SCOPES)).streams[1]
