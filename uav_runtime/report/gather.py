"""Reads logs and stores into a report, each record once."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.chunks import CHUNK_S, Chunk, Run, window_s
from uav_runtime.report.digest import digest
from uav_runtime.report.overview import Drone, overview
from uav_runtime.report.shots import OMITTED, Detection, Shot, finite, shot_of, taken_s
from uav_runtime.report.sources import Source, find_sources, passing_over
from uav_runtime.report.track import Stills

MAX_CROP_BYTES = 32_000_000  # in one report, so that it opens quickly
SheetKey = tuple[str, str, int]  # drone, run, task


class Sheets:
    """Crops within a size bound: those of the lowest scores go first."""

    def __init__(self) -> None:
        self.kept: dict[SheetKey, bytes] = {}
        self.left_out: set[SheetKey] = set()
        self._by_score: list[tuple[float, SheetKey]] = []
        self._bytes = 0

    def add(self, key: SheetKey, shot: Shot, sheet: bytes) -> None:
        if shot.detections and key not in self.kept and key not in self.left_out:
            self.kept[key] = sheet
            self._bytes += len(sheet)
            heapq.heappush(self._by_score, (max(each.score or 0.0 for each in shot.detections), key))
            while self._bytes > MAX_CROP_BYTES:
                _, lowest = heapq.heappop(self._by_score)
                self._bytes -= len(self.kept.pop(lowest))
                self.left_out.add(lowest)


@dataclass
class Report:
    chunks: list[Chunk] = field(default_factory=list)
    drones: list[Drone] = field(default_factory=list)
    sheets: Sheets = field(default_factory=Sheets)
    unread: list[str] = field(default_factory=list)  # why, for each file that was passed over


def gather(paths: Iterable[Path]) -> Report:
    report = Report()
    by_drone: dict[str, list[Source]] = defaultdict(list)
    for source in find_sources(paths, report.unread):
        by_drone[source.run.drone].append(source)
    for name in sorted(by_drone):  # one at a time, to bound the memory
        _gather_drone(name, by_drone[name], report)
    return report


@dataclass
class _Records:
    run: Run
    shots: dict[int, Shot] = field(default_factory=dict)
    samples: dict[float, Sample] = field(default_factory=dict)

    def read(self, source: Source, sheets: Sheets) -> None:
        run, omitted = self.run, [Detection(OMITTED)]
        run.emulated |= source.run.emulated
        for record in source.records():
            if isinstance(record, Sample):
                record.at_s = finite(record.at_s)
                self.samples.setdefault(round(record.at_s, 3), record)
                continue
            shot = self.shots.get(record.id)
            if shot is None or shot.detections == omitted:
                shot = self.shots[record.id] = shot_of(run.name, record)
            if record.crops:
                sheets.add((run.drone, run.name, record.id), shot, record.crops)
        for task, sheet in source.sheets():
            if task in self.shots:
                sheets.add((run.drone, run.name, task), self.shots[task], sheet)

    def chunks(self, stills: Stills) -> Iterator[Chunk]:
        at_s = attrgetter("at_s")
        shots, samples = sorted(self.shots.values(), key=at_s), sorted(self.samples.values(), key=at_s)
        for number in sorted({int(at // CHUNK_S) for each in (shots, samples) for at in map(at_s, each)}):
            start, stop = window_s(number)
            its_shots = shots[bisect_left(shots, start, key=at_s) : bisect_left(shots, stop, key=at_s)]
            its_samples = samples[bisect_left(samples, start, key=at_s) : bisect_left(samples, stop, key=at_s)]
            if chunk := digest(self.run, number, its_shots, its_samples, stills):
                yield chunk


class _ReadStills:
    def __init__(self, shots: list[Shot]) -> None:
        self._named: dict[str | None, list[Shot]] = defaultdict(list)
        for shot in shots:
            self._named[shot.picture].append(shot)
        self._placed = sorted((each for each in shots if each.position), key=self._taken_s)

    @staticmethod
    def _taken_s(shot: Shot) -> float:
        return taken_s(shot, shot.position) or 0.0

    def named(self, picture: str) -> list[Shot]:
        return self._named[picture]

    def taken(self, start_s: float, stop_s: float) -> list[Shot]:
        start, stop = (bisect_left(self._placed, each, key=self._taken_s) for each in (start_s, stop_s))
        return self._placed[start:stop]


def _gather_drone(name: str, sources: list[Source], report: Report) -> None:
    runs: dict[str, _Records] = {}
    for source in sorted(sources, key=lambda each: each.key is not None):  # a store may have crops for a log's tasks
        with passing_over(report.unread):
            runs.setdefault(source.run.name, _Records(source.run)).read(source, report.sheets)
    stills = _ReadStills([shot for records in runs.values() for shot in records.shots.values() if shot.picture])
    ends = []
    for records in runs.values():
        chunks = list(records.chunks(stills))
        report.chunks += chunks
        ends.append((records.run, {each.number: each.ends for each in chunks}))
    report.drones.append(overview(name, ends))
