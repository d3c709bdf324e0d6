"""Keeps the store's sections digested for the live page, and tells each browser what is new to it."""

import contextlib
import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.report.digest import Digest, digest
from uav_runtime.report.finds.located import Find
from uav_runtime.report.gather import SearchReport, assembled
from uav_runtime.report.live.feed import Feed
from uav_runtime.report.live.finds import LiveFinds
from uav_runtime.report.live.ground import LiveGround
from uav_runtime.report.records.attempts import Attempt, attempt_of
from uav_runtime.report.records.namesakes import LoggedAircraft, tell_apart
from uav_runtime.report.records.runs import Run
from uav_runtime.report.records.sections import SectionEnds
from uav_runtime.report.storage import decisions
from uav_runtime.report.storage.database import ResultsDatabase
from uav_runtime.report.storage.store import Store
from uav_runtime.report.tracks.drones import DroneSummary, summed_up
from uav_runtime.report.tracks.flights import FlownRun, flights

log = logging.getLogger(__name__)

WORK_S = 0.4  # Digesting goes on for this long at a stretch, and then the finds are numbered and shown.
UNNUMBERED = "New finds cannot be numbered or shown while the results store cannot be written."
UNREADABLE = "Some records could not be read, so finds may be missing: see the edge's log."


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
        return digest(self.aircraft, run, number, attempts, samples, self)

    def best(self, key: bytes) -> Attempt | None:
        return self.store.use(lambda database: database.best(key, self.runs))

    def taken(self, start_s: float, stop_s: float) -> list[Attempt]:
        return self.store.use(lambda database: database.taken(start_s, stop_s, self.runs))


class PageUpdates:
    """Thread-safe. Calls block, and raise OSError as the store does. Nothing that is quick waits for `work`."""

    def __init__(self, store: Store) -> None:
        self.feed = Feed()
        self.finds = LiveFinds(store, self.feed)
        self._store = store
        self._working = threading.Lock()
        self._unnumbered = self._failing = False
        self._start()

    def _start(self) -> None:
        """Forgets all that was digested."""

        def publish(coverage: object) -> None:
            if ground is self._ground:
                self.feed.publish("coverage", None, coverage)
                self.feed.announce()

        self._behind = True
        self._ground = ground = LiveGround(publish)
        self.feed.restart()
        self.finds.restart()
        self._generation = self._store.generation
        self._change = 0  # the last of the store's changes that was seen
        self._stale: dict[tuple[int, int], None] = {}  # by the run's key and the section's number, with the latest last
        self._unreadable: set[tuple[int, int]] = set()  # likewise
        self._ends: dict[int, dict[int, SectionEnds]] = defaultdict(dict)
        self._labels: dict[int, str] = {}  # each run's aircraft, as the digests name it
        self._drones: list[DroneSummary] = []
        self._flights: list[FlownRun] = []

    def work(self, whole: bool = False) -> bool:
        """Takes in some of what is new in the store, or the `whole`, and says whether there is more. Call it often."""
        with self._working, self._noting_failure():
            fleet = self._digest(math.inf if whole else WORK_S)
            self._drones = [self._summed_up(each) for each in fleet]
            self._flights = flights(self._ground.sections.values(), self._drones)
            try:
                while (more := self.finds.number()) and whole:
                    pass
                self._unnumbered = False
            except OSError:  # The store has logged it.
                more, self._unnumbered = False, True
            self.finds.publish()
            self._ground.set_area(self._store.use(ResultsDatabase.area))
            self._behind = bool(self._stale) or self._ground.refresh(self._drones) or more
            return self._behind

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
            self._failing = self._unnumbered
        except OSError:
            self._failing = True
            raise

    def _fault(self) -> Diagnosis | None:
        """The store forgets a failure only when it next takes records, and in this process it takes none."""
        fault = self._store.fault
        return fault if fault and (self._failing or fault.level != "fail") else None

    def news(self, epoch: str, version: str) -> bytes:
        """JSON for a browser that has everything up to `version` of `epoch`."""
        behind = self._behind  # First, since all that the work has published is then in the news.
        news = self.feed.news(epoch, version)
        reply = {
            "epoch": news.epoch,
            "version": news.version,
            "more": behind or news.more,
            "store": self.finds.store_id,
            "drones": self._drones,
            "flights": self._flights,
            "notices": [UNNUMBERED] * self._unnumbered + [UNREADABLE] * bool(self._unreadable),
            "fault": self._fault(),
        }
        return msgspec.json.encode({**reply, **news.by_kind})

    def report(self) -> SearchReport:
        """Of all that is in the store now."""
        self.work(whole=True)
        with self._working:
            ground = self._ground
            sections = [ground.sections[key] for key in sorted(ground.sections)]
            parts = sections, dict(ground.grounds), self._drones, self.finds.all(), ground.area
        return assembled(*parts)

    def kept(self) -> list[Find]:
        return self.finds.all("kept")

    def set_area(self, area: bytes | None) -> None:
        self._store.use(lambda database: decisions.set_area(database, area))
        self.work()

    def _summed_up(self, stored: _StoredAircraft) -> DroneSummary:
        return summed_up(stored.aircraft, {run.name: self._ends[key] for key, run in stored.runs.items()})

    def _digest(self, for_s: float) -> list[_StoredAircraft]:
        """The sections that have changed, newest first."""
        changes, runs = self._store.use(lambda database: (database.changes(self._change), database.runs()))
        fleet = _fleet(self._store, runs)
        labels = {key: each.aircraft.label for each in fleet for key in each.runs}
        # A drone whose label has changed has turned out to be two.
        if self._generation != self._store.generation or not self._labels.items() <= labels.items():
            self._start()
            return self._digest(for_s)
        self._labels = labels
        flown_by = {key: each for each in fleet for key in each.runs}
        for change, key, number in changes:
            self._stale.pop((key, number), None)
            self._stale[key, number] = None
            self._change = change
        until = time.monotonic() + for_s
        while self._stale and time.monotonic() < until and self._generation == self._store.generation:
            key, number = next(reversed(self._stale))
            if digested := self._digested(flown_by[key], key, number):
                # The finds say all that the page lists of the detections, in far fewer bytes.
                self.feed.publish("sections", (key, number), replace(digested.section, with_detections=[]))
                self.finds.add(digested)
                self._ground.add(digested)
                self._ends[key][number] = digested.section.ends
            del self._stale[key, number]
        return fleet

    def _digested(self, stored: _StoredAircraft, key: int, number: int) -> Digest | None:
        try:
            digested = stored.digest(key, number)
        except OSError:
            raise
        except Exception:  # One section must not keep all the others' finds from being shown.
            if (key, number) not in self._unreadable:
                log.exception(
                    "section %d of %s's run %s cannot be shown", number, stored.aircraft.label, stored.runs[key].name
                )
            self._unreadable.add((key, number))
            return None
        self._unreadable.discard((key, number))
        return digested


def _fleet(store: Store, runs: dict[int, Run]) -> list[_StoredAircraft]:
    keys: dict[str, dict[str, int]] = defaultdict(dict)  # by drone and run
    for key, run in runs.items():
        keys[run.drone][run.name] = key
    return [
        _StoredAircraft(store, aircraft, {its_keys[run.name]: run for run in aircraft.runs})
        for name, its_keys in keys.items()
        for aircraft in tell_apart(name, [runs[key] for key in its_keys.values()])
    ]
