"""The service's state folder and its watched folder, which may be anywhere."""

import contextlib
import os
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.install import access
from uav_runtime.install.layout import ServiceLayout
from uav_runtime.system.storage import sole_use

_REMOVABLE = ("/media", "/mnt", "/run/media")


def check_state(state: Path, layout: ServiceLayout, uid: int) -> None:
    if state != layout.state and state.exists() and state.stat().st_uid != uid and any(state.iterdir()):
        raise UserError(
            f"state_dir: the service would take over all of {state}. Name an empty folder or, if it holds only "
            f"state, run: sudo chown -R {layout.name}: {shlex.quote(str(state))}"
        )


def carry_state(old: Path, new: Path, undo: contextlib.ExitStack) -> bool:
    """Copy the state, with its unsent finds and data usage, to a new folder. True if there was something to copy."""
    copies = old != new and old.is_dir() and not (new.exists() and any(new.iterdir()))
    if copies:
        with sole_use(old):
            undo.callback(shutil.rmtree, new, ignore_errors=True)
            shutil.copytree(old, new, symlinks=True, dirs_exist_ok=True)
    new.mkdir(parents=True, exist_ok=True)
    new.chmod(0o750)
    return copies


def grant(
    state: str | Path | None, watched: str | Path | None, uid: int, camera: tuple[int, int] | None = None
) -> None:
    """`camera` is the user and group of the program that fills the watched folder, if they are known."""
    if state:
        access.open_way(Path(state), uid)
    if watched:
        if not any(Path(watched).is_relative_to(place) for place in _REMOVABLE):
            _make(Path(watched), camera)
        access.grant_reading(Path(watched), uid)


def withdraw(folders: Iterable[str | Path | None], uid: int) -> None:
    for each in filter(None, folders):
        access.withdraw(Path(each), uid)


def _make(path: Path, owner: tuple[int, int] | None = None) -> None:
    """Without an `owner`, a missing folder goes to the owner of the one above."""
    if not path.exists():
        _make(path.parent)
        path.mkdir()
        os.chown(path, *(owner or (path.parent.stat().st_uid, path.parent.stat().st_gid)))
