"""The full pictures that stay however short the edge is of room: those of the finds that the operator has kept."""

import contextlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.report.searches.catalogue import Catalogue
from uav_runtime.report.storage.database import STORE_FILE, ResultsDatabase
from uav_runtime.report.storage.decided import Judged, Merged, Numbered, PictureKey, Split, decode_decision
from uav_runtime.report.storage.decisions import decisions_since
from uav_runtime.report.storage.full_pictures import drone_folder


def spared_pictures(catalogue: Catalogue) -> set[str]:
    """Each as DRONE/RUN-TASK."""
    spared = set()
    for search in catalogue.all():
        with (
            contextlib.suppress(sqlite3.Error, msgspec.DecodeError, UserError),
            contextlib.closing(ResultsDatabase(catalogue.folder(search) / STORE_FILE, write=False)) as database,
        ):
            spared |= {f"{drone_folder(each.drone)}/{each.run}-{each.task}" for each in _ever_kept(database)}
    return spared


def _ever_kept(database: ResultsDatabase) -> Iterator[PictureKey]:
    """It errs towards sparing: a find counts if it was ever kept, with all that has ever been part of it."""
    pictures: dict[int, list[PictureKey]] = defaultdict(list)
    joined: dict[int, list[int]] = defaultdict(list)
    kept: list[int] = []
    for *_, body in decisions_since(database, 0):
        match decode_decision(body):
            case Numbered(picture, numbers):
                for number in numbers:
                    pictures[number].append(picture)
            case Merged(number, other):
                joined[number].append(other)
                joined[other].append(number)
            case Split(_, sightings, numbers):
                for (picture, _), number in zip(sightings, numbers, strict=False):
                    pictures[number].append(picture)
            case Judged(number, "kept"):
                kept.append(number)
    while kept:
        number = kept.pop()
        yield from pictures.pop(number, [])
        kept += joined.pop(number, [])
