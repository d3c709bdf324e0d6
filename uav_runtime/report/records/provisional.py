"""What the best examination of a picture makes of the detections in its light copy, or in another examination."""

from collections.abc import Sequence

import numpy as np

from uav_runtime.common.detections import Detection
from uav_runtime.report.records.attempts import OMITTED, Attempt, FileAttempts, content_key, light_key
from uav_runtime.report.records.sections import Standing

SAME_IOU = 0.3  # A copy moves a detector's box by less than this allows, and neighbours seldom overlap so much.
RELABELLED_IOU = 0.7  # A changed detector may have another name for an object, but its box must then fit closely.
SHRUNK_IOU, WITHIN = 0.15, 0.9  # Another threshold may shrink a box to this much, if this share is inside the old one.
LEAST_SIDE_PX = 16.0  # A smaller box is widened to this, since compression moves its edges by a few whole pixels.
MOST_PAIRED = 1000  # detections in either picture, to bound the work
_NO_BOX = [0.0] * 4  # so that two answers of a classifier are paired by their labels alone


def same_objects(
    these: Sequence[Detection], those: Sequence[Detection], changed: bool = False
) -> list[tuple[int, int]]:
    """Pairs off the detections of two examinations of one picture, by their places in each list.

    `changed` is whether the detector differed.
    """
    these, those = these[:MOST_PAIRED], those[:MOST_PAIRED]
    boxes = np.array([each.box or _NO_BOX for each in (*these, *those)], float).reshape(-1, 4)
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, np.maximum(boxes[:, 2:] - boxes[:, :2], LEAST_SIDE_PX)
    starts, ends, areas = centres - sides / 2, centres + sides / 2, sides.prod(axis=1)
    labels = np.array([each.label for each in (*these, *those)], object)
    rows, columns = np.s_[: len(these), None], np.s_[len(these) :]
    shared = np.maximum(np.minimum(ends[rows], ends[columns]) - np.maximum(starts[rows], starts[columns]), 0).prod(2)
    overlaps = shared / (areas[rows] + areas[columns] - shared)
    fits = overlaps >= SAME_IOU
    if changed:
        fits |= (overlaps >= SHRUNK_IOU) & (shared >= WITHIN * np.minimum(areas[rows], areas[columns]))
    fits &= labels[rows] == labels[columns]
    if changed:
        boxed = np.asarray(boxes.any(axis=1))
        fits |= (overlaps >= RELABELLED_IOU) & boxed[rows] & boxed[columns]
    pairs: dict[int, int] = {}
    taken = set()
    for this, that in np.argwhere(fits)[np.argsort(-overlaps[fits], kind="stable")].tolist():
        if this not in pairs and that not in taken:
            pairs[this] = that
            taken.add(that)
    return list(pairs.items())


def standings(attempt: Attempt, files: FileAttempts) -> list[Standing]:
    """For a light copy, or an attempt that is not its picture's best: one for each detection.

    Only a detection of the same object ever replaces one, so a changed detector loses nothing that the old one found.
    """
    found: list[Standing] = ["provisional" if attempt.light else "final"] * len(attempt.detections)
    best = files.best(content_key(attempt)) if attempt.picture_id else None
    if not attempt.light and (best is None or attempt.detections == OMITTED or _is(best, attempt)):
        return ["replaced"] * len(found)
    # A drone that lost power may have sent a second copy.
    others = [files.best(light_key(attempt))] if attempt.light and best else []
    if best and best.settles:
        others.append(best)
        if attempt.light and best.detections != OMITTED:
            found = ["not confirmed"] * len(found)
    for other in others:
        if other and not _is(other, attempt):
            for cell, _ in same_objects(attempt.detections, other.detections):
                found[cell] = "replaced"
    return found


def _is(one: Attempt, other: Attempt) -> bool:
    return (one.run, one.id) == (other.run, other.id)
