"""Numbers the finds in the edge's store as their records come, and keeps the numbers there."""

import time
from collections.abc import Callable

from uav_runtime.report.database import PictureRow, ResultsDatabase, StoredNumbers
from uav_runtime.report.finds.numbering import Numbering
from uav_runtime.report.finds.sighted import PictureKey, SightedPicture, contents_of, in_order, sighted
from uav_runtime.report.store import Store

WORK_S = 0.2  # at a stretch
OVERVIEW_WAIT_S = 3.0  # An overview follows its record. Waiting for it spares a number to what is an old find.


def restored(stored: StoredNumbers, overview_of: Callable[[PictureKey], bytes | None]) -> Numbering:
    numbering = Numbering(overview_of, stored.merged)
    numbered = in_order(row for row in stored.pictures if row.numbers)
    for row, picture in zip(numbered, sighted(numbered), strict=True):
        numbering.restore(picture, row.numbers, row.compared)
    return numbering


class FindKeeper:
    """Not thread-safe. Its `numbering` has only the numbers that are on the disk."""

    def __init__(self, store: Store) -> None:
        self.changes = 0  # rises whenever `numbering` changes
        self._store = store
        self._forget()

    def _forget(self) -> None:
        self.numbering = Numbering(self._overview_of)
        self.changes += 1
        self._generation: int | None = None  # of the store, once its numbering is restored
        self._due: list[tuple[PictureRow, SightedPicture]] = []  # with the next one last
        self._waited_from: dict[tuple[int, int], float] = {}  # by run and task
        self._run_keys: dict[tuple[str, str], int] = {}

    def work(self) -> bool:
        """Says whether there is more to do at once. Raises OSError as the store does."""
        try:
            if self._generation != self._store.generation:
                self._forget()
                self._generation = self._store.generation
                stored = self._store.use(ResultsDatabase.numbers)
                self._known(stored.pictures)
                self.numbering = restored(stored, self._overview_of)
            self._due = self._due or self._next_due()
            if self._due:
                self._number_some()
            return bool(self._due)
        except BaseException:
            self._forget()
            raise

    def _known(self, rows: list[PictureRow]) -> list[PictureRow]:
        self._run_keys |= {(row.drone, row.attempt.run): row.run for row in rows}
        return rows

    def _next_due(self) -> list[tuple[PictureRow, SightedPicture]]:
        now, rows = time.monotonic(), self._known(self._store.use(ResultsDatabase.due_pictures))
        awaited = [(row.run, row.attempt.id) for row in rows if self._awaits_overview(row)]
        self._waited_from = {key: self._waited_from.get(key, now) for key in awaited}
        waiting = {key for key, since in self._waited_from.items() if now - since < OVERVIEW_WAIT_S}
        rows = in_order(row for row in rows if (row.run, row.attempt.id) not in waiting)
        return list(zip(rows, sighted(rows), strict=True))[::-1]

    def _awaits_overview(self, row: PictureRow) -> bool:
        """One that replaces a light copy does not wait, or its finds would lose their numbers meanwhile."""
        if row.has_overview or not row.attempt.check:
            return False
        return not self.numbering.has_light_copy(contents_of(row.drone, row.attempt))

    def _number_some(self) -> None:
        numbering, until, done = self.numbering, time.monotonic() + WORK_S, []
        merged_before = len(numbering.merged)
        while self._due and time.monotonic() < until:
            row, picture = self._due.pop()
            numbering.add(picture, row.has_overview)
            done.append(row._replace(numbers=numbering.numbers(picture.key), compared=row.has_overview))
        merged = list(numbering.merged.items())[merged_before:]

        def save(database: ResultsDatabase) -> None:
            if self._generation == self._store.generation:
                database.save_numbers(done, merged)

        self._store.use(save)
        self.changes += 1

    def _overview_of(self, key: PictureKey) -> bytes | None:
        return self._store.use(lambda database: database.overview(self._run_keys[key.drone, key.run], key.task))
