"""The edge's results store: every drone's records, each kept once."""

import contextlib
import errno
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.finds import is_find
from uav_runtime.common.picture_check import Crops
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.report.records.attempts import attempt_of
from uav_runtime.report.records.runs import Run
from uav_runtime.report.records.sections import sections_near
from uav_runtime.report.records.times import CLOCK_ERROR_S, finite, gps_s
from uav_runtime.report.storage.database import STORE_FILE, ResultsDatabase
from uav_runtime.report.storage.decisions import take_over
from uav_runtime.report.storage.store_files import StoreFiles
from uav_runtime.system.sqlite import check_sqlite, is_damage

log = logging.getLogger(__name__)
T = TypeVar("T")

# If samples arrive with the same delay for some seconds, they are being sent as they are made. Old ones come faster.
STEADY_OVER_S = 3.0
STEADY_WITHIN_S = 1.0
AT_ONCE = 120  # records in one statement, for which an old SQLite allows 999 values

SheetKey = tuple[str, str, int]  # the drone's own name, run, task
_ITS = "task = :task AND run = (SELECT id FROM runs WHERE drone = :drone AND name = :run)"


class Store:
    """Thread-safe, and other processes may use the file meanwhile. Calls block, and raise OSError if the disk fails."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / STORE_FILE
        self.fault: Diagnosis | None = None  # the disk is failing, or earlier results are gone
        self.generation = 0  # rises when the store starts afresh
        self._damage: Diagnosis | None = None
        self._lock = threading.Lock()
        self._database: ResultsDatabase | None = None
        self._files: StoreFiles | None = None  # as they were when the database was opened
        self._closed = self._afresh = False
        self._delays: dict[int, tuple[float, float]] = {}  # by run: since which `at_s` it seems to have had which start
        with contextlib.suppress(OSError):  # The failure is in `fault`, and every later call tries again.
            # Only a crash leaves a write-ahead log behind. The file is checked then, as writes may not meet its damage.
            unclean = Path(f"{self.path}-wal").exists()
            self.use(lambda database: check_sqlite(database.sql) if unclean else None)

    def add(
        self,
        drone: str,
        run: str,
        records: Iterable[TaskRecord | Sample],
        heard: Run | None = None,
        also: Callable[[ResultsDatabase], None] | None = None,
    ) -> int:
        """Returns how many were new, once they are on the disk. `also` is done in the same transaction.

        If they have just come over the air, `heard` is what came with them about their run.
        """
        batch = list(records)
        now_s = time.time()

        def insert(database: ResultsDatabase) -> int:
            key, known = database.run(drone, run)
            known.extend(batch)
            if heard:
                known.merge(heard)
                self._heard(key, known, batch, now_s)
            database.save_run(key, known)
            inserter = _RecordInserter(database, key, known)
            new = sum(inserter.insert(batch[at : at + AT_ONCE]) for at in range(0, len(batch), AT_ONCE))
            inserter.mark_changed_sections()
            if also:
                also(database)
            return new

        new = self.write(insert)
        self.fault = self._damage
        return new

    def describe(self, run: Run) -> None:
        """Adds what a log or another store knows of a run as a whole."""

        def merge(database: ResultsDatabase) -> None:
            key, known = database.run(run.drone, run.name)
            known.merge(run)
            database.save_run(key, known)

        self.write(merge)

    def add_crops(self, by_task: Mapping[SheetKey, Crops]) -> None:
        """Keeps the crops of tasks that ran at the edge. Their records may come before or after."""

        def insert(database: ResultsDatabase) -> None:
            for (drone, run, task_id), crops in by_task.items():
                database.add_crops(database.run(drone, run)[0], task_id, crops)

        self.write(insert)

    def crops(self, keys: Iterable[SheetKey]) -> dict[SheetKey, Crops]:
        """Of those tasks that have any."""
        query = f"SELECT (SELECT sheet FROM crops WHERE {_ITS}), (SELECT jpeg FROM overviews WHERE {_ITS})"

        def read(database: ResultsDatabase) -> dict[SheetKey, Crops]:
            return {key: Crops(*database.sql.execute(query, _named(key)).fetchone()) for key in keys}

        return {key: crops for key, crops in self.use(read).items() if crops.size}

    def drop_crops(self, keys: Iterable[SheetKey]) -> None:
        """Once they are in another search's store."""

        def delete(database: ResultsDatabase) -> None:
            for table in ("crops", "overviews"):
                database.sql.executemany(f"DELETE FROM {table} WHERE {_ITS}", map(_named, keys))

        self.write(delete)

    def shrink(self) -> None:
        """Gives back the room of the write-ahead log, unless a reader is using it."""

        def empty(database: ResultsDatabase) -> None:
            (wait_ms,) = database.sql.execute("PRAGMA busy_timeout").fetchone()
            database.sql.execute("PRAGMA busy_timeout = 50")
            try:
                database.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                database.sql.execute(f"PRAGMA busy_timeout = {wait_ms}")

        with contextlib.suppress(OSError):
            if Path(f"{self.path}-wal").stat().st_size:
                self.use(empty)

    def write(self, action: Callable[[ResultsDatabase], T]) -> T:
        """As `use`, in one transaction."""

        def whole(database: ResultsDatabase) -> T:
            with database.writing():
                return action(database)

        return self.use(whole)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    def use(self, action: Callable[[ResultsDatabase], T]) -> T:
        """Run `action` with the database to itself. If the file is damaged or removed, it runs again on a new one."""
        with self._lock:
            if self._closed:
                raise OSError(errno.EBADF, "the results store is closed", str(self.path))
            try:
                try:
                    return self._in_place(action)
                except sqlite3.DatabaseError as error:
                    if not is_damage(error):
                        raise
                    self._set_aside(error)
                    return self._in_place(action)
            except (sqlite3.Error, OSError) as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_READONLY:
                    self._disconnect()  # a file that was opened on a read-only disk stays read-only
                cause = getattr(error, "strerror", None) or str(error)
                message = f"cannot use {self.path}: {cause}"
                fault = Diagnosis("disk.write", "fail", message, "free space, or make it writable")
                if fault != self.fault:
                    log.error("%s", fault.message)
                self.fault = fault
                raise OSError(errno.EIO, cause, str(self.path)) from error

    def _in_place(self, action: Callable[[ResultsDatabase], T]) -> T:
        """SQLite writes on to a file that has been deleted, so a result counts only if the files are still there."""
        for _ in range(2):
            database, files = self._connect()
            result = action(database)
            if files.in_place():
                files.note_own_writes()
                return result
        raise OSError(errno.ESTALE, "its files keep being removed")

    def _connect(self) -> tuple[ResultsDatabase, StoreFiles]:
        overwritten = False
        if self._database and self._files:
            overwritten = self._files.overwritten()
            if self._files.in_place() and not overwritten:
                return self._database, self._files
            # The write-ahead log is emptied into the old file, or it would be applied to the one that takes its place.
            with contextlib.suppress(sqlite3.Error):
                busy, *_ = self._database.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                if not (busy or self._files.in_place()):
                    self._files.unlink_helpers()
            self._disconnect()
            if not self._files.in_place(main_only=True):
                self._start_afresh(f"{self.path} was removed or replaced while it was in use")
            self.generation += overwritten
        self.path.parent.mkdir(0o750, parents=True, exist_ok=True)
        self._files = None
        self._disconnect()
        self._database = ResultsDatabase(self.path, write=True)
        self._files = StoreFiles(self.path, self._database.sql)
        if overwritten:
            check_sqlite(self._database.sql)
        if self._afresh:  # The numbers that it had given may come back from the drones.
            take_over(self._database)
            self._afresh = False
        return self._database, self._files

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _set_aside(self, error: Exception) -> None:
        if self._database and self._files and not self._files.in_place(main_only=True):
            return  # Another process has just done it.
        self._disconnect()
        aside = next(path for n in count(1) if not (path := Path(f"{self.path}.damaged-{n}")).exists())
        for suffix in ("-wal", "-shm", ""):
            with contextlib.suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").replace(f"{aside}{suffix}")
        self._start_afresh(f"{self.path} was damaged ({error}) and is now {aside.name}")

    def _start_afresh(self, cause: str) -> None:
        self.generation += 1
        self._afresh = True
        self._delays.clear()
        message = f"{cause}, so earlier results are not shown until the drones have sent them again"
        fix = "switch on every drone within Wi-Fi range, or `uav-runtime import` the flight logs"
        self.fault = self._damage = Diagnosis("state.damaged", "warn", message, fix)
        log.error("%s; %s", message, fix)

    def _heard(self, key: int, run: Run, batch: list[TaskRecord | Sample], now_s: float) -> None:
        """Learns when the run started by the edge's clock, which orders runs whatever the drone's says."""
        run.heard_s = now_s
        at_s = max((finite(each.at_s) for each in batch if isinstance(each, Sample)), default=None)
        if at_s is None:
            return
        started_s = now_s - at_s
        since_s, expected_s = self._delays.setdefault(key, (at_s, started_s))
        if abs(started_s - expected_s) > STEADY_WITHIN_S:
            self._delays[key] = at_s, started_s
        elif at_s - since_s >= STEADY_OVER_S:
            run.started_s = min(run.started_s or started_s, started_s)


