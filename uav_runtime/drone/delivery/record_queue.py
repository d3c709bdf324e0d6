"""Records waiting for the edge in one database, within a size bound. Blocking."""

import contextlib
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from uav_runtime.drone.delivery.outbox_file import OutboxFile

# Ranks. The highest is sent first and discarded last.
ROUTINE, TRACK, FIND = 0, 1, 2  # a picture with nothing in it; a position or a missed picture; detections
OVERVIEW = -1  # a find's record again, with its overview; no record is lost with it
RECORD_RANKS = (ROUTINE, TRACK, FIND)
RANKS = (OVERVIEW, *RECORD_RANKS)
BATCH_BYTES = 48_000


class OutboxRow(NamedTuple):
    rank: int
    run: str
    emulated: bool
    record: bytes  # msgpack


class Batch(NamedTuple):
    queue: "RecordQueue"
    generation: int
    ids: list[int]
    rows: list[OutboxRow]
    next_rank: int = FIND  # with which the next batch begins, once this one is delivered


class RecordQueue:
    def __init__(self, database: OutboxFile, max_bytes: int) -> None:
        self.database = database
        self.counts = Counter(dict.fromkeys(RANKS, 0))  # It gains no keys, since another thread reads it.
        self.discarded = Counter[int]()
        self.max_bytes = max_bytes
        self._bytes = 0
        self._generation = -1
        self._next_rank = FIND
        # By rank: ids up to these are delivered or discarded, even if a full disk forbids deleting them.
        self._gone = dict.fromkeys(RANKS, 0)

    @property
    def counted(self) -> bool:
        return self._generation >= 0

    @property
    def free_bytes(self) -> int:
        return max(self.max_bytes - self._bytes, 0)

    def put(self, rows: Sequence[OutboxRow], pictures: Mapping[bytes, bytes | None]) -> None:
        """One transaction, so that a picture is marked done exactly when its result is kept."""
        with self._transaction() as sql:
            sql.executemany("INSERT INTO outbox (rank, run, emulated, record) VALUES (?, ?, ?, ?)", rows)
            sql.executemany("REPLACE INTO pictures VALUES (?, ?)", [item for item in pictures.items() if item[1]])
            sql.executemany("DELETE FROM pictures WHERE name = ?", [(name,) for name in pictures if not pictures[name]])
            sql.executemany("DELETE FROM outbox WHERE rank = ? AND id <= ?", self._gone.items())
        for row in rows:
            self.counts[row.rank] += 1
            self._bytes += len(row.record)

    def trim(self) -> None:
        for rank in RANKS:
            while self._bytes > self.max_bytes and self.counts[rank]:
                with self._transaction() as sql:
                    query = "SELECT id, length(record) FROM outbox WHERE rank = ? AND id > ? ORDER BY id LIMIT 256"
                    oldest = sql.execute(query, (rank, self._gone[rank])).fetchall()
                if not oldest:
                    self.counts[rank] = 0
                for row_id, size in oldest:
                    if self._bytes > self.max_bytes:
                        self._forget(rank, row_id, size)
                        self.discarded[rank] += 1

    def take(self, lowest_rank: int, most_bytes: int = BATCH_BYTES) -> Batch | None:
        """The most urgent rows of one run, left in place until `delivered`.

        If another run's rows were next, the batch after it begins with those. Otherwise a steady trickle of this run's
        finds would keep an earlier run's records, and all that is behind them, from ever being sent.
        """
        highest_rank, self._next_rank = self._next_rank, FIND
        batch = self._take(lowest_rank, highest_rank, most_bytes)
        return batch or (self._take(lowest_rank, FIND, most_bytes) if highest_rank < FIND else None)

    def _take(self, lowest_rank: int, highest_rank: int, room: int) -> Batch | None:
        with self._transaction() as sql:
            batch = Batch(self, self._generation, [], [])
            for rank in (each for each in reversed(RANKS) if lowest_rank <= each <= highest_rank):
                if not self.counts[rank] or (rank == OVERVIEW and batch.rows):  # No record waits for an overview.
                    continue
                query = "SELECT id, run, emulated, record FROM outbox WHERE rank = ? AND id > ? ORDER BY id"
                for row_id, run, emulated, record in sql.execute(query, (rank, self._gone[rank])):
                    room -= len(record)
                    if batch.rows and (room < 0 or run != batch.rows[0].run):
                        return batch._replace(next_rank=rank) if room >= 0 and highest_rank == FIND else batch
                    batch.rows.append(OutboxRow(rank, run, bool(emulated), record))
                    batch.ids.append(row_id)
        return batch if batch.rows else None

    def delivered(self, batch: Batch) -> None:
        self._next_rank = batch.next_rank
        if batch.generation == self._generation:
            for row_id, row in zip(batch.ids, batch.rows, strict=True):
                if row_id > self._gone[row.rank]:  # else it was discarded while on its way
                    self._forget(row.rank, row_id, len(row.record))

    def _forget(self, rank: int, row_id: int, size: int) -> None:
        self._gone[rank] = row_id
        self._bytes -= size
        self.counts[rank] -= 1

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """The rows are counted at the first, and again if the file has been replaced."""
        with self.database.transaction() as sql:
            if self._generation != self.database.generation:
                query = "SELECT count(*), total(length(record)) FROM outbox WHERE rank = ?"
                counts, sizes = zip(*(sql.execute(query, (rank,)).fetchone() for rank in RANKS), strict=True)
                self.counts = Counter(dict(zip(RANKS, counts, strict=True)))
                self._gone, self._bytes = dict.fromkeys(RANKS, 0), int(sum(sizes))
                self._generation = self.database.generation
            yield sql
