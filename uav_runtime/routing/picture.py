"""One picture of the backlog. Thousands may wait, so it is small, and its payload stays on the card."""

from math import inf
from typing import Any

import msgspec

from uav_runtime.routing.runtimes import RunTimes


class Picture(msgspec.Struct, eq=False):
    number: int  # in the order of adding
    workload: str
    size: int  # bytes
    times: RunTimes
    context: Any = None  # the driver's own
    place: complex | None = None  # the middle of its footprint, east and north
    reach_m: float = 0.0  # from there to a corner

    first_look: bool = False  # It is wanted for ground that no other picture stands for.
    due_at: float = -inf  # of the first look. One of unknown time is late already.
    new_m2: float = 0.0
    near_find: bool = False
    looked: bool = False  # Its light copy has been examined.
    whole_only: bool = False  # Its light copy failed.
    done: bool = False  # It has its final answer, or was removed.

    setbacks: int = 0  # tries that ran out of time, were refused or could not be loaded
    crashes: int = 0
    ticket: int = 0  # tells its present place in a queue from those that it has left
