"""Finds out whether a JPEG holds all of its pixels.

When libjpeg meets the end marker too early, it paints the rest grey and gives a warning that Pillow drops. When it
runs out of bytes instead, Pillow reports it. So the decoder is given the picture without its end marker.
"""

import math
import random
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field

from PIL import Image

from uav_runtime.workloads.base import Stop

MAGIC = b"\xff\xd8\xff"

_BASELINE, _EXTENDED, _PROGRESSIVE, _END, _SCAN, _RESTART_INTERVAL = 0xC0, 0xC1, 0xC2, 0xD9, 0xDA, 0xDD
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # any but a restart marker, which is part of a scan's data
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_LOOK_AHEAD = b"\xff\x00" * 8  # libjpeg reads up to eight bytes past the last one that it needs
_NOISE = random.Random(0).randbytes(4096).replace(b"\xff", b"\xfe")  # valid as a scan's data, since it has no marker
_MOST_COMPONENTS = 4
_LONGEST_FRAME_HEADER = 6 + 3 * _MOST_COMPONENTS
_MOST_SEGMENTS = 10_000  # cameras write tens; 64 MB of metadata would need a thousand


@dataclass
class _JpegStructure:
    """What the segments of a Huffman-coded JPEG say, up to its end marker."""

    progressive: bool = False
    units: int = 0  # how many minimum coded units cover the picture
    restart_interval: int = 0  # in such units; 0 if there are no restart markers
    missing: set[tuple[int, int]] = field(default_factory=set)  # each component and coefficient not yet given in full
    scans: list[tuple[int, int]] = field(default_factory=list)  # where the data of each starts and ends
    closed: bool = False  # the end marker was found


def checked(payload: bytes, open_picture: Callable[[bytes], Image.Image], stop: Stop) -> bytes:
    """The bytes to give to the decoder, which fails on them if pixels are missing. Some losses raise OSError here."""
    found = _structure(payload, stop)
    if not found.units or not found.scans:  # a rare coding or a damaged header, which is for the decoder to judge
        return payload
    if found.missing:
        raise OSError("it ends before its last scan")
    start, end = found.scans[-1]
    if len(found.scans) > 1:
        _check_last_scan(payload, end, open_picture)
        return payload
    if found.restart_interval:
        numbers = [marker[1] % 8 for marker in _RESTART.findall(payload, start, end)]
        needed = math.ceil(found.units / found.restart_interval) - 1
        if numbers[:needed] != [count % 8 for count in range(needed)]:
            raise OSError("some of its strips are missing")
    if not found.closed:  # a power cut leaves zeros in place of a file's tail, and they would pass for pixels
        return payload[:end].rstrip(b"\0") + _LOOK_AHEAD
    return b"".join((memoryview(payload)[:end], _LOOK_AHEAD))


def _structure(payload: bytes, stop: Stop) -> _JpegStructure:
    found, marker = _JpegStructure(), _MARKER.search(payload, 2)
    for _ in range(_MOST_SEGMENTS):
        stop.check()
        complete = found.scans and not found.missing  # whatever follows the last scan is no part of this picture
        if marker is None or (kind := marker[0][1]) == _END or complete:
            found.closed = marker is not None
            return found
        after = marker.end() + int.from_bytes(payload[marker.end() : marker.end() + 2])
        body, marker = payload[marker.end() + 2 : after], _MARKER.search(payload, after)
        if kind in (_BASELINE, _EXTENDED, _PROGRESSIVE):
            if found.units or len(body) > _LONGEST_FRAME_HEADER:
                raise OSError("its frame header is too long, or comes twice")
            height, width = struct.unpack_from(">HH", body, 1)
            sampling = body[7::3] if body[5] > 1 else b"\x11"  # a lone component is coded block by block
            across, down = max(each >> 4 for each in sampling), max(each & 15 for each in sampling)
            found.progressive = kind == _PROGRESSIVE
            found.units = math.ceil(width / (8 * across)) * math.ceil(height / (8 * down))
            found.missing = {(component, coefficient) for component in body[6::3] for coefficient in range(64)}
        elif kind == _RESTART_INTERVAL:
            found.restart_interval = int.from_bytes(body)
        elif kind == _SCAN:
            found.scans.append((after, marker.start() if marker else len(payload)))
            first, last, bits = body[-3:] if found.progressive else (0, 63, 0)
            if bits & 15 == 0:  # this scan gives its coefficients down to their lowest bit
                components = body[1:-3:2][:_MOST_COMPONENTS]
                found.missing -= {(each, number) for each in components for number in range(first, last + 1)}
    raise OSError(f"it has over {_MOST_SEGMENTS} segments")


def _check_last_scan(payload: bytes, end: int, open_picture: Callable[[bytes], Image.Image]) -> None:
    """Several scans cannot be decoded without the end marker. So add noise, which changes only a scan that is cut."""
    data = payload[:end].rstrip(b"\xff")  # a marker may be padded with these
    plain, extended = (hash(open_picture(data + added + b"\xff\xd9").tobytes()) for added in (b"", _NOISE))
    if plain != extended:
        raise OSError("its last scan ends early")
