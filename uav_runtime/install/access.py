"""Lets the service's user into other users' folders, by POSIX access lists.

The lists are read and written by libacl, which systemd depends on. Raspberry Pi OS Lite has no `setfacl`, and pylibacl
would need a compiler.
"""

import contextlib
import ctypes
import errno
import functools
import os
import stat
from collections.abc import Iterator
from pathlib import Path

_ACCESS, _DEFAULT, _NUMERIC_IDS = 0x8000, 0x4000, 0x08  # from sys/acl.h and acl/libacl.h
_OWNER, _GROUP, _OTHER, _MASK = "user:", "group:", "other:", "mask:"
# FAT has no lists, a card may be read-only, and a picture may be deleted meanwhile.
_HARMLESS = (errno.EOPNOTSUPP, errno.EROFS, errno.ENOENT)
_Entries = dict[str, set[str]]  # such as {"user:1000": {"r", "x"}}


@functools.cache
def _libacl() -> ctypes.CDLL:
    library = ctypes.CDLL("libacl.so.1", use_errno=True)
    library.acl_get_file.restype = library.acl_from_text.restype = library.acl_to_any_text.restype = ctypes.c_void_p
    return library


@contextlib.contextmanager
def _allocated(address: int | None) -> Iterator[ctypes.c_void_p]:
    """Checks a pointer that libacl has returned, and frees it afterwards."""
    if not address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        yield ctypes.c_void_p(address)
    finally:
        _libacl().acl_free(ctypes.c_void_p(address))


def _read(file: bytes, kind: int) -> _Entries:
    """The rights in force. The mask is applied to them, so that widening it later gives nobody more."""
    with (
        _allocated(_libacl().acl_get_file(file, kind)) as acl,
        _allocated(_libacl().acl_to_any_text(acl, None, ord("\n"), _NUMERIC_IDS)) as text,
    ):
        lines = [line.rpartition(":") for line in ctypes.string_at(text).decode().split()]
    entries = {who: set(rights) - {"-"} for who, _, rights in lines}
    mask = entries.pop(_MASK, set("rwx"))
    return {who: rights if who in (_OWNER, _OTHER) else rights & mask for who, rights in entries.items()}


def _write(file: bytes, kind: int, entries: _Entries) -> None:
    if entries.keys() - {_OWNER, _GROUP, _OTHER}:
        entries[_MASK] = set().union(*(entries[who] for who in entries.keys() - {_OWNER, _OTHER}))
    elif kind == _DEFAULT:
        entries = {}  # which removes the list
    text = ",".join(f"{who}:{''.join(rights) or '-'}" for who, rights in entries.items())
    with _allocated(_libacl().acl_from_text(text.encode())) as acl:
        if _libacl().acl_set_file(file, kind, acl):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _change(path: Path, kind: int, uid: int, rights: str | None) -> None:
    """Add to the user's rights or, with None, remove the user's entry."""
    user = f"user:{uid}"
    try:
        with contextlib.ExitStack() as cleanup:
            # libacl follows links, and the folder's owner could swap one in. A descriptor pins the file itself.
            cleanup.callback(os.close, descriptor := os.open(path, os.O_PATH | os.O_NOFOLLOW))
            file = b"/proc/self/fd/%d" % descriptor
            entries = _read(file, kind)
            if rights and not entries:  # a new default list replaces the umask, so it must not let everyone write
                own = _read(file, _ACCESS)
                entries = {_OWNER: own[_OWNER], _GROUP: own[_GROUP], _OTHER: own[_OTHER] - {"w"}}
            if rights:
                _write(file, kind, entries | {user: entries.get(user, set()) | set(rights)})
            elif entries.pop(user, None) is not None:
                _write(file, kind, entries)
    except OSError as error:
        if error.errno not in _HARMLESS:
            raise OSError(error.errno, error.strerror, path) from None


def open_way(folder: Path, uid: int) -> None:
    """Let the user pass through the folders above, without listing them."""
    for parent in folder.parents:
        if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
            _change(parent, _ACCESS, uid, "x")


def grant_reading(folder: Path, uid: int) -> None:
    """Let the user read all that the folder holds, now or later."""
    open_way(folder, uid)
    _change_tree(folder, uid, "rx", "r")


def withdraw(folder: Path, uid: int) -> None:
    for parent in folder.parents:
        _change(parent, _ACCESS, uid, None)
    _change_tree(folder, uid, None, None)


def _change_tree(top: Path, uid: int, on_folders: str | None, on_files: str | None) -> None:
    for folder, _, names in os.walk(top):
        for kind in (_ACCESS, _DEFAULT):
            _change(Path(folder), kind, uid, on_folders)
        for name in names:
            _change(Path(folder, name), _ACCESS, uid, on_files)
