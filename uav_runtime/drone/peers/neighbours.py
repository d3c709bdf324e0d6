"""Whom a drone dials, so that the fleet stays connected and each drone's traffic bounded."""

from collections.abc import Collection, Sequence

STRIDES = (1, 3, 9)  # places along the ring of members: the long strides spread an average quickly
MAX_NEIGHBOURS = 8


def dial_order(members: Sequence[str], own: str) -> list[str]:
    """Everyone else, the first choices first."""
    ring = sorted({*members, own})
    at = ring.index(own)
    after = ring[at + 1 :] + ring[:at]
    chosen = [after[stride - 1] for stride in STRIDES if stride <= len(after)]
    return chosen + [member for member in after if member not in chosen]


def to_dial(order: Sequence[str], unreachable: Collection[str]) -> list[str]:
    """The first choices always, so that a partition heals; and a stand-in for each one that cannot be reached."""
    first, rest = order[: len(STRIDES)], order[len(STRIDES) :]
    stand_ins = [member for member in rest if member not in unreachable]
    return [*first, *stand_ins[: sum(member in unreachable for member in first)]]
