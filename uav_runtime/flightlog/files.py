"""Reads flight logs."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from uav_runtime.common.errors import MALFORMED, UserError
from uav_runtime.flightlog.records import LOG_FORMAT, AnyRecord, Header, Sample, TaskRecord

log = logging.getLogger(__name__)

LOG_FOLDER = "log"  # inside the state folder
MAX_LINE_BYTES = 4_000_000
_MAX_HEADER_BYTES = 4096
_PATTERN = "flight-*.jsonl"
_DECODER = msgspec.json.Decoder(AnyRecord)


class NoHeader(UserError):
    """The file is something else, or a log whose first line is damaged."""


class _Version(msgspec.Struct):
    format: int


def file_name(number: int) -> str:
    return f"flight-{number:08d}.jsonl"


def file_number(path: Path) -> int | None:
    """The number in a log file's name. The edge's copy of a file has the run after the number."""
    found = re.fullmatch(r"flight-(\d+)(-[0-9a-f]{16})?\.jsonl", path.name)
    return int(found[1]) if found else None


def numbered_files(folder: Path) -> dict[int, Path]:
    """A log folder's files, oldest first."""
    numbers = {path: path.stem.removeprefix("flight-") for path in folder.glob(_PATTERN)}
    return dict(sorted((int(number), path) for path, number in numbers.items() if number.isdecimal()))


def log_files(path: Path) -> list[Path]:
    """`path` itself, or the logs anywhere below it."""
    return sorted(path.rglob(_PATTERN)) if path.is_dir() else [path]


def read_log(path: Path) -> Iterator[AnyRecord]:
    """The records of one file, header first. Lines that a power cut tore are passed over."""
    if header := read_header(path):
        yield header
        damaged = 0
        for record in read_records(path):
            if record:
                yield record
            else:
                damaged += 1
        if damaged:
            log.warning("%s: passed over %d damaged line(s)", path, damaged)


def read_header(path: Path) -> Header | None:
    """None if the power was cut before the header was written."""
    first = next(_lines(path), b"")
    torn = not first.endswith(b"\n") and b'{"kind":"header"'.startswith(first.rstrip(b"\0")[:16])
    if torn and len(first) <= _MAX_HEADER_BYTES:
        return None
    try:
        version = msgspec.json.decode(first, type=_Version).format
        if version != LOG_FORMAT:
            raise UserError(f"{path} has log format {version}, and this release reads format {LOG_FORMAT}")
        return msgspec.json.decode(first, type=Header)
    except MALFORMED as error:
        raise NoHeader(f"{path} is not a flight log: its first line is not a header") from error


def read_records(path: Path) -> Iterator[TaskRecord | Sample | None]:
    """All but the header, with None in place of each line that cannot be read."""
    for line in _lines(path):
        if b"\0" in line:  # Zeros took the place of some lines, and the one after them may be whole.
            yield None
            line = line.rpartition(b"\0")[2]
        try:
            record = _DECODER.decode(line)
        except MALFORMED:
            if line.strip():
                yield None
        else:
            if not isinstance(record, Header):
                yield record


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            while line := file.readline(MAX_LINE_BYTES):
                yield line
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
