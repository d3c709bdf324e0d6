"""Resizes a picture for its model before it is routed, when that costs less than the bytes that it saves."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.engine import Engine, Work
from uav_runtime.drone.sensors.energy.meter import EnergyMeter
from uav_runtime.routing.routes import LOCAL
from uav_runtime.routing.runtimes import size_class, smoothed
from uav_runtime.workloads.pool import Outcome, Workers

SMALLEST_BYTES = 50_000
MEASURE_AGAIN_S = 60.0


@dataclass
class _Learned:
    run_s: float
    energy_j: float
    kept: float  # the share of the bytes that is left
    at: float


class Shrinking:
    """It borrows the local worker when that is idle. A local run would begin with the same work, so none is wasted."""

    def __init__(self, config: DroneConfig, engine: Engine, workers: Workers, meter: EnergyMeter) -> None:
        self._workloads = {name for name, each in config.workloads.items() if each.model and each.shrink is not False}
        self._engine, self._workers = engine, workers
        engine.divert = self.begin
        self._meter = meter
        self._learned: dict[tuple[str, int], _Learned] = {}
        self._route: Callable[[], None] | None = None  # hands the picture being shrunk to the router

    def begin(self, workload: str, work: Work, deadline_s: float, pinned: int | None, now: float) -> bool:
        """Whether it has taken the task, which it then submits to the router itself."""
        engine, size = self._engine, len(work.payload)
        router, key = engine.router, (workload, size_class(size))
        if (
            pinned == LOCAL
            or workload not in self._workloads
            or not (router.local.ready and self._workers.idle and self._pays(key, size, pinned, now))
        ):
            return False
        router.local.ready, router.local.since = False, now
        mark = self._meter.begin()

        def route() -> None:
            if self._route is route:
                self._route = None
                timer.cancel()
                job.cancel()
                at = time.monotonic()
                router.submit(workload, len(work.payload), max(now + deadline_s - at, 1e-4), at, pinned, work)
                engine.flush()

        def done(outcome: Outcome) -> None:
            energy_j = self._meter.end(mark, outcome.run_s, outcome.cpu_s)[0]
            kept = min(len(outcome.output) / size, 1.0) if outcome.output else 1.0
            if outcome.kind != "failed":  # a bad picture says nothing of the next
                known = self._learned.get(key) or _Learned(outcome.run_s, energy_j, kept, now)
                self._learned[key] = _Learned(
                    smoothed(known.run_s, outcome.run_s), smoothed(known.energy_j, energy_j), kept, now
                )
            if self._route is route:
                work.shrink_j = energy_j
                if outcome.output and kept < 1:
                    work.payload = memoryview(outcome.output)
                asyncio.get_running_loop().call_soon(route)  # once the worker counts as idle again

        self._route = route
        job = self._workers.run(workload, work.payload, done, shrink=True)
        timer = asyncio.get_running_loop().call_later(deadline_s / 2, route)
        return True

    def give_up(self) -> None:
        """Route the picture that is being shrunk as it is."""
        if self._route:
            self._route()

    def _pays(self, key: tuple[str, int], size: int, pinned: int | None, now: float) -> bool:
        router = self._engine.router
        links = [link for link in router.links if link.up and key[0] in link.workloads and pinned in (None, link.route)]
        if size < SMALLEST_BYTES or not links or self._route:
            return False
        known = self._learned.get(key)
        if known is None or now - known.at > MEASURE_AGAIN_S:
            return True
        per_byte = min(router.weights.of(1.0, link.watts) / link.rate.bps(now) for link in links)
        return per_byte * size * (1 - known.kept) > router.weights.of(known.run_s, known.energy_j)
