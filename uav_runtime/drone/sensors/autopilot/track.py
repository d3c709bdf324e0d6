"""Where the vehicle has been lately."""

import math
from array import array
from bisect import bisect_right

from uav_runtime.common.result import Position
from uav_runtime.ground.geodesy import moved

# A reload closes the port for up to 2 s, which can cost a 1 Hz stream three messages. Across such a gap, a straight
# line misses a vehicle that turns at 3 m/s² by 6 m.
_LONGEST_GAP_S = 4.0  # no position is interpolated across a longer gap
_LONGEST_LEAD_S = 2.0  # a picture taken now is always somewhat newer than the newest position
_SPACING_S = 0.2  # of any three points in a row, the outer two are at least this far apart
_POINTS = 7200  # this holds at least 12 minutes, and 30 at the rate that we ask for
_WIDTH = 7  # a Position's six numbers, NaN for unknown, and whether the point continues the one before
_GPS_TIME = 5  # the index of the GPS time among those
_SURPLUS = 100  # old points are dropped this many at a time


class Track:
    """Positions on our monotonic clock, in flat arrays: as objects they would take five times the memory."""

    def __init__(self) -> None:
        self._times_s = array("d")
        self._rows = array("d")
        self._velocity_mps: tuple[float, float, float] | None = None  # north, east, down; None once interrupted

    def add(self, at_s: float, position: Position, velocity_mps: tuple[float, float, float]) -> None:
        times_s, rows = self._times_s, self._rows
        if times_s:
            at_s = max(at_s, times_s[-1])
        continues = self._velocity_mps is not None and at_s - times_s[-1] <= _LONGEST_GAP_S
        if continues and rows[-1] and at_s - times_s[-2] < _SPACING_S:
            del times_s[-1], rows[-_WIDTH:]
        elif len(times_s) >= _POINTS + _SURPLUS:
            del times_s[:_SURPLUS], rows[: _SURPLUS * _WIDTH]
        times_s.append(at_s)
        optional = (position.alt_msl_m, position.height_m, position.heading_deg, position.gps_time_s)
        rows.extend((position.lat_deg, position.lon_deg))
        rows.extend(math.nan if value is None else value for value in optional)
        rows.append(continues)
        self._velocity_mps = velocity_mps

    def interrupt(self) -> None:
        """Nothing is known between the last point and the next."""
        self._velocity_mps = None

    def forget_gps_time(self) -> None:
        self._rows[_GPS_TIME::_WIDTH] = array("d", [math.nan]) * len(self._times_s)

    def position_at(self, at_s: float) -> Position | None:
        after = bisect_right(self._times_s, at_s)
        if after == 0:
            return None
        since_s = at_s - self._times_s[after - 1]
        lat, lon, alt, height, heading, gps_time, _ = self._rows[(after - 1) * _WIDTH : after * _WIDTH]
        if after == len(self._times_s):
            if self._velocity_mps is None or not since_s <= _LONGEST_LEAD_S:
                return None
            north_mps, east_mps, down_mps = self._velocity_mps
            lat, lon = moved(lat, lon, north_mps * since_s, east_mps * since_s)
            alt, height, gps_time = alt - down_mps * since_s, height - down_mps * since_s, gps_time + since_s
        elif since_s:
            row = self._rows[after * _WIDTH : (after + 1) * _WIDTH]
            if not row[-1]:
                return None
            share = since_s / (self._times_s[after] - self._times_s[after - 1])
            lat += share * (row[0] - lat)
            lon = math.remainder(lon + share * math.remainder(row[1] - lon, 360), 360)
            alt += share * (row[2] - alt)
            height += share * (row[3] - height)
            heading = (heading + share * math.remainder(row[4] - heading, 360)) % 360
            gps_time += share * (row[5] - gps_time)
        return Position(lat, lon, *(None if math.isnan(each) else each for each in (alt, height, heading, gps_time)))
