"""The link map's part of `status`."""

from collections.abc import Sequence
from math import inf

import msgspec
import numpy as np

from uav_runtime.routing.link import Link
from uav_runtime.routing.link_map.readings import EARLIER, FIRST_NEIGHBOUR
from uav_runtime.routing.link_map.whole import LinkMap
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_runtime.routing.senses import MBPS

AHEAD_S = 30.0


class RadioMapStatus(msgspec.Struct):
    places: int
    dead: int  # of the readings
    from_fleet: int
    from_earlier: int
    trust: float | None  # from 0 to 1: how much of what the readings say of dead places is believed
    ahead_mbps: float | None = None  # over the next 30 s
    dead_in_s: float | None = None  # 0: it is dead here
    back_in_s: float | None = None


class MapStatus(msgspec.Struct):
    radios: dict[str, RadioMapStatus]
    dropped: int  # neighbours' news that was malformed


def map_status(link_map: LinkMap, links: Sequence[Link], now: float) -> MapStatus:
    return MapStatus({ROUTE_NAMES[link.route]: _radio(link_map, link, now) for link in links}, link_map.dropped)


def _radio(link_map: LinkMap, link: Link, now: float) -> RadioMapStatus:
    radio = link_map.radios[link.route]
    table = radio.readings.table
    sources = radio.sources(np.arange(len(table)), now)
    status = RadioMapStatus(
        places=len(set(table["cell"].tolist())),
        dead=int((table["up"] < 0.5).sum()),
        from_fleet=int((sources >= FIRST_NEIGHBOUR).sum()),
        from_earlier=int((sources == EARLIER).sum()),
        trust=round(float(radio.up_trust.of[sources].mean()), 2) if len(table) else None,
    )
    if ahead := link.ahead:
        status.ahead_mbps = round(ahead.carries(now, now + AHEAD_S) / AHEAD_S / MBPS, 2)
        status.dead_in_s, status.back_in_s = (round(at - now) if at < inf else None for at in ahead.next_dead(now))
    return status
