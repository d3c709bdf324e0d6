"""Keeps records until the edge has them. The disk is used on one thread, off the event loop."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from uav_runtime.common.diagnosis import OUTBOX_LOST, Diagnosis
from uav_runtime.drone.delivery.journal import Journal
from uav_runtime.drone.delivery.kept import Kept
from uav_runtime.drone.delivery.outbox_file import OUTBOX_FILE, OutboxFile, Unusable
from uav_runtime.drone.delivery.record_queue import (
    BATCH_BYTES,
    FIND,
    OVERVIEW,
    RECORD_RANKS,
    Batch,
    OutboxRow,
    RecordQueue,
)
from uav_runtime.system.service import wait_at_most

T = TypeVar("T")

GATHER_S = 1.0  # a find is written at once; the rest wait this long, to spare the card
RETRY_S = 2.0  # while the disk cannot be written
SPARE_BYTES = 8_000_000  # in memory, while the disk cannot be written or cannot keep up
SPARE_SHARES = {FIND: 2.0, OVERVIEW: 0.125}  # of that, for the ranks that may wait in more of it or less


class Outbox:
    def __init__(self, state_dir: Path, max_bytes: int, journal: Journal) -> None:
        self.stocked = asyncio.Event()
        self.kept = Kept(state_dir)  # Its methods are called through `with_kept`.
        self.fetching = False  # crops, to be kept
        self._disk = RecordQueue(OutboxFile(state_dir / OUTBOX_FILE), max_bytes)
        self._spare = RecordQueue(OutboxFile(None), SPARE_BYTES)
        self._thread = ThreadPoolExecutor(1, "outbox")
        self._journal = journal
        self._rows = journal.recover()
        self._row_bytes = 0
        self._writing: list[OutboxRow] = []  # on their way to the card
        self._write: asyncio.Future[bool] | None = None
        self._backlog_known = False
        self._overflowed = Counter[int]()
        self._pictures: dict[bytes, bytes | None] = {}
        self._unsaved_pictures: dict[bytes, bytes | None] = {}  # the thread's own
        self._notes_unsaved = False
        self._after_save: list[Callable[[bool], None]] = []  # Each is told whether the next save worked.
        self._changed, self._urgent = asyncio.Event(), asyncio.Event()

    def resize(self, max_bytes: int) -> None:
        self._disk.max_bytes = max_bytes

    def add(self, row: OutboxRow, journal: bool = False) -> None:
        """With `journal`, the row outlasts a kill from the moment that this returns."""
        if journal:
            self._journal.append(row)
        if self._row_bytes > SPARE_SHARES.get(row.rank, 1.0) * SPARE_BYTES:
            self._overflowed[row.rank] += 1
            return
        self._rows.append(row)
        self._row_bytes += len(row.record)
        self._changed.set()
        if row.rank == FIND:
            self._urgent.set()

    def note_picture(self, name: bytes, entry: bytes | None) -> None:
        """Saved together with the rows that were added in the same turn of the loop. None forgets the picture."""
        self._pictures[name] = entry
        self._changed.set()
        self._urgent.set()

    def when_saved(self, then: Callable[[], None]) -> None:
        """Calls it once all that has been added or noted so far is on the disk."""
        self._after_save.append(lambda saved: then() if saved else self.when_saved(then))

    async def unsaved(self) -> str | None:
        """Call it after `note_picture`. Waits for the next save, and says why that failed."""
        outcome = asyncio.get_running_loop().create_future()
        self._after_save.append(lambda saved: None if outcome.done() else outcome.set_result(saved))
        fault = None if await outcome else self._disk.database.fault
        return fault.message if fault else None

    @property
    def settled(self) -> bool:
        """Whether every find, and all that is known of the card's pictures, is on the disk."""
        finds = any(row.rank == FIND for row in self._rows + self._writing) or self._spare.counts[FIND]
        return not (finds or self._pictures or self._notes_unsaved)

    @property
    def pending(self) -> int:
        return len(self._rows) + len(self._writing) + self._disk.counts.total() + self._spare.counts.total()

    @property
    def all_delivered(self) -> bool:
        """False, too, while an earlier run's backlog has not been read, and once a record has been discarded."""
        return self._backlog_known and not (self.pending or self.kept.owed or self.fetching or any(self.discarded))

    @property
    def pending_finds(self) -> int:
        unsaved = sum(row.rank == FIND for row in self._rows + self._writing)
        return unsaved + self._disk.counts[FIND] + self._spare.counts[FIND]

    @property
    def discarded(self) -> list[int]:
        """By rank."""
        places = self._overflowed, self._disk.discarded, self._spare.discarded
        return [sum(place[rank] for place in places) for rank in RECORD_RANKS]

    def faults(self) -> list[Diagnosis | None]:
        discarded, full = self.discarded, None
        if any(discarded):
            message = f"the outbox was full: {sum(discarded)} unsent records went, {discarded[FIND]} of them finds"
            fix = "`uav-runtime import` this drone's logs at the edge, and raise outbox_mb"
            full = Diagnosis(OUTBOX_LOST, "fail" if discarded[FIND] else "warn", message, fix)
        return [self._disk.database.fault, full]

    async def run(self) -> None:
        while True:
            saved = await self._save()
            await (self._changed.wait() if saved else wait_at_most(self._changed, RETRY_S))
            await wait_at_most(self._urgent, GATHER_S)

    async def close(self) -> None:
        saved = await self._save()
        for journal_file in self._journal.files:
            if saved:
                journal_file.clear()
            journal_file.close()
        for queue in (self._disk, self._spare):
            await self._on_thread(queue.database.close)
        await self._on_thread(self.kept.close)
        self._thread.shutdown()

    async def take(self, lowest_rank: int, most_bytes: int = BATCH_BYTES) -> Batch | None:
        def take() -> Batch | None:
            batches = [self._spare.take(lowest_rank) if self._spare.counts.total() else None]
            with contextlib.suppress(Unusable):
                batches.append(self._disk.take(lowest_rank, most_bytes))
            return max(filter(None, batches), key=lambda batch: batch.rows[0].rank, default=None)

        return await self._on_thread(take)

    async def delivered(self, batch: Batch) -> None:
        """The rows leave the disk with the next write. Sending one twice is harmless."""
        await self._on_thread(lambda: batch.queue.delivered(batch))
        self._changed.set()

    def with_kept(self, call: Callable[[Kept], T]) -> "asyncio.Future[T]":
        """It is done before anything that is asked later, whether or not it is awaited."""
        return self._on_thread(lambda: call(self.kept))

    # Each of these gives entries by name: the saved ones that are asked for, and all that have been noted since.

    async def pictures_after(self, name: bytes, most: int) -> dict[bytes, bytes]:
        return await self._read_pictures("name > ? ORDER BY name LIMIT ?", name, most)

    async def pictures_named(self, *names: bytes) -> dict[bytes, bytes]:
        return await self._read_pictures(f"name IN ({','.join('?' * len(names))})", *names)

    async def pictures_beginning(self, prefix: bytes) -> dict[bytes, bytes]:
        return await self._read_pictures("substr(name, 1, ?) = ?", len(prefix), prefix)

    async def pictures_holding(self, text: bytes, most: int) -> dict[bytes, bytes]:
        return await self._read_pictures("instr(entry, ?) LIMIT ?", text, most)

    async def salvage_pictures(self, names: list[bytes]) -> dict[bytes, bytes]:
        """The entries that can still be read from a damaged file that was set aside."""
        query = "SELECT name, entry FROM pictures WHERE name = ?"
        rows = await self._on_thread(lambda: self._disk.database.salvage(query, names))
        return {name: entry for name, entry in rows if isinstance(entry, bytes)}

    async def _read_pictures(self, condition: str, *values: object) -> dict[bytes, bytes]:
        noted = dict(self._pictures)

        def read() -> dict[bytes, bytes]:
            found: dict[bytes, bytes | None] = {}
            with contextlib.suppress(Unusable), self._disk.database.transaction() as sql:
                found = dict(sql.execute(f"SELECT name, entry FROM pictures WHERE {condition}", values))
            return {name: entry for name, entry in (found | self._unsaved_pictures | noted).items() if entry}

        return await self._on_thread(read)

    async def _save(self) -> bool:
        """Whether everything so far is on the disk."""
        if self._write:  # A reload cut the last save short, and its journal file cannot be used until it is cleared.
            await asyncio.wait([self._write])
        rows, pictures, journal_file = self._rows, self._pictures, self._journal.turn()
        after_save, self._after_save = self._after_save, []
        self._rows, self._row_bytes, self._pictures = [], 0, {}
        self._notes_unsaved |= bool(pictures)
        self._changed.clear()
        self._urgent.clear()

        def write() -> bool:
            self._unsaved_pictures |= pictures
            try:
                self._empty_spare()  # first, or a picture would be marked done while its result is only in memory
                self._disk.put(rows, self._unsaved_pictures)
            except Unusable:
                self._spare.put(rows, {})
                self._spare.trim()
                return False
            finally:
                self._backlog_known = self._disk.counted or not self._disk.database.exists()
            self._unsaved_pictures = {}
            journal_file.clear()
            with contextlib.suppress(Unusable):
                self._disk.trim()
            self.kept.trim(self._disk.free_bytes)
            return True

        def written(write: "asyncio.Future[bool]") -> None:
            self._notes_unsaved &= not write.result()
            for then in after_save:
                then(write.result())

        self._writing, self._write = rows, self._on_thread(write)
        self._write.add_done_callback(written)
        saved = await asyncio.shield(self._write)
        self._writing, self._write = [], None
        self.stocked.set()
        return saved

    def _empty_spare(self) -> None:
        while self._spare.counts.total() and (batch := self._spare.take(OVERVIEW)):
            self._disk.put(batch.rows, {})
            self._spare.delivered(batch)
            self._spare.put([], {})  # frees them

    def _on_thread(self, call: Callable[[], T]) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._thread, call)
