"""What the exact examination of a picture makes of the detections in its light copy."""

from collections.abc import Sequence

import numpy as np

from uav_runtime.common.detections import Detection
from uav_runtime.report.attempts import OMITTED, Attempt, FileAttempts, content_key, light_key
from uav_runtime.report.sections import Standing

SAME_IOU = 0.3  # A copy moves a detector's box by less than this allows, and neighbours seldom overlap so much.
LEAST_SIDE_PX = 16.0  # A smaller box is widened to this, since compression moves its edges by a few whole pixels.
MOST_PAIRED = 1000  # detections in either picture, to bound the work
_NO_BOX = [0.0] * 4  # so that two answers of a classifier are paired by their labels alone


def same_objects(these: Sequence[Detection], those: Sequence[Detection]) -> list[tuple[int, int]]:
    """Pairs off the detections of two examinations of one picture, by their places in each list."""
    these, those = these[:MOST_PAIRED], those[:MOST_PAIRED]
    boxes = np.array([each.box or _NO_BOX for each in (*these, *those)], float).reshape(-1, 4)
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, np.maximum(boxes[:, 2:] - boxes[:, :2], LEAST_SIDE_PX)
    starts, ends, areas = centres - sides / 2, centres + sides / 2, sides.prod(axis=1)
    labels = np.array([each.label for each in (*these, *those)], object)
    rows, columns = np.s_[: len(these), None], np.s_[len(these) :]
    shared = np.maximum(np.minimum(ends[rows], ends[columns]) - np.maximum(starts[rows], starts[columns]), 0).prod(2)
    overlaps = shared / (areas[rows] + areas[columns] - shared)
    fits = (overlaps >= SAME_IOU) & (labels[rows] == labels[columns])
    pairs: dict[int, int] = {}
    taken = set()
    for this, that in np.argwhere(fits)[np.argsort(-overlaps[fits], kind="stable")].tolist():
        if this not in pairs and that not in taken:
            pairs[this] = that
            taken.add(that)
    return list(pairs.items())


def standings(light: Attempt, files: FileAttempts) -> list[Standing]:
    """One for each detection in a light copy. Only a detection of the same object ever replaces one."""
    found: list[Standing] = ["provisional"] * len(light.detections)
    if not light.picture_id:
        return found
    others = [files.best(light_key(light))]  # A drone that lost power may have sent a second copy.
    if (exact := files.best(content_key(light))) and exact.settles:
        others.append(exact)
        if exact.detections != OMITTED:
            found = ["not confirmed"] * len(found)
    for other in others:
        if other and (other.run, other.id) != (light.run, light.id):
            for cell, _ in same_objects(light.detections, other.detections):
                found[cell] = "replaced"
    return found
