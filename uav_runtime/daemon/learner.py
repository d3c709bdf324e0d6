"""Drives in-flight learning with the real clock, the mesh and the disk, and changes the model on command."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from uav_runtime.config import DroneConfig
from uav_runtime.daemon.pilot import Pilot
from uav_runtime.errors import UserError
from uav_runtime.health import Finding
from uav_runtime.learning.agent import Agent
from uav_runtime.learning.models import Model, Piece
from uav_runtime.learning.saved import Saved, learning_file
from uav_runtime.learning.status import LearningStatus
from uav_runtime.peers.mesh import Mesh
from uav_runtime.routing.session import MAX_MODEL_BYTES
from uav_runtime.routing.task import Task

if TYPE_CHECKING:
    from uav_runtime.daemon.task_socket import Commands

log = logging.getLogger(__name__)

FIRST_SAVE_AFTER_S = 20.0  # flights end with a pulled battery, so do not wait for a clean stop
SAVE_EVERY_S = 120.0  # spares the SD card


class Learner:
    def __init__(self, config: DroneConfig, pilot: Pilot, mesh: Mesh) -> None:
        self._config, self._pilot, self._mesh, self._router = config, pilot, mesh, mesh.engine.router
        self._file = learning_file(config.state_dir)
        self._state = self._file.load() or Saved()
        self._written = msgspec.structs.replace(self._state)
        self._disk = asyncio.Lock()
        self._arriving = bytearray()  # a model
        self._agent: Agent | None = None
        if not pilot.fault and pilot.path != pilot.models.paths()[0]:  # one was installed while we were reloading
            pilot.load()
        self._begin()
        mesh.received = self._received

    def finished(self, task: Task) -> None:
        if self._agent and not self._state.frozen:
            self._agent.finished(task)

    def commands(self) -> "Commands":
        return {
            "model": lambda _: self._describe(),
            "model.install": self._install,
            "model.rollback": lambda _: self._change(self._pilot.models.roll_back),
            "learning": self._obey,
            "learned": lambda _: self._agent.learned() if self._agent else None,
        }

    def status(self) -> LearningStatus:
        agent, actor = self._agent, self._pilot.actor
        if agent:
            status = agent.status()
            status.state = "frozen" if self._state.frozen else status.state
        else:
            status = LearningStatus(state="no critics" if actor and not actor.critics else "off")
        status.peers, status.peer_bytes = len(self._mesh.neighbours), self._mesh.bytes_moved
        return status

    def faults(self) -> list[Finding | None]:
        return [self._file.fault, self._mesh.roster_file.fault]

    async def run(self) -> None:
        save_at = time.monotonic() + FIRST_SAVE_AFTER_S
        while True:
            await asyncio.sleep(self._config.learning.interval_s)
            if self._agent and not self._state.frozen:
                self._pilot.before_change(self._router.tasks)
                self._mesh.send(self._agent.interval(len(self._mesh.neighbours)))
            if (time.monotonic() >= save_at or self._file.failed) and await self._save():
                save_at = time.monotonic() + SAVE_EVERY_S

    async def close(self) -> None:
        await self._save()

    def _begin(self) -> None:
        acting, self._agent = self._pilot.acting, None
        if acting and acting.installed.critics and self._config.learning.enabled and self._pilot.policy == "actor":
            self._agent = Agent(acting, self._config.cost, self._state.learned)

    def _received(self, sender: str, message: bytes, age_s: float) -> None:
        if self._agent and not self._state.frozen:
            self._agent.inbox.put(sender, message, age_s)

    async def _save(self) -> bool:
        async with self._disk:
            if self._agent:
                self._state.learned = self._agent.learned()
            if self._state == self._written and not self._file.failed:
                return False
            self._written = msgspec.structs.replace(self._state)
            await asyncio.to_thread(self._file.save, self._written)
            return True

    async def _obey(self, order: str) -> dict[str, Any]:
        self._state.obey(order)
        log.info("learning: %s", order)
        if order == "reset":
            self._pilot.before_change(self._router.tasks)
            self._begin()
        elif self._agent:
            self._agent.pause()
        await self._save()
        if self._file.failed and self._file.fault:
            raise UserError(f"done, but only until the daemon restarts: {self._file.fault.message}")
        return self._describe()

    async def _install(self, argument: str) -> dict[str, Any] | None:
        try:
            piece = msgspec.json.decode(argument, type=Piece)
        except msgspec.DecodeError as error:
            raise UserError(f"that is not a piece of a model: {error}") from error
        if piece.offset == 0:
            self._arriving.clear()
        if piece.offset != len(self._arriving) or piece.offset + len(piece.content) > MAX_MODEL_BYTES:
            raise UserError("the model is too large, or another is being installed")
        self._arriving += piece.content
        if not piece.last:
            return None
        content, self._arriving = bytes(self._arriving), bytearray()
        return await self._change(lambda: self._pilot.models.install(piece.name, content))

    async def _change(self, fetch: Callable[[], Model]) -> dict[str, Any]:
        """The old model goes on deciding while the new one is loaded and stored."""
        async with self._disk:
            model = await asyncio.to_thread(fetch)
            if self._agent:
                self._state.learned = self._agent.learned()
            self._pilot.before_change(self._router.tasks)
            self._pilot.fly(model)
            self._begin()
        log.info("flying the model %s", model.actor.hash)
        return self._describe()

    def _describe(self) -> dict[str, Any]:
        pilot, status = self._pilot, self.status()
        model = Model(pilot.path, pilot.actor).describe() if pilot.actor else {}
        problem = pilot.fault.message if pilot.fault else None
        return model | {"problem": problem, "learning": status.state, "updates": status.updates}
