"""Keeps how long each workload takes from one run of the daemon to the next."""

import asyncio
from math import inf
from pathlib import Path

import msgspec

from uav_runtime.config.files import DroneConfig
from uav_runtime.routing.runtimes import RunTimes
from uav_runtime.system.storage import StateFile

SAVE_EVERY_S = 300.0  # This spares the SD card.
FIRST_SAVE_AFTER_S = 20.0  # Flights end with a pulled battery, so do not wait for a clean stop.


class _Timed(msgspec.Struct):
    fingerprint: str
    slowdown: float
    size_class: int
    local_s: float | None
    local_w: float
    edge_s: float | None


class SavedRunTimes:
    def __init__(
        self, config: DroneConfig, fingerprints: dict[str, str], run_times: dict[tuple[str, int], RunTimes]
    ) -> None:
        """Fills the router's `run_times` with those that were saved for the same workloads on the same board."""
        self.file = StateFile(Path(config.state_dir) / "run-times.json", list[_Timed])
        self._slowdown, self._fingerprints, self._run_times = config.board.slowdown, fingerprints, run_times
        self._saved = self.file.load() or []
        for name, fingerprint in fingerprints.items():
            for timed in self._saved:
                if (timed.fingerprint, timed.slowdown) == (fingerprint, self._slowdown):
                    times = RunTimes(timed.local_w, timed.local_s, timed.edge_s, timed.edge_s or inf)
                    run_times[name, timed.size_class] = times

    async def keep(self) -> None:
        """Until cancelled."""
        await asyncio.sleep(FIRST_SAVE_AFTER_S)
        while True:
            await asyncio.sleep(SAVE_EVERY_S if await self.save() and not self.file.failed else 1.0)

    async def save(self) -> bool:
        """False if there was nothing new."""
        timed = [
            _Timed(self._fingerprints[name], self._slowdown, size_class, times.local_s, times.local_w, times.edge_s)
            for (name, size_class), times in self._run_times.items()
        ]
        if timed == self._saved and not self.file.failed:
            return False
        self._saved = timed
        await asyncio.to_thread(self.file.save, timed)
        return True
