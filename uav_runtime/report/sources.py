"""Finds logs and stores, and imports them into the edge's store."""

import contextlib
import logging
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import msgspec

from uav_runtime.errors import UserError
from uav_runtime.flightlog.files import log_files, read_log
from uav_runtime.flightlog.records import Header, Sample, TaskRecord
from uav_runtime.report.chunks import Run
from uav_runtime.report.database import STORE_FILE, Database
from uav_runtime.report.store import Store

log = logging.getLogger(__name__)

IMPORT_BATCH = 500  # a running edge waits for the store while one is written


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


def find_sources(paths: Iterable[Path], unread: list[str]) -> list[Source]:
    """A file that was named must be readable. One found in a folder need not be, and is then noted in `unread`."""
    sources: dict[Path, list[Source]] = {}
    paths = list(map(Path, paths))
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        for file in log_files(path) + (sorted(path.rglob(STORE_FILE)) if path.is_dir() else []):
            with passing_over(unread) if path.is_dir() else contextlib.nullcontext():
                sources[file.resolve()] = _sources_in(file)
    if not any(sources.values()):
        places = ", ".join(map(str, paths))
        raise UserError(unread[0] if unread else f"there are no flight logs (flight-*.jsonl) or results in {places}")
    return [source for each in sources.values() for source in each]


def import_into(store: Store, paths: Iterable[Path], unread: list[str]) -> dict[str, tuple[int, int]]:
    """By drone, how many records were read and how many of them were new. Raises OSError as the store does."""
    counts: dict[str, tuple[int, int]] = {}
    for source in find_sources(paths, unread):
        run, records = source.run, source.records()
        read, new = counts.get(run.drone, (0, 0))
        with passing_over(unread):
            while batch := list(islice(records, IMPORT_BATCH)):
                read, new = read + len(batch), new + store.add(run.drone, run.name, batch, run.emulated)
            if source.path.resolve() != store.path.resolve():
                for task, sheet in source.sheets():
                    store.add_crops(run.drone, run.name, task, sheet)
        counts[run.drone] = read, new
    return counts


@contextlib.contextmanager
def passing_over(unread: list[str]) -> Iterator[None]:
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
