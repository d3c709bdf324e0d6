"""Who owns the installed files, and who may read them."""

import contextlib
import os
import re
import shutil
import stat
from pathlib import Path

from uav_runtime.install.layout import CONFIG_FILE, NAMES, RECORD_FILE, SOCKET_GROUP, ServiceLayout, read_record
from uav_runtime.install.machine import Machine
from uav_runtime.system.name_lists import REVOKED_FILE

_PUBLIC = (CONFIG_FILE, RECORD_FILE, REVOKED_FILE)  # `status` and `submit` read the config
# The text is searched, since a password may be in a comment, or in a config that has been edited and does not load.
_MAY_HOLD_A_PASSWORD = re.compile(rb"://.*[@=]")


def protect(layout: ServiceLayout, folder: Path, gid: int) -> None:
    """The service may read its config folder, and not change it. `folder` is that, or the one that will replace it."""
    for path in (*folder.rglob("*"), folder):
        if not path.is_symlink():
            mode = 0o750 if path.is_dir() or path.stat().st_mode & stat.S_IXUSR else 0o640
            named_config = layout.role == "drone" and path.name == CONFIG_FILE and path.is_file()
            secret = named_config and _MAY_HOLD_A_PASSWORD.search(path.read_bytes())
            os.chown(path, os.geteuid(), gid)
            path.chmod(0o755 if path == folder else 0o644 if path.name in _PUBLIC and not secret else mode)
            if secret:
                with contextlib.suppress(LookupError):  # Without that group, only the service reads it.
                    shutil.chown(path, group=SOCKET_GROUP)


def hand_over(state: Path, uid: int, gid: int) -> None:
    """Give the state folder to the service. No link is followed, because the service could have made it."""
    os.chown(state, uid, gid)
    for _, folders, names, parent in os.fwalk(state):
        for name in folders + names:
            with contextlib.suppress(FileNotFoundError):
                found = os.lstat(name, dir_fd=parent)
                if found.st_uid != uid and (found.st_nlink == 1 or stat.S_ISDIR(found.st_mode)):
                    os.chown(name, uid, gid, dir_fd=parent, follow_symlinks=False)


def mend(machine: Machine) -> None:
    """Give the installed services the files that a command has written as root."""
    for role in NAMES:
        layout = ServiceLayout(role, machine.root)
        if layout.program.exists() and (state := read_record(layout.folder).state):
            uid, gid = machine.account(layout.name)
            protect(layout, layout.folder, gid)
            if Path(state).is_dir():
                hand_over(Path(state), uid, gid)
