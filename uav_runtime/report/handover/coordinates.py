"""A position as text, in the forms that teams read out and type into a receiver. All are on WGS 84."""

import functools
import math
from typing import Any

import msgspec

NO_UTM = "UTM has no zone this near the pole"


class PositionTexts(msgspec.Struct):
    """Each is to a metre or two, and ends with the radius."""

    degrees: str
    minutes: str
    utm: str  # The letter after the zone is its band of latitude, so that 17S is north of the equator.
    mgrs: str


def position_texts(lat_deg: float, lon_deg: float, error_m: float | None = None) -> PositionTexts:
    """Raises ValueError if it is not on the Earth."""
    if not (abs(lat_deg) <= 90 and abs(lon_deg) <= 180):
        raise ValueError(f"{lat_deg:g}, {lon_deg:g} is not a latitude and a longitude")
    if error_m is not None and not 0 <= error_m < math.inf:
        raise ValueError(f"{error_m:g} is not a radius")
    radius = "" if error_m is None else f" ±{radius_m(error_m)} m"
    degrees = ", ".join(f"{round(each, 5) + 0.0:.5f}" for each in (lat_deg, lon_deg))  # Adding 0 rids -0 of its sign.
    minutes = f"{_minutes(lat_deg, 'NS')} {_minutes(lon_deg, 'EW')}"
    return PositionTexts(*(text + radius for text in (degrees, minutes, *_grid(lat_deg, lon_deg))))


def radius_m(error_m: float) -> int:
    """It is rounded up, so that the circle still holds its object."""
    return math.ceil(error_m)


def _minutes(angle_deg: float, sides: str) -> str:
    degrees, thousandths = divmod(whole := round(abs(angle_deg) * 60_000), 60_000)
    return f"{degrees}°{thousandths / 1000:06.3f}'{sides[angle_deg < 0 and whole > 0]}"


def _grid(lat_deg: float, lon_deg: float) -> tuple[str, str]:
    """UTM and MGRS. Both name the square metre that holds the place, so their digits agree."""
    reference = _converter().toMGRS(lat_deg, lon_deg).strip()
    zone, square, east, north = reference[:-12], reference[-12:-10], reference[-10:-5], reference[-5:]
    mgrs = f"{zone} {square} {east} {north}"
    if not zone[0].isdigit():
        return NO_UTM, mgrs
    _, _, east_m, north_m = _converter().MGRSToUTM(reference)
    return f"{zone} {int(east_m):07d}E {int(north_m):07d}N", mgrs


@functools.cache
def _converter() -> Any:
    from mgrs import MGRS

    return MGRS()
