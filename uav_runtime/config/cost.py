"""The `[cost]` table. docs/flying/configuration.md gives the reasons for its defaults."""

from msgspec.structs import force_setattr

from uav_runtime.routing.cost import FIELD_WEIGHTS, Weight, Weights

_LEFT_OUT = -1.0  # No file can give this.


class CostConfig(Weights, frozen=True):
    time: Weight = _LEFT_OUT
    energy: Weight = _LEFT_OUT
    data: Weight = _LEFT_OUT

    def __post_init__(self) -> None:
        # `time` alone was written against release 0.1.0's price of a joule, and only their ratio means anything.
        time_alone = self.time != _LEFT_OUT and self.data == _LEFT_OUT
        if self.time == _LEFT_OUT:
            force_setattr(self, "time", FIELD_WEIGHTS.time)
        if self.energy == _LEFT_OUT:
            force_setattr(self, "energy", Weights().energy if time_alone else FIELD_WEIGHTS.energy)
        if self.data == _LEFT_OUT:  # It keeps its worth in seconds or joules, whatever their scale.
            force_setattr(self, "data", FIELD_WEIGHTS.data * max(self.time, self.energy) / FIELD_WEIGHTS.time)
        super().__post_init__()
