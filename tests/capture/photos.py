"""Small pictures with the tags that cameras write."""

import datetime
import io

from PIL import Image

SYDNEY = {1: "S", 2: (33.0, 51.0, 36.0), 3: "E", 4: (151.0, 12.0, 0.0), 6: 120.5, 7: (1.0, 2.0, 3.0), 29: "2027:01:02"}


def exif_of(gps=None, camera=None, make=None):
    exif = Image.Exif()
    if make:
        exif[0x010F] = make
    for folder, tags in ((0x8825, gps), (0x8769, camera)):
        if tags:
            exif.get_ifd(folder).update(tags)
    return exif


def photo(gps=None, camera=None, shade=0, form="JPEG", make=None, **options):
    file = io.BytesIO()
    if gps or camera or make:
        options["exif"] = exif_of(gps, camera, make).tobytes()
    Image.new("RGB", (64, 64), (shade * 8 % 256, 90, 30 + shade // 32 * 8)).save(file, form, **options)
    return file.getvalue()


def clock_tags(unix_s):
    """As most cameras write the time: in whole seconds, with no zone."""
    return {0x9003: datetime.datetime.fromtimestamp(unix_s).strftime("%Y:%m:%d %H:%M:%S")}


def geotag(lat_deg, lon_deg):
    return {1: "NS"[lat_deg < 0], 2: (abs(lat_deg), 0.0, 0.0), 3: "EW"[lon_deg < 0], 4: (abs(lon_deg), 0.0, 0.0)}
