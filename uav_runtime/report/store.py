"""The edge's results store: every drone's records, each kept once."""

import contextlib
import errno
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.health import Finding
from uav_runtime.report.chunks import MARGIN_S, chunks_near
from uav_runtime.report.database import OF_DRONE, STORE_FILE, Database
from uav_runtime.report.shots import finite, gps_s, taken_s, usable
from uav_runtime.sqlite_damage import check_sqlite, is_damage

log = logging.getLogger(__name__)
T = TypeVar("T")

# Samples that arrive with the same delay over some seconds are being sent as they are made: a backlog comes faster.
STEADY_OVER_S = 3.0
STEADY_WITHIN_S = 1.0


class Store:
    """Thread-safe, and other processes may use the file meanwhile. Calls block, and raise OSError if the disk fails."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / STORE_FILE
        self.fault: Finding | None = None  # the disk is failing, or a damaged file was set aside
        self.generation = 0  # rises when the store starts afresh
        self._damage: Finding | None = None
        self._lock = threading.Lock()
        self._database: Database | None = None
        self._closed = False
        self._delays: dict[int, tuple[float, float]] = {}  # by run: a sample's `at_s`, and its arrival less that
        with contextlib.suppress(OSError):  # it is in `fault`, and every later call tries again
            # A log is left only by a stop that was not clean. Damage that no write meets would spoil every report.
            unclean = Path(f"{self.path}-wal").exists()
            self.use(lambda database: check_sqlite(database.sql) if unclean else None)

    def add(
        self, drone: str, run: str, records: Iterable[TaskRecord | Sample], emulated: bool = False, heard: bool = False
    ) -> int:
        """Returns how many were new, once they are on the disk. `heard`: they have just come over the air."""
        batch = list(records)
        now_s = time.time()

        def write(database: Database) -> int:
            with database.sql as sql:
                key = _run_key(sql, drone, run)
                if emulated:
                    sql.execute("UPDATE runs SET emulated = 1 WHERE id = ?", [key])
                if heard:
                    self._heard(sql, key, batch, now_s)
                changed: set[tuple[int, int]] = set()
                new = sum(_insert(sql, drone, key, record, changed) for record in batch)
                sql.executemany("REPLACE INTO chunks (run, number) VALUES (?, ?)", sorted(changed))
            self.fault = self._damage
            return new

        return self.use(write)

    def add_crops(self, drone: str, run: str, task_id: int, sheet: bytes) -> None:
        """For a task run at the edge, before or after its record."""

        def write(database: Database) -> None:
            with database.sql as sql:
                _insert_sheet(sql, _run_key(sql, drone, run), task_id, sheet)

        self.use(write)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    def use(self, action: Callable[[Database], T]) -> T:
        """Run `action` with the database to itself. If the file proves damaged, it runs again on a new one."""
        with self._lock:
            if self._closed:
                raise OSError(errno.EBADF, "the results store is closed", str(self.path))
            try:
                try:
                    return action(self._connect())
                except sqlite3.DatabaseError as error:
                    if not is_damage(error):
                        raise
                    self._set_aside(error)
                    return action(self._connect())
            except (sqlite3.Error, OSError) as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_READONLY:
                    self._disconnect()  # a file that was opened on a read-only disk stays read-only
                cause = getattr(error, "strerror", None) or str(error)
                fault = Finding(
                    "disk.write", "fail", f"cannot use {self.path}: {cause}", "free space, or make it writable"
                )
                if fault != self.fault:
                    log.error("%s", fault.message)
                self.fault = fault
                raise OSError(errno.EIO, cause, str(self.path)) from error

    def _connect(self) -> Database:
        if self._database is None:
            self.path.parent.mkdir(0o750, parents=True, exist_ok=True)
            self._database = Database(self.path, write=True)
        return self._database

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _set_aside(self, error: Exception) -> None:
        self._disconnect()
        aside = next(path for n in count(1) if not (path := Path(f"{self.path}.damaged-{n}")).exists())
        for suffix in ("-wal", "-shm", ""):
            with contextlib.suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").replace(f"{aside}{suffix}")
        self.generation += 1
        self._delays.clear()
        message = f"{self.path} was damaged ({error}) and is now {aside.name}, so earlier results are not shown"
        fix = "bring them back from the flight logs with `uav-runtime import`"
        self.fault = self._damage = Finding("state.damaged", "warn", message, fix)
        log.error("%s; %s", message, fix)

    def _heard(self, sql: sqlite3.Connection, key: int, batch: list[TaskRecord | Sample], now_s: float) -> None:
        """Learns when the run started by the edge's clock, so that ages need no clock of the drone's."""
        sql.execute("UPDATE runs SET heard_s = ? WHERE id = ?", [now_s, key])
        at_s = max((finite(each.at_s) for each in batch if isinstance(each, Sample)), default=None)
        if at_s is None:
            return
        started_s = now_s - at_s
        since_s, expected_s = self._delays.setdefault(key, (at_s, started_s))
        if abs(started_s - expected_s) > STEADY_WITHIN_S:
            self._delays[key] = at_s, started_s
        elif at_s - since_s >= STEADY_OVER_S:
            update = "UPDATE runs SET started_s = min(coalesce(started_s, :at), :at) WHERE id = :key"
            sql.execute(update, {"at": started_s, "key": key})


def _run_key(sql: sqlite3.Connection, drone: str, run: str) -> int:
    sql.execute("INSERT OR IGNORE INTO runs (drone, name) VALUES (?, ?)", [drone, run])
    return int(sql.execute("SELECT id FROM runs WHERE drone = ? AND name = ?", [drone, run]).fetchone()[0])


def _insert_sheet(sql: sqlite3.Connection, run: int, task_id: int, sheet: bytes) -> None:
    sql.execute("INSERT OR IGNORE INTO crops VALUES (?, ?, ?)", [run, str(task_id), sheet])


def _insert(
    sql: sqlite3.Connection, drone: str, run: int, record: TaskRecord | Sample, changed: set[tuple[int, int]]
) -> bool:
    """Whether it was new. The chunks that must be digested again are added to `changed`."""
    at_s = finite(record.at_s)
    if isinstance(record, TaskRecord):
        if record.crops:
            _insert_sheet(sql, run, record.id, record.crops)
        key, picture, omitted = str(record.id), record.picture, record.output_omitted
        still_s, fix_s = taken_s(record, usable(record.result.position)), None
        record = replace(record, observation=[], crops=None)
    else:
        key, picture, omitted = f"@{at_s:.3f}", None, False
        still_s, fix_s = None, gps_s(record.position)
    stored = sql.execute("SELECT omitted FROM records WHERE run = ? AND key = ?", [run, key]).fetchone()
    if stored is None or (stored[0] and not omitted):  # a copy with the output is better than one without
        row = [run, key, at_s, picture, still_s, fix_s, omitted, msgspec.msgpack.encode(record)]
        sql.execute("REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        touched = [(run, at_s)]
        if picture:  # other attempts at it
            touched += sql.execute(f"SELECT run, at_s {OF_DRONE} AND picture = ?", [drone, picture])
        if still_s:  # the track where it was taken
            around = [drone, still_s - MARGIN_S, still_s + MARGIN_S]
            touched += sql.execute(f"SELECT run, at_s {OF_DRONE} AND fix_s BETWEEN ? AND ?", around)
        changed.update((its_run, number) for its_run, its_at_s in touched for number in chunks_near(its_at_s))
    return stored is None
