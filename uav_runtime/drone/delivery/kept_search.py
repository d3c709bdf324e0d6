"""What the drone has delivered in one search, kept so that an edge that lacks it can be given it again. Blocking."""

import contextlib
import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from uav_runtime.common.errors import MALFORMED
from uav_runtime.drone.delivery.outbox_file import OutboxFile
from uav_runtime.drone.delivery.record_queue import FIND, OVERVIEW, RECORD_RANKS, OutboxRow
from uav_runtime.protocol.search_notes import Receipt, Search

# Ranks besides the outbox's. The highest is sent again first, and given up last.
WANTED = OVERVIEW - 1  # a find whose crops are still only at the edge; it is never sent
ELSEWHERE = FIND + 1  # ranges of a run's tasks that are in other searches
DECISIONS = FIND + 2  # a piece of the finds' numbers and verdicts, and the version that it reaches
RANKS = (WANTED, OVERVIEW, *RECORD_RANKS, ELSEWHERE, DECISIONS)
TRIMMED_AT_ONCE = 0.02  # of the bound
_PAGE_FIGURES = ("page_count", "freelist_count", "page_size")

# `epoch` and `count` are a receipt. `resent` says up to which count an epoch's rows went again, under another receipt.
_SCHEMA = """
CREATE TABLE search (about BLOB);
CREATE TABLE kept (id INTEGER PRIMARY KEY, epoch INT, count INT, rank INT, run TEXT, emulated INT, record BLOB);
CREATE INDEX kept_order ON kept (rank, epoch, count);
CREATE TABLE resent (rank INT, epoch INT, count INT, to_epoch INT, to_count INT, PRIMARY KEY (rank, epoch, to_epoch));
"""


class Owed(NamedTuple):
    """The rows of this rank and epoch whose count is above `after`."""

    rank: int
    epoch: int
    after: int


class KeptSearch:
    """Its methods raise `Unusable`."""

    def __init__(self, path: Path) -> None:
        # It is not checked after a power cut, since that would hold up new finds while all of it was read.
        self.file = OutboxFile(path, _SCHEMA, durable=False)
        self.path = path
        self.finds_given_up = 0

    def delete(self) -> None:
        self.file.close()
        with contextlib.suppress(OSError):
            for path in self.path.parent.glob(f"{self.path.name}*"):
                path.unlink()

    def about(self) -> tuple[Search, Receipt | None] | None:
        """The search, and its last receipt."""
        with self.file.transaction() as sql, contextlib.suppress(*MALFORMED):
            receipt = sql.execute("SELECT epoch, count FROM kept ORDER BY id DESC LIMIT 1").fetchone()
            for (about,) in sql.execute("SELECT about FROM search").fetchall():
                return msgspec.msgpack.decode(about, type=Search), receipt
        return None

    def describe(self, search: Search) -> None:
        with self.file.transaction(sync=True) as sql:
            sql.execute("REPLACE INTO search (rowid, about) VALUES (1, ?)", [msgspec.msgpack.encode(search)])

    def keep(self, receipt: Receipt, rows: list[OutboxRow], instead_of: Iterable[int] = ()) -> None:
        with self.file.transaction(sync=any(row.rank >= FIND for row in rows)) as sql:
            insert = "INSERT INTO kept (epoch, count, rank, run, emulated, record) VALUES (?, ?, ?, ?, ?, ?)"
            sql.executemany(insert, [(*receipt, *row) for row in rows])
            sql.executemany("DELETE FROM kept WHERE id = ?", [(each,) for each in instead_of])

    def owed(self, counts: Mapping[int, int]) -> list[Owed]:
        """What a store with these `counts` lacks, most urgent first."""
        with self.file.transaction() as sql:
            had: dict[tuple[int, int], int] = {}
            for rank, epoch, count, to_epoch, to_count in sql.execute("SELECT * FROM resent ORDER BY count"):
                if counts.get(to_epoch, 0) >= to_count:
                    had[rank, epoch] = count
            query = "SELECT rank, epoch, max(count) FROM kept WHERE rank > ? GROUP BY 1, 2 ORDER BY 1 DESC, min(id)"
            spans = sql.execute(query, [WANTED]).fetchall()
        owed = ((Owed(rank, of, max(counts.get(of, 0), had.get((rank, of), 0))), last) for rank, of, last in spans)
        return [each for each, last in owed if each.after < last]

    def decided(self, counts: Mapping[int, int]) -> int:
        """The version of the decisions that we have of a store with these `counts`."""
        with self.file.transaction() as sql, contextlib.suppress(*MALFORMED):
            query = "SELECT id, epoch, count FROM kept WHERE rank = ?"
            own = [row for row, epoch, count in sql.execute(query, [DECISIONS]) if counts.get(epoch, 0) >= count]
            for (record,) in sql.execute("SELECT record FROM kept WHERE id = ?", [max(own, default=0)]).fetchall():
                return msgspec.msgpack.decode(record, type=tuple[bytes, int])[1]
        return 0

    def take(self, owed: Owed, most_bytes: int) -> tuple[list[OutboxRow], int]:
        """The next whole deliveries of one run, and the count that they reach."""
        rows, reached = list[OutboxRow](), owed.after
        query = """SELECT count, run, emulated, record FROM kept WHERE rank = ? AND epoch = ? AND count > ?
            ORDER BY count, id"""
        with self.file.transaction() as sql, contextlib.closing(sql.execute(query, owed)) as found:
            for count, run, emulated, record in found:
                if rows and count != reached and (most_bytes < len(record) or run != rows[0].run):
                    break
                rows.append(OutboxRow(owed.rank, run, bool(emulated), record))
                reached, most_bytes = count, most_bytes - len(record)
        return rows, reached

    def resent(self, left: Owed, receipt: Receipt) -> None:
        with self.file.transaction() as sql:
            sql.execute("REPLACE INTO resent VALUES (?, ?, ?, ?, ?)", [*left, *receipt])

    def wanted(self, most: int) -> dict[int, OutboxRow]:
        """Some of one run's, by their ids."""
        with self.file.transaction() as sql:
            query = "SELECT id, run, emulated, record FROM kept WHERE rank = ? LIMIT ?"
            found = sql.execute(query, [WANTED, most]).fetchall()
        return {
            at: OutboxRow(WANTED, run, bool(emulated), row) for at, run, emulated, row in found if run == found[0][1]
        }

    def trim(self, most_bytes: float) -> int:
        """Gives up the oldest rows of the lowest ranks until it is no larger. Returns its size."""
        with self.file.transaction() as sql:
            if (size := _size(sql)) <= most_bytes:
                return size
            for rank in (OVERVIEW, WANTED, *RANKS[2:]):
                while (excess := _size(sql) - (1 - TRIMMED_AT_ONCE) * most_bytes) > 0:
                    oldest = "SELECT id FROM kept WHERE rank = ? ORDER BY id LIMIT ?"
                    count = 1 + min(int(excess) // (20_000 if rank == OVERVIEW else 2_000), 4096)
                    if not (gone := sql.execute(f"DELETE FROM kept WHERE id IN ({oldest})", [rank, count]).rowcount):
                        break
                    self.finds_given_up += gone * (rank == FIND)
            return _size(sql)


def _size(sql: sqlite3.Connection) -> int:
    pages, free, size = (sql.execute(f"PRAGMA {each}").fetchone()[0] for each in _PAGE_FIGURES)
    return int((pages - free) * size)
