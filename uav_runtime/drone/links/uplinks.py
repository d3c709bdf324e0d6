"""The drone's uplinks together: they carry out the router's commands for the radios, and carry other parts' notes."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Literal, get_args

from uav_runtime.common.diagnosis import Diagnosis, compare_workloads
from uav_runtime.common.release import RELEASE
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.engine import Engine
from uav_runtime.drone.links.budget import Budget, budget_fault, usage_file
from uav_runtime.drone.links.uplink import Uplink
from uav_runtime.protocol.radio_frames import PROTOCOL, Hello, Topic
from uav_runtime.routing.task import Announce, Answer, Probe, PutBack, Redial, Upload, Withdraw
from uav_runtime.system import tls

SAVE_COUNTS_EVERY_S = 1.0


class Uplinks:
    def __init__(
        self, config: DroneConfig, engine: Engine, fingerprints: dict[str, str], before: "Uplinks | None"
    ) -> None:
        """`before` is what a reload replaces. Its counts go on, since a full card may not have taken them."""
        self.run_id = secrets.randbits(62)
        self.peer_port: int | None = None  # where other drones may dial this one; the edge is told
        self.busy = engine.busy
        self.by_route: dict[int, Uplink] = {}
        self._fingerprints = fingerprints
        self._readers: dict[Topic, Callable[[memoryview], None]] = {}
        self._usage_files = {route: usage_file(config.state_dir, route) for route in config.links.by_route()}
        for route, link in config.links.by_route().items():
            old = before.by_route.get(route) if before else None
            budget = Budget(link, old.budget.usage if old else self._usage_files[route].load())
            context, radio = tls.context(config.credentials, server=False), config.links.shared_radios().get(route)
            self.by_route[route] = Uplink(engine, route, link, context, budget, radio, self._hello, self._readers)
            engine.when_busy.append(self.by_route[route].hurry)
        for kind in (Upload, Withdraw, Announce, Probe):
            engine.on(kind, self._obey)
        engine.on(Redial, lambda command: self.by_route[command.route].hang_up())
        engine.on(Answer, self._answered)
        engine.on(PutBack, self._answered)
        engine.after_flush.append(self._pump)

    def __iter__(self) -> Iterator[Uplink]:
        return iter(self.by_route.values())

    def __len__(self) -> int:
        return len(self.by_route)

    def best(self) -> Uplink | None:
        """For notes: Wi-Fi if it is up, else LTE."""
        return next((uplink for uplink in self if uplink.link.up and uplink.connection), None)

    def subscribe(self, topic: Topic, read: Callable[[memoryview], None]) -> None:
        """`read` gets the body of each of the edge's notes on that topic."""
        self._readers[topic] = read

    def interface_changed(self, name: str, usable: bool) -> None:
        for uplink in self:
            if uplink.config.interface == name:
                uplink.interface_changed(usable)

    def compare_workloads(self) -> tuple[dict[str, str], list[Diagnosis]]:
        """With the edge's. Each link may have an edge of its own, and then the worst of them counts."""
        reached = [uplink for uplink in self if uplink.connection] or list(self)
        compared = [compare_workloads(self._fingerprints, each.welcome.workloads) for each in reached if each.welcome]
        return max(compared, key=lambda each: len(each[1]), default=({}, []))

    def faults(self) -> list[Diagnosis | None]:
        return [
            *(budget_fault(uplink.name, uplink.budget) for uplink in self),
            *(uplink.fault for uplink in self if uplink.budget.left),
            *self.compare_workloads()[1],
            *(file.fault for file in self._usage_files.values()),
        ]

    async def keep_counts(self) -> None:
        """Save the data used as it grows, until cancelled."""
        while True:
            await asyncio.sleep(SAVE_COUNTS_EVERY_S)
            for route, file in self._usage_files.items():
                if usage := self.by_route[route].budget.to_save(again=file.failed):
                    await asyncio.to_thread(file.save, usage)

    async def close(self) -> None:
        """At a clean stop, the exact counts are saved."""
        for uplink in self:
            if uplink.config.budget_mb is not None:
                await asyncio.to_thread(self._usage_files[uplink.route].save, uplink.budget.usage)

    def _hello(self, link: Literal["wifi", "lte"]) -> Hello:
        topics = tuple(each for each in get_args(Topic) if each != "offer" or each in self._readers)  # if it follows
        return Hello(PROTOCOL, self.run_id, link, self._fingerprints, self.peer_port, topics, RELEASE)

    def _obey(self, command: Upload | Withdraw | Announce | Probe) -> None:
        if (connection := self.by_route[command.route].connection) and connection.sender:
            connection.sender.obey(command, time.monotonic())

    def _answered(self, command: Answer | PutBack) -> None:
        for uplink in self.by_route.values():
            if uplink.connection and uplink.connection.sender:
                uplink.connection.sender.answered(command.task)

    def _pump(self, now: float) -> None:
        for uplink in self.by_route.values():
            if uplink.connection:
                uplink.connection.pump(now)
