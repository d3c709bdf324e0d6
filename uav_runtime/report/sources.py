"""Finds logs and stores, and reads them into a report or into the edge's store."""

import contextlib
import heapq
import logging
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from pathlib import Path

import msgspec

from uav_runtime.errors import UserError
from uav_runtime.flightlog.files import log_files, read_log
from uav_runtime.flightlog.records import Header, Sample, TaskRecord
from uav_runtime.report.chunks import CHUNK_S, Chunk, Run, window_s
from uav_runtime.report.database import STORE_FILE, Database
from uav_runtime.report.digest import digest
from uav_runtime.report.overview import Drone, overview
from uav_runtime.report.shots import OMITTED, Detection, Shot, finite, shot_of
from uav_runtime.report.store import Store

log = logging.getLogger(__name__)

MAX_CROP_BYTES = 32_000_000  # in one report, so that it opens quickly
IMPORT_BATCH = 500  # a running edge waits for the store while one is written
SheetKey = tuple[str, str, int]  # drone, run, task


@dataclass
class Source:
    """One run's records in one log file or store."""

    path: Path
    run: Run
    key: int | None = None  # the run's, in a store

    def records(self) -> Iterator[TaskRecord | Sample]:
        if self.key is None:
            yield from (each for each in read_log(self.path) if not isinstance(each, Header))
        else:
            with _opened(self.path) as database:
                yield from database.records(self.key)

    def sheets(self) -> Iterator[tuple[int, bytes]]:
        """Those that are not in the records."""
        if self.key is not None:
            with _opened(self.path) as database:
                yield from database.sheets(self.key)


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


def find_sources(paths: Iterable[Path], unread: list[str]) -> list[Source]:
    """A file that was named must be readable. One found in a folder need not be, and is then noted in `unread`."""
    sources: dict[Path, list[Source]] = {}
    paths = list(map(Path, paths))
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        for file in log_files(path) + (sorted(path.rglob(STORE_FILE)) if path.is_dir() else []):
            with _passing_over(unread) if path.is_dir() else contextlib.nullcontext():
                sources[file.resolve()] = _sources_in(file)
    if not any(sources.values()):
        places = ", ".join(map(str, paths))
        raise UserError(unread[0] if unread else f"there are no flight logs (flight-*.jsonl) or results in {places}")
    return [source for each in sources.values() for source in each]


def gather(paths: Iterable[Path]) -> Report:
    report = Report()
    by_drone: dict[str, list[Source]] = defaultdict(list)
    for source in find_sources(paths, report.unread):
        by_drone[source.run.drone].append(source)
    for name in sorted(by_drone):  # one at a time, to bound the memory
        _gather_drone(name, by_drone[name], report)
    return report


def import_into(store: Store, paths: Iterable[Path], unread: list[str]) -> dict[str, tuple[int, int]]:
    """By drone, how many records were read and how many of them were new. Raises OSError as the store does."""
    counts: dict[str, tuple[int, int]] = {}
    for source in find_sources(paths, unread):
        run, records = source.run, source.records()
        read, new = counts.get(run.drone, (0, 0))
        with _passing_over(unread):
            while batch := list(islice(records, IMPORT_BATCH)):
                read, new = read + len(batch), new + store.add(run.drone, run.name, batch, run.emulated)
            if source.path.resolve() != store.path.resolve():
                for task, sheet in source.sheets():
                    store.add_crops(run.drone, run.name, task, sheet)
        counts[run.drone] = read, new
    return counts


@contextlib.contextmanager
def _passing_over(unread: list[str]) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if str(error) not in unread:
            log.warning("passed over: %s", error)
            unread.append(str(error))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Database]:
    try:
        with contextlib.closing(Database(path, write=False)) as database:
            yield database
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise UserError(f"cannot read the results in {path}: {error}") from error


def _sources_in(file: Path) -> list[Source]:
    if file.suffix == Path(STORE_FILE).suffix:
        with _opened(file) as database:
            return [Source(file, run, key) for key, run in database.runs().items()]
    header = next(read_log(file), None)
    return [Source(file, Run(header.drone, header.run, header.emulated))] if isinstance(header, Header) else []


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

    def chunks(self, attempts: dict[str, list[Shot]]) -> Iterator[Chunk]:
        at_s = attrgetter("at_s")
        shots, samples = sorted(self.shots.values(), key=at_s), sorted(self.samples.values(), key=at_s)
        for number in sorted({int(at // CHUNK_S) for each in (shots, samples) for at in map(at_s, each)}):
            start, stop = window_s(number)
            its_shots = shots[bisect_left(shots, start, key=at_s) : bisect_left(shots, stop, key=at_s)]
            its_samples = samples[bisect_left(samples, start, key=at_s) : bisect_left(samples, stop, key=at_s)]
            if chunk := digest(self.run, number, its_shots, its_samples, attempts.__getitem__):
                yield chunk


def _gather_drone(name: str, sources: list[Source], report: Report) -> None:
    runs: dict[str, _Records] = {}
    for source in sorted(sources, key=lambda each: each.key is not None):  # a store may have crops for a log's tasks
        with _passing_over(report.unread):
            runs.setdefault(source.run.name, _Records(source.run)).read(source, report.sheets)
    attempts: dict[str, list[Shot]] = defaultdict(list)
    for records in runs.values():
        for shot in records.shots.values():
            if shot.picture:
                attempts[shot.picture].append(shot)
    ends = []
    for records in runs.values():
        chunks = list(records.chunks(attempts))
        report.chunks += chunks
        ends.append((records.run, {each.number: each.ends for each in chunks}))
    report.drones.append(overview(name, ends))
