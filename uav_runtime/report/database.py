"""The results store's file: its tables, and reading them."""

import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec

from uav_runtime.errors import UserError
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.report.chunks import Run, window_s
from uav_runtime.report.shots import Shot, shot_of

STORE_FILE = "results.sqlite"
STORE_FORMAT = 1

# `body` is the record as msgpack, less its observation and crops. Task ids are text because they may pass 2^63.
# `taken_s` is a watched file's time and `fix_s` a sample's GPS time: they match stills to the run that flew there.
# A chunk's `change` rises whenever a record that bears on it is stored.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY, drone TEXT NOT NULL, name TEXT NOT NULL,
    emulated INTEGER NOT NULL DEFAULT 0, heard_s REAL, started_s REAL, UNIQUE (drone, name));
CREATE TABLE IF NOT EXISTS records (run INTEGER NOT NULL, key TEXT NOT NULL, at_s REAL NOT NULL, picture TEXT,
    taken_s REAL, fix_s REAL, omitted INTEGER NOT NULL, body BLOB NOT NULL, UNIQUE (run, key));
CREATE INDEX IF NOT EXISTS by_time ON records (run, at_s);
CREATE INDEX IF NOT EXISTS by_picture ON records (picture) WHERE picture IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_taken ON records (taken_s) WHERE taken_s IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_fix ON records (fix_s) WHERE fix_s IS NOT NULL;
CREATE TABLE IF NOT EXISTS crops (run INTEGER NOT NULL, task TEXT NOT NULL, sheet BLOB NOT NULL, UNIQUE (run, task));
CREATE TABLE IF NOT EXISTS chunks (change INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL,
    number INTEGER NOT NULL, UNIQUE (run, number));
PRAGMA user_version = {STORE_FORMAT};
COMMIT;
"""
OF_DRONE = "FROM records CROSS JOIN runs ON run = id WHERE drone = ?"  # CROSS: search by the records' indexes
_decode = msgspec.msgpack.Decoder(TaskRecord | Sample).decode
_decode_task = msgspec.msgpack.Decoder(TaskRecord).decode


class Database:
    """Not thread-safe. Raises `sqlite3.Error`."""

    def __init__(self, path: Path, write: bool) -> None:
        # Even a reader makes files beside the database, which it cannot on a write-protected card. If they are
        # there already they hold the latest records, which `immutable` would pass over.
        sealed = not os.access(path.parent, os.W_OK) and not os.access(f"{path}-wal", os.F_OK)
        options = "mode=rwc" if write else "immutable=1" if sealed else "mode=ro"
        self.sql = sqlite3.connect(f"{path.absolute().as_uri()}?{options}", 30.0, uri=True, check_same_thread=False)
        try:
            (version,) = self.sql.execute("PRAGMA user_version").fetchone()
            if version not in (0, STORE_FORMAT):
                raise UserError(f"{path} has store format {version}, and this release reads format {STORE_FORMAT}")
            if write:
                self.sql.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")
                if version == 0:
                    self.sql.executescript(_SCHEMA)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.sql.close()

    def runs(self) -> dict[int, Run]:
        rows = self.sql.execute("SELECT id, drone, name, emulated, heard_s, started_s FROM runs")
        return {key: Run(drone, name, bool(emulated), *heard) for key, drone, name, emulated, *heard in rows}

    def changes(self, since: int) -> list[tuple[int, int, int]]:
        """The change, run and number of each chunk that changed after `since`, oldest first."""
        return self.sql.execute(
            "SELECT change, run, number FROM chunks WHERE change > ? ORDER BY 1", [since]
        ).fetchall()

    def records(self, run: int, chunk: int | None = None) -> Iterator[TaskRecord | Sample]:
        """All of a run's, or those in one chunk's window."""
        window = (float("-inf"), float("inf")) if chunk is None else window_s(chunk)
        rows = self.sql.execute("SELECT body FROM records WHERE run = ? AND at_s >= ? AND at_s < ?", [run, *window])
        return (_decode(body) for (body,) in rows)

    def named(self, drone: str, picture: str) -> list[Shot]:
        return self._shots("picture = ?", drone, picture)

    def taken(self, drone: str, start_s: float, stop_s: float) -> list[Shot]:
        return self._shots("taken_s >= ? AND taken_s < ?", drone, start_s, stop_s)

    def _shots(self, condition: str, *values: object) -> list[Shot]:
        rows = self.sql.execute(f"SELECT name, body {OF_DRONE} AND {condition}", values)
        return [shot_of(run, _decode_task(body)) for run, body in rows]

    def sheet(self, drone: str, run: str, task: str) -> bytes | None:
        query = "SELECT sheet FROM crops JOIN runs ON run = id WHERE drone = ? AND name = ? AND task = ?"
        row = self.sql.execute(query, [drone, run, task]).fetchone()
        return bytes(row[0]) if row else None

    def sheets(self, run: int) -> Iterator[tuple[int, bytes]]:
        rows = self.sql.execute("SELECT task, sheet FROM crops WHERE run = ?", [run])
        return ((int(task), sheet) for task, sheet in rows)
