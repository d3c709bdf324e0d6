"""What a picture says of itself, in EXIF and XMP."""

import contextlib
import datetime
import math
import re
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from uav_runtime.common.result import Position
from uav_runtime.drone.capture.containers import MAX_TEXT_BYTES, Data, Metadata, metadata

T = TypeVar("T")
Fields = dict[str, Any]  # by the tag's name in the EXIF standard, or by its name in XMP less the namespace

_EXIF_FOLDER, _GPS_FOLDER, _TIFF_XMP, _GEOTIFF_KEYS = 0x8769, 0x8825, 700, 34735
_EMPTY_EXIF_BYTES = 32
_ONE_READER = threading.Lock()  # The filters of warnings are shared by all threads.
_XMP_NAMESPACES = ("ns.adobe.com/exif", "ns.adobe.com/tiff", "dji.com/drone-dji", "sensefly.com", "parrot.com")
# DJI has used all of these, its own misspelling included.
_LATITUDES = ("GPSLatitude", "GpsLatitude", "Latitude")
_LONGITUDES = ("GPSLongitude", "GpsLongitude", "GpsLongtitude", "Longitude")
_COORDINATE = re.compile(r"([-+]?[\d.]+)(?:[, ]+([\d.]+))?(?:[, ]+([\d.]+))?\s*([NSEW]?)", re.IGNORECASE)


class Tags(NamedTuple):
    position: Position | None = None  # from the geotag
    geotagged: bool = False  # It has a geotag, or damaged metadata that may hold one, even if no position came of it.
    camera_s: float | None = None  # when it was taken, in Unix seconds by the camera's own clock
    camera: str = ""  # make, model and serial number


def read_tags(data: Data) -> Tags:
    """It takes about a millisecond, and never raises."""
    try:
        blocks = metadata(data)
    except Exception:
        return Tags(geotagged=True)
    exif = _or_none(lambda: _exif_fields(blocks))
    xmp = _or_none(lambda: _xmp_fields(blocks.xmp or (exif or {}).get("XMP")))
    damaged = exif is None or xmp is None
    exif, xmp = exif or {}, xmp or {}
    both = xmp | exif
    # DJI writes "V" beside good coordinates. From other makers it means that the receiver had no fix.
    dji = "dji" in xmp or _text(both.get("Make")).upper().startswith("DJI")
    void = _text(both.get("GPSStatus")).upper() == "V" and not dji
    position = None if void else _or_none(lambda: _position(exif, xmp)) or _or_none(lambda: _position(xmp, xmp))
    return Tags(
        position,
        damaged or any(name in both for name in (*_LATITUDES, *_LONGITUDES, "GeoTIFF")),
        _or_none(lambda: _camera_time(exif)) or _or_none(lambda: _iso_time(xmp["DateTimeOriginal"]).timestamp()),
        " ".join(filter(None, (_text(both.get(name)) for name in ("Make", "Model", "BodySerialNumber"))))[:100],
    )


def _or_none(read: Callable[[], T]) -> T | None:
    with contextlib.suppress(Exception):  # A damaged tag can hold any type, and Pillow raises many kinds of error.
        return read()
    return None


def _text(value: Any) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    return text.strip(" \0") if isinstance(text, str) else ""


def _exif_fields(blocks: Metadata) -> Fields:
    if blocks.exif is None:
        return {}
    from PIL import ExifTags, Image

    exif = Image.Exif()
    with _ONE_READER, warnings.catch_warnings(action="ignore"):
        exif.load(bytes(blocks.exif))
        gps = exif.get_ifd(_GPS_FOLDER)
        general = {**exif, **exif.get_ifd(_EXIF_FOLDER)}
    fields: Fields = {ExifTags.TAGS[tag]: value for tag, value in general.items() if tag in ExifTags.TAGS}
    fields |= {ExifTags.GPSTAGS[tag]: value for tag, value in gps.items() if tag in ExifTags.GPSTAGS}
    if _TIFF_XMP in general:
        fields["XMP"] = general[_TIFF_XMP]
    if _GEOTIFF_KEYS in general:
        fields["GeoTIFF"] = True
    # Pillow passes over a folder of tags that it cannot read, so one that comes out empty may have held a geotag.
    if (not general and len(blocks.exif) > _EMPTY_EXIF_BYTES) or (_GPS_FOLDER in general and not gps):
        fields["GPSLatitude"] = None
    return fields


