"""Runs tasks, shrinks pictures and makes light copies on board when the router says so, and measures the energy."""

import time

from uav_runtime.drone.engine import Engine
from uav_runtime.drone.sensors.energy.meter import EnergyMeter
from uav_runtime.routing.task import RunLocally, Shrink, StopLocally, Task
from uav_runtime.workloads.pool import Action, WorkerCall, WorkerResult, Workers


class LocalWorker:
    def __init__(self, engine: Engine, workers: Workers, meter: EnergyMeter) -> None:
        self._engine, self._router, self._workers, self._meter = engine, engine.router, workers, meter
        self._call: WorkerCall | None = None
        self._held: Task | None = None  # told to run, but the worker had just died
        workers.on_idle = self._idle
        engine.on(RunLocally, lambda command: self._run(command.task))
        engine.on(Shrink, lambda command: self._shrink(command.task))
        engine.on(StopLocally, lambda _: self._stop())

    def _run(self, task: Task) -> None:
        if not self._workers.idle:
            self._held = task
            return
        mark = self._meter.begin()

        def done(outcome: WorkerResult) -> None:
            self._call = None
            energy_j, source = self._meter.end(mark, outcome.run_s, outcome.cpu_s)
            if task.status is None and not self._router.local.stopping:
                task.context.output, task.context.energy_source = outcome.output, source
                task.context.crops = outcome.crops
                task.context.inspection = task.context.inspection or outcome.inspection
            error = None if outcome.kind == "ok" else outcome.error or outcome.kind
            self._router.local_done(outcome.run_s, energy_j, time.monotonic(), error, outcome.kind == "crashed")
            self._engine.flush()

        self._call = self._workers.run(task.workload, task.context.payload, done, inspect=task.context.inspect)

    def _shrink(self, task: Task) -> None:
        if not self._workers.idle:  # The worker has just died, and the picture need not wait for the next.
            self._router.shrunk(None, 0.0, 0.0, time.monotonic(), failed=True)
            return
        mark = self._meter.begin()

        def done(outcome: WorkerResult) -> None:
            self._call = None
            energy_j, _ = self._meter.end(mark, outcome.run_s, outcome.cpu_s)
            payload, failed = memoryview(outcome.output or b""), outcome.kind == "failed"
            task.light &= outcome.light  # A picture that was shrunk instead gets its final answer.
            if self._router.shrunk(len(payload), outcome.run_s, energy_j, time.monotonic(), failed):
                task.context.payload, task.context.inspection = payload, outcome.inspection
            self._engine.flush()

        action = Action.LIGHTEN if task.light else Action.SHRINK
        self._call = self._workers.run(task.workload, task.context.payload, done, action)

    def _stop(self) -> None:
        if self._call:
            self._call.cancel()
        elif self._held:
            self._held = None
            self._router.local_done(0.0, 0.0, time.monotonic(), "stopped")

    def _idle(self) -> None:
        if task := self._held:
            self._held = None
            self._router.local.since = time.monotonic()
            self._run(task)
        else:
            self._router.worker_ready(time.monotonic())
        self._engine.flush()
