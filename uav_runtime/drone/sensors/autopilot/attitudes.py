"""How the vehicle has been turned lately."""

import math

from uav_runtime.drone.sensors.autopilot.readings import Angles
from uav_runtime.drone.sensors.autopilot.series import Series
from uav_runtime.drone.sensors.autopilot.wire import Message

_LONGEST_GAP_S = 1.2  # A multirotor can lean over and come back in a longer one.
_LONGEST_LEAD_S = 0.6  # A picture taken now is newer than the newest attitude, by its interval and our polling.
_FURTHEST_SHARE = 4.0  # A turn is carried on for at most three intervals, since the readings' noise grows with it.
_SMOOTHING = 0.2  # of the interval, so that one lost message does not make the stream look slow


class Attitudes:
    def __init__(self) -> None:
        self.interval_s = 0.0  # at which they have been coming
        self._series = Series(3, _LONGEST_GAP_S, _LONGEST_LEAD_S)
        self._last_at_s = -math.inf

    def receive(self, message: Message, at_s: float) -> None:
        angles = [math.degrees(each) for each in (message.yaw, message.pitch, message.roll)]
        if at_s >= self._last_at_s and all(abs(each) <= 360 for each in angles):
            self.interval_s += _SMOOTHING * (min(at_s - self._last_at_s, _LONGEST_GAP_S) - self.interval_s)
            self._last_at_s = at_s
            self._series.add(at_s, angles)

    def at(self, at_s: float) -> tuple[Angles | None, float]:
        """The attitude, and the time to the nearest reading of it."""
        if (between := self._series.around(at_s)) is None:
            return None, 0.0
        share = min(between.share, _FURTHEST_SHARE)
        pairs = zip(between.before, between.after, strict=True)
        yaw, pitch, roll = (before + share * math.remainder(after - before, 360) for before, after in pairs)
        return (yaw % 360, pitch, roll), between.unseen_s
