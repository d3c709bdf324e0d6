"""Takes a task in, checks it, and turns the core's answer into a `Result` and a line of the flight log."""

import time
from collections import Counter
from collections.abc import Callable

from uav_runtime.client import too_large
from uav_runtime.daemon.engine import Engine, Work
from uav_runtime.daemon.recorder import Recorder
from uav_runtime.daemon.sensing import Sensing
from uav_runtime.result import Result
from uav_runtime.routing.routes import LOCAL, ROUTE_NAMES
from uav_runtime.routing.task import Task
from uav_runtime.transport.client_frames import MAX_DEADLINE_S, Submit
from uav_runtime.workloads.config import MAX_PAYLOAD_BYTES

TIMER_SLACK_S = 0.01  # tasks expire this early, so that the answer is out by the deadline

Respond = Callable[[Result, bytes | memoryview | None], None]  # the result, and its output in msgpack


class Intake:
    def __init__(self, engine: Engine, deadlines_s: dict[str, float], sensing: Sensing, recorder: Recorder) -> None:
        self.deadlines_s = deadlines_s
        self.submitted = 0
        self.statuses: Counter[str] = Counter()
        self.routes: Counter[str] = Counter()  # of the tasks that were done
        self.last_route: str | None = None
        self._engine = engine
        self._sensing = sensing
        self._recorder = recorder

    def refusal(self, request: Submit, size: int) -> str | None:
        if request.workload not in self.deadlines_s:
            return f"unknown workload {request.workload!r}: this drone has {', '.join(self.deadlines_s)}"
        if request.route is not None and request.route not in ROUTE_NAMES:
            return f"unknown route {request.route!r}: use {', '.join(ROUTE_NAMES)}"
        if request.deadline_s is not None and not 0 < request.deadline_s <= MAX_DEADLINE_S:
            return f"the deadline must be above 0 and at most {MAX_DEADLINE_S:.0f} s, not {request.deadline_s}"
        if size > MAX_PAYLOAD_BYTES:
            return too_large(size)
        return None if size else "the payload is empty"

    def refuse(self, request: Submit, why: str, respond: Respond) -> None:
        self.submitted += 1
        self.statuses["failed"] += 1
        respond(Result(status="failed", error=why, workload=request.workload), None)

    def accept(self, request: Submit, payload: memoryview, respond: Respond) -> None:
        """`respond` is called exactly once."""
        now = time.monotonic()
        self.submitted += 1
        workload = request.workload
        deadline_s = request.deadline_s or self.deadlines_s[workload]
        # A client in a container may count time from another zero.
        submitted_at = request.submitted_at if 0 <= now - request.submitted_at < deadline_s + 60 else now
        captured_at = submitted_at + min(request.captured_at - request.submitted_at, 0.0)
        left_s = deadline_s - (now - submitted_at) - min(TIMER_SLACK_S, deadline_s / 10)

        def answered(task: Task) -> None:
            assert task.status
            work: Work = task.context
            output = work.output if task.status == "ok" else None
            route = None if task.route is None else ROUTE_NAMES[task.route]
            result = Result(
                status=task.status,
                error=task.error,
                route=route,
                latency_s=time.monotonic() - submitted_at,
                energy_j=task.radio_j + task.local_j,
                energy_source=work.energy_source if task.route == LOCAL and not task.radio_j else "modelled",
                position=self._sensing.position_at(captured_at),
                workload=workload,
                model_hash=self._engine.workers.infos[workload].model_hash,
            )
            respond(result, output)
            self.statuses[task.status] += 1
            if task.status == "ok" and route:
                self.routes[route] += 1
                self.last_route = route
            self._recorder.task(task, result, output, deadline_s, captured_at)

        pinned = None if request.route is None else ROUTE_NAMES.index(request.route)
        self._engine.submit(workload, Work(payload, answered), max(left_s, 1e-4), pinned, now)
