"""Reads a TOML file that a person wrote into a typed struct."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.system.text_files import read_text

T = TypeVar("T")
MAX_BYTES = 1_000_000


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MAX_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error


def convert(table: Any, kind: type[T], path: Path, within: str = "") -> T:
    """`within` names the table, if it is not the whole file."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        cause = cause.replace("Object contains unknown field", "unknown key")
        cause = re.sub(r"Object missing required field (.*)", r"the key \1 is missing", cause)
        cause = cause.replace(" | null", "").replace("`object`", "a table")
        place = (within + place.rstrip("`")).lstrip(".")
        raise UserError(f"{path}: {place + ': ' if place else ''}{cause}") from error
