"""Makes a light copy: a smaller JPEG with the picture's own size in pixels, so that its boxes mean the same."""

import io

from PIL import Image

from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.workloads import jpeg
from uav_runtime.workloads.base import Cancelled, Stop, Workload, default
from uav_runtime.workloads.crops import FULL_DETAIL_PIXELS
from uav_runtime.workloads.pictures import DecodedPicture, ShrunkPayload, as_stored, decode

QUALITY = 80  # the lowest tried that clearly keeps 0.95 of a detector's recall (docs/developing/benchmarks.md)
MOST_KEPT = 0.8  # of the bytes. A picture that keeps more is compressed enough already, and would only be spoiled.
LEAST_KEPT = 0.2  # A light copy is seldom smaller, so one is not even made if shrinking does as well.


class _TooLarge(Cancelled):
    """Ends the decoding of a picture that a board may not have the memory for."""


class _CancellableFile(io.BytesIO):
    """The encoder writes a block at a time, which is the chance to cancel it."""

    def __init__(self, stop: Stop) -> None:
        super().__init__()
        self._stop = stop

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._stop.check()
        return super().write(data)


def lightest(payload: bytes, workload: Workload, config: WorkloadConfig, stop: Stop) -> tuple[bytes, bool]:
    """The smaller of the light copy and the shrunk picture, or b"", and whether that is the light copy."""
    shrunk = workload.shrink(payload, stop) if workload.shrink and config.allows_shrinking else b""
    if shrunk and len(shrunk) <= LEAST_KEPT * len(payload):
        return shrunk, False
    light = light_copy(payload, config, stop)
    return (light, True) if light and (not shrunk or len(light) < len(shrunk)) else (shrunk, False)


def light_copy(payload: bytes, config: WorkloadConfig, stop: Stop) -> bytes:
    """Gives b"" for a picture that is to go as it is."""
    if config.call and not payload.startswith(jpeg.MAGIC):  # A function may read no other format than it expects.
        return b""
    try:
        picture = decode(payload, stop, _whole)
    except _TooLarge:
        return b""
    # Beside a fire, a person in a deep thermal frame is a few grey levels, which a JPEG would smooth away.
    if picture.deep or picture.fitted:
        return b""
    # A function decodes for itself, so its copy must lie as the camera's file does, with the same tags.
    image, exif = _like_the_file(payload, picture) if config.call else (picture.image, b"")
    file = _CancellableFile(stop)
    # Optimised Huffman tables would save 5 %, take three times as long, and could not be cancelled.
    image.save(file, "JPEG", quality=default(config.light_quality, QUALITY), exif=exif, xmp=b"")
    if file.tell() > MOST_KEPT * len(payload):
        return b""
    light = ShrunkPayload(file.getvalue())
    light.picture = picture
    return light


def _whole(width: int, height: int) -> int:
    if width * height > FULL_DETAIL_PIXELS:
        raise _TooLarge
    return 1


def _like_the_file(payload: bytes, picture: DecodedPicture) -> tuple[Image.Image, bytes]:
    image, grey = as_stored(picture.image), Image.open(io.BytesIO(payload)).mode == "L"
    return image.convert("L") if grey else image, image.info.get("exif", b"")
