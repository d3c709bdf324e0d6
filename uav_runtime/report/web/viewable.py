"""Turns any picture that a workload can read into one that a browser shows as the workload saw it."""

import contextlib
import io
import threading

from PIL import ExifTags, Image

from uav_runtime.workloads import jpeg
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.pictures import decode

LONGEST_PX = 16_384  # Browsers draw nothing longer.
MOST_LOSSLESS_PIXELS = 1_000_000  # A person in a thermal frame is a few pixels, which a JPEG would smooth away.
_decoding = threading.Lock()  # One picture may take gigabytes, and `decode` changes Pillow's settings meanwhile.


def viewable(data: bytes) -> tuple[bytes, str]:
    """An upright JPEG or PNG, and its content type. Blocking; raises `UserError`."""
    with _decoding:
        if _is_plain_jpeg(data):
            return data, "image/jpeg"
        picture = decode(data, Stop())
        image, file = picture.image, io.BytesIO()
        # One that was shrunk for a model gets its shape back.
        scale = min(max(image.size), LONGEST_PX) / max(picture.width, picture.height)
        image = image.resize((max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)))
        image.info.clear()  # It is upright now, whatever its tags said.
        if image.width * image.height <= MOST_LOSSLESS_PIXELS:
            image.save(file, "PNG", compress_level=1)
            return file.getvalue(), "image/png"
        image.save(file, "JPEG", quality=95, subsampling=0)
        return file.getvalue(), "image/jpeg"


def _is_plain_jpeg(data: bytes) -> bool:
    if data.startswith(jpeg.MAGIC):
        with contextlib.suppress(Exception):  # Pillow raises many kinds, and `decode` then names the cause.
            image = Image.open(io.BytesIO(data), formats=["JPEG"])
            upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            return upright and image.mode in ("RGB", "L") and max(image.size) <= LONGEST_PX
    return False
