"""The notes of topic "again", by which the operator has the pictures on the drones' cards examined again."""

import msgspec

from uav_runtime.protocol.notes import Count
from uav_runtime.protocol.transfer import Reason


class Order(msgspec.Struct, array_like=True):
    id: Count  # A drone obeys it once, however often it is sent.
    workload: str
    fingerprint: str  # The drone waits until it has this one.


class Orders(msgspec.Struct, array_like=True):
    """From the edge: those that this drone has not yet obeyed."""

    orders: list[Order]


class Obeyed(msgspec.Struct, array_like=True):
    """From a drone, once that is on its card."""

    pictures: dict[Count, Count]  # how many joined the backlog, by the order's id
    waiting: Reason | None = None  # why any other order is not obeyed yet
