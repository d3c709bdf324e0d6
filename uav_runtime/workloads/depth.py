"""Reads pictures of more than 8 bits a sample, and brings them to 8 bits without hiding what is in them."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base as Tag

from uav_runtime.common.errors import UserError
from uav_runtime.workloads.containers import TiffTags

Samples = NDArray[Any]  # height × width × channels: grey or RGB, and perhaps alpha

# The bulk of a frame is the range of its values without the lowest and the highest 1 %.
BULK_QUANTILES = (0.01, 0.99)
# A fire or a stuck column stretches the scale by at most this many widths of the bulk, and is white or black beyond.
# The bulk is at least two standard deviations wide, so whatever is clipped still stands out by sixteen of them.
REACH = 8
QUANTILE_SAMPLES = 250_000
LEAST_DATA = 0.1  # if less of a frame differs from its lowest value, that value is ground and not a mark for no data
ABSOLUTE_ZERO_C = -273.15

_GDAL_NODATA = 42113
_GAP = rb"(?:\s|#[^\n]*\n){1,1000}"  # white space and comments
_NETPBM = re.compile(rb"P([56fF])%b(\d{1,9})%b(\d{1,9})%b([-+.\de]{1,30})\s" % (_GAP, _GAP, _GAP))
_DEEP_PNG = re.compile(rb"\x89PNG.{20}\x10[\x02\x04\x06]", re.DOTALL)  # 16 bits, and more than one channel


def read_netpbm(payload: bytes) -> Samples | None:
    """The samples of a deep PGM, PPM or PFM, which is how the client sends arrays. None for any other payload."""
    header = _NETPBM.match(payload)
    if not header or (header[1] in b"56" and float(header[4]) < 256):
        return None
    shape = int(header[3]), int(header[2]), 3 if header[1] in b"6F" else 1
    floats = header[1] in b"fF"
    dtype = ("<f4" if float(header[4]) < 0 else ">f4") if floats else ">u2"
    samples = np.frombuffer(payload, dtype, math.prod(shape), header.end()).reshape(shape)
    return samples[::-1] if floats else samples  # PFM stores its bottom row first


def is_cut_by_pillow(payload: bytes, tags: TiffTags) -> bool:
    """Pillow keeps only the upper 8 bits of a picture with several deep channels, and cannot open some at all."""
    bits = max(tags.get(Tag.BitsPerSample, (8,)))
    return bool(_DEEP_PNG.match(payload)) or bits > 32 or (bits > 8 and tags.get(Tag.SamplesPerPixel, 1) > 1)


def read_with_vips(payload: bytes, check_size: Callable[[int, int], object]) -> tuple[Samples, int]:
    """The samples of a PNG or TIFF, and its EXIF orientation."""
    import pyvips  # few cameras need it, so it takes no memory until one does

    pyvips.cache_set_max(0)  # or libvips would keep the last pictures
    image = pyvips.Image.new_from_buffer(payload, "", access="sequential", fail_on="error")
    check_size(image.width, image.height)
    orientation = image.get("orientation") if image.get_typeof("orientation") else 1
    if image.interpretation in ("cmyk", "lab", "labs"):
        image = image.colourspace("srgb")
    if image.bands > 4:
        raise UserError(f"the picture has {image.bands} bands: save one, or red, green and blue, as a picture")
    return image.numpy().reshape(image.height, image.width, image.bands), orientation


def to_8_bits(samples: Samples, tags: TiffTags) -> Image.Image:
    """`tags` are those of a TIFF, which may name the value that stands for no data."""
    channels = 3 if samples.shape[2] >= 3 else 1
    planes = samples[..., :channels].transpose(2, 0, 1).astype(np.float32, order="C")
    unknown = ~np.isfinite(planes).all(axis=0)
    if _GDAL_NODATA in tags:
        unknown |= (planes == np.float32(tags[_GDAL_NODATA])).all(axis=0)
    if unknown.all():
        raise UserError("the picture holds no data")
    grey = ((planes == planes[0]).all(axis=0) | unknown).all()
    np.copyto(planes, np.nan, where=unknown)
    image = Image.fromarray(_stretch_grey(planes[0])) if grey else _scale_colour(planes)
    if samples.shape[2] > channels:
        image.putalpha(Image.fromarray(samples[..., channels] > 0))
    return image


def _scale_colour(planes: Samples) -> Image.Image:
    """Keep the upper 8 of the bits that the sensor fills. Black stays black, so that no colour changes its hue."""
    brightest = planes.max(axis=0)
    _drop_stuck_pixels(brightest)
    top = min(float(np.nanmax(brightest)), REACH * _bulk(brightest)[1] or math.inf)
    full_scale = 2.0 ** math.ceil(math.log2(top)) if top > 0 else 1.0
    bands = [_to_bytes(plane, 0.0, full_scale * 255 / 256, rounding=0.0) for plane in planes]
    return Image.merge("RGB", [Image.fromarray(band) for band in bands])


def _stretch_grey(values: Samples) -> Samples:
    """Stretch a thermal frame from its coldest to its warmest real value."""
    _drop_no_data(values)
    _drop_stuck_pixels(values)
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    sample = _sample(values)
    between = sample[(sample > low) & (sample < high)]  # without saturated areas, however large
    bulk_low, bulk_high = _bulk(between) if len(between) else (low, high)
    if reach := REACH * (bulk_high - bulk_low):
        low, high = max(low, bulk_low - reach), min(high, bulk_high + reach)
    return _to_bytes(values, low, high, rounding=0.5)


def _drop_no_data(values: Samples) -> None:
    """Sensors and mapping programs write zero or a negative number, far below all real values, where they have none."""
    for _ in range(2):  # a map may have both the sensor's zeros and its own negative number
        lowest = float(np.nanmin(values))
        least_data = LEAST_DATA * values.size if lowest > ABSOLUTE_ZERO_C else 1
        if lowest > 0 or len(rest := values[values > lowest]) < least_data:
            return
        bulk_low, bulk_high = _bulk(rest)
        if float(rest.min()) - lowest <= bulk_high - bulk_low:
            return
        values[values == lowest] = np.nan


def _drop_stuck_pixels(values: Samples) -> None:
    """A lens spreads anything real over several pixels, so a far-off value with no such neighbour is the sensor's."""
    low, high = _bulk(values)
    height, width = values.shape
    for far in (values < np.float64(2 * low - high), values > np.float64(2 * high - low)):
        if far.any():
            padded = np.pad(far, 1).view(np.uint8)
            around = sum(padded[y : y + height, x : x + width] for y in range(3) for x in range(3))
            values[far & (around == 1)] = np.nan


def _sample(values: Samples) -> Samples:
    known = values[~np.isnan(values)]
    return known[:: len(known) // QUANTILE_SAMPLES | 1]


def _bulk(values: Samples) -> tuple[float, float]:
    low, high = np.quantile(_sample(values).astype(float), BULK_QUANTILES)
    return float(low), float(high)


def _to_bytes(values: Samples, black: float, white: float, rounding: float) -> Samples:
    """Pixels without data become ordinary ground."""
    if (unknown := np.isnan(values)).any():
        values[unknown] = np.median(_sample(values))
    np.clip(values, black, white, out=values)
    values -= black
    values *= 255 / (white - black or 1)
    values += rounding
    return values.astype(np.uint8)
