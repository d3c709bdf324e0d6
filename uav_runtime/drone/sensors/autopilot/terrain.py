"""How high the ground below the vehicle has been, by a downward rangefinder or the autopilot's terrain map."""

import math
from collections.abc import Sequence

from pymavlink.dialects.v20 import common as mavlink

from uav_runtime.common.result import Position
from uav_runtime.drone.sensors.autopilot.readings import Angles, Ground
from uav_runtime.drone.sensors.autopilot.series import Series
from uav_runtime.drone.sensors.autopilot.wire import Message
from uav_runtime.ground.geodesy import ground_distance_m
from uav_runtime.ground.scatter import median, root_mean_square

_RANGES_WITHIN_S = 1.5  # A rangefinder sees one spot, so its readings along this much of the track stand for a picture.
_LEAST_RANGES = 3  # One that is out of range gives a stray reading now and then.
_SHORTEST_RANGE_M = 2.0  # Anything nearer is the landing gear, a load or the propellers' wash.
_STEEPEST_DEG = 35.0  # ArduCopter leans up to 30. Further over, the beam meets ground far from below the vehicle.
_INVALID_SIGNAL = 1
_RANGE_ERROR_M = 2.0  # The ground is not level across a picture.
_MAP_WITHIN_S = 3.0
_MAP_ERROR_M = 3.0  # ArduPilot's map has a point every 100 m.
_MAP_NEAR_M = 50.0  # A report of a place further off answers a ground station's question.


class Terrain:
    """It keeps the ground's altitude, which changes more slowly than the vehicle's height above it."""

    def __init__(self) -> None:
        self._ranged = Series(1)
        self._mapped = Series(1)
        self._map_low_m = 0.0

    def receive_range(self, message: Message, at_s: float, here: Position | None, attitude: Angles | None) -> None:
        if here is None or here.alt_msl_m is None or attitude is None:
            return
        upright = math.cos(math.radians(attitude[1])) * math.cos(math.radians(attitude[2]))
        if (
            message.orientation == mavlink.MAV_SENSOR_ROTATION_PITCH_270
            and max(message.min_distance, 100 * _SHORTEST_RANGE_M) < message.current_distance < message.max_distance
            and message.signal_quality != _INVALID_SIGNAL
            and upright >= math.cos(math.radians(_STEEPEST_DEG))
        ):
            self._ranged.add(at_s, [here.alt_msl_m - upright * message.current_distance / 100])

    def receive_report(self, message: Message, at_s: float, here: Position | None, taking_off: bool) -> None:
        """With a spacing of 0, the autopilot has no map of the place.

        On recorded flights the map and the GPS's altitude were up to 13 m apart on the ground. Recent releases of
        ArduPilot take that out on arming, and for the others it is taken out here.
        """
        if here and message.spacing and abs(message.terrain_height) < 1e4:
            apart_m = ground_distance_m(here.lat_deg, here.lon_deg, message.lat / 1e7, message.lon / 1e7)
            if apart_m <= _MAP_NEAR_M:
                if taking_off and here.alt_msl_m is not None and here.height_m is not None:
                    self._map_low_m = here.alt_msl_m - here.height_m - message.terrain_height
                self._mapped.add(at_s, [message.terrain_height + self._map_low_m])

    def at(self, at_s: float) -> Ground | None:
        if len(ranged := self._ranged.near(at_s, _RANGES_WITHIN_S)) >= _LEAST_RANGES:
            return _ground(ranged, _RANGE_ERROR_M)
        mapped = self._mapped.near(at_s, _MAP_WITHIN_S)
        return _ground(mapped, _MAP_ERROR_M) if mapped else None


def _ground(altitudes_m: Sequence[float], error_m: float) -> Ground:
    """Slopes and trees scatter the readings, and widen the error."""
    middle_m = median(altitudes_m)
    return Ground(middle_m, math.hypot(error_m, root_mean_square([each - middle_m for each in altitudes_m])))
