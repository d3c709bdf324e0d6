"""Where a gimbal has pointed lately, by its reports."""

import math

import numpy as np

from uav_runtime.drone.sensors.autopilot.readings import Angles
from uav_runtime.drone.sensors.autopilot.series import Series
from uav_runtime.drone.sensors.autopilot.wire import GIMBAL, Message
from uav_runtime.ground.view import Array, angles_deg, rotation

_LONGEST_GAP_S = 2.5  # Some report once a second, and one report may be lost.
_SPACING_S = 0.08  # Some report far more often than is of use, and each report takes a while to work out.
_YAW_LOCK, _YAW_IN_VEHICLE_FRAME, _YAW_IN_EARTH_FRAME = 16, 32, 64  # of GIMBAL_DEVICE_FLAGS
_LOST = 8 | 64 | 128 | 256  # of GIMBAL_DEVICE_ERROR_FLAGS: its encoders, software or link have failed, or it calibrates
_MEMORY = 0.998  # of the evidence for a servo mount, from one report to the next: some minutes
_LEAST_EVIDENCE = math.radians(3.0)
_CLEARLY_STEADIER = 0.7


class Gimbal:
    """It follows the first gimbal, by the best kind of report that is coming."""

    def __init__(self) -> None:
        self._series = Series(9, _LONGEST_GAP_S, _LONGEST_GAP_S)
        self._first_at_s = math.inf
        self._source, self._source_at_s = (False, False, 0), -math.inf
        self._servos = _ServoMount()

    def receive(self, message: Message, at_s: float, attitude: Angles | None, from_ardupilot: bool) -> None:
        """`attitude` is the vehicle's at that time."""
        modern = message.get_msgId() == GIMBAL
        # ArduPilot numbers its own gimbals from 1 to 6. Older releases, and gimbals themselves, send 0.
        if modern and 1 < getattr(message, "gimbal_device_id", 0) <= 6:
            return
        # The autopilot has the lowest component id, and a second gimbal has a higher one than the first.
        source = (not modern, not from_ardupilot, message.get_srcComponent())
        since_s = at_s - self._source_at_s
        if (source > self._source and since_s <= _LONGEST_GAP_S) or (
            source == self._source and 0 < since_s < _SPACING_S
        ):
            return
        self._source, self._source_at_s, self._first_at_s = source, at_s, min(self._first_at_s, at_s)
        turn = _reported_turn(message) if modern else rotation(message.yaw, message.pitch, message.roll)
        if not np.isfinite(turn).all():
            return
        if modern and _yaw_is_from_north(message.flags):
            if attitude is None:
                return
            turn = rotation(-attitude[0], 0.0, 0.0) @ turn
        elif from_ardupilot and attitude:
            turn = self._servos.from_horizon(turn, attitude)
        self._series.add(at_s, turn.flat)

    def pitch_deg(self, at_s: float) -> float | None:
        turn, _ = self.at(at_s)
        return None if turn is None else round(angles_deg(turn)[1], 1)

    def reported_by(self, at_s: float) -> bool:
        return at_s >= self._first_at_s

    def at(self, at_s: float) -> tuple[Array | None, float]:
        """The camera's rotation from the horizon and the vehicle's heading, and the time to the nearest report."""
        if (between := self._series.around(at_s)) is None:
            return None, 0.0
        before, after = np.array([between.before, between.after], float).reshape(2, 3, 3)
        left, _, right = np.linalg.svd(before + min(between.share, 1.0) * (after - before))
        return left @ right, between.unseen_s  # the rotation that is nearest to the blend


class _ServoMount:
    """ArduPilot reports a servo mount's angles from the airframe, under the flags that mean from the horizon.

    Every gimbal holds its camera steady while the vehicle leans. So the right reading is the one that moves less.
    """

    def __init__(self) -> None:
        self._last: Array | None = None
        self._moved = np.zeros(2)  # in radians: as reported, and if it is from the airframe

    def from_horizon(self, reported: Array, attitude: Angles) -> Array:
        readings = np.array([reported, rotation(0.0, *attitude[1:]) @ reported])
        downs = readings[:, 2]  # the vertical as the camera sees it, which no yaw changes
        if self._last is not None:
            self._moved = _MEMORY * self._moved + np.linalg.norm(downs - self._last, axis=1)
        self._last = downs
        as_reported, from_airframe = self._moved
        return np.asarray(readings[int(as_reported > max(_LEAST_EVIDENCE, from_airframe / _CLEARLY_STEADIER))])


def _yaw_is_from_north(flags: int) -> bool:
    """Before there were flags for the frame, a locked yaw was from north."""
    return not flags & _YAW_IN_VEHICLE_FRAME and bool(flags & (_YAW_IN_EARTH_FRAME | _YAW_LOCK))


def _reported_turn(message: Message) -> Array:
    """NaN if the gimbal has failed, or has no attitude yet."""
    length = math.hypot(*message.q)
    if message.failure_flags & _LOST or not 0.9 < length < 1.1:
        return np.full((3, 3), math.nan)
    w, x, y, z = (each / length for each in message.q)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.asarray(np.eye(3) + 2 * w * cross + 2 * cross @ cross)
