"""What the page and the command line say of an edge's searches."""

import contextlib
import sqlite3
from pathlib import Path

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.protocol.search_notes import FIRST, Search
from uav_runtime.report.searches.catalogue import Catalogue, title
from uav_runtime.report.storage.database import STORE_FILE, ResultsDatabase


class Listed(msgspec.Struct):
    id: str
    name: str
    title: str
    started_s: float | None  # None for the first
    ended_s: float | None
    current: bool
    pictures: int | None  # their results, of which a picture may have several. None if the store cannot be read
    bytes: int  # of its store


def listing(catalogue: Catalogue) -> list[Listed]:
    """Oldest first. One that was never named, and has ended with no picture, is left out."""
    searches, listed = catalogue.all(), []
    for search, following in zip(searches, [*searches[1:], None], strict=True):
        pictures = pictures_in(catalogue, search)
        if search.name or pictures != 0 or not following:
            started_s = None if search.id == FIRST else search.started_s
            ended_s = following.started_s if following else None
            size = sum(_size(catalogue.folder(search) / f"{STORE_FILE}{suffix}") for suffix in ("", "-wal"))
            listed.append(
                Listed(search.id, search.name, title(search), started_s, ended_s, not following, pictures, size)
            )
    return listed


def _size(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_size
    return 0


def pictures_in(catalogue: Catalogue, search: Search) -> int | None:
    if not (path := catalogue.folder(search) / STORE_FILE).exists():
        return 0
    with contextlib.suppress(sqlite3.Error, UserError), contextlib.closing(ResultsDatabase(path, False)) as database:
        return int(database.sql.execute("SELECT count(*) FROM records WHERE key NOT GLOB '@*'").fetchone()[0])
    return None
