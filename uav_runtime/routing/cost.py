"""What one task cost: the figure that routing keeps low, and by which policies are compared."""

from math import inf
from typing import Annotated

import msgspec

TINY = 1e-9  # added to a time or a cost that is divided by, or whose log is taken
MB = 1e6  # bytes
MISSED_DEADLINES = 2  # a miss counts as a result that came after this many deadlines
MAX_SCARCITY = 10.0  # the last tenth of a budget is no dearer still, since it is there to be used

Weight = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class Weights(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults are the papers', which scenarios and old logs rely on. A drone's are `FIELD_WEIGHTS`."""

    time: Weight = 0.5  # per second from submission to result
    energy: Weight = 0.5  # per joule spent on the drone
    data: Weight = 0.0  # per MB sent over LTE, while its budget is whole

    def __post_init__(self) -> None:
        if self.time + self.energy <= 0:
            raise ValueError("time and energy cannot both be 0")

    def of(self, latency_s: float, energy_j: float, charged_mb: float = 0.0) -> float:
        """`charged_mb` is LTE megabytes times their `scarcity`."""
        return self.time * latency_s + self.energy * energy_j + self.data * charged_mb

    def of_miss(self, deadline_s: float, energy_j: float, local_j: float, charged_mb: float = 0.0) -> float:
        """A miss also carries one local run's joules, so that giving up never pays."""
        return self.of(missed_latency_s(deadline_s), energy_j + local_j, charged_mb)


# A field team's: a joule is 5 ms of flight, and a megabyte is worth a wait of 2 s.
FIELD_WEIGHTS = Weights(time=0.5, energy=0.0025, data=1.0)


def scarcity(left_bytes: float, budget_bytes: float) -> float:
    """How many times its weight a megabyte costs: twice with half of the budget left, and four times with a quarter."""
    if budget_bytes == inf or left_bytes >= budget_bytes:
        return 1.0
    return budget_bytes / left_bytes if left_bytes * MAX_SCARCITY > budget_bytes else MAX_SCARCITY


def missed_latency_s(deadline_s: float) -> float:
    return MISSED_DEADLINES * deadline_s
