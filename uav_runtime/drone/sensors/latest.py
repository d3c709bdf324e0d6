"""The latest reading of one sensor, with its age."""

import time
from typing import Generic, TypeVar

import msgspec

from uav_runtime.common.diagnosis import Diagnosis

T = TypeVar("T")


class SensorStatus(msgspec.Struct):
    fresh: bool
    age_s: float | None


class LatestReading(Generic[T]):
    """A driver writes here, from any thread; the daemon reads without ever waiting for the device."""

    def __init__(self, stale_after_s: float) -> None:
        self.stale_after_s = stale_after_s
        self.fault: Diagnosis | None = None
        self._latest: tuple[float, T] | None = None

    def publish(self, value: T) -> None:
        self._latest = (time.monotonic(), value)
        self.fault = None

    def fresh(self, now_s: float) -> T | None:
        """The reading, or None if there is none or it has gone stale."""
        latest = self._latest  # read once, since the driver's thread may replace it
        return latest[1] if latest and now_s - latest[0] <= self.stale_after_s else None

    def age_s(self, now_s: float) -> float | None:
        return max(0.0, now_s - self._latest[0]) if self._latest else None

    def status(self, now_s: float) -> SensorStatus:
        return SensorStatus(self.fresh(now_s) is not None, self.age_s(now_s))
