"""What a picture file says of itself: whether it is whole, and when and where it was taken."""

import datetime
import math
import warnings
from collections.abc import Iterator
from typing import Any

from uav_runtime.result import Position

SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".ppm"}
_SCAN, _APP1 = 0xDA, 0xE1
_EXIF_TAGS, _GPS_TAGS = 0x8769, 0x8825


def _jpeg_segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Marker, start and end of each segment, up to the first scan."""
    at = 2
    while at + 4 <= len(data) and data[at] == 0xFF:
        if data[at + 1] == 0xFF:  # padding
            at += 1
            continue
        marker, end = data[at + 1], at + 2 + int.from_bytes(data[at + 2 : at + 4])
        yield marker, at + 4, end
        if marker == _SCAN:
            return
        at = end


def looks_unfinished(data: bytes) -> bool:
    if data.startswith(b"\xff\xd8"):  # a thumbnail has an end marker of its own, so look only past the headers
        return not any(marker == _SCAN and data.find(b"\xff\xd9", end) > 0 for marker, _, end in _jpeg_segments(data))
    if data.startswith(b"\x89PNG"):
        return data.rfind(b"IEND\xaeB`\x82") < 0
    if data.startswith(b"BM"):
        return len(data) < int.from_bytes(data[2:6], "little")
    if data.startswith(b"RIFF"):
        return len(data) < 8 + int.from_bytes(data[4:8], "little")
    return not data[:16].strip(b"\0")  # empty, or reserved and not yet filled


def _exif_block(data: bytes) -> bytes | None:
    if data.startswith(b"\xff\xd8"):
        blocks = (data[start:end] for marker, start, end in _jpeg_segments(data) if marker == _APP1)
        return next((block for block in blocks if block.startswith(b"Exif\0\0")), None)
    return data if data.startswith((b"II*\0", b"MM\0*")) else None


def taken(data: bytes) -> tuple[Position | None, float | None]:
    """From EXIF: the position, and the Unix time by the camera's clock. Damaged tags are as good as none."""
    if not (block := _exif_block(data)):
        return None, None
    from PIL.Image import Exif

    exif = Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            exif.load(block)
            gps, camera = exif.get_ifd(_GPS_TAGS), exif.get_ifd(_EXIF_TAGS)
    except Exception:  # Pillow raises many kinds
        return None, None
    return _or_none(_position, gps), _or_none(_camera_time, camera)


def _or_none(read: Any, tags: dict[int, Any]) -> Any:
    try:
        return read(tags)
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError, OSError):
        return None


def _sexagesimal(parts: Any) -> float:
    return sum(float(part) / 60**place for place, part in enumerate(parts))


def _finite(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def _position(gps: dict[int, Any]) -> Position | None:
    lat = _sexagesimal(gps[2]) * {"N": 1, "S": -1}[gps[1].upper()]
    lon = _sexagesimal(gps[4]) * {"E": 1, "W": -1}[gps[3].upper()]
    if not (abs(lat) <= 90 and abs(lon) <= 180) or lat == lon == 0 or gps.get(9) == "V":  # "V": the fix was void
        return None
    altitude = _or_none(lambda tags: _finite(tags[6] * (-1 if tags.get(5) in (1, b"\1") else 1)), gps)
    heading = _or_none(lambda tags: _finite(tags[17]), gps)
    return Position(lat, lon, altitude, None, heading, _or_none(_gps_time, gps))


def _gps_time(gps: dict[int, Any]) -> float | None:
    day = datetime.datetime.strptime(gps[29], "%Y:%m:%d").replace(tzinfo=datetime.UTC)
    return _finite(day.timestamp() + 3600 * _sexagesimal(gps[7]))


def _camera_time(camera: dict[int, Any]) -> float:
    """Without a stated offset, the camera is taken to keep this computer's time zone."""
    offset = camera.get(0x9011, "").strip(" :\0")
    moment = datetime.datetime.strptime(camera[0x9003].strip("\0") + offset, "%Y:%m:%d %H:%M:%S" + "%z" * bool(offset))
    fraction = camera.get(0x9291, "").strip(" \0")
    return moment.timestamp() + (float("0." + fraction) if fraction.isdecimal() else 0.5)
