"""The address of a unix socket, however long its path."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

MAX_ADDRESS_BYTES = 107  # Linux's limit


@contextlib.contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """A path that is too long for an address is reached through its folder's descriptor."""
    if len(os.fsencode(path)) <= MAX_ADDRESS_BYTES:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
