"""Loads what a daemon needs before it can serve: its workloads, with those adopted from the edge, and its actor."""

import asyncio
import logging
import os
from collections.abc import Mapping
from pathlib import Path

from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.policy.active import ActivePolicy
from uav_runtime.system import tls
from uav_runtime.workloads.adopted import Adopted, followed, read_adopted
from uav_runtime.workloads.pool import Workers, WorkloadError

log = logging.getLogger(__name__)


class Setup:
    """All that can be checked and loaded while another daemon is still serving."""

    def __init__(self, own: DroneConfig, adopted: Adopted | None = None, lost: Mapping[str, str] | None = None) -> None:
        self.own = own  # as the file has it
        self.adopted = adopted or {}
        self.lost = dict(lost or {})  # why an item that was adopted is left out
        self._usable = {name: item for name, item in self.adopted.items() if name not in self.lost}
        self.config = config = followed(own, self._usable)
        has_credentials = config.links.by_route() or Path(config.credentials).exists()
        self.name = tls.own_name(config.credentials) if has_credentials else "drone"
        self.active_policy = ActivePolicy(config)
        threads = config.threads or len(os.sched_getaffinity(0))
        self.workers = Workers(config.workloads, 1, threads=threads, slowdown=config.board.slowdown)

    async def load(self) -> None:
        policy = asyncio.get_running_loop().run_in_executor(None, self.active_policy.load)
        await self.workers.start()
        try:
            await policy
            for name, item in self._usable.items():  # The fingerprint cannot tell, since an upgrade may change it.
                if (expected := item.offered.expected) and self.workers.infos[name].model_hash != expected.model_hash:
                    raise WorkloadError(name, "its files are damaged")
        except BaseException:
            await self.workers.close()
            raise


async def load_setup(own: DroneConfig) -> Setup:
    """With what the drone has adopted. Its own workload, if it has one, stands in for one that no longer loads."""
    adopted = await asyncio.to_thread(read_adopted, own)
    lost: dict[str, str] = {}
    while True:
        try:
            setup = Setup(own, adopted, lost)
            await setup.load()
            return setup
        except WorkloadError as error:
            if error.name in lost or not (error.name in adopted and adopted[error.name].offered.content):
                raise
            log.error("the edge's %s no longer loads: %s", error.name, error.cause)
            lost[error.name] = error.cause
