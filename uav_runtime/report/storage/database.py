"""The results store's file: its tables, and reading them."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from uav_runtime.common.errors import UserError
from uav_runtime.common.picture_check import Crops
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.report.records.attempts import OMITTED, Attempt, attempt_of, keys, rank
from uav_runtime.report.records.runs import Run, Span
from uav_runtime.report.records.sections import window_s
from uav_runtime.report.records.times import LATEST_S
from uav_runtime.report.storage.decided import AreaSet

STORE_FILE = "results.sqlite"
STORE_FORMAT = 2
PICTURES_AT_ONCE = 200

# `body` is the record as msgpack, less its observation and JPEGs. Task ids are text because they may pass 2^63.
# `taken_s` is a watched file's time and `fix_s` a sample's GPS time: they match a file to the run that flew there.
# `chunks` has a row for each section. Its `change` rises whenever a record that bears on the section is stored.
_FORMAT_1 = """
CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY, drone TEXT NOT NULL, name TEXT NOT NULL,
    emulated INTEGER NOT NULL DEFAULT 0, heard_s REAL, started_s REAL, UNIQUE (drone, name));
CREATE TABLE IF NOT EXISTS records (run INTEGER NOT NULL, key TEXT NOT NULL, at_s REAL NOT NULL, picture TEXT,
    taken_s REAL, fix_s REAL, omitted INTEGER NOT NULL, body BLOB NOT NULL, UNIQUE (run, key));
CREATE INDEX IF NOT EXISTS by_time ON records (run, at_s);
CREATE INDEX IF NOT EXISTS by_taken ON records (taken_s) WHERE taken_s IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_fix ON records (fix_s) WHERE fix_s IS NOT NULL;
CREATE TABLE IF NOT EXISTS crops (run INTEGER NOT NULL, task TEXT NOT NULL, sheet BLOB NOT NULL, UNIQUE (run, task));
CREATE TABLE IF NOT EXISTS chunks (change INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL,
    number INTEGER NOT NULL, UNIQUE (run, number));
"""
# `about` is the rest of a `Run`, as JSON. `attempts` has a row for each of a task's `attempts.keys`.
# `pictures` has a row for each task with detections: whether it has been `compared` with others by its overview, and
# whether that or its numbering is `due`. `decisions` holds those of decided.py under their stamps, and `decider` has
# one row, with this store's name and its series of numbers. `seen` has what the operator has marked as read or unread.
_FORMAT_2 = """
ALTER TABLE runs ADD COLUMN about BLOB;
DROP INDEX IF EXISTS by_picture;
CREATE TABLE attempts (key BLOB NOT NULL, run INTEGER NOT NULL, rank TEXT NOT NULL, task TEXT NOT NULL,
    PRIMARY KEY (key, run, rank)) WITHOUT ROWID;
CREATE TABLE pictures (run INTEGER NOT NULL, task TEXT NOT NULL, compared INTEGER NOT NULL DEFAULT 0,
    due INTEGER NOT NULL DEFAULT 1, UNIQUE (run, task));
CREATE INDEX due_pictures ON pictures (due) WHERE due;
CREATE TABLE overviews (run INTEGER NOT NULL, task TEXT NOT NULL, jpeg BLOB NOT NULL, UNIQUE (run, task));
CREATE TABLE decisions (version INTEGER PRIMARY KEY AUTOINCREMENT, term INTEGER NOT NULL, series INTEGER NOT NULL,
    serial INTEGER NOT NULL, body BLOB NOT NULL, area INTEGER NOT NULL, UNIQUE (term, series, serial, body));
