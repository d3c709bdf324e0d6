"""Runs rounds of simultaneous faults under load, and checks that the fleet recovers from each round by itself.

The seed fixes which faults each round holds and how long they last; how they interleave is up to the machine.
"""

import contextlib
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import psutil

from tests.faults import catalogue
from tests.faults.cameras import Cameras
from tests.faults.world import PATIENCE_S, World, patient_client
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.report.gather import gather
from uav_runtime.report.sources import find_sources
from uav_sitl.processes import wait_for

LINK_FAULTS, DEVICE_FAULTS = 5, 4  # a round, for each link and each drone
SLOW_S = 6.0
NOTICE = "state.damaged"  # the one fault in `status` that may outlast its cause


@dataclass
class Outcome:
    faults: Counter = field(default_factory=Counter)
    kinds: int = 0  # that this machine can cause
    left_out: dict = field(default_factory=dict)  # what each needs
    answers: Counter = field(default_factory=Counter)  # by route if ok, else by status
    cut_off: int = 0  # tasks under way when their daemon was killed: the client got an error
    latest_s: float = 0.0
    slowest_recovery_s: float = 0.0
    finds: int = 0
    finds_destroyed: int = 0
    footprints: dict = field(default_factory=lambda: defaultdict(list))  # by process: (MiB, descriptors) each round
    problems: list = field(default_factory=list)


class _Deck:
    """Deals every kind of fault once before any twice."""

    def __init__(self, label, faults, world, rng, outcome):
        self.label, self._rng, self._left = label, rng, []
        self.faults = [fault for fault in faults if fault.needs in (None, *world.has)]
        outcome.left_out |= {f"{label}: {fault.name}": fault.needs for fault in faults if fault not in self.faults}

    def deal(self, count, fatal=True):
        hand = []
        while len(hand) < count:
            if not any(fatal or not fault.fatal for fault in self._left):
                self._left = self._rng.sample(self.faults, len(self.faults))
            hand.append(next(fault for fault in self._left if fatal or not fault.fatal))
            self._left.remove(hand[-1])
        return [(f"{self.label}: {fault.name}", fault.cause, random.Random(self._rng.random())) for fault in hand]


