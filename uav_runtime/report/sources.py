"""Finds logs and stores, and reads one search from them."""

import contextlib
import logging
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.flightlog.files import NoHeader, file_number, log_files, read_header, read_records
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.protocol.search_notes import FIRST, Ranges, Search
from uav_runtime.report.records.ranges import joined, numbers_of
from uav_runtime.report.records.runs import LogDamage, Run
from uav_runtime.report.searches.catalogue import title
from uav_runtime.report.searches.choice import SearchChoice, edge_folders, search_at
from uav_runtime.report.searches.timelines import Timelines
from uav_runtime.report.storage.database import STORE_FILE, ResultsDatabase
from uav_runtime.system.identity import fleet_id

log = logging.getLogger(__name__)

HEADLESS_LINES = 500  # A file with no record among so many is not a flight log.
SAME_START_S = 0.01  # By the wall clock, all of a run's records agree this well on when it started.
UNKNOWN_DRONE = "unknown drone"


@dataclass
class RecordSource:
    """One run's records in one log file or store."""

    path: Path
    run: Run
    key: int | None = None  # the run's key in a store; None for a log
    search: Search | None = None  # if it is known
    choice: SearchChoice | None = None  # if it may hold other searches' records too

    def records(self) -> Iterator[TaskRecord | Sample]:
        """Once all the records have been read, `run` has any damage that was met, and the tasks that were left out."""
        left_out: Ranges = []
        for record in self.all_records():
            if not self.choice or self.choice.has(self.run.drone, self.run.name, record):
                yield record
            elif isinstance(record, TaskRecord):
                left_out += numbers_of([record])
        self.run.elsewhere = joined(self.run.elsewhere + left_out)

    def all_records(self) -> Iterator[TaskRecord | Sample]:
        if self.key is not None:
            with opened(self.path) as database:
                yield from database.records(self.key)
            return
        damaged, at_end, last_task = False, False, None
        for record in read_records(self.path):
            if record is None:
                damaged = at_end = True
                continue
            if isinstance(record, TaskRecord):
                at_end, last_task = False, max(record.id, last_task or 0)
            yield record
        if damaged:
            self.run.damage.append(LogDamage(f"part of {_shown(self.path)} is damaged", at_end, last_task))

    def started_s(self) -> float | None:
        """When the run started by the drone's wall clock, as its first record here has it."""
        with contextlib.suppress(UserError):
            return next((each.time_s - each.at_s for each in self.records()), None)
        return None

    def sheets(self) -> Iterator[tuple[int, bytes]]:
        """A store's crops, by task. A log has its crops inside its records."""
        if self.key is not None:
            with opened(self.path) as database:
                yield from database.sheets(self.key)

    def overviews(self) -> Iterator[tuple[int, bytes]]:
        """A store's overviews, by task. A log has its overviews inside its records."""
        if self.key is not None:
            with opened(self.path) as database:
                yield from database.overviews(self.key)


def find_sources(paths: Iterable[Path], unread: list[str], search: str | None = None) -> list[RecordSource]:
    """With an edge's folder among the paths, only those of its current search, or of the one with that name or id."""
    paths = list(map(Path, paths))
    sources, folders = all_sources(paths, unread), edge_folders(paths)
    if not folders and search in (None, FIRST):
        return sources
    choice = SearchChoice(folders, search)
    log.info("reading only the search %s; --search picks another", title(choice.search))
    named_files = {path.resolve() for path in paths} if search is None else set()
    mixed = [each for each in sources if not each.search and each.path.resolve() not in named_files]
    for source in mixed:
        source.search, source.choice = choice.search, choice
    in_search = {(each.run.drone, each.run.name) for each in _with_records(mixed, choice)}
    chosen = [
        each
        for each in sources
        if ((each.run.drone, each.run.name) in in_search if each.choice else _is_of(each, choice.search))
    ]
    if not chosen:
        raise UserError(f"{title(choice.search)} has no results yet; --search picks another search")
    return chosen


def _is_of(source: RecordSource, search: Search) -> bool:
    return source.search is None or source.search.id == search.id


def _with_records(sources: list[RecordSource], choice: SearchChoice) -> Iterator[RecordSource]:
    sources = [each for each in sources if not choice.predates(each.path)]
    place_runs(sources, choice.timelines)
    for source in sources:
        try:
            if any(source.records()):
                yield source
        except UserError:  # Reading it for the report says why.
            yield source


def place_runs(sources: Iterable[RecordSource], timelines: Timelines) -> None:
    """First, since a record may be of a picture that another of the runs took."""
    for source in sources:
        timelines.recall(run := source.run)
        if not timelines.knows(run.drone, run.name):
            with contextlib.suppress(UserError):
                timelines.see(run.drone, run.name, source.all_records())


