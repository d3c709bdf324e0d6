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
from uav_runtime.report.attempts import Attempt, attempt_of, keys, rank
from uav_runtime.report.decided import AreaSet
from uav_runtime.report.runs import Run, Span
from uav_runtime.report.sections import window_s
from uav_runtime.report.times import LATEST_S

STORE_FILE = "results.sqlite"
STORE_FORMAT = 2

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
# `pictures` has a row for each task with detections: the `numbers` of their finds as JSON, whether it has been
# `compared` with others by its overview, and whether either is `due`. `merged` leads from a number to a lower one.
_FORMAT_2 = """
ALTER TABLE runs ADD COLUMN about BLOB;
DROP INDEX IF EXISTS by_picture;
CREATE TABLE attempts (key BLOB NOT NULL, run INTEGER NOT NULL, rank TEXT NOT NULL, task TEXT NOT NULL,
    PRIMARY KEY (key, run, rank)) WITHOUT ROWID;
CREATE TABLE pictures (run INTEGER NOT NULL, task TEXT NOT NULL, numbers BLOB, compared INTEGER NOT NULL DEFAULT 0,
    due INTEGER NOT NULL DEFAULT 1, UNIQUE (run, task));
CREATE INDEX due_pictures ON pictures (due) WHERE due;
CREATE TABLE merged (number INTEGER PRIMARY KEY, lower INTEGER NOT NULL);
CREATE TABLE overviews (run INTEGER NOT NULL, task TEXT NOT NULL, jpeg BLOB NOT NULL, UNIQUE (run, task));
CREATE TABLE decisions (version INTEGER PRIMARY KEY AUTOINCREMENT, term INTEGER NOT NULL, series INTEGER NOT NULL,
    serial INTEGER NOT NULL, body BLOB NOT NULL, area INTEGER NOT NULL, UNIQUE (term, series, serial, body));
CREATE INDEX areas ON decisions (area) WHERE area;
CREATE TABLE decider (id TEXT NOT NULL, series INTEGER NOT NULL);
INSERT INTO decider VALUES (lower(hex(randomblob(8))), 0);
CREATE TABLE seen (number INTEGER PRIMARY KEY, seen INTEGER NOT NULL);
"""
_decode = msgspec.msgpack.Decoder(TaskRecord | Sample).decode
_decode_task = msgspec.msgpack.Decoder(TaskRecord).decode
_decode_numbers = msgspec.json.Decoder(list[int]).decode


class PictureRow(NamedTuple):
    """A picture with detections."""

    drone: str
    run: int  # its key in this file
    attempt: Attempt
    numbers: list[int]  # empty until they are given
    compared: bool
    has_overview: bool


class StoredNumbers(NamedTuple):
    pictures: list[PictureRow]
    merged: list[tuple[int, int]]  # each number that leads to a lower one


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
        if attempt.detections:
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

    def numbers(self) -> StoredNumbers:
        pictures = self._pictures("numbers NOT NULL")  # First, so that no number is newer than `merged`.
        return StoredNumbers(pictures, list(self.since_format_2("SELECT number, lower FROM merged")))

    def due_pictures(self) -> list[PictureRow]:
        return self._pictures("due")

    def _pictures(self, condition: str) -> list[PictureRow]:
        query = f"""SELECT drone, name, p.run, body, numbers, compared, o.rowid FROM pictures p
            CROSS JOIN runs ON id = p.run CROSS JOIN records r ON r.run = p.run AND r.key = p.task
            LEFT JOIN overviews o ON o.run = p.run AND o.task = p.task WHERE {condition}"""
        rows = []
        for drone, name, run, body, numbers, compared, overview in self.since_format_2(query):
            with contextlib.suppress(msgspec.DecodeError):
                attempt, given = attempt_of(name, _decode_task(body)), _decode_numbers(numbers or "[]")
                given = given if len(given) == len(attempt.detections) else []  # Its output has come since.
                rows.append(PictureRow(drone, run, attempt, given, bool(compared), overview is not None))
        return rows

    def save_numbers(self, rows: Iterable[PictureRow], merged: Iterable[tuple[int, int]]) -> None:
        """A picture stays due if its overview has come meanwhile."""
        update = """UPDATE pictures SET numbers = :numbers, compared = :compared,
            due = NOT :compared AND EXISTS (SELECT 1 FROM overviews WHERE run = :run AND task = :task)
            WHERE run = :run AND task = :task"""
        with self.sql:
            for row in rows:
                values = {"numbers": msgspec.json.encode(row.numbers), "compared": row.compared}
                self.sql.execute(update, values | {"run": row.run, "task": str(row.attempt.id)})
            self.sql.executemany("REPLACE INTO merged VALUES (?, ?)", merged)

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

    def taken(self, start_s: float, stop_s: float, runs: Mapping[int, Run]) -> list[Attempt]:
        rows = self.sql.execute("SELECT run, body FROM records WHERE taken_s >= ? AND taken_s < ?", [start_s, stop_s])
        return [attempt_of(runs[run].name, _decode_task(body)) for run, body in rows if run in runs]

    def sheet(self, drone: str, run: str, task: str) -> bytes | None:
        query = "SELECT sheet FROM crops JOIN runs ON run = id WHERE drone = ? AND name = ? AND task = ?"
        row = self.sql.execute(query, [drone, run, task]).fetchone()
        return bytes(row[0]) if row else None

    def sheets(self, run: int) -> Iterator[tuple[int, bytes]]:
        rows = self.sql.execute("SELECT task, sheet FROM crops WHERE run = ?", [run])
        return ((int(task), sheet) for task, sheet in rows)

    def overview(self, run: int, task_id: int) -> bytes | None:
        query = "SELECT jpeg FROM overviews WHERE run = ? AND task = ?"
        return next((bytes(jpeg) for (jpeg,) in self.sql.execute(query, [run, str(task_id)]).fetchall()), None)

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
