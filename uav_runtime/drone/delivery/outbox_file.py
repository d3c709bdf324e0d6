"""One of the drone's SQLite files, by default the outbox with the ledger of pictures. Blocking; use one thread."""

import contextlib
import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.system.sqlite import check_sqlite, is_damage

log = logging.getLogger(__name__)

OUTBOX_FILE = "outbox.sqlite"  # in the state folder
FORMAT = 1
SET_ASIDE = ".unreadable"  # ends the name of a damaged file
_SCHEMA = """
CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, rank INT, run TEXT, emulated INT, record BLOB);
CREATE INDEX outbox_order ON outbox (rank, id);
CREATE TABLE pictures (name BLOB PRIMARY KEY, entry BLOB) WITHOUT ROWID;
"""


class Unusable(Exception):
    """The file cannot be used now; `OutboxFile.fault` says why."""


class OutboxFile:
    """Without a path it is in memory. A damaged file is set aside; a full or read-only disk is tried again."""

    def __init__(self, path: Path | None, schema: str = _SCHEMA, durable: bool = True) -> None:
        """Unless it is `durable`, it is synced only when asked, is not checked after a power cut, and shrinks."""
        self.fault: Diagnosis | None = None
        self.generation = 0  # rises when the contents are lost
        self._path, self._schema, self._durable = path, schema, durable
        self._suspect = durable and os.path.exists(f"{path}-wal")  # noqa: PTH110 (a clean stop leaves none)
        self._connection: sqlite3.Connection | None = None

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    @contextlib.contextmanager
    def transaction(self, sync: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            connection = self._connection = self._connection or self._open()
            if not self._durable:
                connection.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            changes = connection.total_changes
            with connection:
                yield connection
            if connection.total_changes > changes and self.fault and self.fault.code == "disk.write":
                self.fault = None
        except sqlite3.DatabaseError as error:
            self.close()
            if is_damage(error):
                self._set_aside(error)
            else:
                self.fault = Diagnosis(
                    "disk.write", "fail", f"cannot write {self._path}: {error}", "free space, or make it writable"
                )
            raise Unusable from error

    def salvage(self, query: str, keys: Iterable[object]) -> list[Any]:
        """The rows for each key in the file that was last set aside. A bad page then costs only its own rows."""
        rows, uri = [], Path(f"{self._path}{SET_ASIDE}").absolute().as_uri() + "?mode=ro&immutable=1"
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(uri, uri=True)) as damaged:
            for key in keys:
                with contextlib.suppress(sqlite3.Error):
                    rows += damaged.execute(query, [key]).fetchall()
        return rows

    def exists(self) -> bool:
        return self._path is not None and os.path.isfile(self._path)  # noqa: PTH113 (`Path` raises on some errors)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path or ":memory:")
        try:
            # Exclusive locking needs no shared-memory file, so a backlog can be read and sent from a full disk.
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -256;")
            if not (self._durable or connection.execute("PRAGMA page_count").fetchone()[0]):
                connection.execute("PRAGMA auto_vacuum = FULL")
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if self._suspect:  # found later, damage would take this run's results with it
                check_sqlite(connection)
                self._suspect = False
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if not version:
                self.generation += 1  # someone may have deleted the last one, to free space
                connection.executescript(f"BEGIN; {self._schema} PRAGMA user_version = {FORMAT}; COMMIT;")
            elif version != FORMAT:
                raise sqlite3.DatabaseError(f"it has format {version}, and this release reads {FORMAT}")
        except sqlite3.DatabaseError:
            connection.close()
            raise
        return connection

    def _set_aside(self, error: sqlite3.DatabaseError) -> None:
        assert self._path
        message = f"{self._path} was damaged ({error}), so it starts afresh"
        self.fault = Diagnosis("state.damaged", "warn", message, "`uav-runtime import` this drone's logs at the edge")
        log.error("%s", message)
        for suffix in ("", "-wal", "-shm"):
            with contextlib.suppress(OSError):
                Path(f"{self._path}{suffix}").replace(f"{self._path}{SET_ASIDE}{suffix}")