def all_sources(paths: Iterable[Path], unread: list[str], known: Iterable[RecordSource] = ()) -> list[RecordSource]:
    """A file that was named must be readable. One found in a folder need not be, and is then noted in `unread`.

    A log whose header is damaged is matched to a run among the others, or among those already `known`.
    """
    by_file: dict[Path, list[RecordSource]] = {}
    headless: dict[Path, Path] = {}
    paths = list(map(Path, paths))
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        for file in log_files(path) + (sorted(path.rglob(STORE_FILE)) if path.is_dir() else []):
            with passing_over(unread) if path.is_dir() else contextlib.nullcontext():
                try:
                    by_file[file.resolve()] = _sources_in(file)
                except NoHeader:
                    if not any(islice(read_records(file), HEADLESS_LINES)):
                        raise
                    headless[file.resolve()] = file
    sources = [source for each in by_file.values() for source in each]
    if headless:
        starts = [(each.started_s(), each) for each in (*sources, *known)]
        sources += [_without_header(file, starts) for file in headless.values()]
    if not sources:
        places = ", ".join(map(str, paths))
        raise UserError(unread[0] if unread else f"there are no flight logs (flight-*.jsonl) or results in {places}")
    _note_missing_files(sources)
    return sources


@contextlib.contextmanager
def passing_over(unread: list[str]) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if str(error) not in unread:
            log.warning("passed over: %s", error)
            unread.append(str(error))


@contextlib.contextmanager
def opened(path: Path) -> Iterator[ResultsDatabase]:
    try:
        with contextlib.closing(ResultsDatabase(path, write=False)) as database:
            yield database
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise UserError(f"cannot read the results in {path}: {error}") from error


def _sources_in(file: Path) -> list[RecordSource]:
    if file.suffix == Path(STORE_FILE).suffix:
        with opened(file) as database:
            runs, search = database.runs(), search_at(file)
        sources = [RecordSource(file, run, key, search) for key, run in runs.items()]
    elif header := read_header(file):
        run = Run(header.drone, header.run, header.emulated, fleet=header.fleet, aircraft=header.aircraft, logged=True)
        sources = [RecordSource(file, run)]
    else:
        return []
    # Release 0.1.0 recorded no fleet, but its state folder lies beside its credentials.
    state = next((folder for folder in file.absolute().parents[:3] if folder.name == "state"), None)
    fleet = fleet_id(state.parent / "credentials") if state else None
    for source in sources:
        source.run.fleet = source.run.fleet or fleet
    return sources


def _without_header(file: Path, starts: list[tuple[float | None, RecordSource]]) -> RecordSource:
    """A log with no header joins the run that started at the same instant, or else becomes a run of its own."""
    own_s = RecordSource(file, Run("", "")).started_s() or 0.0
    beside = {each.run.drone for _, each in starts if each.key is None and each.path.parent == file.parent}
    runs = {
        (each.run.drone, each.run.name)
        for started_s, each in starts
        if started_s is not None and abs(started_s - own_s) < SAME_START_S and (not beside or each.run.drone in beside)
    }
    if len(runs) == 1:
        return RecordSource(file, Run(*runs.pop(), logged=True))
    drone = beside.pop() if len(beside) == 1 else UNKNOWN_DRONE
    why = f"the header of {_shown(file)} is damaged, so its records are shown as a run of their own"
    return RecordSource(file, Run(drone, f"started at {own_s:.2f}", logged=True, damage=[LogDamage(why)]))


def _note_missing_files(sources: list[RecordSource]) -> None:
    """A drone numbers its files in order. One that a folder lacks may be in another copy of the same log."""
    folders: dict[tuple[Path, str], dict[int, RecordSource]] = defaultdict(dict)
    for source in sources:
        if (number := file_number(source.path)) is not None:
            folders[source.path.absolute().parent, source.run.drone][number] = source
    copies: dict[tuple[str, str], set[tuple[Path, str]]] = defaultdict(set)
    for key, files in folders.items():
        for source in files.values():
            copies[source.run.drone, source.run.name].add(key)
    for (folder, drone), files in folders.items():
        alike = {other for source in files.values() for other in copies[drone, source.run.name]}
        # A file that is there but was not read was either not asked for, or is noted as unread, or holds nothing.
        present = {number for other in alike for number in folders[other]} | set(map(file_number, folder.iterdir()))
        for before, after in pairwise(sorted(files)):
            if absent := next((number for number in range(before + 1, after) if number not in present), None):
                why = f"file {absent} of the flight log is missing, after {_shown(files[before].path)}"
                files[before].run.damage.append(LogDamage(why, at_end=files[before].run.name != files[after].run.name))


def _shown(path: Path) -> str:
    return path.name.encode(errors="replace").decode()
