"""The autopilot's time of day, and whether it can be taken for GPS time."""

from datetime import UTC, datetime

# The computer's own clock may be years behind, so the limits are fixed. A receiver that miscounts the roll-over of
# the GPS week is 19.6 years out, which these catch until 2032. Recorded flights from 2013 on still replay.
_FIRST_YEAR, _LAST_YEAR = 2013, 2045
_EARLIEST_S, _LATEST_S = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (_FIRST_YEAR, _LAST_YEAR + 1))
_JUMP_S = 0.5  # recorded clocks jitter by under 0.2 s, and a leap second must count
_RECEIVER_S = 2.0  # the receiver's time reaches us late by its own delay and the link's
_FIRST_HOLD_S = 0.5  # so that a second reading must agree with the first
_HOLD_AFTER_JUMP_S = 10.0  # doubled by each further jump, so a clock that keeps jumping is never believed for long


class GpsClock:
    """Turns SYSTEM_TIME readings into Unix time, for one boot of the autopilot.

    An autopilot's clock may have been set by a computer or a ground station. The GPS overrides those, so after a jump
    the new time is believed, once it has stayed steady for a while.
    """

    def __init__(self) -> None:
        self.doubt: str | None = None  # why the time is not believed; None also while a first reading awaits a second
        self.uptime_s = 0.0  # of the latest reading
        self._boot_unix_s: float | None = None
        self._steady_from_s = 0.0  # the uptime from which the time is believed, if it does not jump again
        self._hold_s = 0.0

    def read(self, unix_s: float, uptime_s: float, receiver_unix_s: float | None) -> bool:
        """Take a reading made with a GPS fix. True if it casts doubt on the times that were given before."""
        boot_unix_s = unix_s - uptime_s
        jumped = self._boot_unix_s is not None and abs(boot_unix_s - self._boot_unix_s) > _JUMP_S
        if jumped:
            self._hold_s = max(_HOLD_AFTER_JUMP_S, 2 * self._hold_s)
        if jumped or self._boot_unix_s is None:
            self._steady_from_s = uptime_s + (self._hold_s or _FIRST_HOLD_S)
        self._boot_unix_s, self.uptime_s = boot_unix_s, uptime_s
        was_sound, self.doubt = self.doubt is None, None
        if not _EARLIEST_S <= unix_s < _LATEST_S:
            self.doubt = f"gives a date outside {_FIRST_YEAR} to {_LAST_YEAR}"
        elif receiver_unix_s is not None and abs(unix_s - receiver_unix_s) > _RECEIVER_S:
            self.doubt = f"is {abs(unix_s - receiver_unix_s):.0f} s from its GPS receiver's"
        elif self._hold_s and uptime_s < self._steady_from_s:
            self.doubt = "has jumped"
        return was_sound and self.doubt is not None

    def unix_s(self, uptime_s: float) -> float | None:
        if self._boot_unix_s is None or self.doubt or self.uptime_s < self._steady_from_s:
            return None
        return self._boot_unix_s + uptime_s
