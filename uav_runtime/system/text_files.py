"""Reads a text file that a user names."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import IO

from uav_runtime.common.errors import UserError


def read_text(path: Path, max_bytes: int, opened: Callable[[Path], IO[bytes]] = lambda path: path.open("rb")) -> str:
    try:
        with io.TextIOWrapper(opened(path), "utf-8-sig") as file:
            text = file.read(max_bytes + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    if len(text) > max_bytes:
        raise UserError(f"{path} is over the limit of {max_bytes // 10**6} MB")
    return text
