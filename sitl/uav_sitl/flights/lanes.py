"""A copter with no physics, which flies through waypoints at a steady height and leans as a real one would."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from uav_runtime.ground.geodesy import Base, moved
from uav_sitl.autopilot import HOME, Packet, scripted_flight
from uav_sitl.scenery.camera import Pose
from uav_sitl.scenery.chart import Place
from uav_sitl.scenery.terrain import Array

Waypoint = tuple[float, float]  # metres north and east of home

HEIGHT_M, SPEED_MPS, LANES_APART_M = 60.0, 10.0, 55.0
_GRAVITY_MPS2 = 9.81
_DRAG_PER_S = 0.09  # At 10 m/s the nose is 5° down.
_TURN_S = 3.0  # A corner is rounded from this long before it until this long after.
_STEP_S = 0.5  # between the places from which speed and acceleration are worked out
_MOMENTS_S, _WEIGHTS = np.linspace(-_TURN_S, _TURN_S, 61), np.hanning(61) / np.hanning(61).sum()


def lanes(count: int, length_m: float, apart_m: float = LANES_APART_M, east_m: float = 0.0) -> list[Waypoint]:
    """North and south by turns. The first starts `east_m` from home, and each is `apart_m` further east."""
    ends = (0.0, length_m), (length_m, 0.0)
    return [(north_m, east_m + lane * apart_m) for lane in range(count) for north_m in ends[lane % 2]]


def field(from_east_m: float, to_east_m: float, length_m: float) -> shapely.Polygon:
    """A search area that runs north from the usual home, in longitude and latitude."""
    corners = (0.0, from_east_m), (length_m, to_east_m)
    (south, west), (north, east) = (moved(HOME.lat_deg, HOME.lon_deg, *corner) for corner in corners)
    return shapely.box(west, south, east, north)


class KinematicFlight:
    """It hovers over the first waypoint until about `wait_s`, and over the last from about `duration_s` on.

    If it `lands`, it is on the ground once it has stopped.
    """

    def __init__(
        self,
        waypoints: Sequence[Waypoint],
        height_m: float = HEIGHT_M,
        speed_mps: float = SPEED_MPS,
        home: Base = HOME,
        wait_s: float = 0.0,
        lands: bool = False,
    ) -> None:
        self._waypoints, self._height_m, self._home = np.array(waypoints, float), height_m, home
        legs_s = (math.dist(*leg) / speed_mps for leg in itertools.pairwise(waypoints))
        self._times_s = list(itertools.accumulate(legs_s, initial=wait_s))
        self.duration_s = self._times_s[-1]
        self._lands_s = self.duration_s + _TURN_S if lands else math.inf

    def pose_at(self, time_s: float) -> Pose:
        place = Place(*moved(self._home.lat_deg, self._home.lon_deg, *self._at(time_s).tolist()))
        return Pose(place, self._height_m, *self._attitude_deg(time_s))

    def packets(self, system_id: int = 1) -> Iterator[Packet]:
        """Its telemetry, without end."""

        def script(time_s: float) -> tuple[float, float, float]:
            north_m, east_m = self._at(time_s).tolist()
            return north_m, east_m, self._height_m * (time_s < self._lands_s)

        return scripted_flight(script, system_id, self._home, self._attitude_deg)

    def recording(self) -> list[Packet]:
        """Its telemetry until the last waypoint."""
        return list(itertools.takewhile(lambda packet: packet[0] <= self.duration_s, self.packets()))

    def _at(self, time_s: float) -> Array:
        return np.array([np.interp(time_s + _MOMENTS_S, self._times_s, axis) @ _WEIGHTS for axis in self._waypoints.T])

    def _attitude_deg(self, time_s: float) -> tuple[float, float, float]:
        """The nose points the way it goes, and it leans into its acceleration and against the air."""
        before, now, after = (self._at(time_s + step * _STEP_S) for step in (-1, 0, 1))
        push = (before - 2 * now + after) / _STEP_S**2 + _DRAG_PER_S * (after - before) / (2 * _STEP_S)
        moving_s = min(max(time_s, self._times_s[0]), self.duration_s)
        north, east = self._at(moving_s + _STEP_S) - self._at(moving_s - _STEP_S)
        yaw = math.atan2(east, north)
        ahead, right = push @ (math.cos(yaw), math.sin(yaw)), push @ (-math.sin(yaw), math.cos(yaw))
        pitch, roll = math.atan2(-ahead, _GRAVITY_MPS2), math.atan2(right, math.hypot(ahead, _GRAVITY_MPS2))
        return math.degrees(yaw), math.degrees(pitch), math.degrees(roll)