def _xmp_fields(packet: Data | str | None) -> Fields:
    """XMP may give a value as an attribute or as an element."""
    if not packet:
        return {}
    from xml.etree import ElementTree

    text = packet[:MAX_TEXT_BYTES].encode() if isinstance(packet, str) else bytes(packet[:MAX_TEXT_BYTES])
    fields: Fields = {}
    for element in ElementTree.fromstring(text[: text.rfind(b">") + 1].strip()).iter():
        for name, value in [*element.items(), (element.tag, element.text or "")]:
            namespace, _, local_name = name.rpartition("}")
            if any(known in namespace for known in _XMP_NAMESPACES):
                fields[local_name] = value.strip()
                if "dji.com" in namespace:
                    fields["dji"] = True
    return fields


def _position(fields: Fields, xmp: Fields) -> Position | None:
    lat_deg = _degrees(_first(fields, _LATITUDES), fields.get("GPSLatitudeRef"), {"N": 1, "S": -1})
    lon_deg = _degrees(_first(fields, _LONGITUDES), fields.get("GPSLongitudeRef"), {"E": 1, "W": -1})
    if not (abs(lat_deg) <= 90 and abs(lon_deg) <= 180) or lat_deg == lon_deg == 0:
        return None
    if "TOKYO" in _text(fields.get("GPSMapDatum")).upper():  # EXIF's one other datum, which is some 450 m from ours
        return None
    below_sea = fields.get("GPSAltitudeRef") in (1, b"\1", "1")
    magnetic = _text(fields.get("GPSImgDirectionRef")).upper() == "M"
    # senseFly's GPSAltitude is above the ellipsoid, and only its XMP has the height above the sea.
    return Position(
        lat_deg,
        lon_deg,
        _or_none(lambda: _number(xmp["AltitudeAMSL"]))
        or _or_none(lambda: _number(fields["GPSAltitude"]) * (-1 if below_sea else 1)),
        _or_none(lambda: _number(_first(xmp, ("RelativeAltitude", "Height")))),
        None if magnetic else _or_none(lambda: _number(fields["GPSImgDirection"])),
        _or_none(lambda: _gps_time(fields)) or _or_none(lambda: _utc(xmp["UTCTime"])),
    )


def _first(fields: Fields, names: tuple[str, ...]) -> Any:
    return next(fields[name] for name in names if name in fields)


def _number(value: Any) -> float:
    """XMP writes a rational as text, such as "241/2"."""
    above, _, below = value.partition("/") if isinstance(value, str) else (value, "", "")
    number = float(above) / float(below or 1)
    if not math.isfinite(number):
        raise ValueError("not a number")
    return number


def _sexagesimal(parts: Any) -> float:
    """Writers that give decimal degrees or minutes may leave the later parts out, or as 0/0."""
    parts = parts if isinstance(parts, tuple | list) else [parts]
    later = [0.0 if getattr(part, "numerator", None) == 0 else part for part in parts[1:]]
    return sum(abs(_number(part)) / 60.0**place for place, part in enumerate([parts[0], *later]))


def _degrees(value: Any, reference: Any, signs: Mapping[str, int]) -> float:
    """Raises if the hemisphere is not given, since a guess would be on the other side of the world."""
    letter = _text(reference)[:1].upper()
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
    return _utc(_text(fields["GPSDateStamp"]).replace(":", "-")) + 3600 * _sexagesimal(stamp)


def _iso_time(text: str) -> datetime.datetime:
    if "T" not in text:
        raise ValueError("a date with no time")
    return datetime.datetime.fromisoformat(text)


def _utc(text: str) -> float:
    moment = datetime.datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def _camera_time(exif: Fields) -> float:
    """Without a stated offset, it is read in this computer's time zone. Whole seconds are taken at their middle."""
    offset = _text(exif.get("OffsetTimeOriginal")).strip(" :")
    text = _text(exif.get("DateTimeOriginal") or exif["DateTimeDigitized"])
    moment = datetime.datetime.fromisoformat(text.replace(":", "-", 2) + offset if text[4] == ":" else text + offset)
    fraction = _text(exif.get("SubsecTimeOriginal"))
    return moment.timestamp() + (float("0." + fraction) if fraction.isdecimal() else 0.5)
