"""Reads a picture's EXIF and XMP into fields, by name."""

import contextlib
import math
import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from uav_runtime.drone.capture.containers import MAX_TEXT_BYTES, Data, Metadata

T = TypeVar("T")
Fields = dict[str, Any]  # by the tag's name in the EXIF standard, or by its name in XMP less the namespace

_EXIF_FOLDER, _GPS_FOLDER, _TIFF_XMP, _GEOTIFF_KEYS = 0x8769, 0x8825, 700, 34735
_INTEROP_FOLDER, _RELATED_WIDTH = 0xA005, 0x1001
_EMPTY_EXIF_BYTES = 32
_ONE_READER = threading.Lock()  # The filters of warnings are shared by all threads.
_XMP_NAMESPACES = (
    "ns.adobe.com/exif",
    "ns.adobe.com/tiff",
    "dji.com/drone-dji",
    "sensefly.com",
    "parrot.com",
    "pix4d.com/camera",
)


def or_none(read: Callable[[], T]) -> T | None:
    with contextlib.suppress(Exception):  # A damaged tag can hold any type, and Pillow raises many kinds of error.
        return read()
    return None


def text(value: Any) -> str:
    value = value.decode("latin-1") if isinstance(value, bytes) else value
    return value.strip(" \0") if isinstance(value, str) else ""


def exif_fields(blocks: Metadata) -> Fields:
    if blocks.exif is None:
        return {}
    from PIL import ExifTags, Image

    exif = Image.Exif()
    with _ONE_READER, warnings.catch_warnings(action="ignore"):
        exif.load(bytes(blocks.exif))
        gps = exif.get_ifd(_GPS_FOLDER)
        general = {**exif, **exif.get_ifd(_EXIF_FOLDER)}
        if related_width := or_none(lambda: exif.get_ifd(_INTEROP_FOLDER)[_RELATED_WIDTH]):
            general[_RELATED_WIDTH] = related_width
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


def xmp_fields(packet: Data | str | None) -> Fields:
    """XMP may give a value as an attribute or as an element."""
    if not packet:
        return {}
    from xml.etree import ElementTree

    xml = packet[:MAX_TEXT_BYTES].encode() if isinstance(packet, str) else bytes(packet[:MAX_TEXT_BYTES])
    fields: Fields = {}
    for element in ElementTree.fromstring(xml[: xml.rfind(b">") + 1].strip()).iter():
        for name, value in [*element.items(), (element.tag, element.text or "")]:
            namespace, _, local_name = name.rpartition("}")
            if any(known in namespace for known in _XMP_NAMESPACES):
                fields[local_name] = value.strip()
                if "dji.com" in namespace:
                    fields["dji"] = True
    return fields


def number(value: Any) -> float:
    """XMP writes a rational as text, such as "241/2"."""
    above, _, below = value.partition("/") if isinstance(value, str) else (value, "", "")
    result = float(above) / float(below or 1)
    if not math.isfinite(result):
        raise ValueError("not a number")
    return result
