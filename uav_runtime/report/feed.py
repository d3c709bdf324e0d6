"""Keeps the store's digests up to date for the live page, and tells each browser what is new to it."""

import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.report.chunks import Chunk, Ends
from uav_runtime.report.database import Database
from uav_runtime.report.digest import digest
from uav_runtime.report.namesakes import Aircraft, tell_apart
from uav_runtime.report.overview import Drone, Live, overview
from uav_runtime.report.runs import Run
from uav_runtime.report.shots import Shot, shot_of
from uav_runtime.report.store import Store

WORK_S = 0.4  # for one request; the browser comes back for the rest
MAX_REPLY_BYTES = 2_000_000


class Feed:
    """Works only when asked, so a page that nobody has open costs nothing."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._start()

    def _start(self) -> None:
        self._generation = self._store.generation
        self._epoch = secrets.token_hex(8)  # versions mean nothing to another epoch
        self._change = self._version = 0
        self._stale: dict[tuple[int, int], None] = {}  # run and number, the latest change last
        self._digests: dict[tuple[int, int], tuple[int, bytes]] = {}  # version and JSON, the latest version last
        self._ends: dict[int, dict[int, Ends]] = defaultdict(dict)
        self._labels: dict[int, str] = {}  # by run, as the digests have them

    def update(self, epoch: str, since: int, live: Iterable[Live], notices: Iterable[str] = ()) -> bytes:
        """JSON for a browser that has everything up to version `since` of `epoch`."""
        with self._lock:
            fleet = self._refresh()
            since = since if epoch == self._epoch else 0
            chunks, size = [], 0
            for version, text in self._digests.values():
                if version > since and size < MAX_REPLY_BYTES:
                    chunks.append(msgspec.Raw(text))
                    since, size = version, size + len(text)
            return msgspec.json.encode(
                {
                    "epoch": self._epoch,
                    "version": since,
                    "more": bool(self._stale) or since < self._version,
                    "chunks": chunks,
                    "drones": self._drones(fleet, live),
                    "notices": list(notices),
                    "fault": self._store.fault,
                }
            )

    def _drones(self, fleet: list["_Stored"], live: Iterable[Live]) -> list[Drone]:
        drones: dict[str, Drone] = {}
        labels: dict[tuple[str, str], str] = {}
        for each in fleet:
            ends = {run.name: self._ends[key] for key, run in each.runs.items()}
            drones[each.aircraft.label] = overview(each.aircraft, ends, time.time())
            labels |= {(run.drone, run.name): each.aircraft.label for run in each.aircraft.runs}
        for connected in sorted(live, key=lambda each: -each.heard_s_ago):
            label = labels.get((connected.name, connected.run), connected.name)
            drone = drones.setdefault(label, Drone(label, connected.name))
            drone.live, drone.fault = connected, drone.fault or connected.fault
        return list(drones.values())

    def _refresh(self) -> list["_Stored"]:
        def read(database: Database) -> tuple[list[tuple[int, int, int]], list[_Stored]]:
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
            if chunk := flown_by[key].digest(key, number):
                self._version += 1
                self._digests.pop((key, number), None)
                self._digests[key, number] = self._version, msgspec.json.encode(chunk)
                self._ends[key][number] = chunk.ends
            del self._stale[key, number]
            time.sleep(time.thread_time() - began)  # the edge's event loop needs this interpreter too
        return fleet


@dataclass
class _Stored:
    """One aircraft's part of the store."""

    store: Store
    aircraft: Aircraft
    runs: dict[int, Run]

    def digest(self, key: int, number: int) -> Chunk | None:
        run = self.runs[key].name
        records = self.store.use(lambda database: list(database.records(key, number)))
        shots = [shot_of(run, each) for each in records if isinstance(each, TaskRecord)]
        samples = [each for each in records if isinstance(each, Sample)]
        return digest(self.aircraft.label, run, number, shots, samples, self)

    def best(self, key: bytes) -> Shot | None:
        return self.store.use(lambda database: database.best(key, self.runs))

    def taken(self, start_s: float, stop_s: float) -> list[Shot]:
        return self.store.use(lambda database: database.taken(start_s, stop_s, self.runs))


def _fleet(store: Store, runs: dict[int, Run]) -> list[_Stored]:
    keys: dict[str, dict[str, int]] = defaultdict(dict)  # by drone and run
    for key, run in runs.items():
        keys[run.drone][run.name] = key
    return [
        _Stored(store, aircraft, {its_keys[run.name]: run for run in aircraft.runs})
        for name, its_keys in keys.items()
        for aircraft in tell_apart(name, (runs[key] for key in its_keys.values()))
    ]
