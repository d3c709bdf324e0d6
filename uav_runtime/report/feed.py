"""Keeps the store's digests up to date for the live page, and tells each browser what is new to it."""

import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.report.chunks import Chunk, Ends, Run
from uav_runtime.report.digest import digest
from uav_runtime.report.overview import Live, RunEnds, overview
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

    def update(self, epoch: str, since: int, live: Mapping[str, Live]) -> bytes:
        """JSON for a browser that has everything up to version `since` of `epoch`."""
        with self._lock:
            runs = self._refresh()
            since = since if epoch == self._epoch else 0
            chunks, size = [], 0
            for version, text in self._digests.values():
                if version > since and size < MAX_REPLY_BYTES:
                    chunks.append(msgspec.Raw(text))
                    since, size = version, size + len(text)
            by_drone: dict[str, list[RunEnds]] = {name: [] for name in live}
            for key, run in runs.items():
                by_drone.setdefault(run.drone, []).append((run, self._ends[key]))
            drones = [overview(name, its_runs, time.time()) for name, its_runs in by_drone.items()]
            for drone in drones:
                drone.live = live.get(drone.name)
            return msgspec.json.encode(
                {
                    "epoch": self._epoch,
                    "version": since,
                    "more": bool(self._stale) or since < self._version,
                    "chunks": chunks,
                    "drones": drones,
                    "fault": self._store.fault,
                }
            )

    def _refresh(self) -> dict[int, Run]:
        if self._generation != self._store.generation:
            self._start()
        changes, runs = self._store.use(lambda database: (database.changes(self._change), database.runs()))
        for change, key, number in changes:
            self._stale.pop((key, number), None)
            self._stale[key, number] = None
            self._change = change
        until = time.monotonic() + WORK_S
        while self._stale and time.monotonic() < until and self._generation == self._store.generation:
            began = time.thread_time()
            key, number = next(reversed(self._stale))
            if chunk := self._digest(key, runs[key], number):
                self._version += 1
                self._digests.pop((key, number), None)
                self._digests[key, number] = self._version, msgspec.json.encode(chunk)
                self._ends[key][number] = chunk.ends
            del self._stale[key, number]
            time.sleep(time.thread_time() - began)  # the edge's event loop needs this interpreter too
        return runs

    def _digest(self, key: int, run: Run, number: int) -> Chunk | None:
        records = self._store.use(lambda database: list(database.records(key, number)))
        shots = [shot_of(run.name, each) for each in records if isinstance(each, TaskRecord)]
        samples = [each for each in records if isinstance(each, Sample)]
        return digest(run, number, shots, samples, _StoredStills(self._store, run.drone))


@dataclass
class _StoredStills:
    store: Store
    drone: str

    def named(self, picture: str) -> list[Shot]:
        return self.store.use(lambda database: database.named(self.drone, picture))

    def taken(self, start_s: float, stop_s: float) -> list[Shot]:
        return self.store.use(lambda database: database.taken(self.drone, start_s, stop_s))
