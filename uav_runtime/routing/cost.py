"""What one task cost: the figure that routing keeps low, and by which policies are compared."""

from typing import Annotated

import msgspec

TINY = 1e-9  # added to a time or a cost that is divided by, or whose log is taken
MISSED_DEADLINES = 2  # a miss counts as a result that came after this many deadlines

Weight = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class Weights(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[cost]` table."""

    time: Weight = 0.5  # per second from submission to result
    energy: Weight = 0.5  # per joule spent on the drone

    def __post_init__(self) -> None:
        if self.time + self.energy <= 0:
            raise ValueError("time and energy cannot both be 0")

    def of(self, latency_s: float, energy_j: float) -> float:
        return self.time * latency_s + self.energy * energy_j

    def of_miss(self, deadline_s: float, energy_j: float, local_j: float) -> float:
        """A miss also carries one local run's joules, so that giving up never pays."""
        return self.of(missed_latency_s(deadline_s), energy_j + local_j)


def missed_latency_s(deadline_s: float) -> float:
    return MISSED_DEADLINES * deadline_s
