"""Which first looks to give up when no route can take them all: those that alone show the least ground."""

from collections.abc import Callable, Collection, Sequence

from uav_runtime.routing.backlog.lineup import IN_VIEW, Lineup
from uav_runtime.routing.picture import Picture

AloneM2 = Callable[[Picture, Collection[Picture]], float]  # see `FirstLooks.alone_m2`


def without_least(line: Sequence[Picture], deal: Callable[[Sequence[Picture]], Lineup], alone_m2: AloneM2) -> Lineup:
    """A lineup in which none spills. The others stay in the line, since a route may yet open for them."""
    kept, shed = list(line[:IN_VIEW]), list[Picture]()
    while (lineup := deal(kept)).spills and (spill := lineup.spills[0].picture):
        rivals = reversed(kept[: kept.index(spill) + 1])  # Of equals, the one that spills is given up.
        shed.append(min(rivals, key=lambda picture: alone_m2(picture, shed)))
        kept.remove(shed[-1])
    return lineup
