"""Decodes a payload into an upright RGB picture, or says what is wrong with it."""

import io
import struct
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageChops, ImageFile, ImageStat, UnidentifiedImageError

from uav_runtime.common.errors import UserError
from uav_runtime.common.limits import MAX_PIXELS
from uav_runtime.workloads import containers, depth, jpeg
from uav_runtime.workloads.base import Cancelled, HoldsPicture, Stop

# Raise this when a change alters what a detector is shown, so that a drone and an edge on different releases notice.
REVISION = 2
FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")
MAX_SIDE_PX = 65_535  # JPEG's own limit; a far longer, thinner picture costs memory and tiles beyond its pixels
# A picture that was resized on board begins with this mark and its original width and height. An image file follows.
_SHRUNK_MARK, _SHRUNK = b"\0uav-shrunk-1", struct.Struct("!13sHH")

_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class _CancellableFile(io.BytesIO):
    """Decoders read a block at a time, which is the chance to cancel them."""

    def __init__(self, payload: bytes, stop: Stop) -> None:
        super().__init__(payload)
        self._stop = stop

    def read(self, size: int | None = -1) -> bytes:
        self._stop.check()
        return super().read(size)


class DecodedPicture(NamedTuple):
    image: Image.Image  # RGB; smaller than `width` by `height` if it was decoded reduced
    width: int
    height: int
    fitted: bool = False  # `image` has already been resized for the model
    deep: bool = False  # It had more than 8 bits a sample.


class PictureOutput(dict[str, object], HoldsPicture):
    """An output that begins with its picture's size."""

    def __init__(self, picture: DecodedPicture, **fields: object) -> None:
        super().__init__(width=picture.width, height=picture.height, **fields)
        self.picture = picture


class ShrunkPayload(bytes, HoldsPicture):
    """Its `picture` is the original, as a run on board would have decoded it."""


def encode(picture: DecodedPicture, quality: int | None) -> bytes:
    """A payload that `decode` turns back into `picture`: exactly, unless a JPEG `quality` is given."""
    file = io.BytesIO()
    if quality is None:
        picture.image.save(file, "WEBP", lossless=True, method=0, quality=0)  # two thirds of a PNG, in half the time
    else:
        picture.image.save(file, "JPEG", quality=quality)
    return (_SHRUNK.pack(_SHRUNK_MARK, picture.width, picture.height) if picture.fitted else b"") + file.getvalue()


def decode(
    payload: bytes, stop: Stop, reduction: Callable[[int, int], int] = lambda width, height: 1
) -> DecodedPicture:
    """Decode and apply the EXIF orientation. `reduction` chooses, from the stored size, to shrink by 1, 2, 4 or 8."""
    inner = payload[_SHRUNK.size :] if payload.startswith(_SHRUNK_MARK) else b""
    if inner and not inner.startswith(_SHRUNK_MARK):
        _, width, height = _SHRUNK.unpack_from(payload)
        return DecodedPicture(decode(inner, stop).image, max(width, 1), max(height, 1), fitted=True)
    if not payload:
        raise UserError("the picture is empty")
    # Pillow's limit is lower than ours. Both settings are global, and a user's callable shares this process.
    theirs = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
    Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = None, False
    try:
        with warnings.catch_warnings(action="ignore"):  # damaged metadata would be logged for every frame
            return _decode(payload, stop, reduction)
    except (UserError, Cancelled, MemoryError):
        raise
    except UnidentifiedImageError:
        raise UserError(
            f"the payload is not a picture ({', '.join(FORMATS)}, or an array of height × width × 1, 3 or 4 channels), "
            "or its header is damaged"
        ) from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise UserError(f"the picture is damaged or cut short: {' '.join(str(error).split())}") from None
    finally:
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = theirs


def _decode(payload: bytes, stop: Stop, reduction: Callable[[int, int], int]) -> DecodedPicture:
    def open_picture(data: bytes) -> Image.Image:
        image = Image.open(_CancellableFile(data, stop), formats=FORMATS)
        _check_size(*image.size)
        containers.check_frames(image)
        return image

    containers.check_format(payload)
    tags = containers.tiff_tags(payload)
    if deep := _read_deep(payload, tags, open_picture):
        samples, orientation = deep
        height, width, _ = samples.shape
        _check_size(width, height)
        factor = reduction(width, height)
        image = _to_rgb(depth.to_8_bits(samples, tags)).reduce(factor)
        return _upright(image, width, height, orientation, deep=True)

    image = open_picture(jpeg.checked(payload, open_picture, stop) if payload.startswith(jpeg.MAGIC) else payload)
    width, height = image.size
    factor = reduction(width, height)
    if factor > 1:
        image.draft("RGB", (max(width // factor, 1), max(height // factor, 1)))  # JPEG skips most of its work
    drafted = image.size != (width, height)
    image.load()
    if not drafted:
        width, height = image.size  # TIFF turns itself upright as it loads
    orientation = _orientation(image)
    if is_deep := image.mode[0] in "IF":  # one deep channel, which Pillow reads whole but would clip to white
        image = depth.to_8_bits(np.atleast_3d(np.asarray(image)), tags)
    image = _to_rgb(image)
    return _upright(image.reduce(factor) if factor > 1 and not drafted else image, width, height, orientation, is_deep)


def _read_deep(
    payload: bytes, tags: containers.TiffTags, open_picture: Callable[[bytes], Image.Image]
) -> tuple[depth.Samples, int] | None:
    """The samples and the orientation of a picture whose bits Pillow would lose. None for any other."""
    if (samples := depth.read_netpbm(payload)) is not None:
        return samples, 1
    if not depth.is_cut_by_pillow(payload, tags):
        return None
    if not tags:
        open_picture(payload)  # which refuses an animated PNG
    return depth.read_with_vips(payload, _check_size)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE_PX:
        raise UserError(
            f"the picture is {width}×{height}, over the limit of {MAX_PIXELS // 10**6} megapixels "
            f"or {MAX_SIDE_PX} pixels a side"
        )


def _upright(image: Image.Image, width: int, height: int, orientation: int, deep: bool) -> DecodedPicture:
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
        if orientation >= 5:  # these lie on their side
            width, height = height, width
    return DecodedPicture(image, width, height, deep=deep)


def as_stored(image: Image.Image) -> Image.Image:
    """Turns a decoded JPEG back to how it lay in its file."""
    orientation = _orientation(image)
    back = _UPRIGHT.get({6: 8, 8: 6}.get(orientation, orientation))  # The others undo themselves.
    return image if back is None else image.transpose(back)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # damaged metadata is no reason to lose sound pixels
        return 1


def _to_rgb(image: Image.Image) -> Image.Image:
    """A blank transparent area, such as a map tile's margin, becomes ordinary ground. Any other alpha is ignored."""
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    image = image.convert("RGBA")
    hidden = image.getchannel("A").point(lambda alpha: 255 * (alpha == 0))
    image = image.convert("RGB")
    if hidden.getextrema() == (0, 255) and not any(ImageStat.Stat(image, hidden).var):
        image.paste(tuple(ImageStat.Stat(image, ImageChops.invert(hidden)).median), mask=hidden)
    return image
