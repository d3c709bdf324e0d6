"""Drives in-flight learning with the real clock, the mesh and the disk."""

from typing import TYPE_CHECKING

from uav_runtime.config import DroneConfig
from uav_runtime.daemon.pilot import Pilot
from uav_runtime.health import Finding
from uav_runtime.learning.status import LearningStatus
from uav_runtime.peers.mesh import Mesh
from uav_runtime.routing.task import Task

if TYPE_CHECKING:
    from uav_runtime.daemon.task_socket import Commands


class Learner:
    def __init__(self, config: DroneConfig, pilot: Pilot, mesh: Mesh) -> None:
        self._mesh = mesh

    def finished(self, task: Task) -> None:
        pass

    def commands(self) -> "Commands":
        return {}

    def status(self) -> LearningStatus:
        return LearningStatus(peers=len(self._mesh.neighbours))

    def faults(self) -> list[Finding | None]:
        return []

    async def run(self) -> None:
        pass

    async def close(self) -> None:
        pass
