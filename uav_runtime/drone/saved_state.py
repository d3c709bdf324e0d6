"""What the daemon remembers between runs: data used, and how long its workloads take."""

import asyncio
from math import inf
from pathlib import Path

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.files import DroneConfig, LinkConfig
from uav_runtime.drone.engine import Engine
from uav_runtime.drone.links.budget import Budget, Usage
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_runtime.routing.runtimes import RunTimes
from uav_runtime.system.storage import StateFile

SAVE_TIMES_EVERY_S = 300.0  # spares the SD card
FIRST_SAVE_AFTER_S = 20.0  # flights end with a pulled battery, so do not wait for a clean stop


class _Timed(msgspec.Struct):
    fingerprint: str
    slowdown: float
    size_class: int
    local_s: float | None
    local_w: float
    edge_s: float | None


def usage_file(state_dir: str, route: int) -> StateFile[Usage]:
    return StateFile(Path(state_dir) / f"{ROUTE_NAMES[route]}-usage.json", Usage)


class SavedState:
    def __init__(self, config: DroneConfig) -> None:
        self._slowdown = config.board.slowdown
        self._usage = {route: usage_file(config.state_dir, route) for route in config.links.by_route()}
        self._times = StateFile(Path(config.state_dir) / "run-times.json", list[_Timed])
        self._saved_times: list[_Timed] = []

    def faults(self) -> list[Diagnosis | None]:
        return [file.fault for file in self._usage.values()] + [self._times.fault]

    def budget(self, route: int, config: LinkConfig) -> Budget:
        return Budget(config, self._usage[route].load())

    def recall_times(self, engine: Engine) -> None:
        self._saved_times = self._times.load() or []
        for name, fingerprint in engine.fingerprints.items():
            for timed in self._saved_times:
                if (timed.fingerprint, timed.slowdown) == (fingerprint, self._slowdown):
                    times = RunTimes(timed.local_w, timed.local_s, timed.edge_s, timed.edge_s or inf)
                    engine.router.run_times[name, timed.size_class] = times

    async def keep(self, engine: Engine) -> None:
        """Save what has changed, until cancelled."""
        loop = asyncio.get_running_loop()
        times_due_at = loop.time() + FIRST_SAVE_AFTER_S
        while True:
            await asyncio.sleep(1.0)
            for route, uplink in engine.uplinks.items():
                if usage := uplink.budget.to_save(again=self._usage[route].failed):
                    await asyncio.to_thread(self._usage[route].save, usage)
            if (loop.time() >= times_due_at or self._times.failed) and await self._save_times(engine):
                times_due_at = loop.time() + SAVE_TIMES_EVERY_S

    async def save_all(self, engine: Engine) -> None:
        """At a clean stop, the exact figures."""
        for route, uplink in engine.uplinks.items():
            if uplink.config.budget_mb is not None:
                await asyncio.to_thread(self._usage[route].save, uplink.budget.usage)
        await self._save_times(engine)

    async def _save_times(self, engine: Engine) -> bool:
        marks = engine.fingerprints
        timed = [
            _Timed(marks[name], self._slowdown, size_class, times.local_s, times.local_w, times.edge_s)
            for (name, size_class), times in engine.router.run_times.items()
        ]
        if timed == self._saved_times and not self._times.failed:
            return False
        self._saved_times = timed
        await asyncio.to_thread(self._times.save, timed)
        return True
