"""Tells whether two crops show the same thing, however the drone was turned. In doubt, they do not."""

from typing import NamedTuple

import cv2
import numpy as np

from uav_runtime.ground.view import Array
from uav_runtime.workloads.crops import CELL_PX, CELLS_PER_ROW, CONTEXT, cell_window

SIDE_PX = 32  # The crops are compared at this size, which holds the box with its context.
SHIFT_PX = 3
BLUR_PX = 0.8  # of the cell, to take out compression's ripples
TURNS_DEG = range(0, 360, 12)
SCALES = (0.74, 0.86, 1.0, 1.16, 1.35)  # An upright box around one object changes as the drone turns.
LEAST_BOX_PX = 5.0  # Of anything smaller, compression leaves too little to tell a rock from a person.
MOST_LIGHT_CHANGE = 8.0  # in CIELAB's lightness, between two exposures
# No spot may differ by more than this in CIELAB: the more an object stands out, the more its edges differ by chance.
USUAL_DIFFERENCE, LEAST_SHARE, MOST_SHARE = 6.0, 0.12, 0.25  # The shares are of how much it stands out.

_FROM_MIDDLE = np.hypot(*(np.indices((SIDE_PX, SIDE_PX)) - (SIDE_PX - 1) / 2)) / (SIDE_PX / 2)
_DISC = _FROM_MIDDLE <= 1
_INNER = np.s_[SIDE_PX // 8 : -SIDE_PX // 8, SIDE_PX // 8 : -SIDE_PX // 8]


class Crop(NamedTuple):
    colours: Array  # in CIELAB
    middle: tuple[float, float]  # of the box
    side_px: float  # of the box with its context


def crop_in(sheet: Array, cell: int, box: list[float], size: tuple[float, float]) -> Crop | None:
    """None if the sheet lacks it, or it is too small."""
    row, column = (CELL_PX * each for each in divmod(cell, CELLS_PER_ROW))
    pixels = sheet[row : row + CELL_PX, column : column + CELL_PX]
    (x0, y0, x1, y1), (left, top, side) = box, cell_window(box, *size)
    if pixels.shape[:2] != (CELL_PX, CELL_PX) or not LEAST_BOX_PX <= max(x1 - x0, y1 - y0) <= max(size):
        return None
    scale = CELL_PX / side
    middle = ((x0 + x1) / 2 - left) * scale - 0.5, ((y0 + y1) / 2 - top) * scale - 0.5
    side_px = CONTEXT * max(x1 - x0, y1 - y0) * scale
    colours = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    return Crop(cv2.GaussianBlur(colours, (0, 0), BLUR_PX), middle, side_px)


def alike(one: Crop, other: Crop) -> bool:
    """Whether, at some turn, no spot of either differs from the other."""
    wide = _view(other, SIDE_PX + 2 * SHIFT_PX)
    for turn_deg in TURNS_DEG:
        here, there = _laid_over(one, turn_deg, wide)
        stands_out = min(_stands_out(here), _stands_out(there))
        allowed = np.clip(USUAL_DIFFERENCE, LEAST_SHARE * stands_out, MOST_SHARE * stands_out)
        if _unexplained(here, there) <= allowed and _unexplained(there, here) <= allowed:
            return True
    return False


def _laid_over(crop: Crop, turn_deg: float, wide: Array) -> tuple[Array, Array]:
    """The crop and the part of the wider view, at the scale, the shift and the exposure at which they fit best."""
    fits = []
    for view in (_view(crop, SIDE_PX, turn_deg, scale) for scale in SCALES):
        least, _, corner, _ = cv2.minMaxLoc(cv2.matchTemplate(wide[_INNER], view[_INNER], cv2.TM_SQDIFF))
        fits.append((least, corner, view))
    _, (left, top), here = min(fits, key=lambda fit: fit[0])
    there = wide[top : top + SIDE_PX, left : left + SIDE_PX]
    here[..., 0] += np.clip(np.median((there - here)[_DISC, 0]), -MOST_LIGHT_CHANGE, MOST_LIGHT_CHANGE)
    return here, there


def _view(crop: Crop, side_px: int, turn_deg: float = 0.0, scale: float = 1.0) -> Array:
    """With the box in its middle."""
    warp = cv2.getRotationMatrix2D(crop.middle, turn_deg, scale * SIDE_PX / crop.side_px)
    warp[:, 2] += (side_px - 1) / 2 - np.array(crop.middle)
    return np.asarray(cv2.warpAffine(crop.colours, warp, (side_px, side_px), borderMode=cv2.BORDER_REPLICATE))


def _unexplained(view: Array, by: Array) -> float:
    """How far its colours lie outside those that the other has within a pixel, which a change of angle can move."""
    beside = np.ones((3, 3), np.uint8)
    outside = np.maximum(np.maximum(view - cv2.dilate(by, beside), cv2.erode(by, beside) - view), 0)
    return float(cv2.blur(np.linalg.norm(outside, axis=2), (3, 3))[_DISC].max())


def _stands_out(view: Array) -> float:
    ground = np.median(view[_DISC & (_FROM_MIDDLE > 0.8)], axis=0)
    return float(np.linalg.norm(view[_DISC] - ground, axis=1).max())
