"""Reads logs and stores into a report, each record once."""

import contextlib
import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.coverage.area_files import stored_area
from uav_runtime.report.coverage.footprints import SectionGround
from uav_runtime.report.coverage.shapes import Shape
from uav_runtime.report.coverage.whole import Coverage, SectionKey, all_gaps
from uav_runtime.report.digest import Digest, digest
from uav_runtime.report.finds.located import Find
from uav_runtime.report.gather_finds import GatheredPictures, decided_in
from uav_runtime.report.records.attempts import OMITTED, Attempt, FileAttempts, attempt_of, keys, rank
from uav_runtime.report.records.namesakes import LoggedAircraft, tell_apart
from uav_runtime.report.records.runs import Run
from uav_runtime.report.records.sections import SECTION_S, Section, SectionEnds, window_s
from uav_runtime.report.records.times import finite
from uav_runtime.report.sources import RecordSource, find_sources, passing_over
from uav_runtime.report.storage.store import SheetKey
from uav_runtime.report.tracks.drones import DroneSummary, summed_up

MAX_CROP_BYTES = 32_000_000  # in one report, so that it opens quickly
T = TypeVar("T")


class CropSheets:
    """The crops for one report. Past MAX_CROP_BYTES, those with the lowest scores are left out."""

    def __init__(self) -> None:
        self.kept: dict[SheetKey, bytes] = {}
        self.left_out: set[SheetKey] = set()
        self._by_score: list[tuple[float, SheetKey]] = []
        self._bytes = 0

    def add(self, key: SheetKey, attempt: Attempt, sheet: bytes) -> None:
        if attempt.detections and key not in self.kept and key not in self.left_out:
            self.kept[key] = sheet
            self._bytes += len(sheet)
            heapq.heappush(self._by_score, (max(each.score or 0.0 for each in attempt.detections), key))
            while self._bytes > MAX_CROP_BYTES:
                _, lowest = heapq.heappop(self._by_score)
                self._bytes -= len(self.kept.pop(lowest))
                self.left_out.add(lowest)


@dataclass
class SearchReport:
    sections: list[Section] = field(default_factory=list)
    drones: list[DroneSummary] = field(default_factory=list)
    sheets: CropSheets = field(default_factory=CropSheets)
    unread: list[str] = field(default_factory=list)  # why, for each file that was passed over
    finds: list[Find] = field(default_factory=list)
    coverage: Coverage = field(default_factory=lambda: Coverage({}))
    name: str = ""  # the search's, if it has one


def gather(paths: Iterable[Path], area: Shape | None = None, search: str | None = None) -> SearchReport:
    """`area` is the search area, and `search` a name or an id."""
    report = SearchReport()
    sources = find_sources(paths, report.unread, search)
    grounds: dict[SectionKey, SectionGround] = {}
    with contextlib.closing(GatheredPictures()) as pictures:
        for name in sorted({source.run.drone for source in sources}):  # one at a time, to bound the memory
            grounds |= _gather_drone(name, [each for each in sources if each.run.drone == name], report, pictures)
        decided = decided_in(sources, report.unread)
        finds = pictures.finds(decided, report.sheets.kept)
    area = area or (stored_area(decided.area) if decided.area else None)
    whole = assembled(report.sections, grounds, report.drones, finds, area)
    whole.sheets, whole.unread = report.sheets, report.unread
    whole.name = next((each.search.name for each in sources if each.search), "")
    return whole


def assembled(
    sections: list[Section],
    grounds: Mapping[SectionKey, SectionGround],
    drones: list[DroneSummary],
    finds: list[Find],
    area: Shape | None,
) -> SearchReport:
    """With the coverage, and without the gaps that it closes. What it is given stays as it was."""
    gaps = all_gaps({(each.drone, each.run, each.number): each.gaps for each in sections}, drones)
    coverage = Coverage(grounds, (each.gap for each in gaps), area)
    closes = coverage.closes
    sections = [replace(each, gaps=[gap for gap in each.gaps if not closes(gap)]) for each in sections]
    drones = [replace(each, gaps_between=[at for at in each.gaps_between if not closes(at.gap)]) for each in drones]
    return SearchReport(sections, drones, finds=finds, coverage=coverage)


