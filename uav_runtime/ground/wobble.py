"""How much a camera's tilt changes from one still to the next, which throws its footprints from side to side."""

import math
from collections import deque
from statistics import median

from uav_runtime.ground.view import PoseErrors, View, rotation

REMEMBERED = 15  # changes. Their median passes over a turn.
MEDIAN_CHANGE = 1.665  # standard deviations along one axis, between two independent tilts
MEASURED_TILT_DEG = PoseErrors().tilt_deg  # Any more error than this is lean that nothing measures.


class Wobble:
    def __init__(self) -> None:
        self._changes: deque[float] = deque(maxlen=REMEMBERED)
        self._down: list[float] | None = None  # in the camera's own axes

    def metres(self, view: View) -> float:
        """Give it each still's view in turn. It is a standard deviation along each axis, and 0 on a gimbal."""
        down = rotation(0.0, view.pitch_deg or 0.0, view.roll_deg)[2].tolist()
        if self._down:
            self._changes.append(math.dist(down, self._down))
        self._down = down
        measured = median(self._changes) / MEDIAN_CHANGE if self._changes else 0.0
        unmeasured_deg = math.sqrt(max(view.errors.tilt_deg**2 - MEASURED_TILT_DEG**2, 0.0))
        return (view.above_ground_m or 0.0) * math.hypot(measured, math.radians(unmeasured_deg))
