"""The `learning` part of `status`."""

from typing import Literal

import msgspec

from uav_runtime.routing.link_map.status import MapStatus


class LearningStatus(msgspec.Struct):
    updates: int = 0  # intervals in which tasks taught something, since the model was installed or learning was reset
    peers: int = 0
    state: Literal["learning", "guarded", "frozen", "off", "no critics"] = "off"
    rounds: int = 0  # intervals in this run
    adapted: bool = False  # whether other weights than the installed ones are flying
    mean_cost: float | None = None  # -µ: the fleet's cost of a task, in local runs
    drift: float | None = None  # the critics' distance from the installed ones
    disagreement: float | None = None  # their distance from the furthest neighbour's, when last heard
    guard_trips: int = 0
    dropped: dict[str, int] = {}  # messages, by cause
    peer_bytes: int = 0  # both ways, over direct connections
    map: MapStatus | None = None  # of the links

    def summary(self) -> list[str]:
        return [
            *[self.state] * (self.state != "learning"),
            f"{self.updates} updates",
            f"{self.peers} peers",
            *["adapted weights"] * self.adapted,
            *(f"{count} {why.replace('_', ' ')} messages dropped" for why, count in self.dropped.items() if count),
        ]
