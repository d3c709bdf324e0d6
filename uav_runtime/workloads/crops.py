"""Cuts each detection out of its picture, for the operator. One JPEG holds them all, which saves a header each."""

import io
import math
from typing import Any

from PIL import Image

from uav_runtime.common.errors import UserError
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.pictures import Picture, decode

CELL_PX, CELLS_PER_ROW = 64, 8
MOST_CELLS = 304
CONTEXT = 1.5  # a cell shows this many times the box
FULL_DETAIL_PIXELS = 50_000_000


def sheet(payload: bytes, detections: list[Any], picture: Picture | None, stop: Stop) -> bytes | None:
    """Cell i shows detection i. None if the payload is no picture or a detection has no box, as a callable's may."""
    try:
        boxes = [[float(edge) for edge in found["box"]] for found in detections[:MOST_CELLS]]
        if not all(len(box) == 4 and all(map(math.isfinite, box)) for box in boxes):
            return None
        if picture is None or (
            picture.image.width * 2.1 < picture.width and not picture.fitted
        ):  # too coarse to tell a person by
            picture = decode(payload, stop, lambda width, height: 1 if width * height <= FULL_DETAIL_PIXELS else 2)
    except (LookupError, TypeError, ValueError, UserError):
        return None
    image = picture.image
    across, down = image.width / picture.width, image.height / picture.height
    cells = Image.new(
        "RGB", (CELL_PX * min(len(boxes), CELLS_PER_ROW), CELL_PX * math.ceil(len(boxes) / CELLS_PER_ROW))
    )
    for index, (x0, y0, x1, y1) in enumerate(boxes):
        side = min(max(CONTEXT * max(x1 - x0, y1 - y0), CELL_PX), picture.width, picture.height)
        left = min(max((x0 + x1 - side) / 2, 0), picture.width - side)
        top = min(max((y0 + y1 - side) / 2, 0), picture.height - side)
        window = (
            left * across,
            top * down,
            min((left + side) * across, image.width),
            min((top + side) * down, image.height),
        )
        cell = image.resize((CELL_PX, CELL_PX), Image.Resampling.BILINEAR, window, reducing_gap=2.0)
        cells.paste(cell, (index % CELLS_PER_ROW * CELL_PX, index // CELLS_PER_ROW * CELL_PX))
    cells.save(file := io.BytesIO(), "JPEG", quality=70, optimize=True)
    return file.getvalue()
