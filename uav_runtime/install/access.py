"""Lets the service's user into folders of other users, by POSIX access lists. Raspberry Pi OS Lite has no setfacl."""

import contextlib
import errno
import os
import stat
import struct
from collections.abc import Iterator
from pathlib import Path

_ACCESS, _DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
_HEADER, _ENTRY = struct.pack("<I", 2), struct.Struct("<HHI")  # linux/posix_acl_xattr.h: tag, permissions, id
_NOBODY = 0xFFFFFFFF
_OWNER, _GROUP, _MASK, _OTHER = ((tag, _NOBODY) for tag in (0x01, 0x04, 0x10, 0x20))
_NAMED_USER = 0x02
_READ, _WRITE, _ENTER = 4, 2, 1
# FAT has no lists, and its mount options decide. A picture may be deleted meanwhile.
_HARMLESS = (errno.EOPNOTSUPP, errno.EROFS, errno.ENOENT, errno.ENODATA)

_List = dict[tuple[int, int], int]


@contextlib.contextmanager
def _where_possible() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _HARMLESS:
            raise


def _read(path: Path, kind: str) -> _List:
    with _where_possible():
        data = os.getxattr(path, kind, follow_symlinks=False)
        return {(tag, who): allowed for tag, allowed, who in _ENTRY.iter_unpack(data[len(_HEADER) :])}
    return {}


def _write(path: Path, kind: str, entries: _List) -> None:
    data = b"".join(_ENTRY.pack(tag, allowed, who) for (tag, who), allowed in sorted(entries.items()))
    os.setxattr(path, kind, _HEADER + data, follow_symlinks=False)


def _allow(path: Path, kind: str, uid: int, allowed: int) -> None:
    with _where_possible():
        if not (entries := _read(path, kind)):
            mode, own = path.lstat().st_mode, _read(path, _ACCESS)
            group = own.get(_GROUP, 7) & mode >> 3 & 7
            # A default list takes the umask's place, and must not leave new files writable by all.
            entries = {_OWNER: mode >> 6 & 7, _GROUP: group, _OTHER: mode & (7 if kind == _ACCESS else 7 & ~_WRITE)}
        mask = entries.get(_MASK, entries[_GROUP])
        for key in entries.keys() - {_OWNER, _OTHER}:  # so that the wider mask gives nobody else more
            entries[key] &= mask
        entries[_NAMED_USER, uid] = entries.get((_NAMED_USER, uid), 0) | allowed
        _write(path, kind, entries | {_MASK: mask | allowed})


def _disallow(path: Path, kind: str, uid: int) -> None:
    entries = _read(path, kind)
    if entries.pop((_NAMED_USER, uid), None) is None:
        return
    with _where_possible():
        if len(entries) == 4:  # no other named entry is left
            entries[_GROUP] &= entries.pop(_MASK)
            if kind == _DEFAULT:
                os.removexattr(path, kind, follow_symlinks=False)
                return
        _write(path, kind, entries)


def tree(folder: Path) -> Iterator[tuple[Path, bool]]:
    """The folder and all below it but links, each with whether it is a folder."""
    for parent, _, names in os.walk(folder):
        yield Path(parent), True
        yield from ((path, False) for name in names if not (path := Path(parent, name)).is_symlink())


def open_way(folder: Path, uid: int) -> None:
    """Let the user pass through the folders above, without listing them."""
    for parent in folder.parents:
        if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
            _allow(parent, _ACCESS, uid, _ENTER)


def grant_reading(folder: Path, uid: int) -> None:
    """Of all that the folder holds, now or later."""
    open_way(folder, uid)
    for path, is_folder in tree(folder):
        for kind in (_ACCESS, _DEFAULT) if is_folder else (_ACCESS,):
            _allow(path, kind, uid, _READ | _ENTER * is_folder)


def withdraw(folder: Path, uid: int) -> None:
    for parent in folder.parents:
        _disallow(parent, _ACCESS, uid)
    for path, is_folder in tree(folder):
        for kind in (_ACCESS, _DEFAULT) if is_folder else (_ACCESS,):
            _disallow(path, kind, uid)