def _marks(count: int) -> str:
    return ", ".join("?" * count)


def _named(key: SheetKey) -> dict[str, str]:
    return {"drone": key[0], "run": key[1], "task": str(key[2])}


class _RecordInserter:
    """Inserts one run's records, and works out which sections must be digested again."""

    def __init__(self, database: ResultsDatabase, key: int, run: Run) -> None:
        self._database, self._sql, self._key, self._run = database, database.sql, key, run
        self._touched: list[tuple[int, float, float | None]] = []  # each record's run, `at_s` and `taken_s`
        self._led: set[bytes] = set()  # keys that have a new best attempt

    def insert(self, records: Sequence[TaskRecord | Sample]) -> int:
        """Returns how many were new.

        Each statement lets go of the interpreter, and may wait 5 ms for it while another thread is busy. So one
        statement looks for many records, and one writes them.
        """
        run, new, rows = self._key, 0, list[object]()
        keys = [str(each.id) if isinstance(each, TaskRecord) else f"@{finite(each.at_s):.3f}" for each in records]
        query = f"SELECT json_group_object(key, omitted) FROM records WHERE run = ? AND key IN ({_marks(len(keys))})"
        lacks_output = msgspec.json.decode(self._sql.execute(query, [run, *keys]).fetchone()[0])
        for key, record in zip(keys, records, strict=True):
            omitted = isinstance(record, TaskRecord) and record.output_omitted
            if isinstance(record, TaskRecord):
                # A drone sends a find's record again with its overview, when nothing else waits.
                self._database.add_crops(run, record.id, Crops(record.crops, record.overview))
            # A copy with the output is better than one without.
            if key not in lacks_output or (lacks_output[key] and not omitted):
                new += key not in lacks_output
                lacks_output[key] = omitted
                rows += [run, key, *self._columns(record)]
        if rows:
            self._sql.execute("REPLACE INTO records VALUES " + ", ".join([f"({_marks(8)})"] * (len(rows) // 8)), rows)
        return new

    def _columns(self, record: TaskRecord | Sample) -> list[object]:
        """Those after the key. It notes the attempt, if the record is of one."""
        at_s, taken_s = finite(record.at_s), None
        if isinstance(record, Sample):
            self._touched.append((self._key, at_s, None))
            return [at_s, None, None, gps_s(record.position), False, msgspec.msgpack.encode(record)]
        if record.picture or record.picture_id or is_find(record.result.output, record.output_omitted):
            attempt = attempt_of(self._run.name, record)
            self._led.update(self._database.add_attempt(self._key, attempt))
            taken_s = attempt.taken_s
        self._touched.append((self._key, at_s, taken_s))
        body = msgspec.msgpack.encode(replace(record, observation=[], crops=None, overview=None))
        return [at_s, record.picture, taken_s, None, record.output_omitted, body]

    def mark_changed_sections(self) -> None:
        sql, touched = self._sql, self._touched
        for key in self._led:  # the other attempts at those pictures
            query = """SELECT a.run, at_s, taken_s FROM attempts a CROSS JOIN records r
                ON r.run = a.run AND r.key = a.task WHERE a.key = ?"""
            touched += sql.execute(query, [key])
        moments = [(run, at_s) for run, at_s, _ in touched]
        for step in {taken_s // CLOCK_ERROR_S for _, _, taken_s in touched if taken_s}:  # the track near those files
            # CROSS makes the search go by the records' index.
            query = """SELECT run, at_s FROM records CROSS JOIN runs ON run = id
                WHERE drone = ? AND fix_s BETWEEN ? AND ?"""
            moments += sql.execute(query, [self._run.drone, (step - 1) * CLOCK_ERROR_S, (step + 2) * CLOCK_ERROR_S])
        changed = {(run, number) for run, at_s in moments for number in sections_near(at_s)}
        sql.executemany("REPLACE INTO chunks (run, number) VALUES (?, ?)", sorted(changed))
