"""Reads flight logs."""

import logging
from collections.abc import Iterator
from pathlib import Path

import msgspec

from uav_runtime.errors import UserError
from uav_runtime.flightlog.records import LOG_FORMAT, AnyRecord, Header
from uav_runtime.transport.framing import MALFORMED

log = logging.getLogger(__name__)

LOG_FOLDER = "log"  # inside the state folder
MAX_LINE_BYTES = 4_000_000
_PATTERN = "flight-*.jsonl"
_DECODER = msgspec.json.Decoder(AnyRecord)


class _Version(msgspec.Struct):
    format: int


def file_name(number: int) -> str:
    return f"flight-{number:08d}.jsonl"


def numbered_files(folder: Path) -> dict[int, Path]:
    """A log folder's files, oldest first."""
    numbers = {path: path.stem.removeprefix("flight-") for path in folder.glob(_PATTERN)}
    return dict(sorted((int(number), path) for path, number in numbers.items() if number.isdecimal()))


def log_files(path: Path) -> list[Path]:
    """`path` itself, or the logs anywhere below it."""
    return sorted(path.rglob(_PATTERN)) if path.is_dir() else [path]


def read_log(path: Path) -> Iterator[AnyRecord]:
    """The records of one file, header first. Lines that a power cut tore are passed over."""
    try:
        with path.open("rb") as file:
            lines = iter(lambda: file.readline(MAX_LINE_BYTES), b"")
            first = next(lines, b"")
            if not first.endswith(b"\n") and b'{"kind":"header"'.startswith(first.rstrip(b"\0")[:16]):
                return  # the power went before the header was written
            yield _header(first, path)
            damaged = 0
            for line in lines:
                try:
                    yield _DECODER.decode(line)
                except MALFORMED:
                    damaged += bool(line.strip())
            if damaged:
                log.warning("%s: passed over %d damaged line(s)", path, damaged)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error


def _header(line: bytes, path: Path) -> Header:
    try:
        version = msgspec.json.decode(line, type=_Version).format
        if version != LOG_FORMAT:
            raise UserError(f"{path} has log format {version}, and this release reads format {LOG_FORMAT}")
        return msgspec.json.decode(line, type=Header)
    except MALFORMED as error:
        raise UserError(f"{path} is not a flight log: its first line is not a header") from error
