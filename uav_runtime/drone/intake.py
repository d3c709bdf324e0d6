"""Takes a client's capture in, and turns each of the router's answers into a `Result` and a record."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from uav_runtime.common.detections import detections_in
from uav_runtime.common.errors import UserError
from uav_runtime.common.finds import is_find
from uav_runtime.common.limits import MAX_PAYLOAD_BYTES, MAX_SIGHTINGS, too_large
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.common.result import Result, Status
from uav_runtime.drone.capture.capture import Capture, Origin
from uav_runtime.drone.checking import Checker
from uav_runtime.drone.engine import Engine, Work
from uav_runtime.drone.recorder import FOR_A_CLIENT, MAX_LOGGED_OUTPUT_BYTES, Look, Recorder, logged_output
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
    keep_picture: Callable[[str, int, bytes | memoryview], None] = lambda workload, task_id, data: None  # of a find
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

    def refuse(
        self, capture: Capture, size: int, why: str, status: Status = "failed", look: Look = FOR_A_CLIENT
    ) -> None:
        """A picture that never becomes a task is recorded too, since its ground was not examined."""
        self.submitted += 1
        self.statuses[status] += 1
        origin = capture.origin()
        result = Result(status=status, error=why, workload=capture.workload, position=origin.position)
        capture.respond(result, None)
        self.recorder.refusal(size, result, origin, look)

    def wind_up(self, dismissal: str | None) -> None:
        """Stop all work. Without a `dismissal` to answer them with, the captures are put back for a reloaded daemon."""
        self._reloading = dismissal is None
        self.engine.abandon_all(dismissal or "reloading")

    def _conclude(self, capture: Capture, task: Task) -> None:
        if self._reloading and task.status == "dropped":
            capture.put_back(capture)
            return
        if capture.only_check:
            task.context.output = task.context.crops = None
        origin, look = capture.origin(), Look("check") if capture.only_check else FOR_A_CLIENT
        result, output, check = self._outcome(task, origin, time.monotonic() - capture.submitted_at)
        answer = partial(capture.respond, result, task.context.output)
        logged = replace(result, output=output)
        record = partial(self.recorder.task, task, logged, capture.deadline_s, origin, check, look)
        if (found := _is_find(task, output)) and check:
            self.keep_picture(task.workload, task.id, capture.payload)
        # No client hears of a find that a kill could still lose. Other answers do not wait for their record.
        for step in (record, answer) if found else (answer, record):
            step()
        self._count(task, result)

    def conclude_try(self, task: Task, origin: Origin, look: Look, earlier_j: float) -> tuple[Result, bool]:
        """Records the answer to a try at a picture of the backlog. Returns it, and whether it is a find."""
        news = look.purpose == "first_look"
        result, output, check = self._outcome(task, origin, task.shrink_s + task.latency_s, news)
        result.energy_j += earlier_j
        if task.light and result.status != "ok":  # The picture itself is still to be examined.
            self.recorder.put_back(task)
            return result, False
        self.recorder.task(task, replace(result, output=output), task.deadline_s, origin, check, look)
        if not task.light:
            self.submitted += 1
            self._count(task, result)
        self.last_route = result.route or self.last_route
        return result, _is_find(task, output)

    def _outcome(
        self, task: Task, origin: Origin, latency_s: float, news: bool = True
    ) -> tuple[Result, Any, PictureCheck | None]:
        """The result, its output for the log, and the check. Only `news` tells how the camera is now."""
        assert task.status
        work: Work = task.context
        try:
            output = logged_output(work.output) if task.status == "ok" else None
        except UserError as error:
            task.status, task.error, output = "failed", f"the edge sent a malformed output: {error}", None
        if task.status != "ok":
            work.output = work.crops = work.inspection = None
        check = self.checker.check(task.workload, work.inspection, origin, news) if work.inspection else None
        result = Result(
            status=task.status,
            error=task.error,
            route=None if task.route is None else ROUTE_NAMES[task.route],
            latency_s=latency_s,
            energy_j=task.energy_j,
            energy_source=work.energy_source if task.route == LOCAL and not task.radio_j else "modelled",
            position=origin.position,
            workload=task.workload,
            model_hash=self.infos[task.workload].model_hash,
            made_by=self.infos[task.workload].made_by(task.workload),
            blind=check.blind if check else None,
        )
        if detections := detections_in(output, MAX_SIGHTINGS):
            examined = ExaminedPicture(origin.position, origin.view, picture_size(check, output), detections)
            [result.sightings] = sightings([examined])
        return result, output, check

    def _count(self, task: Task, result: Result) -> None:
        self.statuses[result.status] += 1
        if result.status == "ok" and result.route:
            self.routes[result.route] += 1
            self.last_route = result.route
        self.learn_from(task)


def _is_find(task: Task, output: Any) -> bool:
    return is_find(output, omitted=len(task.context.output or b"") > MAX_LOGGED_OUTPUT_BYTES)
