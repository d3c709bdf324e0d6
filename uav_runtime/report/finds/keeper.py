"""Keeps the ledger in step with the edge's store, and numbers the finds there as their records come."""

import contextlib
import errno
import logging
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from uav_runtime.report.finds.ledger import FindLedger
from uav_runtime.report.finds.numbering import Numbering
from uav_runtime.report.finds.sighted import SightedPicture, identity_of, in_order, sighted
from uav_runtime.report.storage import decisions
from uav_runtime.report.storage.database import PictureRow, ResultsDatabase
from uav_runtime.report.storage.decided import PictureKey, SearchDecision
from uav_runtime.report.storage.series import FIRST_SERIES
from uav_runtime.report.storage.store import Store

log = logging.getLogger(__name__)

WORK_S = 0.2  # at a stretch
OVERVIEW_WAIT_S = 3.0  # An overview follows its record. Waiting for it spares a number to what is an old find.


class LedgerChanged(OSError):
    """The store has decisions that the ledger lacked, so what was decided from the ledger is void."""

    def __init__(self) -> None:
        super().__init__(errno.EAGAIN, "an earlier edge's decisions are being restored; try again")


class StoredLedger:
    """Thread-safe. Calls block, and raise OSError as the store does."""

    def __init__(self, store: Store) -> None:
        self.edits = 0  # rises when anything but the numbering changes the ledger
        self.store_id = ""
        self._store = store
        self._ledger = FindLedger()
        self._in_step: tuple[int, int, int] | None = None  # the store's generation, version and series
        self._unsaved: list[SearchDecision] = []
        self._unsaved_rows: list[PictureRow] = []
        self._lock, self._next_in_line = threading.Lock(), threading.Lock()

    @contextlib.contextmanager
    def held(self) -> Iterator[FindLedger]:
        """Threads take turns, so that one that is busy with it cannot keep the operator waiting."""
        with self._next_in_line:
            self._lock.acquire()
        try:
            if self._in_step is None:
                self._load()
            yield self._ledger
        finally:
            self._lock.release()

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def add(self, made: Iterable[SearchDecision], row: PictureRow | None) -> None:
        """While it is held. No number may be shown before the next `save`."""
        for decision in made:
            self._ledger.apply(decision)
            self._unsaved.append(decision)
        self._unsaved_rows += filter(None, [row])

    def save(self, made: Iterable[SearchDecision] = (), seen: Mapping[int, bool] = {}) -> None:
        """While it is held. With nothing to write, it only checks that the ledger is still right."""
        made, before, self._in_step = list(made), self._in_step, None
        unsaved, rows = self._unsaved + made, self._unsaved_rows
        self._unsaved, self._unsaved_rows = [], []

        def write(database: ResultsDatabase) -> tuple[int, int, int] | None:
            with database.writing() if unsaved or rows or seen else contextlib.nullcontext():
                if self._state(database) != before:
                    return None
                decisions.append(database, unsaved)
                database.mark_numbered(rows)
                database.mark_seen(seen)
                return self._state(database)

        self._in_step = self._store.use(write)
        if self._in_step is None:
            raise LedgerChanged
        for decision in made:
            self._ledger.apply(decision)
        self._ledger.mark_seen(seen)
        self.edits += bool(made)

    def _state(self, database: ResultsDatabase) -> tuple[int, int, int]:
        return self._store.generation, decisions.latest_version(database, area=False), decisions.own_series(database)

    def _load(self) -> None:
        def read(database: ResultsDatabase) -> tuple[tuple[int, int, int], FindLedger]:
            state, self.store_id = self._state(database), decisions.store_id(database)
            ledger = FindLedger((row[1:] for row in decisions.decisions_since(database, 0)), state[2])
            ledger.seen = database.seen()
            return state, ledger

        known = self._ledger.numbers
        self._in_step, self._ledger = self._store.use(read)
        self._ledger.changed.update(known)
        self.edits += 1


