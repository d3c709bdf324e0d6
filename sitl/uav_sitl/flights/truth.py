"""Where a vehicle and its camera really were, as against what its daemon is told."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from uav_runtime.drone.sensors.autopilot.wire import Message
from uav_sitl.scenery.camera import Pose
from uav_sitl.scenery.chart import Chart, Place

_Series = list[tuple[float, tuple[float, ...]]]  # times, and what was so then
_STALE_S = 2.0  # An attitude that is this much older than the newest place is no longer waited for.


class TrueTrack:
    """The simulator's own state. Of a vehicle that sends none, the autopilot's estimate is taken for the truth.

    One thread may add to it while another reads.
    """

    def __init__(self) -> None:
        self.simulated = False
        self._places: _Series = []  # latitude, longitude, heading and height
        self._attitudes: _Series = []  # yaw, pitch and roll
        self._ground_m: float | None = None  # above sea level

    def hear(self, message: Message, clock_s: float) -> None:
        kind = message.get_type()
        if kind == "GLOBAL_POSITION_INT" and (message.lat or message.lon):
            self._ground_m = (message.alt - message.relative_alt) / 1e3
            if not self.simulated:
                heading_deg = message.hdg / 100 if message.hdg <= 36000 else 0.0
                self._add_place(clock_s, message.lat, message.lon, heading_deg, message.relative_alt / 1e3)
        elif kind == "SIM_STATE" and self._ground_m is not None and (message.lat_int or message.lon_int):
            self.simulated = True
            self._add_place(clock_s, message.lat_int, message.lon_int, 0.0, message.alt - self._ground_m)
        if kind == ("SIM_STATE" if self.simulated else "ATTITUDE"):
            angles_deg = tuple(map(math.degrees, (message.yaw, message.pitch, message.roll)))
            if math.isfinite(sum(angles_deg)):
                self._attitudes.append((clock_s, angles_deg))

    def latest(self, clock_s: float) -> tuple[float, Pose] | None:
        """The last instant up to `clock_s` at which the pose is known, and the pose then."""
        if not self._places or clock_s < self._places[0][0]:
            return None
        clock_s = min(clock_s, self._places[-1][0])
        has_attitude = bool(self._attitudes) and self._attitudes[-1][0] > clock_s - _STALE_S
        if has_attitude:
            clock_s = min(clock_s, self._attitudes[-1][0])
        lat_deg, lon_deg, heading_deg, height_m = _between(self._places, clock_s)
        attitude = _between(self._attitudes, clock_s) if has_attitude else [heading_deg]
        return clock_s, Pose(Place(lat_deg, math.remainder(lon_deg, 360)), height_m, *attitude)

    def _add_place(self, clock_s: float, lat_e7: int, lon_e7: int, heading_deg: float, height_m: float) -> None:
        if math.isfinite(height_m):
            self._places.append((clock_s, (lat_e7 / 1e7, lon_e7 / 1e7, heading_deg, height_m)))


def _between(series: _Series, clock_s: float) -> list[float]:
    """The first three values are in degrees, and go the short way round."""
    after = bisect_right(series, clock_s, key=itemgetter(0))
    (from_s, first), (until_s, last) = series[max(after - 1, 0)], series[min(after, len(series) - 1)]
    steps = np.subtract(last, first)
    steps[:3] = (steps[:3] + 180) % 360 - 180
    return list((first + steps * ((clock_s - from_s) / (until_s - from_s) if until_s > from_s else 0)).tolist())


class PoseError(NamedTuple):
    """How far the camera is from the vehicle's pose: standard deviations along and about each of the three axes.

    Half of the variance is a bias that lasts the flight, and half is fresh for each picture.
    """

    position_m: float = 0.0
    angle_deg: float = 0.0

    def added_to(self, pose: Pose, flight: Sequence[int], picture: int) -> Pose:
        bias, fresh = (np.random.default_rng([*flight, n]).standard_normal((2, 3)) for n in (1, 2 + picture))
        (east_m, north_m, up_m), turns_deg = ((bias + fresh) * math.sqrt(0.5) * np.array(self)[:, None]).tolist()
        angles_deg = (angle + turn for angle, turn in zip(pose[2:], turns_deg, strict=True))
        return Pose(Chart(pose.place).place(east_m, north_m), pose.height_m + up_m, *angles_deg)


PLAIN_GPS = PoseError(2.0, 3.0)  # and a compass, with a camera that was mounted by eye
