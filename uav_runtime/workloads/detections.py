"""The output that every detector gives."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_runtime.workloads.pictures import Picture

Array = NDArray[Any]


def report(picture: Picture, labels: Iterable[str], scores: Array, boxes: Array) -> dict[str, object]:
    """`boxes` are rows of x0, y0, x1, y1 in the full picture's pixels."""
    boxes = np.clip(boxes.astype(float), 0, [picture.width, picture.height] * 2)
    rows = zip(labels, scores.astype(float).round(4).tolist(), boxes.round(1).tolist(), strict=True)
    detections = [{"label": label, "score": score, "box": box} for label, score, box in rows]
    return {"width": picture.width, "height": picture.height, "detections": detections}