class Campaign:
    """The first round has every kind of fault. drone-1 is never killed, nor is the edge in the second half."""

    def __init__(self, folder, seed, *, frames_per_s=40, privileged=True, say=lambda line: None):
        self.outcome = Outcome()
        self._world = World(folder, privileged)
        self._seed, self._frames_per_s, self._say = seed, frames_per_s, say
        self._cameras = []

    def run(self, faults=1, tasks=1):
        """Until there have been that many of both, or something is wrong."""
        outcome, rng = self.outcome, random.Random(self._seed)
        with self._world as world:
            world.problems = outcome.problems
            kinds = {"wifi": catalogue.LINK, "lte": catalogue.LINK, "drone": catalogue.DEVICE}
            kinds |= {"daemon": catalogue.DAEMON, "edge": catalogue.EDGE}
            decks = {label: _Deck(label, each, world, rng, outcome) for label, each in kinds.items()}
            outcome.kinds = sum(len(deck.faults) for deck in decks.values())
            decks["steady daemon"] = _Deck("daemon", catalogue.DAEMON, world, rng, outcome)
            with contextlib.ExitStack() as running:
                for drone in world.drones:
                    self._await_recovery(drone)
                for drone in world.drones:
                    cameras = Cameras(drone, self._seed, self._frames_per_s, outcome.problems)
                    self._cameras.append(running.enter_context(cameras))
                while not outcome.problems and (outcome.faults.total() < faults or self._answers().total() < tasks):
                    self._round(self._lanes(decks, edge_may_die=outcome.faults.total() < faults / 2))
                    self._say(f"{outcome.faults.total()} faults, {self._answers().total()} tasks")
            if not outcome.problems:
                self._attempt("at the end", self._check_delivery)
        for log in world.folder.glob("*/output.log"):
            if "Traceback" in (text := log.read_text()):
                outcome.problems.append(f"{log}: {text[text.index('Traceback') - 200 :][:3000]}")
        outcome.answers = self._answers()
        outcome.cut_off = sum(each.counts["cut off"] for each in self._cameras)
        outcome.latest_s = max(each.latest_s for each in self._cameras)
        return outcome

    def _answers(self):
        answers = sum((Counter(dict(each.counts)) for each in self._cameras), Counter())
        del answers["cut off"]
        return answers

    def _lanes(self, decks, edge_may_die):
        """Each lane is a target and the faults that it suffers in turn."""
        world, first = self._world, not self.outcome.faults
        steady, *others = world.drones
        lanes = [
            (world.edge, decks["edge"].deal(len(decks["edge"].faults) if first else 2, edge_may_die), ()),
            (steady, decks["steady daemon"].deal(1, fatal=False), ()),
        ]
        share = -(-len(decks["daemon"].faults) // len(others)) if first else 1
        lanes += [(drone, decks["daemon"].deal(share), ()) for drone in others]
        for drone in world.drones:
            lanes.append((drone, decks["drone"].deal(DEVICE_FAULTS), ()))
            lanes += [(drone, decks[link].deal(LINK_FAULTS), (link,)) for link in drone.carriers]
        return lanes

    def _round(self, lanes):
        world, outcome = self._world, self.outcome

        def suffer(service, hand, more):
            for name, cause, rng in hand:
                self._attempt(f"{service.folder.name}, {name}", partial(cause, world, service, rng, *more))

        with ThreadPoolExecutor(len(lanes)) as pool:
            self._rest(False)
            list(pool.map(lambda lane: suffer(*lane), lanes))
            self._rest(True)  # or, on a busy machine, a saturated link would look like one that has not recovered
            outcome.faults.update(name for _, hand, _ in lanes for name, _, _ in hand)
            lifted_at = time.monotonic()
            list(pool.map(lambda drone: self._attempt(drone.name, partial(self._await_recovery, drone)), world.drones))
        outcome.slowest_recovery_s = max(outcome.slowest_recovery_s, time.monotonic() - lifted_at)
        if outcome.problems:
            outcome.problems += [
                f"  that round, {service.folder.name} had {', '.join(name for name, _, _ in hand)}"
                for service, hand, _ in lanes
            ]
            return
        for service in world.services:
            process = psutil.Process(service.pid)
            footprint = (round(process.memory_info().rss / 2**20, 1), process.num_fds())
            outcome.footprints[service.folder.name, service.pid].append(footprint)

    def _rest(self, resting):
        for cameras in self._cameras:
            cameras.resting = resting

    def _attempt(self, where, action):
        began_at = time.monotonic()
        try:
            if not self.outcome.problems:
                action()
        except Exception as error:
            self.outcome.problems.append(f"{where}: {error!r}")
        if (took_s := time.monotonic() - began_at) > SLOW_S:
            self._say(f"({where} took {took_s:.0f} s)")

    def _await_recovery(self, drone):
        world, until = self._world, time.monotonic() + PATIENCE_S
        roster = drone.folder / "state" / "roster.json"

        def ailments(client):
            for service in (drone, world.edge):
                service.check_alive()
            status = client.status()
            yield from (each["message"] for each in status["faults"] if each["code"] != NOTICE)
            yield from (name for name in ("modem", "autopilot") if not status["sensors"][name]["fresh"])
            yield from (f"unaware of {name}" for name in world.revoked if not _holds(roster, name))
            for route in ("local", "wifi", "lte"):
                if (result := client.run("witness", b"bare:probe", 2.0, route)).status != "ok":
                    yield f"{route}: {result.error}"

        with patient_client(drone) as client:
            while ailment := next(ailments(client), None):
                assert time.monotonic() < until, f"it did not recover: {ailment}"
                time.sleep(0.2)

    def _check_delivery(self):
        """Every find is on the operator's map once, and no picture from a client has two records."""
        world, outcome = self._world, self.outcome

        def settled(drone):
            time.sleep(0.2)
            with patient_client(drone) as client:
                status = client.status()
            return status["delivery"]["all_delivered"] and status["learning"]["peers"]

        time.sleep(1.5)  # for the last still to be noticed
        for drone in world.drones:
            wait_for(partial(settled, drone), f"{drone.name} to deliver and meet a peer", PATIENCE_S)
        self._say("all is delivered")
        stores = [world.edge.folder / "state" / "results.sqlite", *world.folder.glob("evidence/*/results.sqlite")]
        shown = Counter(
            each.label for chunk in gather(stores).chunks for find in chunk.finds for each in find.detections
        )
        finds = set().union(*(each.finds for each in self._cameras))
        outcome.finds, outcome.finds_destroyed = len(finds), len((finds - shown.keys()) & world.excused)
        assert not (lost := finds - shown.keys() - world.excused), f"never reached the edge: {sorted(lost)}"
        assert not (twice := [tag for tag, count in shown.items() if count > 1]), f"shown twice: {twice}"
        recorded_as = defaultdict(set)
        for source in find_sources(stores, []):
            for record in source.records():
                if isinstance(record, TaskRecord) and record.result.output and not record.picture:
                    recorded_as[record.result.output["tag"]].add((source.run.name, record.id))
        twice = [tag for tag, keys in recorded_as.items() if len(keys) > 1 and tag[-1].isdigit()]
        assert not twice, f"recorded twice: {twice}"


def _holds(path, name):
    return path.exists() and f'"{name}"' in path.read_text(errors="replace")