@dataclass
class _RunRecords:
    run: Run
    attempts: dict[int, Attempt] = field(default_factory=dict)
    samples: dict[float, Sample] = field(default_factory=dict)

    def read(self, source: RecordSource, sheets: CropSheets, pictures: GatheredPictures) -> None:
        for record in source.records():
            if isinstance(record, Sample):
                record.at_s = finite(record.at_s)
                self.samples.setdefault(round(record.at_s, 3), record)
                continue
            attempt = self.attempts.get(record.id)
            if attempt is None or attempt.detections == OMITTED:  # Another copy may have the output.
                attempt = self.attempts[record.id] = attempt_of(self.run.name, record)
            if record.crops:
                sheets.add((self.run.drone, self.run.name, record.id), attempt, record.crops)
            if record.overview:
                pictures.add_overview(self.run.drone, self.run.name, record.id, record.overview)

    def digests(self, aircraft: LoggedAircraft, files: FileAttempts) -> Iterator[Digest]:
        at_s = attrgetter("at_s")
        attempts, samples = sorted(self.attempts.values(), key=at_s), sorted(self.samples.values(), key=at_s)
        for number in sorted({int(at // SECTION_S) for each in (attempts, samples) for at in map(at_s, each)}):
            its_attempts = _between(attempts, "at_s", *window_s(number))
            its_samples = _between(samples, "at_s", *window_s(number))
            if digested := digest(aircraft, self.run.name, number, its_attempts, its_samples, files):
                yield digested


class _ReadAttempts:
    """`FileAttempts` held in memory."""

    def __init__(self, attempts: list[Attempt]) -> None:
        self._best = {key: attempt for attempt in sorted(attempts, key=rank) for key in keys(attempt)}
        self._placed = sorted((each for each in attempts if each.taken_s), key=attrgetter("taken_s"))

    def best(self, key: bytes) -> Attempt | None:
        return self._best.get(key)

    def taken(self, start_s: float, stop_s: float) -> list[Attempt]:
        return _between(self._placed, "taken_s", start_s, stop_s)


def _between(items: list[T], time: str, start_s: float, stop_s: float) -> list[T]:
    """`items` are in order of their attribute `time`."""
    return items[bisect_left(items, start_s, key=attrgetter(time)) : bisect_left(items, stop_s, key=attrgetter(time))]


def _gather_drone(
    name: str, sources: list[RecordSource], report: SearchReport, pictures: GatheredPictures
) -> dict[SectionKey, SectionGround]:
    """Adds to the `report` and the `pictures`, and returns the ground of the drone's sections."""
    grounds = {}
    runs: dict[str, _RunRecords] = {}
    for source in sources:
        records = runs.setdefault(source.run.name, _RunRecords(Run(name, source.run.name)))
        with passing_over(report.unread):
            records.read(source, report.sheets, pictures)
        records.run.merge(source.run)
    for source in sources:  # A store may have the crops of a task whose record is elsewhere.
        known = runs[source.run.name].attempts
        with passing_over(report.unread):
            for task, sheet in source.sheets():
                if task in known:
                    report.sheets.add((name, source.run.name, task), known[task], sheet)
            for task, jpeg in source.overviews():
                pictures.add_overview(name, source.run.name, task, jpeg)
    for records in runs.values():
        records.run.extend(records.samples.values())
    for aircraft in tell_apart(name, [records.run for records in runs.values()]):
        flown = [runs[run.name] for run in aircraft.runs]
        attempts = (attempt for records in flown for attempt in records.attempts.values())
        files = _ReadAttempts([each for each in attempts if each.picture or each.picture_id])
        ends: dict[str, dict[int, SectionEnds]] = defaultdict(dict)
        for digested in (each for records in flown for each in records.digests(aircraft, files)):
            pictures.add(digested)
            section = digested.section
            grounds[section.drone, section.run, section.number] = digested.ground
            report.sections.append(section)
            ends[section.run][section.number] = section.ends
        report.drones.append(summed_up(aircraft, ends))
    return grounds
