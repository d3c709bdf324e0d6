"""Puts each record in the store of the search in which it was made."""

import contextlib
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeGuard

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.common.finds import is_find
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.protocol.search_notes import Ranges, Search
from uav_runtime.report.records import ranges
from uav_runtime.report.records.runs import Run
from uav_runtime.report.searches.catalogue import Catalogue, title
from uav_runtime.report.searches.timelines import Timelines
from uav_runtime.report.storage.database import STORE_FILE, ResultsDatabase
from uav_runtime.report.storage.store import Store

MOST_OPEN = 4  # stores
MOST_REMEMBERED = 256  # runs

Records = Sequence[TaskRecord | Sample]


def lacks_crops(record: TaskRecord | Sample) -> TypeGuard[TaskRecord]:
    """Whether it is a find whose crops, if it has any, were made at the edge."""
    if not isinstance(record, TaskRecord) or record.result.route == "local" or record.overview:
        return False
    return not record.crops and is_find(record.result.output, record.output_omitted)


@dataclass
class _Share:
    """What one store has of a run's tasks, and knows to be in others."""

    numbers: Ranges = field(default_factory=list)
    elsewhere: Ranges = field(default_factory=list)


class Filing:
    """Not thread-safe. Its calls block, and raise OSError as a `Store` does."""

    def __init__(self, state_dir: Path) -> None:
        self.catalogue = Catalogue(state_dir)
        self.timelines = Timelines(state_dir)
        self.searches = self.catalogue.all()  # as of the last `follow`
        self.open: dict[str, Store] = {}  # by the search's id, with the latest to be used last
        self._added = Counter[str]()  # new records, by the same
        self._shares: dict[tuple[str, str], dict[str, _Share]] = {}  # by drone and run, and then by the same
        self._described: dict[tuple[str, str], Run] = {}  # runs that no store has yet
        with self._reading(self.searches[0]) as database:
            for run in database.runs().values() if database else ():
                self.timelines.recall(run)

    def close(self) -> None:
        for store in self.open.values():
            store.close()

    def follow(self) -> None:
        """Takes in the searches that have been started meanwhile."""
        self.searches = self.catalogue.all()

    def forget(self) -> None:
        """Call it when a store has been replaced."""
        self._shares.clear()

    def store(self, search: Search) -> Store:
        store = self.open.pop(search.id) if search.id in self.open else Store(self.catalogue.folder(search))
        self.open[search.id] = store
        if len(self.open) > MOST_OPEN:
            self.open.pop(next(each for each in self.open if each != self.searches[-1].id)).close()
        return store

    def stores(self) -> Iterator[Store]:
        """Those that exist. Each may be closed when the next is asked for."""
        return (self.store(each) for each in self.searches if self._path(each).exists())

    def sort(self, drone: str, run: str, records: Records) -> dict[Search, list[int]]:
        """The indices of each search's records."""
        self.timelines.see(drone, run, records)
        places = defaultdict(list)
        for index, record in enumerate(records):
            places[self.timelines.search_of(drone, run, record, self.searches)].append(index)
        return places

    def add(self, drone: str, run: str, records: Records) -> int:
        """Returns how many were new."""
        parts = self.sort(drone, run, records).items()
        new = sum(self.put(search, Run(drone, run), [records[each] for each in part]) for search, part in parts)
        self.account(drone, run)
        return new

    def put(
        self,
        search: Search,
        run: Run,
        records: Records,
        heard: bool = False,
        also: Callable[[ResultsDatabase], None] | None = None,
    ) -> int:
        """Returns how many were new. Call `account` afterwards."""
        shares = self._shares_of(run.drone, run.name)
        self._gather_crops(search, run, [each.id for each in filter(lacks_crops, records)])
        new = self.store(search).add(run.drone, run.name, records, run if heard else None, also)
        self._added[search.id] += new
        if search.id not in shares and (about := self._described.get((run.drone, run.name))):
            self.store(search).describe(about)
        share = shares.setdefault(search.id, _Share())
        share.numbers = ranges.joined(share.numbers + ranges.numbers_of(records))
        return new

    def describe(self, run: Run) -> None:
        """To each store that has some of the run, or comes to."""
        self._described[run.drone, run.name] = run
        shares = self._shares_of(run.drone, run.name)
        for search in self.searches:
            if search.id in shares or len(self.searches) == 1:
                self.store(search).describe(run)

    def account(self, drone: str, run: str) -> dict[str, Ranges]:
        """Tells each store which of the run's tasks are in others, so that it does not take them for lost.

        Returns what was new to each, by its search's id.
        """
        shares, news = self._shares_of(drone, run), {}
        for search in self.searches if len(shares) > 1 else ():
            if (share := shares.get(search.id)) and share.numbers:
                others = ranges.joined(
                    each for other in shares.values() if other is not share for each in other.numbers
                )
                among = ranges.within(others, min(share.numbers[0][0], 0), max(share.numbers[-1][1], 0))
                if new := [each for each in among if ranges.within(share.elsewhere, *each) != [each]]:
                    self.store(search).describe(Run(drone, run, elsewhere=new))
                    share.elsewhere, news[search.id] = ranges.joined(share.elsewhere + new), new
        return news

    def summary(self) -> list[str]:
        """Where the new records went, if there was a choice."""
        went = [each for each in self.searches if self._added[each.id] and len(self.searches) > 1]
        return [f"{self._added[each.id]} new record(s) went to {title(each)}" for each in went]

    def _shares_of(self, drone: str, run: str) -> dict[str, _Share]:
        if (drone, run) not in self._shares:
            shares = {}
            for search in self.searches:
                with self._reading(search) as database:
                    if database and (found := _run_in(database, drone, run)):
                        shares[search.id] = _Share(ranges.numbers_of(database.records(found[0])), found[1].elsewhere)
            self._shares[drone, run] = shares
            if len(self._shares) > MOST_REMEMBERED:
                del self._shares[next(iter(self._shares))]
        return self._shares[drone, run]

    def _gather_crops(self, search: Search, run: Run, tasks: list[int]) -> None:
        """Crops are saved in the current search as they are made, which is before their picture's own is known."""
        later = self.searches[[each.id for each in self.searches].index(search.id) + 1 :]
        others = [each for each in self.searches if each.id != search.id and (each in later or each.id in self.open)]
        if not (tasks and others):
            return
        keys = {(run.drone, run.name, task) for task in tasks}
        keys -= self.store(search).crops(keys).keys()
        for other in reversed(others):
            if keys and self._path(other).exists() and (found := self.store(other).crops(keys)):
                self.store(search).add_crops(found)
                self.store(other).drop_crops(found)
                keys -= found.keys()

    def _path(self, search: Search) -> Path:
        return self.catalogue.folder(search) / STORE_FILE

    @contextlib.contextmanager
    def _reading(self, search: Search) -> Iterator[ResultsDatabase | None]:
        """A store that cannot be read must not hold up the others."""
        failures = sqlite3.Error, msgspec.DecodeError, UserError
        with contextlib.ExitStack() as stack:
            database = None
            with contextlib.suppress(*failures):
                database = stack.enter_context(contextlib.closing(ResultsDatabase(self._path(search), write=False)))
            with contextlib.suppress(*failures):
                yield database


def _run_in(database: ResultsDatabase, drone: str, name: str) -> tuple[int, Run] | None:
    row = database.sql.execute("SELECT id FROM runs WHERE drone = ? AND name = ?", [drone, name]).fetchone()
    return (row[0], database.runs()[row[0]]) if row else None
