"""Where the drone is and where it is going, as far as its autopilot tells."""

from math import cos, hypot, radians, remainder

import msgspec
import numpy as np
from numpy.typing import NDArray

from uav_runtime.ground.geodesy import METRES_PER_DEG

Array = NDArray[np.float64]
LatLon = tuple[float, float]

# How soon a guess at the path loses its worth: a straight line with no target, and a halt at the target. A drone that
# turns there stays near it for a while.
STRAIGHT_S, BEYOND_TARGET_S = 60.0, 60.0
AWAY_MPS = 2.0  # a drone that leaves its target faster than this is not bound for it


class Course(msgspec.Struct, frozen=True):
    lat_deg: float
    lon_deg: float
    height_m: float  # above home
    north_mps: float
    east_mps: float
    target: LatLon | None = None  # the waypoint that it flies to now
    base: LatLon | None = None  # where the Wi-Fi antenna is

    def offset_m(self, place: LatLon) -> tuple[float, float]:
        """North and east, from the drone to a place nearby."""
        east_deg = remainder(place[1] - self.lon_deg, 360)
        return (place[0] - self.lat_deg) * METRES_PER_DEG, east_deg * METRES_PER_DEG * cos(radians(self.lat_deg))

    def path(self, after_s: Array, cruise_mps: float) -> tuple[Array, Array, Array]:
        """Metres north and east of here at those times from now, and how sure each is.

        A drone that is slow for a turn is taken to regain `cruise_mps` on the way to its target.
        """
        if self.target:
            north_m, east_m = self.offset_m(self.target)
            far_m = hypot(north_m, east_m) + 1e-6
            speed_mps = max(hypot(self.north_mps, self.east_mps), cruise_mps, 1e-3)
            if (self.north_mps * north_m + self.east_mps * east_m) / far_m > -AWAY_MPS:
                share = np.minimum(after_s * (speed_mps / far_m), 1.0)
                beyond_s = np.maximum(after_s - far_m / speed_mps, 0.0)
                return share * north_m, share * east_m, np.exp(beyond_s / -BEYOND_TARGET_S)
        return after_s * self.north_mps, after_s * self.east_mps, np.exp(after_s / -STRAIGHT_S)
