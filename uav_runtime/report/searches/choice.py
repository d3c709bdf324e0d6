"""Picks one search's records out of any mix of logs and stores."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.protocol.search_notes import FIRST, Search
from uav_runtime.report.searches.catalogue import SEARCHES_FOLDER, Catalogue, in_order, named
from uav_runtime.report.searches.listing import pictures_in
from uav_runtime.report.searches.timelines import Timelines

CLOCK_CHANGE_S = 86_400.0  # The edge's clock is taken never to have been put forward by more.


def edge_folders(paths: Iterable[Path]) -> list[Path]:
    """The state folders among or below these that have started or named a search."""
    found = (each for path in paths if path.is_dir() for each in path.rglob(f"{SEARCHES_FOLDER}/*.json"))
    return sorted({each.parent.parent.resolve() for each in found})


def search_at(store: Path) -> Search | None:
    """That of a store in an edge's folder. None for any other, such as release 0.1.0's."""
    folder = store.resolve().parent
    own, state_dir = (folder.name, folder.parents[1]) if folder.parent.name == SEARCHES_FOLDER else (FIRST, folder)
    if not (state_dir / SEARCHES_FOLDER).is_dir():
        return None
    return next((each for each in Catalogue(state_dir).all() if each.id == own), None)


class SearchChoice:
    """With no `name`, it is the current search, or the last that was ended if nothing has been flown since."""

    def __init__(self, folders: list[Path], name: str | None) -> None:
        if not folders:
            raise UserError("--search needs the folder of an edge that has named searches")
        self.timelines = Timelines()
        self._folders, catalogues = folders, [Catalogue(each) for each in folders]
        self._searches = in_order(search for each in catalogues for search in each.all())
        for folder in folders:
            self.timelines.merge(Timelines(folder))
        flown = (
            search
            for search in reversed(self._searches)
            if search.name or search.id == FIRST or any(pictures_in(each, search) != 0 for each in catalogues)
        )
        self.search = next(flown) if name is None else named(self._searches, name)

    def has(self, drone: str, run: str, record: TaskRecord | Sample) -> bool:
        return self.timelines.search_of(drone, run, record, self._searches).id == self.search.id

    def predates(self, log: Path) -> bool:
        """Whether it is an edge's copy that was last written long before the search, and so need not be read."""
        with contextlib.suppress(OSError):
            at_edge = any(log.resolve().is_relative_to(each) for each in self._folders)
            return at_edge and log.stat().st_mtime < self.search.started_s - CLOCK_CHANGE_S
        return False
