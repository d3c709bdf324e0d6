"""Cuts each detection out of its picture, for the operator, and makes the overview that the ground side matches."""

import io
import math

from PIL import Image

from uav_runtime.common.detections import Detection
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.pictures import DecodedPicture, decode

CELL_PX, CELLS_PER_ROW = 64, 8  # The page's lists.js repeats these.
MOST_CELLS = 304  # whole rows for the 300 detections that a model gives by default
CONTEXT = 1.5  # a cell shows this many times the box
FULL_DETAIL_PIXELS = 50_000_000  # a larger picture is decoded at half size, to bound the memory
COARSEST = 2.1  # a picture that was reduced by more than half, and rounding, is too coarse to tell a person by
OVERVIEW_PX, OVERVIEW_QUALITY = 480, 50  # its longer side; a smaller picture keeps its size


def in_detail(payload: bytes, picture: DecodedPicture | None, stop: Stop) -> DecodedPicture:
    """`picture` is the payload as the workload decoded it, if it did. It serves unless it is too coarse to crop."""
    if picture and (picture.fitted or picture.image.width * COARSEST >= picture.width):
        return picture
    return decode(payload, stop, lambda width, height: 1 if width * height <= FULL_DETAIL_PIXELS else 2)


def cell_window(box: list[float], width: float, height: float) -> tuple[float, float, float]:
    """The left, the top and the side of the square of the picture that a detection's cell shows."""
    x0, y0, x1, y1 = box
    side = min(max(CONTEXT * max(x1 - x0, y1 - y0), CELL_PX), width, height)
    return min(max((x0 + x1 - side) / 2, 0), width - side), min(max((y0 + y1 - side) / 2, 0), height - side), side


def sheet(picture: DecodedPicture, detections: list[Detection]) -> bytes | None:
    """One JPEG, which saves a header each. Cell i shows detection i, so there is none if a detection has no box."""
    boxes = [each.box for each in detections[:MOST_CELLS] if each.box]
    if len(boxes) < len(detections[:MOST_CELLS]):
        return None
    image = picture.image
    across, down = image.width / picture.width, image.height / picture.height
    columns, rows = min(len(boxes), CELLS_PER_ROW), math.ceil(len(boxes) / CELLS_PER_ROW)
    cells = Image.new("RGB", (CELL_PX * columns, CELL_PX * rows))
    for index, box in enumerate(boxes):
        left, top, side = cell_window(box, picture.width, picture.height)
        right, bottom = min((left + side) * across, image.width), min((top + side) * down, image.height)
        window = left * across, top * down, right, bottom
        cell = image.resize((CELL_PX, CELL_PX), Image.Resampling.BILINEAR, window, reducing_gap=2.0)
        cells.paste(cell, (index % CELLS_PER_ROW * CELL_PX, index // CELLS_PER_ROW * CELL_PX))
    cells.save(file := io.BytesIO(), "JPEG", quality=70, optimize=True)
    return file.getvalue()


def overview(grey: Image.Image) -> bytes:
    grey.save(file := io.BytesIO(), "JPEG", quality=OVERVIEW_QUALITY, optimize=True)
    return file.getvalue()
