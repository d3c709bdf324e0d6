"""Single pictures that are sure to have people in them, so that a detector's answers can be checked."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from uav_sitl.scenery.camera import Box, Camera, Pose
from uav_sitl.scenery.chart import Chart, Place
from uav_sitl.scenery.ground import JACKETS, PERSON_M, Ground, Target

PERSON_PX = 30  # head to foot, lying down
_PIXEL_M, _HEIGHT_M = PERSON_M / PERSON_PX, 60.0


@dataclass(frozen=True)
class Scene:
    jpeg: bytes
    targets: list[Box]


def scene(seed: int, size: tuple[int, int] = (1920, 1080)) -> Scene:
    """Rough pasture from above, with one to three people. At the default size it is about 0.3 MB."""
    if min(size) < 4 * PERSON_PX:
        raise ValueError(f"a scene needs at least {4 * PERSON_PX} pixels a side, not {size}")
    rng, chart = np.random.default_rng(seed), Chart(Place(0.0, 0.0))
    (width_m, length_m), count = _PIXEL_M * np.array(size), rng.integers(1, 4)
    strip_m, people = width_m / count, []  # one each, so that no two touch
    for strip in range(count):
        east_m = strip_m * strip + rng.uniform(0.6 * PERSON_M, strip_m - 0.6 * PERSON_M) - width_m / 2
        place = chart.place(east_m, rng.uniform(-1, 1) * (length_m / 2 - PERSON_M))
        people.append(Target(place, JACKETS[rng.integers(len(JACKETS))], rng.uniform(0, 360)))
    camera = Camera(size, 2 * math.degrees(math.atan(width_m / 2 / _HEIGHT_M)))
    picture = camera.picture(Ground(seed, chart.origin, people), Pose(chart.origin, _HEIGHT_M))
    return Scene(picture.jpeg(), list(picture.boxes.values()))


def found(targets: list[Box], output: Any) -> int:
    """How many targets a detector's output boxes."""
    boxes = [detection["box"] for detection in output["detections"]] if output else []
    return sum(any(shows(box, target) for box in boxes) for target in targets)


def shows(box: Any, target: Box, slack_px: float = 0.0) -> bool:
    """A detection's box must be centred on the target, and not far larger."""
    (x0, y0, x1, y1), (left, top, right, bottom) = box, target
    small = max(x1 - x0, y1 - y0) <= 3 * max(right - left, bottom - top, PERSON_PX)
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    return bool(small and max(left - x, x - right, top - y, y - bottom) <= slack_px)
