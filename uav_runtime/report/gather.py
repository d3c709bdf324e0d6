"""Reads logs and stores into a report, each record once."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from uav_runtime.common.detections import Detection
from uav_runtime.flightlog.records import Sample
from uav_runtime.report.attempts import Stills, keys, rank
from uav_runtime.report.chunks import CHUNK_S, Chunk, Ends, window_s
from uav_runtime.report.digest import digest
from uav_runtime.report.namesakes import tell_apart
from uav_runtime.report.overview import Drone, overview
from uav_runtime.report.runs import Run
from uav_runtime.report.shots import OMITTED, Shot, finite, shot_of, taken_s
from uav_runtime.report.sources import Source, find_sources, passing_over
from uav_runtime.report.store import SheetKey

MAX_CROP_BYTES = 32_000_000  # in one report, so that it opens quickly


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

    def read_sheets(self, source: Source, sheets: Sheets) -> None:
        for task, sheet in source.sheets():
            if task in self.shots:
                sheets.add((self.run.drone, self.run.name, task), self.shots[task], sheet)

    def chunks(self, label: str, stills: Stills) -> Iterator[Chunk]:
        at_s = attrgetter("at_s")
        shots, samples = sorted(self.shots.values(), key=at_s), sorted(self.samples.values(), key=at_s)
        for number in sorted({int(at // CHUNK_S) for each in (shots, samples) for at in map(at_s, each)}):
            start, stop = window_s(number)
            its_shots = shots[bisect_left(shots, start, key=at_s) : bisect_left(shots, stop, key=at_s)]
            its_samples = samples[bisect_left(samples, start, key=at_s) : bisect_left(samples, stop, key=at_s)]
            if chunk := digest(label, self.run.name, number, its_shots, its_samples, stills):
                yield chunk


class _ReadStills:
    def __init__(self, shots: list[Shot]) -> None:
        self._best = {key: shot for shot in sorted(shots, key=rank) for key in keys(shot)}
        self._placed = sorted((each for each in shots if taken_s(each)), key=self._taken_s)

    @staticmethod
    def _taken_s(shot: Shot) -> float:
        return taken_s(shot) or 0.0

    def best(self, key: bytes) -> Shot | None:
        return self._best.get(key)

    def taken(self, start_s: float, stop_s: float) -> list[Shot]:
        start, stop = (bisect_left(self._placed, each, key=self._taken_s) for each in (start_s, stop_s))
        return self._placed[start:stop]


def _gather_drone(name: str, sources: list[Source], report: Report) -> None:
    runs: dict[str, _Records] = {}
    for source in sources:
        records = runs.setdefault(source.run.name, _Records(Run(name, source.run.name)))
        with passing_over(report.unread):
            records.read(source, report.sheets)
        records.run.merge(source.run)
    for source in sources:  # A store may have the crops of a task whose record is elsewhere.
        with passing_over(report.unread):
            runs[source.run.name].read_sheets(source, report.sheets)
    for records in runs.values():
        records.run.extend(records.samples.values())
    for aircraft in tell_apart(name, (records.run for records in runs.values())):
        flown = [runs[run.name] for run in aircraft.runs]
        stills = _ReadStills(
            [shot for each in flown for shot in each.shots.values() if shot.picture or shot.picture_id]
        )
        ends: dict[str, dict[int, Ends]] = defaultdict(dict)
        for chunk in (chunk for records in flown for chunk in records.chunks(aircraft.label, stills)):
            report.chunks.append(chunk)
            ends[chunk.run][chunk.number] = chunk.ends
        report.drones.append(overview(aircraft, ends))
