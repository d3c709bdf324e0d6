"""Passes on the operator's order to examine the drones' pictures again, to each drone as it comes within reach."""

import asyncio
import secrets
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.edge.drones import DroneStream
from uav_runtime.edge.part import Command, EdgePart, Reader
from uav_runtime.protocol import notes
from uav_runtime.protocol.again import Obeyed, Order, Orders
from uav_runtime.protocol.radio_frames import Topic
from uav_runtime.system.storage import StateFile

LIFE_S = 7 * 86_400  # A drone that has been off for longer is no part of that search.
NOTED_EVERY_S = 3600
REPEAT_S = {"wifi": 3.0, "lte": 60.0}  # Over LTE that comes to 40 kB an hour, and only while a drone waits.


class _Asked(msgspec.Struct, forbid_unknown_fields=True):
    workload: str | None = None  # None: all


class _Order(msgspec.Struct):
    id: int
    asked_at_s: float
    pictures: dict[str, int] = {}  # by each drone that has obeyed


class _Saved(msgspec.Struct):
    orders: dict[str, _Order] = {}  # the latest, by workload
    seen_s: dict[str, float] = {}  # when each drone was last connected, roughly


class AgainOrders(EdgePart):
    def __init__(self, state_dir: Path, fingerprints: Mapping[str, str]) -> None:
        self._fingerprints = fingerprints
        self._file = StateFile(state_dir / "again.json", _Saved)
        self._state = self._file.load() or _Saved()
        self._waiting: dict[str, str | None] = {}  # what each drone last said
        self._sent_at = WeakKeyDictionary[DroneStream, float]()
        self._saving = asyncio.Lock()
        self._saves: set[asyncio.Task[None]] = set()

    def readers(self) -> Mapping[Topic, Reader]:
        return {"again": self._read}

    def commands(self) -> Mapping[str, Command]:
        return {"examine_again": self._order, "examine_again_status": lambda _: self._status()}

    def keep_up(self, connections: Sequence[DroneStream], now: float) -> None:
        for connection in connections:
            if abs(time.time() - self._state.seen_s.get(connection.peer, 0.0)) > NOTED_EVERY_S:
                self._state.seen_s[connection.peer] = time.time()
                self._save_soon()
            if not (owed := self._owed(connection.peer)):
                continue
            if "again" not in connection.topics:
                self._waiting[connection.peer] = f"it runs release {connection.release}: upgrade it"
            elif connection not in self._sent_at or now - self._sent_at[connection] > REPEAT_S[connection.link]:
                self._sent_at[connection] = now
                connection.post("again", notes.encode(Orders(owed)))

    def _live(self) -> dict[str, _Order]:
        since_s = time.time() - LIFE_S
        return {name: each for name, each in self._state.orders.items() if each.asked_at_s > since_s}

    def _owed(self, drone: str) -> list[Order]:
        return [
            Order(order.id, name, self._fingerprints[name])
            for name, order in self._live().items()
            if drone not in order.pictures and name in self._fingerprints
        ]

    async def _order(self, arguments: dict[str, Any]) -> dict[str, Any]:
        workload, asked_at_s = msgspec.convert(arguments, _Asked).workload, time.time()
        if workload is not None and workload not in self._fingerprints:
            raise UserError(f"the edge has no workload {workload!r}: it has {', '.join(self._fingerprints)}")
        before, names = self._state.orders, [workload] if workload else self._fingerprints
        self._state.orders = before | {name: _Order(secrets.randbits(62), asked_at_s) for name in names}
        self._sent_at.clear()
        self._waiting.clear()
        await self._save()
        if self._file.failed and self._file.fault:
            self._state.orders = before
            raise UserError(self._file.fault.message)
        return self._status()

    def _status(self) -> dict[str, Any]:
        """The counts are of the latest order alone."""
        live = self._live()
        asked_at_s = max((order.asked_at_s for order in live.values()), default=None)
        latest = {name: order for name, order in live.items() if order.asked_at_s == asked_at_s}
        seen = (name for name, at_s in self._state.seen_s.items() if asked_at_s and at_s > asked_at_s - LIFE_S)
        drones = []
        for name in sorted(seen):
            waits, pictures = bool(self._owed(name)), sum(order.pictures.get(name, 0) for order in latest.values())
            reason = self._waiting.get(name) or "it has not answered yet" if waits else None
            state = "waiting" if waits else "taken"
            drones.append({"name": name, "state": state, "pictures": pictures, "reason": reason})
        workload = next(iter(latest)) if len(latest) == 1 else None
        return {"asked_at_s": asked_at_s, "workload": workload, "drones": drones}

    def _read(self, connection: DroneStream, body: bytes) -> None:
        obeyed = notes.decode(body, Obeyed)
        self._waiting[connection.peer] = obeyed.waiting
        for order in self._state.orders.values():
            if order.id in obeyed.pictures:
                order.pictures[connection.peer] = obeyed.pictures[order.id]
        if obeyed.pictures:  # If this is lost the order is sent again, which does no harm.
            self._save_soon()

    def _save_soon(self) -> None:
        self._saves.add(save := asyncio.create_task(self._save()))
        save.add_done_callback(self._saves.discard)

    async def _save(self) -> None:
        async with self._saving:
            await asyncio.to_thread(self._file.save, self._state)
