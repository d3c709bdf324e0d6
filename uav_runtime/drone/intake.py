"""The one door for pictures: takes a capture in, and turns the router's answer into a `Result` and a record."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from uav_runtime.common.detections import detections_in
from uav_runtime.common.errors import UserError
from uav_runtime.common.finds import is_find
from uav_runtime.common.limits import MAX_PAYLOAD_BYTES, MAX_SIGHTINGS, too_large
from uav_runtime.common.result import Result, Status
from uav_runtime.drone.capture.capture import Capture
from uav_runtime.drone.checking import Checker
from uav_runtime.drone.engine import Engine, Work
from uav_runtime.drone.recorder import MAX_LOGGED_OUTPUT_BYTES, Recorder, logged_output
from uav_runtime.ground.sightings import ExaminedPicture, picture_size, sightings
from uav_runtime.routing.routes import LOCAL, ROUTE_NAMES
from uav_runtime.routing.task import Task
from uav_runtime.workloads.channel import WorkloadInfo

TIMER_SLACK_S = 0.01  # Tasks expire this early, so that the answer is out by the deadline.


@dataclass
class Intake:
    engine: Engine
    deadlines_s: dict[str, float]  # each workload's default
    infos: Mapping[str, WorkloadInfo]
    recorder: Recorder
    learn_from: Callable[[Task], None]
    checker: Checker
    knows_poses: bool  # The drone has a `[camera]` or an autopilot, so any picture may have a footprint.
    submitted: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    routes: Counter[str] = field(default_factory=Counter)  # of the tasks that were done
    last_route: str | None = None
    _reloading: bool = False

    @property
    def pending(self) -> int:
        return self.submitted - self.statuses.total()

    @property
    def room_bytes(self) -> int:
        """What is left of `queue_mb`."""
        return self.engine.router.max_bytes - sum(task.size for task in self.engine.router.tasks.values())

    def refusal(self, workload: str, size: int) -> str | None:
        if workload not in self.deadlines_s:
            return f"unknown workload {workload!r}: this drone has {', '.join(self.deadlines_s)}"
        if size > MAX_PAYLOAD_BYTES:
            return too_large(size)
        return None if size else "the payload is empty"

    def accept(self, capture: Capture) -> None:
        if why := self.refusal(capture.workload, len(capture.payload)):
            self.refuse(capture, len(capture.payload), why)
            return
        self.submitted += 1
        now, deadline_s = time.monotonic(), capture.deadline_s
        left_s = deadline_s - (now - capture.submitted_at) - min(TIMER_SLACK_S, deadline_s / 10)
        work = Work(capture.payload, partial(self._conclude, capture), self.knows_poses or not capture.bare)
        self.engine.submit(capture.workload, work, max(left_s, 1e-4), capture.pinned, now)

    def refuse(self, capture: Capture, size: int, why: str, status: Status = "failed") -> None:
        """A picture that never becomes a task is recorded too, since its ground was not examined."""
        self.submitted += 1
        self.statuses[status] += 1
        origin = capture.origin()
        result = Result(status=status, error=why, workload=capture.workload, position=origin.position)
        capture.respond(result, None, False)
        self.recorder.refusal(size, result, origin)

    def wind_up(self, dismissal: str | None) -> None:
        """Stop all work. Without a `dismissal` to answer them with, the captures are put back for a reloaded daemon."""
        self._reloading = dismissal is None
        self.engine.abandon_all(dismissal or "reloading")

    def _conclude(self, capture: Capture, task: Task) -> None:
        assert task.status
        if self._reloading and task.status == "dropped":
            capture.put_back(capture)
            return
        work: Work = task.context
        try:
            output = logged_output(work.output) if task.status == "ok" else None
        except UserError as error:
            task.status, task.error, output = "failed", f"the edge sent a malformed output: {error}", None
        if task.status != "ok":
            work.output = work.crops = work.inspection = None
        origin, route = capture.origin(), None if task.route is None else ROUTE_NAMES[task.route]
        check = self.checker.check(task.workload, work.inspection, origin) if work.inspection else None
        result = Result(
            status=task.status,
            error=task.error,
            route=route,
            latency_s=time.monotonic() - capture.submitted_at,
            energy_j=task.radio_j + task.local_j + task.shrink_j,
            energy_source=work.energy_source if task.route == LOCAL and not task.radio_j else "modelled",
            position=origin.position,
            workload=task.workload,
            model_hash=self.infos[task.workload].model_hash,
            blind=check.blind if check else None,
        )
        if detections := detections_in(output, MAX_SIGHTINGS):
            examined = ExaminedPicture(origin.position, origin.view, picture_size(check, output), detections)
            [result.sightings] = sightings([examined])
        answer = partial(capture.respond, result, work.output, work.crashed)
        found = is_find(output, omitted=len(work.output or b"") > MAX_LOGGED_OUTPUT_BYTES)
        if found and capture.keep:
            origin = origin._replace(name=capture.keep())
        record = partial(self.recorder.task, task, replace(result, output=output), capture.deadline_s, origin, check)
        # No client hears of a find that a kill could still lose. Other answers do not wait for their record.
        for step in (record, answer) if found else (answer, record):
            step()
        self.statuses[task.status] += 1
        if task.status == "ok" and route:
            self.routes[route] += 1
            self.last_route = route
        self.learn_from(task)
