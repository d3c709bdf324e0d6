"""Imports logs and other edges' stores, each record into the search in which it was made."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.common.picture_check import Crops
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.protocol.search_notes import Search
from uav_runtime.report.records.runs import Run
from uav_runtime.report.searches.filing import Filing
from uav_runtime.report.searches.timelines import Timelines
from uav_runtime.report.sources import RecordSource, all_sources, opened, passing_over, place_runs
from uav_runtime.report.storage import decisions
from uav_runtime.report.storage.database import ResultsDatabase
from uav_runtime.report.storage.store import Store

IMPORT_BATCH = 500  # a running edge waits for the store while one is written


def import_into(filing: Filing, paths: Iterable[Path], unread: list[str]) -> dict[str, tuple[int, int]]:
    """By drone, how many records were read and how many of them were new. Raises OSError as a store does."""
    counts: dict[str, tuple[int, int]] = {}
    own = [
        RecordSource(store.path, run, key)
        for store in filing.stores()
        for key, run in store.use(ResultsDatabase.runs).items()
    ]
    own_paths, sources = {each.path.resolve() for each in own}, all_sources(paths, unread, own)
    stores = {each.path: each.search for each in sources if each.key and each.path.resolve() not in own_paths}
    for path, search in stores.items():
        if search:
            filing.catalogue.learn(search)
            filing.timelines.merge(Timelines(path.parent if path.parent.name != search.id else path.parents[2]))
    filing.follow()
    if len(filing.searches) > 1:
        place_runs(sources, filing.timelines)
    for path, search in stores.items():  # First, so that their finds are not numbered afresh.
        if search or len(filing.searches) == 1:
            with passing_over(unread):
                _import_decisions(path, filing.store(search or filing.searches[0]))
    for source in sources:
        read, new = counts.get(source.run.drone, (0, 0))
        with passing_over(unread):
            for batch, added in _import_records(filing, source, source.path in stores):
                read, new = read + batch, new + added
        filing.describe(source.run)
        counts[source.run.drone] = read, new
    return counts


def _import_records(filing: Filing, source: RecordSource, with_crops: bool) -> Iterable[tuple[int, int]]:
    """Yields how many of each batch there were, and how many were new."""
    drone, run, records = source.run.drone, source.run.name, source.records()
    homes: dict[int, Search] = {}  # by task
    while batch := list(islice(records, IMPORT_BATCH)):
        parts = {source.search: list(range(len(batch)))} if source.search else filing.sort(drone, run, batch)
        for search, indices in parts.items():
            part = [batch[each] for each in indices]
            homes |= {each.id: search for each in part if isinstance(each, TaskRecord) and with_crops}
            yield len(part), filing.put(search, Run(drone, run), part)
        filing.account(drone, run)
    for kind, jpegs in (("sheet", source.sheets()), ("overview", source.overviews())) if with_crops else ():
        while some := list(islice(jpegs, IMPORT_BATCH)):
            by_search: dict[Search, dict[tuple[str, str, int], Crops]] = {}
            for task, jpeg in some:
                search = homes.get(task) or source.search or filing.searches[-1]
                by_search.setdefault(search, {})[drone, run, task] = Crops(**{kind: jpeg})
            for search, crops in by_search.items():
                filing.store(search).add_crops(crops)


def _import_decisions(path: Path, store: Store) -> None:
    """Two edges that each began a search, and numbered its finds from 1, keep their own numbers and verdicts."""
    with opened(path) as theirs:
        if not decisions.latest_version(theirs):
            return
        began_it = decisions.own_series(theirs) == store.use(decisions.own_series)
        apart = began_it and decisions.store_id(theirs) != store.use(decisions.store_id)
        if apart and store.use(decisions.latest_version):
            return
        piece, version = decisions.changes_since(theirs, 0)
        while piece:
            try:
                store.use(lambda ours: decisions.restore(ours, piece))  # noqa: B023 (It is called at once.)
            except ValueError as error:
                raise UserError(f"cannot read the verdicts in {path}: {error}") from error
            piece, version = decisions.changes_since(theirs, version)
