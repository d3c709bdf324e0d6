"""Runs rounds of simultaneous faults under load, and checks that the fleet recovers from each round by itself.

The seed fixes which faults each round holds and how long they last; how they interleave is up to the machine.
"""

import contextlib
import math
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import psutil

from benchmarks.campaign.cameras import Cameras
from benchmarks.campaign.catalogue import FAULTS, Fault
from benchmarks.campaign.fleet import PATIENCE_S, BreakableFleet, patient_client
from uav_runtime.common.errors import UserError
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.report.gather import gather
from uav_runtime.report.handover.exports import features
from uav_runtime.report.sources import find_sources
from uav_sitl.bench import LINKS
from uav_sitl.processes import Service

LINK_FAULTS, DEVICE_FAULTS, EDGE_FAULTS = 5, 4, 2  # in a round, for each link, each drone and the edge
SLOW_S = 6.0  # a step that takes longer is remarked on
NOTICE = "state.damaged"  # the one fault in `status` that may outlast its cause
# What is checked of the campaign as a whole. A problem is filed under one of these, or under a fault's name.
START, ANSWERS, RECOVERY, TRACEBACKS = "the start", "the answers", "the fleet's recovery", "the output"
DELIVERY, PEERS = "delivery", "peers"
LOST_FINDS, DOUBLED_FINDS, DOUBLED_RECORDS = "lost finds", "doubled finds", "doubled records"


@dataclass
class CampaignResult:
    faults: Counter = field(default_factory=Counter)
    left_out: dict = field(default_factory=dict)  # the faults that this machine cannot cause, and what each needs
    passed: set = field(default_factory=set)  # the faults and checks that were seen through at least once
    problems: dict = field(default_factory=lambda: defaultdict(list))  # by fault or check
    answers: Counter = field(default_factory=Counter)  # by route if ok, else by status
    cut_off: int = 0  # tasks under way when their daemon was killed: the client got an error
    latest_s: float = 0.0
    slowest_recovery_s: float = 0.0
    finds: int = 0
    finds_destroyed: int = 0
    footprints: dict = field(default_factory=lambda: defaultdict(list))  # by process: (MiB, descriptors) each round

    def describe_problems(self):
        return "\n".join(f"{name}: {problem}" for name, problems in self.problems.items() for problem in problems)


class _Step(NamedTuple):
    fault: Fault
    rng: random.Random
    first: bool  # After the first of its kind we wait for recovery. After the others the next fault follows at once.


class _Lane(NamedTuple):
    """The faults that one part of a service suffers in turn. All the lanes of a round run at the same time."""

    service: Service
    part: str  # a key of FAULTS
    steps: list[_Step]


class _Abandoned(Exception):
    """Something else has gone wrong, so waiting any longer would prove nothing."""


class _Shuffled:
    """Draws every kind of fault once before any twice."""

    def __init__(self, faults, rng):
        self.faults, self._rng, self._left, self._drawn = faults, rng, [], set()

    def draw(self, count, fatal=True):
        steps = []
        while len(steps) < count:
            if not any(fatal or not fault.fatal for fault in self._left):
                self._left = self._rng.sample(self.faults, len(self.faults))
            fault = next(fault for fault in self._left if fatal or not fault.fatal)
            steps.append(_Step(fault, random.Random(self._rng.random()), first=fault not in self._drawn))
            self._left.remove(fault)
            self._drawn.add(fault)
        return steps


