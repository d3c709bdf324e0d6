"""Tells what a camera's clock really says, from when its pictures arrive. Pure.

A picture's *lag* is its arrival on our monotonic clock, less the time that the camera wrote in it. That is the
clock's offset plus the delay of the transfer. So the least lag is the offset, if some picture came without delay.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# A camera's clock counts as right if a picture arrives between these times after it says that it was taken.
EARLIEST_S = -1.0  # EXIF is in whole seconds.
LATEST_S = 4.0  # A still takes up to this long to come over USB.
STEADY_S = 1.5  # Lags that differ by less are the same.
# Steady lags over this long are a camera taking pictures. Old pictures being copied in do not keep its pace.
STEADY_OVER_S = 10.0
STEADY_OVER_AT_LEAST_S = 3.0  # enough when no more pictures are coming
STEADY_PICTURES = 3
# The clock may be set between flights, so the evidence is the pictures taken about then, or brought in the same batch.
TAKEN_NEAR_S, ARRIVED_NEAR_S = 90.0, 10.0
TIME_ZONE_STEP_S = 900.0


class Arrival(NamedTuple):
    camera_s: float
    lag_s: float

    @property
    def arrived_at(self) -> float:
        return self.camera_s + self.lag_s

    def bears_on(self, other: "Arrival") -> bool:
        taken_apart_s, arrived_apart_s = abs(self.camera_s - other.camera_s), abs(self.arrived_at - other.arrived_at)
        return taken_apart_s <= TAKEN_NEAR_S or arrived_apart_s <= ARRIVED_NEAR_S


class ClockOffset(NamedTuple):
    """What is known of the clock. Add `offset_s` to its time for that moment on our monotonic clock."""

    offset_s: float
    slow_s: float  # how far it is behind the true time; 0 if it is right


def clock_offset(
    picture: Arrival, arrivals: Iterable[Arrival], right_offsets_s: Sequence[float], last_chance: bool
) -> ClockOffset | None:
    """The offset when `picture` was taken, from the same camera's `arrivals`. None if it cannot be told so far.

    `right_offsets_s` are the offsets of the clocks that the camera may have been set by, the best one first.
    """
    near = [picture, *(each for each in arrivals if each.bears_on(picture))]
    least_s = min(each.lag_s for each in near)
    if picture.lag_s - least_s > 2 * LATEST_S and _may_have_been_set_back(picture, near, last_chance):
        return None
    if agreeing := [offset_s for offset_s in right_offsets_s if EARLIEST_S <= least_s - offset_s <= LATEST_S]:
        return ClockOffset(min(agreeing, key=lambda offset_s: abs(least_s - offset_s)), 0.0)
    if not _steady(set(near), least_s, STEADY_OVER_AT_LEAST_S if last_chance else STEADY_OVER_S):
        return None
    for offset_s in right_offsets_s:  # A clock that is right but for its time zone is better than the estimate.
        zone_s = round((least_s - offset_s) / TIME_ZONE_STEP_S) * TIME_ZONE_STEP_S
        if abs(zone_s) <= 86_400 and EARLIEST_S <= least_s - offset_s - zone_s <= LATEST_S:
            return ClockOffset(offset_s + zone_s, 0.0)
    return ClockOffset(least_s, least_s - right_offsets_s[0])


def _steady(arrivals: set[Arrival], least_s: float, over_s: float) -> bool:
    """Whether most pictures come with the least lag, as they do straight from a camera."""
    prompt = [each.camera_s for each in arrivals if each.lag_s - least_s <= STEADY_S]
    return len(prompt) >= max(STEADY_PICTURES, len(arrivals) / 2) and max(prompt) - min(prompt) >= over_s


def _may_have_been_set_back(late: Arrival, near: list[Arrival], last_chance: bool) -> bool:
    """A late picture was held up if those after it catch up. If they are just as late, the clock may have changed."""
    came_later = [each for each in near if each.arrived_at > late.arrived_at - STEADY_S]
    if any(each.lag_s < late.lag_s - STEADY_S for each in came_later):
        return False
    as_late = {each for each in near if abs(each.lag_s - late.lag_s) <= STEADY_S}
    return not last_chance or len(as_late) >= STEADY_PICTURES