class FindKeeper:
    """Only one thread may call `work`. It compares pictures without holding the ledger."""

    def __init__(self, store: Store, stored: StoredLedger) -> None:
        self.numbering = Numbering(self._overview_of, self._sheet_of)
        self._store, self._stored = store, stored
        self._rows: dict[PictureKey, PictureRow] = {}  # those that wait to be numbered
        self._due: list[SightedPicture] = []  # with the next one last
        self._waited_from: dict[tuple[int, int], float] = {}  # by run and task
        self._recalled = False

    def work(self) -> bool:
        """Says whether there is more to do at once. Raises OSError as the store does."""
        try:
            if not self._recalled:
                self._recall()
            self._due = self._due or self._next_due()
            until = time.monotonic() + WORK_S
            while self._due and time.monotonic() < until:
                self._number(self._due.pop())
            with self._stored.held():
                self._stored.save()
        except LedgerChanged:
            self._due = []
            return True
        return bool(self._due)

    def _read(self, due: bool) -> list[PictureRow]:
        """A few at a time, so that the store is never kept for long."""
        rows: list[PictureRow] = []
        after: int | None = 0
        while after is not None:
            some, after = self._store.use(partial(ResultsDatabase.pictures, due=due, after=after))
            rows += some
        return rows

    def _recall(self) -> None:
        """The pictures that were numbered before the edge started."""
        rows = _by_picture(self._read(due=False))
        for picture in in_order(rows):
            self.numbering.remember(picture, rows[picture].compared)
        self._recalled = True

    def _next_due(self) -> list[SightedPicture]:
        now, rows = time.monotonic(), self._read(due=True)
        awaited = [(row.run, row.attempt.id) for row in rows if self._awaits_overview(row)]
        self._waited_from = {key: self._waited_from.get(key, now) for key in awaited}
        waiting = {key for key, since in self._waited_from.items() if now - since < OVERVIEW_WAIT_S}
        due = _by_picture([row for row in rows if (row.run, row.attempt.id) not in waiting])
        self._rows = {picture.key: row for picture, row in due.items()}
        with self._stored.held() as ledger:
            again = [self.numbering.pictures.get(key) for key in ledger.unnumbered - self._rows.keys()]
        return in_order([*due, *filter(None, again)])[::-1]

    def _awaits_overview(self, row: PictureRow) -> bool:
        """One that was examined before does not wait, since it may take the place of the earlier sightings."""
        if row.has_overview or not row.attempt.check:
            return False
        return not self.numbering.was_examined(identity_of(row.drone, row.attempt))

    def _number(self, picture: SightedPicture) -> None:
        row = self._rows.get(picture.key)
        compare = row.has_overview if row else self.numbering.is_compared(picture.key)
        with self._stored.held() as ledger:
            edits = self._stored.edits
            first_met = picture.key not in self.numbering.pictures
            if first_met and ledger.series != FIRST_SERIES and ledger.is_numbered(picture.key):
                # An earlier edge has done the work. To do it again would keep new finds waiting for minutes.
                self.numbering.remember(picture, compare)
                self._stored.add([], row)
                return
        made = self._decide(picture, ledger, compare)
        with self._stored.held():
            if edits == self._stored.edits:
                self._stored.add(made, row)
            else:  # The operator has judged meanwhile, perhaps one of these very finds.
                self._due.append(picture)

    def _decide(self, picture: SightedPicture, ledger: FindLedger, compare: bool) -> list[SearchDecision]:
        try:
            return self.numbering.decide(picture, ledger, compare)
        except OSError:
            raise
        except Exception:  # A find without a number would not be shown, nor would any after it.
            log.exception("a picture could not be compared with the others")
            return self.numbering.decide(picture, ledger, compare=False)

    def _overview_of(self, key: PictureKey) -> bytes | None:
        return self._store.use(lambda database: database.overview(key.drone, key.run, str(key.task)))

    def _sheet_of(self, key: PictureKey) -> bytes | None:
        return self._store.use(lambda database: database.sheet(key.drone, key.run, str(key.task)))


def _by_picture(rows: list[PictureRow]) -> dict[SightedPicture, PictureRow]:
    return dict(zip(sighted((row.drone, row.attempt) for row in rows), rows, strict=True))
