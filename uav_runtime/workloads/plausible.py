"""Whether a model's values can be what a layout takes them for. Each function gives the reason why not, or None."""

import numpy as np

from uav_runtime.config.workloads import Layout
from uav_runtime.workloads.boxes import Array
from uav_runtime.workloads.inputs import Size

ROUNDING = 0.05  # how far outside 0 to 1 a quantised model's probability may be
OVERHANG = 0.5  # how far outside 0 to 1 a box may be that is given in shares of the picture
LARGEST_OFFSET = 16  # offsets from a grid cell and logarithms of sizes stay below this; a grid's pixels go far beyond
ENOUGH_ROWS = 20  # fewer boxes do not show whether they are given by corners or by centres


def probabilities(scores: Array) -> str | None:
    if scores.size and not -ROUNDING <= scores.min() <= scores.max() <= 1 + ROUNDING:
        return f"its scores run from {scores.min():.3g} to {scores.max():.3g}, so they are not probabilities"
    return None


def yolo_rows(layout: Layout, table: Array, size: Size) -> str | None:
    rows = table.T if layout == "yolo" else table
    if layout == "yolo-end2end":
        rows = rows[rows[:, 4] > 0]  # a head with its own suppression fills the other rows with zeros or -1
    if not len(rows):
        return None
    largest = float(np.abs(rows[:, :4]).max())
    if layout != "yolo-end2end":
        if 0 < largest < min(LARGEST_OFFSET, max(size) / 4):
            return "its boxes are shares of the picture or offsets, not pixels. YOLOX needs --decode_in_inference"
        return probabilities(rows[:, 4:])
    if 0 < largest <= 1 + OVERHANG:
        return "its boxes are shares of the picture, as those of Ultralytics' RT-DETR are, and not pixels"
    if (rows[:, 5] != rows[:, 5].round()).any() or (rows[:, 5] < 0).any():
        return "its last column does not hold class numbers"
    if np.mean((rows[:, 2:4] < rows[:, :2]).any(axis=1)) > 0.5:
        return "most of its boxes end before they begin, so they are not corners"
    return probabilities(rows[:, 4])


def detr_boxes(boxes: Array) -> str | None:
    if not boxes.size:
        return None
    if not -OVERHANG <= boxes.min() <= boxes.max() <= 1 + OVERHANG:
        return f"its boxes run from {boxes.min():.3g} to {boxes.max():.3g}, so they are not shares of the picture"
    centres, sides = boxes[:, :2], boxes[:, 2:]
    # The second corner always exceeds the first, and read as a size it would push many boxes out of the picture.
    if len(boxes) >= ENOUGH_ROWS and (sides >= centres).all() and np.mean(centres + sides / 2 > 1.1) > 0.1:
        return "its boxes are corners, not centres and sizes"
    return None
