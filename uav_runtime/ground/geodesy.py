"""Places on the Earth, and the distances between them."""

import math

import msgspec

EARTH_RADIUS_M = 6_378_137.0  # the sphere that autopilots and ground stations use, so that distances agree
METRES_PER_DEG = math.radians(EARTH_RADIUS_M)


class Base(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where the base station's antenna is. Without an altitude it is taken to be level with home."""

    lat_deg: float
    lon_deg: float
    alt_msl_m: float | None = None

    def __post_init__(self) -> None:
        if not -90 <= self.lat_deg <= 90:
            raise ValueError(f"lat_deg must be from -90 to 90, not {self.lat_deg}")
        if not -180 <= self.lon_deg <= 180:
            raise ValueError(f"lon_deg must be from -180 to 180, not {self.lon_deg}")
        if self.alt_msl_m is not None and not -500 <= self.alt_msl_m <= 9000:
            raise ValueError(f"alt_msl_m must be from -500 to 9000 metres above sea level, not {self.alt_msl_m}")


def ground_distance_m(lat_a_deg: float, lon_a_deg: float, lat_b_deg: float, lon_b_deg: float) -> float:
    """Great-circle distance."""
    lat_a, lat_b = math.radians(lat_a_deg), math.radians(lat_b_deg)
    across = math.cos(lat_a) * math.cos(lat_b) * math.sin(math.radians(lon_b_deg - lon_a_deg) / 2) ** 2
    return 2 * EARTH_RADIUS_M * math.asin(min(1.0, math.sqrt(math.sin((lat_b - lat_a) / 2) ** 2 + across)))


def moved(lat_deg: float, lon_deg: float, north_m: float, east_m: float) -> tuple[float, float]:
    """The latitude and longitude after a short step."""
    east_deg = east_m / (METRES_PER_DEG * max(1e-6, math.cos(math.radians(lat_deg))))
    return lat_deg + north_m / METRES_PER_DEG, math.remainder(lon_deg + east_deg, 360)
