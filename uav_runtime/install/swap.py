"""Replaces installed folders and files so that a failure, or a power cut, leaves the old ones."""

import contextlib
import shutil
from pathlib import Path

from uav_runtime.system.storage import write_atomically


def _beside(place: Path, ending: str) -> Path:
    return place.with_name(f".{place.name}.{ending}")


def next_folder(place: Path) -> Path:
    """Where the folder that will take this one's place is built."""
    return _beside(place, "new")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write(path: Path, data: bytes | None, mode: int = 0o644) -> None:
    """None removes the file."""
    if data is None:
        path.unlink(missing_ok=True)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data, mode)


def replace_folder(place: Path, undo: contextlib.ExitStack) -> None:
    """Put the next folder in this one's place."""
    if place.exists():
        place.rename(_beside(place, "old"))
        undo.callback(_beside(place, "old").rename, place)
    next_folder(place).rename(place)
    undo.callback(remove, place)


def replace_file(path: Path, data: bytes, undo: contextlib.ExitStack) -> None:
    undo.callback(write, path, path.read_bytes() if path.exists() else None)
    write(path, data)


def tidy(place: Path) -> None:
    """Remove the next and the old folder, but bring the old one back if nothing took its place."""
    if not place.exists() and _beside(place, "old").exists():  # the power went between two renames
        _beside(place, "old").rename(place)
    remove(next_folder(place))
    remove(_beside(place, "old"))
