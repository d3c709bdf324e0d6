"""Keeps an installed edge's revocations complete. Run as a module, it follows the folder that the edge came from."""

import contextlib
import hashlib
import itertools
import sys
import time
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.install.layout import CREDENTIALS, ServiceLayout, read_record
from uav_runtime.system.name_lists import ISSUED_FILE, REVOKED_FILE, add_names, read_names
from uav_runtime.system.service import notify
from uav_runtime.system.tls import AUTHORITY_FILE

FOLLOW_EVERY_S = 0.4  # the edge looks every 0.5 s, and `revoke` promises a second


def _fleet(credentials: Path) -> str | None:
    """The fleet's id. Every fleet has a drone-1, so revoked names are kept by fleet."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return hashlib.sha256(b"".join((credentials / AUTHORITY_FILE).read_bytes().split())).hexdigest()[:16]
    return None


def _add(source: Path, target: Path) -> None:
    if names := read_names(source) - read_names(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        add_names(target, names)


def archive_folder(layout: ServiceLayout) -> Path:
    return layout.root / "var/lib/uav-revoked"


def archive(credentials: Path, layout: ServiceLayout) -> None:
    """Add these revocations to the fleet's archive, which nothing ever deletes."""
    if fleet := _fleet(credentials):
        _add(credentials / REVOKED_FILE, archive_folder(layout) / f"{fleet}.txt")


def restore(credentials: Path, layout: ServiceLayout) -> None:
    (credentials / REVOKED_FILE).unlink(missing_ok=True)
    _add(archive_folder(layout) / f"{_fleet(credentials)}.txt", credentials / REVOKED_FILE)


def take_from_origin(layout: ServiceLayout) -> None:
    origin, own = read_record(layout.folder).origin, layout.folder / CREDENTIALS
    if origin and _fleet(Path(origin)) == _fleet(own):
        for names in (REVOKED_FILE, ISSUED_FILE):
            if not (Path(origin) / names).is_symlink():
                _add(Path(origin) / names, own / names)


def follow(layout: ServiceLayout) -> None:
    """Copy revocations from the folder that the edge came from. Polling also finds one that is mounted later."""
    said = ""
    for turn in itertools.count():
        try:
            take_from_origin(layout)
        except (UserError, OSError) as error:
            if str(error) != said:
                said = str(error)
                print(ascii(said), file=sys.stderr)
        if not turn:
            notify("READY=1")
        time.sleep(FOLLOW_EVERY_S)


if __name__ == "__main__":
    follow(ServiceLayout("edge"))
