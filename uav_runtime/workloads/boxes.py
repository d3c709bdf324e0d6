"""Box arithmetic, and the output that every detector gives. A box is x0, y0, x1, y1."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_runtime.common.detections import Detection
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.pictures import DecodedPicture, PictureOutput

Array = NDArray[Any]
Tensors = dict[str, Array]


def area(boxes: Array) -> Array:
    sides = np.maximum(boxes[..., 2:] - boxes[..., :2], 0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def intersect(a: Array, b: Array) -> Array:
    return np.concatenate([np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])], axis=-1)


def iou(a: Array, b: Array) -> Array:
    common = area(intersect(a, b))
    return np.asarray(common / np.maximum(area(a) + area(b) - common, 1e-9))


def best_first(rows: Array, field: str = "score") -> Array:
    return rows[np.argsort(-rows[field], kind="stable")]


def groups(count: int, left: Array, right: Array, stop: Stop) -> tuple[Array, Array]:
    """Connected components of `count` items, where left[i] is linked to right[i].

    Returns the items in an order that keeps each group together, and where in that order each group starts.
    """
    root = np.arange(count)
    while (apart := root[left] != root[right]).any():
        stop.check()
        a, b = root[left[apart]], root[right[apart]]
        np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        while (root[root] != root).any():
            root = root[root]
    order = np.argsort(root, kind="stable")
    return order, np.flatnonzero(np.diff(root[order], prepend=-1))


def enclose(boxes: Array, firsts: Array) -> Array:
    """The box around each group of boxes. `firsts` is where each group starts."""
    return np.hstack([np.minimum.reduceat(boxes[:, :2], firsts), np.maximum.reduceat(boxes[:, 2:], firsts)])


class DetectorOutput(PictureOutput):
    def __init__(self, picture: DecodedPicture, labels: Iterable[str], scores: Array, boxes: Array) -> None:
        rows = zip(labels, scores.astype(float).round(4).tolist(), boxes.astype(float).round(1).tolist(), strict=True)
        super().__init__(picture, detections=[Detection(*row).as_output() for row in rows])
