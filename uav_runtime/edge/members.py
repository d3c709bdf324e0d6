"""Who is in the fleet: the roster, revocations, and the critics of drones that cannot reach each other."""

import functools
import logging
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.edge.drones import DroneStream
from uav_runtime.protocol import notes
from uav_runtime.system.name_lists import REVOKED_FILE, read_names

log = logging.getLogger(__name__)

GO_BETWEENS = 2  # drones on Wi-Fi that trade critics with those that have only LTE
CRITICS_IN_RETURN = {"wifi": 3, "lte": 1}  # for each message that a drone sends; LTE is metered
KEEP_CRITICS_S = 120.0
ROSTER_EVERY_S = 2.0
LOG_EVERY_S = 60.0


class Members:
    def __init__(self, credentials: str) -> None:
        self._revoked_file = Path(credentials) / REVOKED_FILE
        self._revoked = read_names(self._revoked_file)
        self._peers: dict[str, str] = {}  # every drone's last Wi-Fi address: one out of our range may be in another's
        self._told: dict[DroneStream, bytes] = {}
        self._told_at = self._logged_at = -LOG_EVERY_S
        self._critics: dict[str, tuple[float, bytes]] = {}  # each drone's last message, and when it came
        self._given: dict[str, dict[str, float]] = {}  # by receiver and sender: when the last one passed on had come

    def refuses(self, name: str) -> bool:
        if name in self._revoked:
            self._warn(f"refused {name}, which has been revoked")
        return name in self._revoked

    def keep_up(self, connections: Iterable[DroneStream], twins: Collection[str], now: float) -> None:
        """Follow the revocation file, and tell each drone of changes."""
        known = len(self._revoked)
        try:
            self._revoked |= read_names(self._revoked_file)
        except UserError as error:
            self._warn(str(error))
        greeted = []
        for connection in connections:
            if self.refuses(connection.peer):
                connection.drop()
            elif connection.link:
                greeted.append(connection)
        news = len(self._revoked) > known or any(connection not in self._told for connection in greeted)
        if news or now - self._told_at >= ROSTER_EVERY_S:
            self._told_at = now
            self._tell(greeted, twins)

    def _tell(self, connections: list[DroneStream], twins: Collection[str]) -> None:
        on_wifi = {each.peer: each.peer_address for each in connections if each.peer_address}
        self._peers = {name: at for name, at in sorted((self._peers | on_wifi).items()) if name not in self._revoked}
        recent = time.monotonic() - KEEP_CRITICS_S
        self._critics = {name: (at, message) for name, (at, message) in self._critics.items() if at > recent}
        cut_off = any(name not in on_wifi for name in self._critics)
        go_betweens = sorted(on_wifi)[:GO_BETWEENS] if cut_off else []
        revoked = sorted(self._revoked)

        @functools.cache
        def roster_for(wifi: bool, relay: bool, twin: bool) -> bytes:  # Addresses are of no use without Wi-Fi.
            return notes.encode(notes.Roster(self._peers if wifi else {}, revoked, wifi and relay, twin))

        told = {
            each: roster_for(each.link == "wifi", each.peer in go_betweens, each.peer in twins) for each in connections
        }
        for connection, roster in told.items():
            if self._told.get(connection) != roster:
                connection.post("roster", roster)
        self._told = told

    def trade_critics(self, connection: DroneStream, message: bytes) -> None:
        """A drone gets critics only in return for its own, so it alone decides what this costs it."""
        now, name = time.monotonic(), connection.peer
        self._critics[name] = (now, message)
        given = self._given.setdefault(name, {})
        fresh = [other for other, (at, _) in self._critics.items() if other != name and at > given.get(other, 0.0)]
        fresh = [other for other in fresh if other not in self._revoked]
        for other in sorted(fresh, key=lambda other: given.get(other, 0.0))[: CRITICS_IN_RETURN[connection.link]]:
            given[other], theirs = self._critics[other]
            connection.post("critics", notes.encode(notes.Relayed(other, now - given[other], theirs)))

    def _warn(self, message: str) -> None:
        if time.monotonic() - self._logged_at > LOG_EVERY_S:
            self._logged_at = time.monotonic()
            log.warning("%s", message)
