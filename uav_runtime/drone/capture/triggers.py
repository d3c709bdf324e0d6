"""Matches the pictures of a camera that the autopilot triggers to the shots that it reports.

Nothing in a picture names its shot. A wrong match would be a whole interval out, so in doubt there is none.
"""

import math
from collections import deque
from collections.abc import Sequence

from uav_runtime.drone.sensors.autopilot.readings import Shot
from uav_runtime.ground.camera_clock import LATEST_S
from uav_runtime.ground.scatter import median

AWAITED_S = 15.0  # The picture of a shot may still come for this long.
EARLY_S = 0.15  # A picture may seem to come this long before its shot, since the link's delay is not known.
# How far a picture's stamp may stray from the usual time after its shot.
CLOCK_STRAY_S, FILE_STRAY_S = 0.9, 0.4  # EXIF is in whole seconds.
KEPT_LAGS = 9


class ShotMatcher:
    """One camera's. A picture's *stamp* is the time by the camera's clock, or else its file's."""

    def __init__(self) -> None:
        self._lags_s: deque[float] = deque(maxlen=KEPT_LAGS)  # each stamp less its shot's time
        self._passed_at = -math.inf  # No picture is awaited of the shots up to this time.

    def awaited(self, shots: Sequence[Shot], came_at: float) -> list[Shot]:
        """The shots that a picture which existed by then may be of."""
        return [each for each in shots if max(self._passed_at, came_at - AWAITED_S) < each.at <= came_at + EARLY_S]

    def match(
        self, shots: Sequence[Shot], came_at: float, stamp_s: float, by_camera_clock: bool, trusted_at: float | None
    ) -> Shot | None:
        """`trusted_at` is when it was taken, if the camera's clock is known to be right."""
        awaited = self.awaited(shots, came_at)
        expected_at = stamp_s - median(self._lags_s) if self._lags_s else trusted_at
        if expected_at is not None:
            stray_s = CLOCK_STRAY_S if by_camera_clock else FILE_STRAY_S
            fitting = [each for each in shots if abs(each.at - expected_at) <= stray_s and each.at <= came_at + EARLY_S]
            if len(fitting) == 1:
                # A file that skips a shot may be that shot's, held up, as well as follow one that the camera missed.
                if by_camera_clock or awaited[:1] == fitting:
                    return self._claim(fitting[0], stamp_s)
                self._passed_at = max(self._passed_at, fitting[0].at)
                return None
        if len(awaited) == 1 and came_at - awaited[0].at <= LATEST_S and not awaited[0].follows_lost:
            return self._claim(awaited[0], stamp_s)
        return None

    def _claim(self, shot: Shot, stamp_s: float) -> Shot:
        self._lags_s.append(stamp_s - shot.at)
        self._passed_at = max(self._passed_at, shot.at)
        return shot
