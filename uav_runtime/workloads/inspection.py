"""What a worker makes of a picture besides the workload's output: its check, and the crops of its detections."""

import numpy as np
from PIL import Image

from uav_runtime.common.detections import Detection
from uav_runtime.common.errors import UserError
from uav_runtime.common.picture_check import Crops, Inspection, PictureCheck
from uav_runtime.ground import repeats
from uav_runtime.workloads import crops
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.blindness import blindness
from uav_runtime.workloads.pictures import DecodedPicture, decode

CHECK_PX = 480  # Pictures are judged with a longer side of this, so that the verdict is the same for any camera.


def inspect(
    payload: bytes, picture: DecodedPicture | None, detections: list[Detection], stop: Stop
) -> tuple[Inspection | None, Crops | None]:
    """`picture` is the payload as the workload decoded it, if it did. There is nothing if it is not a picture."""
    boxed = any(each.box for each in detections)
    try:
        detailed = crops.in_detail(payload, picture, stop) if boxed else None
        picture = picture or detailed or decode(payload, stop, _reduction)
    except (UserError, MemoryError):  # The workload has its answer, which this must not spoil.
        return None, None
    grey = _grey(picture, CHECK_PX)
    check = PictureCheck(picture.width, picture.height, blindness(picture, grey))
    inspection = Inspection(check, b"" if check.blind else _signature(grey))
    if detailed is None:
        return inspection, None
    whole = grey if crops.OVERVIEW_PX == CHECK_PX else _grey(detailed, crops.OVERVIEW_PX)
    return inspection, Crops(crops.sheet(detailed, detections), crops.overview(whole))


def _signature(grey: Image.Image) -> bytes:
    return repeats.signature(np.asarray(grey.convert("F").resize(repeats.GRID, Image.Resampling.BOX)))


def _reduction(width: int, height: int) -> int:
    return next((factor for factor in (8, 4, 2) if max(width, height) >= factor * CHECK_PX), 1)


def _grey(picture: DecodedPicture, longest_px: int) -> Image.Image:
    """It has the shape of the original, even if the picture was stretched for a model."""
    scale = min(longest_px / max(picture.width, picture.height), 1)
    size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    return picture.image.convert("L").resize(size, Image.Resampling.HAMMING, reducing_gap=1.0)
