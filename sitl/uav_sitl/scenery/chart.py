"""The flat chart that the ground is drawn on, and lengths on the WGS 84 ellipsoid."""

import math
from typing import NamedTuple

_EQUATOR_M, _ECCENTRICITY = 6_378_137.0, 0.0818191908426
_NEAREST_POLE_DEG = 89.9  # The chart never reaches the pole.


class Place(NamedTuple):
    lat_deg: float
    lon_deg: float


class Chart:
    """Mercator's projection, in metres east and north of `origin`. North is straight up everywhere on it."""

    def __init__(self, origin: Place) -> None:
        self.origin = origin
        self._radius_m, self._northing = _parallel_m(origin.lat_deg), _isometric(origin.lat_deg)

    def point(self, place: Place) -> tuple[float, float]:
        east = math.radians(math.remainder(place.lon_deg - self.origin.lon_deg, 360))
        return self._radius_m * east, self._radius_m * (_isometric(place.lat_deg) - self._northing)

    def place(self, east_m: float, north_m: float) -> Place:
        isometric, sine = self._northing + north_m / self._radius_m, 0.0
        for _ in range(7):  # Each round gains two digits.
            sine = math.tanh(isometric + _ECCENTRICITY * math.atanh(_ECCENTRICITY * sine))
        lon_deg = math.remainder(self.origin.lon_deg + math.degrees(east_m / self._radius_m), 360)
        return Place(math.degrees(math.asin(sine)), lon_deg)

    def scale(self, place: Place) -> float:
        """The chart's metres for a true metre there."""
        return self._radius_m / _parallel_m(place.lat_deg)


def apart_m(one: Place, other: Place) -> float:
    """For places within a few kilometres of each other."""
    return math.hypot(*Chart(one).point(other))


def _latitude(lat_deg: float) -> float:
    return math.radians(min(max(lat_deg, -_NEAREST_POLE_DEG), _NEAREST_POLE_DEG))


def _parallel_m(lat_deg: float) -> float:
    """The radius of that circle of latitude."""
    lat = _latitude(lat_deg)
    return _EQUATOR_M * math.cos(lat) / math.sqrt(1 - (_ECCENTRICITY * math.sin(lat)) ** 2)


def _isometric(lat_deg: float) -> float:
    sine = math.sin(_latitude(lat_deg))
    return math.atanh(sine) - _ECCENTRICITY * math.atanh(_ECCENTRICITY * sine)
