"""Keeps all that the operator and the edge decided, and hands it to a spare edge in pieces.

A decision is never changed. What holds now follows from taking them in the order of their stamps, so it does not matter
in what order the pieces come, or how often.
"""

import time
import zlib
from collections.abc import Iterable

import msgspec

from uav_runtime.report.storage.database import ResultsDatabase
from uav_runtime.report.storage.decided import AreaSet, SearchDecision, Stamp
from uav_runtime.report.storage.series import FIRST_SERIES, spare_series

PIECE_FORMAT = 1  # a piece's first byte
MOST_UNPACKED_BYTES = 64_000_000
PACKS_TO = 0.3  # Decisions compress to less than this share, so a piece is first tried with as many as would then fit.

_decode_rows = msgspec.msgpack.Decoder(list[tuple[int, int, int, SearchDecision]]).decode


def store_id(database: ResultsDatabase) -> str:
    """A version means something only together with this."""
    return str(database.sql.execute("SELECT id FROM decider").fetchone()[0])


def own_series(database: ResultsDatabase) -> int:
    return int(database.sql.execute("SELECT series FROM decider").fetchone()[0])


def latest_version(database: ResultsDatabase, area: bool = True) -> int:
    """It is 0 if nothing has been decided. `area` is whether a change of the search area counts."""
    query = "SELECT version FROM decisions WHERE ? OR NOT area ORDER BY 1 DESC LIMIT 1"
    return max((int(version) for (version,) in database.since_format_2(query, area)), default=0)


def decisions_since(database: ResultsDatabase, version: int) -> list[tuple[int, Stamp, bytes]]:
    """Each one's version, its stamp, and what `decode_decision` reads. The search area is left out."""
    query = "SELECT version, term, series, serial, body FROM decisions WHERE version > ? AND NOT area ORDER BY 1"
    return [(row[0], Stamp(*row[1:4]), row[4]) for row in database.since_format_2(query, version)]


def append(database: ResultsDatabase, decisions: Iterable[SearchDecision]) -> None:
    """Adds this edge's own, which come after all that it knows of. Call it inside `database.writing`."""
    series = own_series(database)
    query = "SELECT term, series, serial FROM decisions ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT 1"
    term, by, serial = database.sql.execute(query).fetchone() or (0, FIRST_SERIES, 0)
    if by != series:  # The other edge may have decided more than has been heard of, and this comes after that too.
        term, serial = term + 1, 0
    for each, decision in enumerate(decisions, serial + 1):
        _insert(database, Stamp(term, series, each), decision)


def set_area(database: ResultsDatabase, area: bytes | None) -> None:
    with database.writing():
        append(database, [AreaSet(area)])


def take_over(database: ResultsDatabase) -> None:
    """For a store that carries on a search which another store began."""
    with database.writing():
        if own_series(database) == FIRST_SERIES:
            _change_series(database)


def changes_since(database: ResultsDatabase, version: int, most_bytes: int = 16_000) -> tuple[bytes, int]:
    """A piece, and the version that it reaches. It is empty if nothing is new. One decision may pass `most_bytes`."""
    query = "SELECT version, term, series, serial, body FROM decisions WHERE version > ? ORDER BY 1 LIMIT ?"
    rows, size = list[tuple[int, int, int, int, bytes]](), 0
    for row in list(database.since_format_2(query, version, most_bytes)):
        if (size := size + len(row[4])) > most_bytes / PACKS_TO and rows:
            break
        rows.append(row)
    while rows:
        packed = msgspec.msgpack.encode([(*stamp, msgspec.Raw(body)) for _, *stamp, body in rows])
        piece = bytes([PIECE_FORMAT]) + zlib.compress(packed)
        if len(piece) <= most_bytes or len(rows) == 1:
            return piece, rows[-1][0]
        del rows[len(rows) // 2 :]
    return b"", version


def restore(database: ResultsDatabase, piece: bytes) -> int:
    """Returns how many of its decisions were new. Raises ValueError if it cannot be read."""
    rows = _unpacked(piece)
    with database.writing():
        new = [series for term, series, serial, each in rows if _insert(database, Stamp(term, series, serial), each)]
        if own_series(database) in new:  # Another store has been numbering from this one's series.
            _change_series(database)
    return len(new)


def _unpacked(piece: bytes) -> list[tuple[int, int, int, SearchDecision]]:
    if piece[:1] != bytes([PIECE_FORMAT]):
        raise ValueError(f"the decisions are not in format {PIECE_FORMAT}, which this release reads")
    try:
        unpacker = zlib.decompressobj()
        rows = _decode_rows(unpacker.decompress(piece[1:], MOST_UNPACKED_BYTES))
    except (zlib.error, msgspec.DecodeError) as error:
        raise ValueError(f"the decisions are damaged: {error}") from error
    if not unpacker.eof or not all(0 <= each < 2**62 for row in rows for each in row[:3]):
        raise ValueError("the decisions are damaged")
    return rows


def _insert(database: ResultsDatabase, stamp: Stamp, decision: SearchDecision) -> bool:
    """Says whether it was new. Only the latest search area is kept, since one may be large."""
    sql, row, area = database.sql, (*stamp, msgspec.msgpack.encode(decision)), isinstance(decision, AreaSet)
    if area:
        if row <= (sql.execute("SELECT term, series, serial, body FROM decisions WHERE area").fetchone() or ()):
            return False
        sql.execute("DELETE FROM decisions WHERE area")
    insert = "INSERT OR IGNORE INTO decisions (term, series, serial, body, area) VALUES (?, ?, ?, ?, ?)"
    return bool(sql.execute(insert, [*row, area]).rowcount)


def _change_series(database: ResultsDatabase) -> None:
    used = {series for (series,) in database.sql.execute("SELECT DISTINCT series FROM decisions")}
    database.sql.execute("UPDATE decider SET series = ?", [spare_series(used, time.time())])
