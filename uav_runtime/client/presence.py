"""Lets a client tell a daemon that is still starting from none at all. The daemon locks a file beside its socket."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


def _lock_path(socket_path: Path) -> Path:
    return socket_path.with_name(f".{socket_path.name}.running")


@contextlib.contextmanager
def announce_daemon(socket_path: Path) -> Iterator[None]:
    """If the file cannot be made, clients merely do not wait."""
    import fcntl

    with contextlib.ExitStack() as cleanup:
        with contextlib.suppress(OSError):
            descriptor = os.open(_lock_path(socket_path), os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o644)
            cleanup.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def daemon_is_running(socket_path: Path) -> bool:
    import fcntl

    try:
        with _lock_path(socket_path).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