class Campaign:
    """The first round has every kind of fault. drone-1 is never killed, nor is the edge in the second half."""

    def __init__(self, folder, seed, *, frames_per_s=40, privileged=True, say=lambda line: None):
        self.outcome = CampaignResult()
        self._fleet = BreakableFleet(folder, privileged)
        self._seed, self._frames_per_s, self._say = seed, frames_per_s, say
        self._cameras = []
        self._latest = {}  # by service and part, the fault that was last begun

    def run(self, faults=1, tasks=1):
        """Goes on until there have been that many of both, or something is wrong."""
        outcome, rng = self.outcome, random.Random(self._seed)
        with self._fleet as fleet:
            shuffled = {part: _Shuffled(self._possible(each), rng) for part, each in FAULTS.items()}
            shuffled["steady daemon"] = _Shuffled(shuffled["daemon"].faults, rng)
            with contextlib.ExitStack() as running:
                for drone in fleet.drones:
                    self._attempt(START, drone, partial(self._await_recovery, drone, self._all_symptoms))
                for drone in fleet.drones:
                    cameras = Cameras(fleet, drone, self._seed, self._frames_per_s, partial(self._complain, ANSWERS))
                    self._cameras.append(running.enter_context(cameras))
                while not outcome.problems and (outcome.faults.total() < faults or self._answers().total() < tasks):
                    self._round(self._lanes(shuffled, edge_may_die=outcome.faults.total() < faults / 2))
                    # These need the edge and a drone's Wi-Fi to themselves.
                    unseen = [each for each in shuffled["model"].faults if each.name not in outcome.faults]
                    self._round([_Lane(fleet.drones[-1], "daemon", shuffled["model"].draw(len(unseen) or 1))])
                    self._say(f"{outcome.faults.total()} faults, {self._answers().total()} tasks")
            if not outcome.problems:
                outcome.passed.add(ANSWERS)
                for telemetry in fleet.telemetry.values():
                    telemetry.silent = True  # A moving drone adds a sample to its outbox every second.
                time.sleep(1.5)  # for the last still to be noticed
            for drone in fleet.drones:
                self._attempt(DELIVERY, drone, partial(self._await_recovery, drone, _undelivered))
                self._attempt(PEERS, drone, partial(self._await_recovery, drone, _no_peer))
            if not outcome.problems:
                self._check_store()
        for log in fleet.folder.glob("*/output.log"):
            if "Traceback" in (text := log.read_text()):
                outcome.problems[TRACEBACKS].append(f"{log}: {text[text.index('Traceback') - 200 :][:3000]}")
        outcome.passed.add(TRACEBACKS)
        outcome.answers = self._answers()
        outcome.cut_off = sum(each.counts["cut off"] for each in self._cameras)
        outcome.latest_s = max(each.latest_s for each in self._cameras)
        return outcome

    def _possible(self, faults):
        left_out = {fault.name: fault.needs for fault in faults if fault.needs not in (None, *self._fleet.has)}
        self.outcome.left_out |= left_out
        return [fault for fault in faults if fault.name not in left_out]

    def _answers(self):
        answers = sum((Counter(dict(each.counts)) for each in self._cameras), Counter())
        del answers["cut off"]
        return answers

    def _lanes(self, shuffled, edge_may_die):
        fleet, first = self._fleet, not self.outcome.faults
        steady, *others = fleet.drones
        edge, daemon = shuffled["edge"], shuffled["daemon"]
        lanes = [
            _Lane(fleet.edge, "edge", edge.draw(len(edge.faults) if first else EDGE_FAULTS, edge_may_die)),
            _Lane(steady, "daemon", shuffled["steady daemon"].draw(1, fatal=False)),
        ]
        share = math.ceil(len(daemon.faults) / len(others)) if first else 1
        lanes += [_Lane(drone, "daemon", daemon.draw(share)) for drone in others]
        for drone in fleet.drones:
            for part, count in ("drone", DEVICE_FAULTS), *((link, LINK_FAULTS) for link in LINKS):
                # The first of each kind goes to the drone that is never killed, since a restart would hide its harm.
                every_kind = first and drone is steady
                steps = shuffled[part].draw(len(shuffled[part].faults) if every_kind else count)
                lanes.append(_Lane(drone, part, steps))
        return lanes

    def _round(self, lanes):
        fleet, outcome = self._fleet, self.outcome

        def follow(lane):
            for step in lane.steps:
                self._attempt(step.fault.name, lane.service, partial(self._cause, lane, step))

        def recover(drone):
            self._attempt(RECOVERY, drone, partial(self._await_recovery, drone, self._all_symptoms))

        with ThreadPoolExecutor(len(lanes)) as pool:
            fleet.frames_resume_at = 0.0
            list(pool.map(follow, lanes))
            # On a busy machine, a link that is full of frames would look like one that has not recovered.
            fleet.frames_resume_at = math.inf
            outcome.faults.update(step.fault.name for lane in lanes for step in lane.steps)
            lifted_at = time.monotonic()
            list(pool.map(recover, fleet.drones))
        outcome.slowest_recovery_s = max(outcome.slowest_recovery_s, time.monotonic() - lifted_at)
        for service in () if outcome.problems else fleet.services:
            process = psutil.Process(service.pid)
            footprint = (round(process.memory_info().rss / 2**20, 1), process.num_fds())
            outcome.footprints[service.folder.name, service.pid].append(footprint)

    def _cause(self, lane, step):
        fleet = self._fleet
        self._latest[lane.service.folder.name, lane.part] = step.fault.name
        link = [lane.part] if lane.part in LINKS else []
        step.fault.cause(fleet, lane.service, step.rng, *link)
        if step.first:  # The edge is judged through the drone that is never killed.
            drone = fleet.drones[0] if lane.service is fleet.edge else lane.service
            self._await_recovery(drone, partial(_symptoms, lane.part))

    def _attempt(self, name, service, action):
        """Nothing more is tried after the first problem, since it would fail for the same reason."""
        began_at = time.monotonic()
        try:
            if not self.outcome.problems:
                action()
                self.outcome.passed.add(name)
        except _Abandoned:
            pass
        except Exception as error:
            self._complain(name, f"{service.folder.name}, {error!r}")
        if (took_s := time.monotonic() - began_at) > SLOW_S:
            self._say(f"({service.folder.name}, {name} took {took_s:.0f} s)")

    def _complain(self, name, problem):
        latest = "".join(f"\n    {service}, {fault}" for (service, _), fault in sorted(self._latest.copy().items()))
        self.outcome.problems[name].append(f"{problem}\n  The latest faults were:{latest}")

    def _await_recovery(self, drone, symptoms):
        def first_symptom():
            try:
                return next(symptoms(drone, client), None)
            except UserError as error:  # Another lane may be restarting the daemon.
                return str(error)

        give_up_at = time.monotonic() + PATIENCE_S
        with patient_client(drone) as client:
            while symptom := first_symptom():
                if self.outcome.problems:
                    raise _Abandoned
                if time.monotonic() > give_up_at:
                    raise TimeoutError(f"it did not recover: {symptom}")
                time.sleep(0.1)

    def _all_symptoms(self, drone, client):
        """What is still wrong once every fault has been lifted."""
        fleet, roster = self._fleet, drone.folder / "state" / "roster.json"
        for service in (drone, fleet.edge):
            assert service.process.poll() is None, f"{service.folder.name} has ended: see {service.log}"
        yield from (each["message"] for each in client.status()["faults"] if each["code"] != NOTICE)
        yield from (f"unaware of {name}" for name in fleet.revoked if not _holds(roster, name))
        for part in ("drone", *LINKS):
            yield from _symptoms(part, drone, client)

    def _check_store(self):
        """Every find is on the operator's map once, and no picture from a client has two records."""
        fleet, outcome = self._fleet, self.outcome
        stores = [fleet.edge.folder / "state" / "results.sqlite", *fleet.folder.glob("evidence/*/results.sqlite")]
        shown = Counter(row["label"] for row, _ in features(gather(stores)) if row["kind"] == "detection")
        finds = set().union(*(each.finds for each in self._cameras))
        outcome.finds, outcome.finds_destroyed = len(finds), len((finds - shown.keys()) & fleet.excused)
        recorded_as = defaultdict(set)
        for source in find_sources(stores, []):
            for record in source.records():
                if isinstance(record, TaskRecord) and record.result.output and not record.picture:
                    recorded_as[record.result.output["tag"]].add((source.run.name, record.id))
        wrong = {
            LOST_FINDS: sorted(finds - shown.keys() - fleet.excused),
            DOUBLED_FINDS: [tag for tag, count in shown.items() if count > 1],
            # Only a camera's tags end in a number. The probes use theirs again and again.
            DOUBLED_RECORDS: [tag for tag, keys in recorded_as.items() if len(keys) > 1 and tag[-1].isdigit()],
        }
        outcome.passed.update(wrong)
        outcome.problems.update({check: tags for check, tags in wrong.items() if tags})


def _symptoms(part, drone, client):
    """What is still wrong with one part, whatever state the others are in."""
    if part == "drone":
        sensors = client.status()["sensors"]
        yield from (f"the {name} is not heard" for name in ("modem", "autopilot") if not sensors[name]["fresh"])
    if part == "daemon":
        yield from (each["message"] for each in client.status()["faults"] if each["code"] == "disk.write")
    routes = {"edge": LINKS, "daemon": ["local"], "drone": ["local"]}.get(part, [part])
    errors = []
    for route in routes:
        if (result := client.run("witness", b"bare:probe", 2.0, route)).status == "ok":
            return
        errors.append(f"{route}: {result.error or result.status}")
    yield ", ".join(errors)


def _undelivered(drone, client):
    if not (status := client.status())["delivery"]["all_delivered"]:
        yield f"not all is delivered: { ({key: status[key] for key in ('delivery', 'watch', 'tasks', 'faults')}) }"


def _no_peer(drone, client):
    if not client.status()["learning"]["peers"]:
        yield "it has no peer"


def _holds(path, name):
    return path.exists() and f'"{name}"' in path.read_text(errors="replace")
