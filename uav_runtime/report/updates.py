"""Keeps the store's sections digested for the live page, and tells each browser what is new to it."""

import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.report.attempts import Attempt, attempt_of
from uav_runtime.report.database import ResultsDatabase
from uav_runtime.report.digest import digest
from uav_runtime.report.namesakes import LoggedAircraft, tell_apart
from uav_runtime.report.overview import ConnectedDrone, DroneOverview, overview
from uav_runtime.report.runs import Run
from uav_runtime.report.sections import Section, SectionEnds
from uav_runtime.report.store import Store

WORK_S = 0.4  # One request digests for this long at most, and the browser comes back for the rest.
MAX_REPLY_BYTES = 2_000_000


@dataclass
class _StoredAircraft:
    """One aircraft's part of the store, which is also its `FileAttempts`."""

    store: Store
    aircraft: LoggedAircraft
    runs: dict[int, Run]

    def digest(self, key: int, number: int) -> Section | None:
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
    """Works only when asked, so a page that nobody has open costs nothing."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._start()

    def _start(self) -> None:
        """Forgets all that was digested. The new epoch tells each browser that it must start again too."""
        self._generation = self._store.generation
        self._epoch = secrets.token_hex(8)
        self._change = self._version = 0  # the last of the store's changes that was seen, and the count of digests made
        # These two are by the run's key and the section's number, with the latest last.
        self._stale: dict[tuple[int, int], None] = {}
        self._digests: dict[tuple[int, int], tuple[int, bytes]] = {}  # each one's version and JSON
        self._ends: dict[int, dict[int, SectionEnds]] = defaultdict(dict)
        self._labels: dict[int, str] = {}  # each run's aircraft, as the digests name it

    def update(self, epoch: str, since: int, live: Iterable[ConnectedDrone], notices: Iterable[str] = ()) -> bytes:
        """JSON for a browser that has everything up to version `since` of `epoch`."""
        with self._lock:
            fleet = self._refresh()
            since = since if epoch == self._epoch else 0
            sections, size = [], 0
            for version, text in self._digests.values():
                if version > since and size < MAX_REPLY_BYTES:
                    sections.append(msgspec.Raw(text))
                    since, size = version, size + len(text)
            more = bool(self._stale) or since < self._version
            news = {"epoch": self._epoch, "version": since, "more": more, "sections": sections}
            state = {"drones": self._drones(fleet, live), "notices": list(notices), "fault": self._store.fault}
            return msgspec.json.encode(news | state)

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
            if section := flown_by[key].digest(key, number):
                self._version += 1
                self._digests.pop((key, number), None)
                self._digests[key, number] = self._version, msgspec.json.encode(section)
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
