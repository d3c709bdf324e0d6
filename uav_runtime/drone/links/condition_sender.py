"""Keeps the edge told that this drone is there, and how it is."""

import asyncio
import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

from uav_runtime.drone.links.edge_connection import EdgeConnection
from uav_runtime.drone.links.uplink import Uplink
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.protocol import notes
from uav_runtime.protocol.condition import BEAT_S, Condition, ConditionTeller
from uav_runtime.protocol.radio_frames import Beat

LOOK_S = 0.5
ANSWERED_S = 3.0  # A working Wi-Fi link has been answered within this long, if only by a probe's answer.


class ConditionSender:
    def __init__(self, uplinks: Uplinks, condition: Callable[[float], Condition]) -> None:
        self._uplinks, self._condition = uplinks, condition
        self._tellers: WeakKeyDictionary[EdgeConnection, ConditionTeller] = WeakKeyDictionary()

    async def run(self) -> None:
        while True:
            now = time.monotonic()
            condition = self._condition(now)
            for uplink in self._uplinks:
                if uplink.connection and self._is_needed(uplink, now):
                    self._tell(uplink.connection, uplink.link.metered, condition, now)
            await asyncio.sleep(LOOK_S)

    def _is_needed(self, uplink: Uplink, now: float) -> bool:
        """A metered link is spared while the same edge answers on another."""
        if not (uplink.welcome and "condition" in uplink.welcome.topics):
            return False
        others = [each.link for each in self._uplinks if each is not uplink and each.link.edge is uplink.link.edge]
        return not (uplink.link.metered and any(link.connected and now - link.heard_at < ANSWERED_S for link in others))

    def _tell(self, connection: EdgeConnection, metered: bool, condition: Condition, now: float) -> None:
        teller = self._tellers.setdefault(connection, ConditionTeller(metered))
        if (note := teller.note(condition)) and connection.post("condition", notes.encode(note)):
            teller.told(condition)
        if now - connection.sent_at > BEAT_S - LOOK_S / 2:
            connection.send(Beat())
            connection.sent_at = now
