"""What a picture says of itself, in EXIF and XMP."""

import datetime
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from uav_runtime.common.result import Position
from uav_runtime.drone.capture.containers import Data, metadata, stored_size
from uav_runtime.drone.capture.fields import Fields, exif_fields, number, or_none, text, xmp_fields
from uav_runtime.drone.capture.tagged_view import TaggedView, tagged_view

# DJI has used all of these, its own misspelling included.
_LATITUDES = ("GPSLatitude", "GpsLatitude", "Latitude")
_LONGITUDES = ("GPSLongitude", "GpsLongitude", "GpsLongtitude", "Longitude")
_COORDINATE = re.compile(r"([-+]?[\d.]+)(?:[, ]+([\d.]+))?(?:[, ]+([\d.]+))?\s*([NSEW]?)", re.IGNORECASE)


class Tags(NamedTuple):
    position: Position | None = None  # from the geotag
    geotagged: bool = False  # It has a geotag, or damaged metadata that may hold one, even if no position came of it.
    camera_s: float | None = None  # when it was taken, in Unix seconds by the camera's own clock
    camera: str = ""  # make, model and serial number
    view: TaggedView = TaggedView()


def read_tags(data: Data) -> Tags:
    """It takes about a millisecond, and never raises."""
    try:
        blocks = metadata(data)
    except Exception:
        return Tags(geotagged=True)
    exif = or_none(lambda: exif_fields(blocks))
    xmp = or_none(lambda: xmp_fields(blocks.xmp or (exif or {}).get("XMP")))
    damaged = exif is None or xmp is None
    exif, xmp = exif or {}, xmp or {}
    both = xmp | exif
    # DJI writes "V" beside good coordinates. From other makers it means that the receiver had no fix.
    dji = "dji" in xmp or text(both.get("Make")).upper().startswith("DJI")
    void = text(both.get("GPSStatus")).upper() == "V" and not dji
    position = None if void else or_none(lambda: _position(exif, xmp)) or or_none(lambda: _position(xmp, xmp))
    return Tags(
        position,
        damaged or any(name in both for name in (*_LATITUDES, *_LONGITUDES, "GeoTIFF")),
        or_none(lambda: _camera_time(exif)) or or_none(lambda: _iso_time(xmp["DateTimeOriginal"]).timestamp()),
        " ".join(filter(None, (text(both.get(name)) for name in ("Make", "Model", "BodySerialNumber"))))[:100],
        tagged_view(exif, xmp, or_none(lambda: _size(data, exif))),
    )


def _size(data: Data, exif: Fields) -> tuple[int, int] | None:
    width, height = stored_size(data) or (int(exif["ImageWidth"]), int(exif["ImageLength"]))  # a TIFF's
    return (width, height) if width > 0 and height > 0 else None


def _position(fields: Fields, xmp: Fields) -> Position | None:
    lat_deg = _degrees(_first(fields, _LATITUDES), fields.get("GPSLatitudeRef"), {"N": 1, "S": -1})
    lon_deg = _degrees(_first(fields, _LONGITUDES), fields.get("GPSLongitudeRef"), {"E": 1, "W": -1})
    if not (abs(lat_deg) <= 90 and abs(lon_deg) <= 180) or lat_deg == lon_deg == 0:
        return None
    if "TOKYO" in text(fields.get("GPSMapDatum")).upper():  # EXIF's one other datum, which is some 450 m from ours
        return None
    below_sea = fields.get("GPSAltitudeRef") in (1, b"\1", "1")
    magnetic = text(fields.get("GPSImgDirectionRef")).upper() == "M"
    # senseFly's GPSAltitude is above the ellipsoid, and only its XMP has the height above the sea.
    return Position(
        lat_deg,
        lon_deg,
        or_none(lambda: number(xmp["AltitudeAMSL"]))
        or or_none(lambda: number(fields["GPSAltitude"]) * (-1 if below_sea else 1)),
        or_none(lambda: number(_first(xmp, ("RelativeAltitude", "Height", "AboveGroundAltitude")))),
        None if magnetic else or_none(lambda: number(fields["GPSImgDirection"])),
        or_none(lambda: _gps_time(fields)) or or_none(lambda: _utc(xmp["UTCTime"])),
    )


def _first(fields: Fields, names: tuple[str, ...]) -> Any:
    return next(fields[name] for name in names if name in fields)


def _sexagesimal(parts: Any) -> float:
    """Writers that give decimal degrees or minutes may leave the later parts out, or as 0/0."""
    parts = parts if isinstance(parts, tuple | list) else [parts]
    later = [0.0 if getattr(part, "numerator", None) == 0 else part for part in parts[1:]]
    return sum(abs(number(part)) / 60.0**place for place, part in enumerate([parts[0], *later]))


def _degrees(value: Any, reference: Any, signs: Mapping[str, int]) -> float:
    """Raises if the hemisphere is not given, since a guess would be on the other side of the world."""
    letter = text(reference)[:1].upper()
    if isinstance(value, str):  # "46,30.6N", "46,30,36N" or "+46.51"
        match = _COORDINATE.fullmatch(value.strip(" \0"))
        assert match
        parts = [float(part) for part in match.groups()[:3] if part]
        letter = match[4].upper() or letter
        sign = -1 if value.startswith("-") else signs[letter] if letter or len(parts) > 1 else 1
        return sign * _sexagesimal(parts)
    first = value[0] if isinstance(value, tuple) else value
    return (-1 if first < 0 else signs[letter]) * _sexagesimal(value)


def _gps_time(fields: Fields) -> float:
    stamp = fields["GPSTimeStamp"]
    if isinstance(stamp, str):
        return _utc(stamp)
    return _utc(text(fields["GPSDateStamp"]).replace(":", "-")) + 3600 * _sexagesimal(stamp)


def _iso_time(stamp: str) -> datetime.datetime:
    if "T" not in stamp:
        raise ValueError("a date with no time")
    return datetime.datetime.fromisoformat(stamp)


def _utc(stamp: str) -> float:
    moment = datetime.datetime.fromisoformat(stamp)
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def _camera_time(exif: Fields) -> float:
    """Without a stated offset, it is read in this computer's time zone. Whole seconds are taken at their middle."""
    offset = text(exif.get("OffsetTimeOriginal")).strip(" :")
    stamp = text(exif.get("DateTimeOriginal") or exif["DateTimeDigitized"])
    moment = datetime.datetime.fromisoformat(stamp.replace(":", "-", 2) + offset if stamp[4] == ":" else stamp + offset)
    fraction = text(exif.get("SubsecTimeOriginal"))
    return moment.timestamp() + (float("0." + fraction) if fraction.isdecimal() else 0.5)
