"""Drives in-flight learning with the real clock, the mesh and the disk, and changes the model on command."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError
from uav_runtime.common.model_pieces import ArrivingModel, ModelPiece
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.peers.mesh import Mesh
from uav_runtime.drone.policy.active import ActivePolicy
from uav_runtime.drone.policy.installed import InstalledActor, learning_file
from uav_runtime.drone.policy.mapper import Mapper
from uav_runtime.learning.agent import Agent
from uav_runtime.learning.messages import map_in, with_map
from uav_runtime.learning.saved import Saved
from uav_runtime.learning.status import LearningStatus
from uav_runtime.routing.task import Task
from uav_runtime.system.policy_models import MAX_MODEL_BYTES

log = logging.getLogger(__name__)

FIRST_SAVE_AFTER_S = 20.0  # flights end with a pulled battery, so do not wait for a clean stop
SAVE_EVERY_S = 120.0  # spares the SD card


class FlightLearner:
    def __init__(
        self, config: DroneConfig, active_policy: ActivePolicy, mesh: Mesh, mapper: Mapper, under_way: Iterable[int]
    ) -> None:
        self._mapper = mapper
        self._config, self._active_policy, self._mesh, self._under_way = config, active_policy, mesh, under_way
        self._file = learning_file(config.state_dir)
        self._state = self._file.load() or Saved()
        self._written = msgspec.structs.replace(self._state)
        self._disk = asyncio.Lock()
        self._arriving = ArrivingModel(MAX_MODEL_BYTES)
        self._agent: Agent | None = None
        installed_while_reloading = active_policy.path != active_policy.models.paths()[0]
        if installed_while_reloading and not active_policy.fault:
            active_policy.load()
        self._begin()
        mesh.received = self._received

    def finished(self, task: Task) -> None:
        if self._agent and not self._state.frozen:
            self._agent.finished(task)

    def commands(self) -> dict[str, Callable[[str], Any]]:
        return {
            "model": lambda _: self._describe(),
            "model.install": self._install,
            "model.rollback": lambda _: self._change(self._active_policy.models.roll_back),
            "learning": self._obey,
            "learned": lambda _: self._agent.learned() if self._agent else None,
        }

    async def follow(self, content: bytes | None) -> None:
        """Fly the edge's actor or, if it has withdrawn that, the drone's own."""
        await self._change(lambda: self._active_policy.models.follow(content))

    def status(self) -> LearningStatus:
        agent, actor = self._agent, self._active_policy.actor
        if agent:
            status = agent.status()
            status.state = "frozen" if self._state.frozen else status.state
        else:
            status = LearningStatus(state="no critics" if actor and not actor.critics else "off")
        status.peers, status.peer_bytes = len(self._mesh.neighbours), self._mesh.bytes_moved
        status.map = self._mapper.status()
        return status

    def faults(self) -> list[Diagnosis | None]:
        return [self._file.fault, self._mapper.file.fault, self._mesh.roster_file.fault]

    async def run(self) -> None:
        save_at = time.monotonic() + FIRST_SAVE_AFTER_S
        while True:
            await asyncio.sleep(self._config.learning.interval_s)
            if not self._state.frozen:
                self._round()
            failed = self._file.failed or self._mapper.file.failed
            if (time.monotonic() >= save_at or failed) and await self.save():
                save_at = time.monotonic() + SAVE_EVERY_S

    def _round(self) -> None:
        critics, news = None, self._mapper.news()
        if self._agent:
            self._active_policy.before_change(self._under_way)
            critics = self._agent.interval(len(self._mesh.neighbours))
        if critics or news:
            self._mesh.send(with_map(critics, news))

    def _begin(self) -> None:
        acting, self._agent = self._active_policy.acting, None
        wanted = self._config.learning.enabled and self._active_policy.policy == "actor"
        if wanted:
            self._mapper.switch_on()
        if wanted and acting and acting.installed.critics:
            self._agent = Agent(acting, self._config.cost, self._state.recall(acting.installed))

    def _received(self, sender: str, message: bytes, age_s: float) -> None:
        if not self._state.frozen:
            self._mapper.hear(sender, map_in(message), age_s)
            if self._agent:
                self._agent.inbox.put(sender, message, age_s)

    async def save(self) -> bool:
        """False if there was nothing new."""
        async with self._disk:
            mapped = await self._mapper.save()
            if self._agent:
                self._state.keep(self._agent.learned())
            if self._state == self._written and not self._file.failed:
                return mapped
            self._written = msgspec.structs.replace(self._state)
            await asyncio.to_thread(self._file.save, self._written)
            return True

    async def _obey(self, order: str) -> dict[str, Any]:
        self._state.obey(order)
        log.info("learning: %s", order)
        if order == "reset":
            self._active_policy.before_change(self._under_way)
            self._begin()
            async with self._disk:
                await self._mapper.reset()
        elif self._agent:
            self._agent.pause()
        await self.save()
        for file in (self._file, self._mapper.file):
            if file.failed and file.fault:
                raise UserError(f"done, but only until the daemon restarts: {file.fault.message}")
        return self._describe()

    async def _install(self, argument: str) -> dict[str, Any] | None:
        try:
            piece = msgspec.json.decode(argument, type=ModelPiece)
        except msgspec.DecodeError as error:
            raise UserError(f"that is not a piece of a model: {error}") from error
        if (content := self._arriving.add(piece)) is None:
            return None
        return await self._change(lambda: self._active_policy.models.install(piece.name, content))

    async def _change(self, fetch: Callable[[], InstalledActor]) -> dict[str, Any]:
        """The old model goes on deciding while the new one is loaded and stored."""
        async with self._disk:
            model = await asyncio.to_thread(fetch)
            if self._agent:
                self._state.keep(self._agent.learned())
            self._active_policy.before_change(self._under_way)
            self._active_policy.fly(model)
            self._begin()
        log.info("flying the model %s", model.actor.hash)
        return self._describe()

    def _describe(self) -> dict[str, Any]:
        active_policy, status = self._active_policy, self.status()
        model = InstalledActor(active_policy.path, active_policy.actor).describe() if active_policy.actor else {}
        problem = active_policy.fault.message if active_policy.fault else None
        return model | {"problem": problem, "learning": status.state, "updates": status.updates}
