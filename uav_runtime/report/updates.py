"""Keeps the store's sections digested for the live page, and tells each browser what is new to it."""

import contextlib
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.report.attempts import Attempt, attempt_of
from uav_runtime.report.database import ResultsDatabase
from uav_runtime.report.digest import Digest, digest
from uav_runtime.report.finds.keeper import FindKeeper
from uav_runtime.report.live_ground import LiveCoverage, LiveFinds
from uav_runtime.report.namesakes import LoggedAircraft, tell_apart
from uav_runtime.report.overview import ConnectedDrone, DroneOverview, overview
from uav_runtime.report.runs import Run
from uav_runtime.report.sections import SectionEnds
from uav_runtime.report.store import Store

WORK_S = 0.4  # One request digests for this long at most, and the browser comes back for the rest.
MAX_REPLY_BYTES = 2_000_000


@dataclass
class _StoredAircraft:
    """One aircraft's part of the store, which is also its `FileAttempts`."""

    store: Store
    aircraft: LoggedAircraft
    runs: dict[int, Run]

    def digest(self, key: int, number: int) -> Digest | None:
        run = self.runs[key].name
        records = self.store.use(lambda database: list(database.records(key, number)))
        attempts = [attempt_of(run, each) for each in records if isinstance(each, TaskRecord)]
        samples = [each for each in records if isinstance(each, Sample)]
        return digest(self.aircraft.label, run, number, attempts, samples, self)

    def best(self, key: bytes) -> Attempt | None:
        return self.store.use(lambda database: database.best(key, self.runs))

    def taken(self, start_s: float, stop_s: float) -> list[Attempt]:
        return self.store.use(lambda database: database.taken(start_s, stop_s, self.runs))


class PageUpdates:
    """It digests only when asked, so a page that nobody has open costs little."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._keeper = FindKeeper(store)
        self._start()

    def number_finds(self) -> bool:
        """Call it regularly, page or no page. Says whether there is more to do at once. Raises OSError."""
        with self._lock:
            return self._keeper.work()

    def _start(self) -> None:
        """Forgets all that was digested. The new epoch tells each browser that it must start again too."""
        self._generation = self._store.generation
        self._epoch = secrets.token_hex(8)
        self._change = 0  # the last of the store's changes that was seen
        self._version = 0  # how much has been published
        # These two have the latest last.
        self._stale: dict[tuple[int, int], None] = {}  # by the run's key and the section's number
        self._published: dict[tuple[str, *tuple[int, ...]], tuple[int, bytes]] = {}  # each thing's version and JSON
        self._ends: dict[int, dict[int, SectionEnds]] = defaultdict(dict)
        self._labels: dict[int, str] = {}  # each run's aircraft, as the digests name it
        self._finds, self._coverage = LiveFinds(), LiveCoverage()

    def update(
        self,
        epoch: str,
        since: int,
        live: Iterable[ConnectedDrone],
        notices: Iterable[str] = (),
        fault: Diagnosis | None = None,
    ) -> bytes:
        """JSON for a browser that has everything up to version `since` of `epoch`."""
        with self._lock:
            fleet, numbering = self._refresh(), False
            with contextlib.suppress(OSError):  # The page shows the store's fault, and detections without numbers.
                numbering = self._keeper.work()
            drones = self._drones(fleet, live)
            if not self._stale:
                for number, text in self._finds.changed({each.name: each.own_name for each in drones}, self._keeper):
                    self._publish(("finds", number), text)
                if coverage := self._coverage.changed(drones):
                    self._publish(("coverage",), coverage)
            since, size = since if epoch == self._epoch else 0, 0
            news: dict[str, list[msgspec.Raw]] = {"sections": [], "finds": [], "coverage": []}
            for key, (version, text) in self._published.items():
                if version > since and size < MAX_REPLY_BYTES:
                    news[key[0]].append(msgspec.Raw(text))
                    since, size = version, size + len(text)
            more = bool(self._stale) or numbering or since < self._version
            state = {"drones": drones, "notices": list(notices), "fault": fault or self._store.fault}
            return msgspec.json.encode({"epoch": self._epoch, "version": since, "more": more} | news | state)

    def _publish(self, key: tuple[str, *tuple[int, ...]], text: bytes) -> None:
        self._version += 1
        self._published.pop(key, None)
        self._published[key] = self._version, text

    def _drones(self, fleet: list[_StoredAircraft], live: Iterable[ConnectedDrone]) -> list[DroneOverview]:
        drones: dict[str, DroneOverview] = {}
        labels: dict[tuple[str, str], str] = {}
        for each in fleet:
            ends = {run.name: self._ends[key] for key, run in each.runs.items()}
            drones[each.aircraft.label] = overview(each.aircraft, ends, time.time())
            labels |= {(run.drone, run.name): each.aircraft.label for run in each.aircraft.runs}
        for connected in sorted(live, key=lambda each: -each.heard_s_ago):
            label = labels.get((connected.name, connected.run), connected.name)
            drone = drones.setdefault(label, DroneOverview(label, connected.name))
            drone.live, drone.fault = connected, drone.fault or connected.fault
        return list(drones.values())

    def _refresh(self) -> list[_StoredAircraft]:
        """Digests the sections that have changed, newest first, for as long as one request may."""

        def read(database: ResultsDatabase) -> tuple[list[tuple[int, int, int]], list[_StoredAircraft]]:
            if self._generation != self._store.generation:
                self._start()
            changes, fleet = database.changes(self._change), _fleet(self._store, database.runs())
            labels = {key: each.aircraft.label for each in fleet for key in each.runs}
            if not self._labels.items() <= labels.items():  # A drone has turned out to be two.
                self._start()
                return read(database)
            self._labels = labels
            return changes, fleet

        changes, fleet = self._store.use(read)
        flown_by = {key: each for each in fleet for key in each.runs}
        for change, key, number in changes:
            self._stale.pop((key, number), None)
            self._stale[key, number] = None
            self._change = change
        until = time.monotonic() + WORK_S
        while self._stale and time.monotonic() < until and self._generation == self._store.generation:
            began = time.thread_time()
            key, number = next(reversed(self._stale))
            if digested := flown_by[key].digest(key, number):
                section = digested.section
                self._publish(("sections", key, number), msgspec.json.encode(section))
                self._finds.add(section)
                self._coverage.add(digested)
                self._ends[key][number] = section.ends
            del self._stale[key, number]
            time.sleep(time.thread_time() - began)  # This leaves half of the interpreter to the edge's event loop.
        return fleet


def _fleet(store: Store, runs: dict[int, Run]) -> list[_StoredAircraft]:
    keys: dict[str, dict[str, int]] = defaultdict(dict)  # by drone and run
    for key, run in runs.items():
        keys[run.drone][run.name] = key
    return [
        _StoredAircraft(store, aircraft, {its_keys[run.name]: run for run in aircraft.runs})
        for name, its_keys in keys.items()
        for aircraft in tell_apart(name, [runs[key] for key in its_keys.values()])
    ]
