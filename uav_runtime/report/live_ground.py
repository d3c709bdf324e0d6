"""Keeps the finds and the coverage up to date for the live page, as sections are digested."""

import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait

import msgspec

from uav_runtime.report.coverage.footprints import SectionGround
from uav_runtime.report.coverage.whole import Coverage, SectionKey
from uav_runtime.report.digest import Digest
from uav_runtime.report.finds.keeper import FindKeeper
from uav_runtime.report.finds.located import Find, ShownPictures, finds_in
from uav_runtime.report.overview import DroneOverview
from uav_runtime.report.sections import Gap, Section

COVERAGE_WAIT_S = 0.5  # A request waits this long for the coverage, and otherwise a later one gets it.
COVERAGE_REST = 10  # After working out a large search's coverage, it rests for this many times as long.
QUICK_S = 0.1  # A small search's needs no rest.


class LiveFinds:
    def __init__(self) -> None:
        self._shown: dict[SectionKey, ShownPictures] = {}
        self._finds: dict[int, Find] = {}
        self._changes: int | None = None  # the keeper's when the finds were worked out; None if the pictures are newer

    def add(self, section: Section) -> None:
        key = section.drone, section.run, section.number
        shown = ShownPictures(section.drone, section.run, section.with_detections)
        if shown != self._shown.get(key, shown._replace(pictures=[])):
            self._shown[key], self._changes = shown, None

    def changed(self, own_names: Mapping[str, str], keeper: FindKeeper) -> Iterator[tuple[int, bytes]]:
        """Each find that has changed, by its number, as JSON. One that has joined another has no sightings left."""
        if self._changes == keeper.changes:
            return
        before, self._changes = self._finds, keeper.changes
        shown = (self._shown[key] for key in sorted(self._shown))
        self._finds = {find.number: find for find in finds_in(shown, own_names, keeper.numbering)}
        gone = (Find(number, "", None, None, None, "replaced", []) for number in before.keys() - self._finds.keys())
        for find in (*gone, *self._finds.values()):
            if find != before.get(find.number):
                yield find.number, msgspec.json.encode(find)


class LiveCoverage:
    """It works on a thread of its own, where shapely leaves the interpreter to others."""

    def __init__(self) -> None:
        self._grounds: dict[SectionKey, SectionGround] = {}
        self._gaps: dict[SectionKey, list[Gap]] = {}
        self._stale = False
        self._working: Future[bytes] | None = None
        self._rest_until = 0.0

    def add(self, digested: Digest) -> None:
        section = digested.section
        key = section.drone, section.run, section.number
        self._grounds[key], self._gaps[key], self._stale = digested.ground, section.gaps, True

    def changed(self, drones: Iterable[DroneOverview]) -> bytes | None:
        """JSON of the coverage, and of the gaps that it closes, if there is a new one."""
        if self._working is None and self._stale and time.monotonic() >= self._rest_until:
            gaps = [(run, gap) for (_, run, _), its in self._gaps.items() for gap in its]
            gaps += [each for drone in drones for each in drone.gaps_between]
            thread = ThreadPoolExecutor(1, "coverage")
            self._stale, self._working = False, thread.submit(self._work_out, dict(self._grounds), gaps)
            thread.shutdown(wait=False)
            wait([self._working], COVERAGE_WAIT_S)
        if self._working is None or not self._working.done():
            return None
        done, self._working = self._working, None
        return done.result()

    def _work_out(self, grounds: dict[SectionKey, SectionGround], gaps: list[tuple[str, Gap]]) -> bytes:
        began = time.thread_time()
        coverage = Coverage(grounds, (gap for _, gap in gaps))
        closed = [(run, gap) for run, gap in gaps if coverage.closes(gap)]
        text = msgspec.json.encode({"shown": coverage.shown(), "closed": closed})
        self._rest_until = time.monotonic() + COVERAGE_REST * (time.thread_time() - began - QUICK_S)
        return text