CREATE INDEX areas ON decisions (area) WHERE area;
CREATE TABLE decider (id TEXT NOT NULL, series INTEGER NOT NULL);
INSERT INTO decider VALUES (lower(hex(randomblob(8))), 0);
CREATE TABLE seen (number INTEGER PRIMARY KEY, seen INTEGER NOT NULL);
CREATE TABLE receipts (id INTEGER PRIMARY KEY, epoch INTEGER NOT NULL UNIQUE, count INTEGER NOT NULL);
"""
_decode = msgspec.msgpack.Decoder(TaskRecord | Sample).decode
_decode_task = msgspec.msgpack.Decoder(TaskRecord).decode


class PictureRow(NamedTuple):
    """A picture with detections."""

    drone: str
    run: int  # its key in this file
    attempt: Attempt
    compared: bool
    has_overview: bool


class ResultsDatabase:
    """Not thread-safe. Raises `sqlite3.Error`."""

    def __init__(self, path: Path, write: bool) -> None:
        # Even a reader makes files beside the database, which it cannot on a write-protected card. If they are
        # there already they hold the latest records, which `immutable` would pass over.
        sealed = not os.access(path.parent, os.W_OK) and not os.access(f"{path}-wal", os.F_OK)
        options = "mode=rwc" if write else "immutable=1" if sealed else "mode=ro"
        self.sql = sqlite3.connect(f"{path.absolute().as_uri()}?{options}", 30.0, uri=True, check_same_thread=False)
        try:
            if not 0 <= (version := self._version()) <= STORE_FORMAT:
                raise UserError(f"{path} has store format {version}, and this release reads format {STORE_FORMAT}")
            if write:
                self.sql.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")
                if version < STORE_FORMAT:
                    self._upgrade()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.sql.close()

    def _version(self) -> int:
        return int(self.sql.execute("PRAGMA user_version").fetchone()[0])

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, in which no other process changes what it reads."""
        with self.sql:
            self.sql.execute("BEGIN IMMEDIATE")
            yield

    def _upgrade(self) -> None:
        """Brings an empty file, or one of format 1, up to date in one transaction."""
        sql = self.sql
        with self.writing():
            if self._version() == STORE_FORMAT:  # Another process has just done it.
                return
            for statement in (_FORMAT_1 + _FORMAT_2).split(";"):
                sql.execute(statement)
            for key, run in self.runs().items():
                query = "SELECT min(at_s), max(at_s) FROM records WHERE run = ? AND key GLOB '@*'"
                sampled = sql.execute(query, [key]).fetchone()
                query = "SELECT min(fix_s), max(fix_s) FROM records WHERE run = ? AND +fix_s < ?"
                timed = sql.execute(query, [key, LATEST_S]).fetchone()
                run.sampled_s, run.gps_s = (None if None in row else Span(*row) for row in (sampled, timed))
                self.save_run(key, run)
                for (body,) in sql.execute("SELECT body FROM records WHERE run = ? AND key NOT GLOB '@*'", [key]):
                    with contextlib.suppress(msgspec.DecodeError):  # One damaged record must not close the store.
                        self.add_attempt(key, attempt_of(run.name, _decode_task(body)))
            sql.execute(f"PRAGMA user_version = {STORE_FORMAT}")

    def runs(self) -> dict[int, Run]:
        return dict(map(_run, self.sql.execute("SELECT * FROM runs")))

    def run(self, drone: str, name: str) -> tuple[int, Run]:
        """A run's key in this file, and what is known of the run. It is added if it is new."""
        self.sql.execute("INSERT OR IGNORE INTO runs (drone, name) VALUES (?, ?)", [drone, name])
        return _run(self.sql.execute("SELECT * FROM runs WHERE drone = ? AND name = ?", [drone, name]).fetchone())

    def save_run(self, key: int, run: Run) -> None:
        update = "UPDATE runs SET emulated = ?, heard_s = ?, started_s = ?, about = ? WHERE id = ?"
        self.sql.execute(update, [run.emulated, run.heard_s, run.started_s, msgspec.json.encode(run), key])

    def add_attempt(self, run: int, attempt: Attempt) -> list[bytes]:
        """Returns the keys under which it is the run's best."""
        if attempt.detections and not attempt.only_check:
            self.sql.execute("INSERT OR IGNORE INTO pictures (run, task) VALUES (?, ?)", [run, str(attempt.id)])
            self._make_due(run, attempt.id)
        leads = []
        for key in keys(attempt):
            query = "SELECT max(rank) FROM attempts WHERE key = ? AND run = ?"
            if (self.sql.execute(query, [key, run]).fetchone()[0] or "") <= rank(attempt):
                leads.append(key)
            self.sql.execute("REPLACE INTO attempts VALUES (?, ?, ?, ?)", [key, run, rank(attempt), str(attempt.id)])
        return leads

    def add_crops(self, run: int, task_id: int, crops: Crops) -> None:
        if crops.sheet:
            self.sql.execute("INSERT OR IGNORE INTO crops VALUES (?, ?, ?)", [run, str(task_id), crops.sheet])
        insert = "INSERT OR IGNORE INTO overviews VALUES (?, ?, ?)"
        if crops.overview and self.sql.execute(insert, [run, str(task_id), crops.overview]).rowcount:
            self._make_due(run, task_id)

    def _make_due(self, run: int, task_id: int) -> None:
        self.sql.execute("UPDATE pictures SET due = 1 WHERE run = ? AND task = ?", [run, str(task_id)])

    def pictures(self, due: bool, after: int) -> tuple[list[PictureRow], int | None]:
        """Some of those that are due, or of the others; and the `after` that gives the next ones. Start with 0."""
        query = f"""SELECT p.rowid, drone, name, p.run, body, compared, o.rowid FROM pictures p
            CROSS JOIN runs ON id = p.run CROSS JOIN records r ON r.run = p.run AND r.key = p.task
            LEFT JOIN overviews o ON o.run = p.run AND o.task = p.task
            WHERE {"due AND due = 1" if due else "NOT due"} AND p.rowid > ? ORDER BY p.rowid LIMIT {PICTURES_AT_ONCE}"""
        found, rows = self.sql.execute(query, [after]).fetchall(), []
        for _, drone, name, run, body, compared, overview in found:
            with contextlib.suppress(msgspec.DecodeError):
                rows.append(
                    PictureRow(drone, run, attempt_of(name, _decode_task(body)), bool(compared), bool(overview))
                )
        return rows, found[-1][0] if len(found) == PICTURES_AT_ONCE else None

    def mark_numbered(self, rows: Iterable[PictureRow]) -> None:
        """A picture stays due if its overview, or the output that its record lacked, has come meanwhile."""
        update = """UPDATE pictures SET compared = ?3, due =
            (NOT ?3 AND EXISTS (SELECT 1 FROM overviews WHERE run = ?1 AND task = ?2))
            OR (?4 AND EXISTS (SELECT 1 FROM records WHERE run = ?1 AND key = ?2 AND NOT omitted))
            WHERE run = ?1 AND task = ?2"""
        for _, run, attempt, _, has_overview in rows:
            self.sql.execute(update, (run, str(attempt.id), has_overview, attempt.detections == OMITTED))

    def compared(self) -> set[tuple[str, str, int]]:
        """The drone, the run and the task of each picture that has been compared with the others."""
        query = "SELECT drone, name, task FROM pictures JOIN runs ON id = run WHERE compared"
        return {(drone, run, int(task)) for drone, run, task in self.since_format_2(query)}

    def seen(self) -> dict[int, bool]:
        return {number: bool(seen) for number, seen in self.sql.execute("SELECT number, seen FROM seen")}

    def mark_seen(self, seen: Mapping[int, bool]) -> None:
        for row in seen.items():
            self.sql.execute("REPLACE INTO seen VALUES (?, ?)", row)

    def since_format_2(self, query: str, *values: object) -> Iterable[Any]:
        """The rows of a table that a store of format 1 lacks."""
        return self.sql.execute(query, values) if self._version() > 1 else ()

    def area(self) -> bytes | None:
        """The search area, as `decisions.set_area` was given it."""
        bodies = list(self.since_format_2("SELECT body FROM decisions WHERE area"))
        return msgspec.msgpack.decode(bodies[0][0], type=AreaSet).area if bodies else None

    def changes(self, since: int) -> list[tuple[int, int, int]]:
        """The change, run and number of each section that changed after `since`, oldest first."""
        query = "SELECT change, run, number FROM chunks WHERE change > ? ORDER BY 1"
        return self.sql.execute(query, [since]).fetchall()

    def records(self, run: int, section: int | None = None) -> Iterator[TaskRecord | Sample]:
        """All of a run's records, or those of one section with its margins."""
        window = (float("-inf"), float("inf")) if section is None else window_s(section)
        rows = self.sql.execute("SELECT body FROM records WHERE run = ? AND at_s >= ? AND at_s < ?", [run, *window])
        return (_decode(body) for (body,) in rows)

    def best(self, key: bytes, runs: Mapping[int, Run]) -> Attempt | None:
        """The best attempt in `runs` that has this key. It steps from run to run, and reads only the best of each."""
        found, run = [], float("inf")
        query = "SELECT run, rank, task FROM attempts WHERE key = ? AND run < ? ORDER BY run DESC, rank DESC LIMIT 1"
        while row := self.sql.execute(query, [key, run]).fetchone():
            run, its_rank, task = row
            if run in runs:
                found.append((its_rank, run, task))
        if not found:
            return None
        _, run, task = max(found)
        (body,) = self.sql.execute("SELECT body FROM records WHERE run = ? AND key = ?", [run, task]).fetchone()
        return attempt_of(runs[int(run)].name, _decode_task(body))

    def task(self, drone: str, run: str, task: int) -> TaskRecord | None:
        query = "SELECT body FROM records JOIN runs ON run = id WHERE drone = ? AND name = ? AND key = ?"
        row = self.sql.execute(query, [drone, run, str(task)]).fetchone()
        return _decode_task(row[0]) if row else None

    def tasks_under(self, key: bytes, drone: str) -> list[tuple[str, int]]:
        """The run and number of some of that drone's attempts that have this key."""
        query = "SELECT name, task FROM attempts JOIN runs ON run = id WHERE key = ? AND drone = ? LIMIT 100"
        return [(run, int(task)) for run, task in self.sql.execute(query, [key, drone])]

    def taken(self, start_s: float, stop_s: float, runs: Mapping[int, Run]) -> list[Attempt]:
        rows = self.sql.execute("SELECT run, body FROM records WHERE taken_s >= ? AND taken_s < ?", [start_s, stop_s])
        return [attempt_of(runs[run].name, _decode_task(body)) for run, body in rows if run in runs]

    def sheet(self, drone: str, run: str, task: str) -> bytes | None:
        return self._jpeg("sheet FROM crops", drone, run, task)

    def sheets(self, run: int) -> Iterator[tuple[int, bytes]]:
        rows = self.sql.execute("SELECT task, sheet FROM crops WHERE run = ?", [run])
        return ((int(task), sheet) for task, sheet in rows)

    def overview(self, drone: str, run: str, task: str) -> bytes | None:
        return self._jpeg("jpeg FROM overviews", drone, run, task)

    def _jpeg(self, source: str, drone: str, run: str, task: str) -> bytes | None:
        query = f"SELECT {source} JOIN runs ON run = id WHERE drone = ? AND name = ? AND task = ?"
        return next((bytes(jpeg) for (jpeg,) in self.sql.execute(query, [drone, run, task]).fetchall()), None)

    def overviews(self, run: int) -> Iterator[tuple[int, bytes]]:
        rows = self.since_format_2("SELECT task, jpeg FROM overviews WHERE run = ?", run)
        return ((int(task), jpeg) for task, jpeg in rows)


def _run(row: tuple[Any, ...]) -> tuple[int, Run]:
    """A store of format 1, which is read as it is, has no `about`."""
    key, drone, name, emulated, heard_s, started_s, *about = row
    run = Run(drone, name)
    if any(about):
        with contextlib.suppress(msgspec.DecodeError):
            run = msgspec.json.decode(about[0], type=Run)
    return key, replace(run, emulated=bool(emulated), heard_s=heard_s, started_s=started_s)
