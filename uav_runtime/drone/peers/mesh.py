"""A drone's neighbours: reached directly over Wi-Fi, or through the edge when that is all there is."""

import asyncio
import contextlib
import ssl
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.drone.peers.connection import PeerConnection
from uav_runtime.drone.peers.neighbours import MAX_NEIGHBOURS, dial_order, to_dial
from uav_runtime.protocol import notes
from uav_runtime.routing.routes import WIFI
from uav_runtime.system import tls
from uav_runtime.system.address import is_loopback, split_address
from uav_runtime.system.storage import StateFile
from uav_runtime.transport.dial import Dialer
from uav_runtime.transport.listen import accept, listen

PEER_PORT = 7448
ROUND_S = 1.0
RETRY_STAND_IN_S = 30.0  # A drone that could not be reached is not used as a stand-in for this long.
OVERHEAD = 1.08  # headers and acknowledgements, per byte of a message
# Through the edge on LTE, in an hour: this share of the data that is left, and no more than this many bytes.
LTE_SHARE_PER_HOUR, LTE_BYTES_PER_HOUR = 0.002, 10e6


class Mesh:
    """Set `received`, which gets a sender's name, its message and the message's age; then `send` each interval."""

    def __init__(self, config: DroneConfig, name: str, uplinks: Uplinks) -> None:
        self.received: Callable[[str, bytes, float], None] = lambda sender, message, age_s: None
        self.bytes_moved = 0
        self.fault: Diagnosis | None = None
        self.twin_fault: Diagnosis | None = None
        self._config, self._name, self._uplinks = config, name, uplinks
        self.roster_file = StateFile(Path(config.state_dir) / "roster.json", notes.Roster)
        self._roster = self.roster_file.load() or notes.Roster()
        self._roster.relay = self._unsaved = False
        self._silent_s = max(3 * config.learning.interval_s, 3.0)
        self._connections: dict[str, PeerConnection] = {}
        self._dials: dict[str, asyncio.Task[None]] = {}  # by address
        self._names: dict[str, str] = {}  # by address, as found by dialling
        self._failed_at: dict[str, float] = {}
        self._relayed_at: dict[str, float] = {}
        self._lte_free_at = 0.0
        self._lte_gap_s = 0.0
        uplinks.subscribe("roster", self._read_roster)
        uplinks.subscribe("critics", self._read_relayed)

    @property
    def neighbours(self) -> list[str]:
        """Those connected now, and those lately heard through the edge."""
        recent = time.monotonic() - max(self._silent_s, 2 * self._lte_gap_s)
        direct = {name for name, connection in self._connections.items() if connection.proven}
        return sorted(direct | {name for name, at in self._relayed_at.items() if at > recent})

    def send(self, message: bytes) -> None:
        for connection in self._connections.values():
            connection.offer(message)
        uplink, now = self._uplinks.best(), time.monotonic()
        if not (uplink and uplink.connection and uplink.budget.allowance > 0):
            return
        if uplink.route == WIFI:
            others = self._roster.peers.keys() - {self._name}
            if self._roster.relay or (others and not self._connections):
                uplink.connection.post("critics", message)
        elif now >= self._lte_free_at and self._uplinks.busy() and not self._connections:
            per_hour = min(LTE_SHARE_PER_HOUR * uplink.budget.left, LTE_BYTES_PER_HOUR)
            self._lte_gap_s = 3600 * 2 * OVERHEAD * len(message) / per_hour  # ours goes up, and one comes down
            self._lte_free_at = now + self._lte_gap_s
            uplink.connection.post("critics", message)

    def moved(self, size: int) -> None:
        self.bytes_moved += size
        if wifi := self._uplinks.by_route.get(WIFI):
            wifi.budget.spend(int(size * OVERHEAD))

    def joined(self, connection: PeerConnection) -> None:
        name, known = connection.peer, self._connections.get(connection.peer)
        # When two dial each other at once, both keep the connection that the first in the alphabet dialled.
        crossed = known and known.dialled != connection.dialled and connection.dialled != (self._name < name)
        full = not known and len(self._connections) >= MAX_NEIGHBOURS
        if crossed or full or name == self._name or name in self._roster.revoked:
            connection.drop()
            return
        if known:
            known.drop()
        self._connections[name] = connection
        connection.offer(b"")

    def left(self, connection: PeerConnection) -> None:
        if self._connections.get(connection.peer) is connection:
            del self._connections[connection.peer]

    async def run(self) -> None:
        """Start this before the uplinks, which tell the edge our port."""
        async with asyncio.TaskGroup() as group:
            wifi = self._config.links.wifi
            if wifi and self._config.learning.enabled:
                group.create_task(self._listen(wifi.edge, wifi.interface))
            try:
                while True:
                    await asyncio.sleep(ROUND_S)
                    if self._unsaved or self.roster_file.failed:
                        self._unsaved = False
                        await asyncio.to_thread(self.roster_file.save, self._roster)
                    if wifi and self._config.learning.enabled:
                        self._tend(group, wifi.interface)
            finally:
                for connection in list(self._connections.values()):
                    connection.drop()

    async def _listen(self, edge: str, interface: str | None) -> None:
        given = self._config.learning.listen
        default = ("127.0.0.1", 0) if is_loopback(split_address(edge)[0]) else ("0.0.0.0", PEER_PORT)
        host, port = split_address(given) if given else default
        context = tls.context(self._config.credentials, server=True)
        while True:  # the interface may come later
            try:
                with listen(host, port, interface) as sock:
                    self.fault = None
                    self._uplinks.peer_port = sock.getsockname()[1]
                    await accept(sock, context, lambda: PeerConnection(self, dialled=False))
            except UserError as error:
                self.fault = Diagnosis(
                    "peers.listen", "warn", f"peers cannot dial in: {error}", "check learning.listen"
                )
                await asyncio.sleep(5 * ROUND_S)

    def _addresses(self) -> list[str]:
        """In the order in which to dial them."""
        roster, own = self._roster.peers, self._config.learning.listen or ""
        members = {
            self._names.get(address, address): address for address in self._config.learning.peers if address != own
        }
        members |= roster
        ring = [member for member in members if member not in self._roster.revoked]
        if not roster:  # names are not known yet, so the ring is of addresses
            return dial_order([members[member] for member in ring if member != self._name], own)
        return [members[member] for member in dial_order(ring, self._name)]

    def _tend(self, group: asyncio.TaskGroup, interface: str | None) -> None:
        now = time.monotonic()
        for connection in list(self._connections.values()):
            if connection.gone(self._silent_s, now) or connection.peer in self._roster.revoked:
                connection.drop()
            elif now - connection.heard_at > self._silent_s / 2:
                connection.offer(b"")
        self._names |= {address: name for name, address in self._roster.peers.items()}
        linked = {address for address, name in self._names.items() if name in self._connections}
        unreachable = {at for at, failed_at in self._failed_at.items() if now - failed_at < RETRY_STAND_IN_S} - linked
        wanted = to_dial(self._addresses(), unreachable) if self._uplinks.by_route[WIFI].budget.allowance > 0 else []
        for address, dial in list(self._dials.items()):
            if dial.done() or address not in wanted:
                self._dials.pop(address).cancel()
        for address in wanted:
            if address not in self._dials and address not in linked and len(self._connections) < MAX_NEIGHBOURS:
                self._dials[address] = group.create_task(self._dial(address, interface))

    async def _dial(self, address: str, interface: str | None) -> None:
        connection = PeerConnection(self, dialled=True)
        try:
            with contextlib.suppress(OSError, ValueError):
                dialer = Dialer(address, interface, self._client_tls, tls.DRONE_ROLE)
                with await dialer.open() as sock:
                    await dialer.connect(sock, connection)
                self._names[address] = connection.peer
                await connection.closed.wait()
            self._failed_at[address] = time.monotonic()
        finally:
            connection.drop()

    @cached_property
    def _client_tls(self) -> ssl.SSLContext:
        return tls.context(self._config.credentials, server=False)

    def _read_roster(self, body: memoryview) -> None:
        told, known = notes.decode(body, notes.Roster), self._roster
        fix = "give each aircraft a folder of its own with `uav-runtime add`"
        twin = Diagnosis("fleet.twin", "fail", "another aircraft is connected under this drone's name", fix)
        self.twin_fault = twin if told.twin else None
        # A restarted edge has not met everyone yet, and an LTE roster has no addresses.
        peers = {name: at for name, at in (known.peers | told.peers).items() if name not in told.revoked}
        revoked = sorted({*known.revoked, *told.revoked})
        self._unsaved |= (peers, revoked) != (known.peers, known.revoked)
        self._roster = notes.Roster(peers, revoked, told.relay if told.peers else known.relay)

    def _read_relayed(self, body: memoryview) -> None:
        relayed = notes.decode(body, notes.Relayed)
        if relayed.sender not in self._connections and relayed.sender not in self._roster.revoked:
            self._relayed_at[relayed.sender] = time.monotonic()
            self.received(relayed.sender, relayed.message, relayed.age_s)
