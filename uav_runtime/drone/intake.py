"""Takes a task in, checks it, and turns the core's answer into a `Result` and a record."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from uav_runtime.common.errors import UserError
from uav_runtime.common.finds import is_find
from uav_runtime.common.limits import MAX_PAYLOAD_BYTES, too_large
from uav_runtime.common.result import Result, Status
from uav_runtime.drone.capture.client_pictures import ClientPictures
from uav_runtime.drone.engine import Engine, Work
from uav_runtime.drone.recorder import MAX_LOGGED_OUTPUT_BYTES, Capture, Recorder, logged_output
from uav_runtime.protocol.client_frames import MAX_DEADLINE_S, Submit
from uav_runtime.routing.routes import LOCAL, ROUTE_NAMES
from uav_runtime.routing.task import Task

TIMER_SLACK_S = 0.01  # tasks expire this early, so that the answer is out by the deadline

Respond = Callable[[Result, bytes | memoryview | None], None]  # the result, and its output in msgpack


class Submission(NamedTuple):
    request: Submit
    payload: memoryview
    respond: Respond  # called exactly once


class Intake:
    def __init__(
        self, engine: Engine, deadlines_s: dict[str, float], pictures: ClientPictures, recorder: Recorder
    ) -> None:
        self.deadlines_s = deadlines_s
        self.submitted = 0
        self.statuses: Counter[str] = Counter()
        self.routes: Counter[str] = Counter()  # of the tasks that were done
        self.last_route: str | None = None
        self.finished: Callable[[Task], None] = lambda task: None  # for learning
        self._engine = engine
        self._pictures = pictures
        self._recorder = recorder
        self._unfinished: list[Submission] | None = None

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

    def timing(self, request: Submit, now: float) -> tuple[float, float]:
        """When it was submitted, and its deadline. A client in a container may count time from another zero."""
        deadline_s = request.deadline_s or self.deadlines_s.get(request.workload, 0.0)
        return request.submitted_at if 0 <= now - request.submitted_at < deadline_s + 60 else now, deadline_s

    def refuse(self, request: Submit, size: int, why: str, respond: Respond, status: Status = "failed") -> None:
        """Its payload is not to be had, so neither are its tags."""
        submitted_at = self.timing(request, time.monotonic())[0]
        picture = self._pictures.describe(request, memoryview(b""), submitted_at)()
        self._refuse(request.workload, size, why, picture, respond, status)

    def record_miss(self, workload: str, size: int, why: str, picture: Capture) -> None:
        """A watched picture that can no longer be examined."""
        self._refuse(workload, size, why, picture, lambda *_: None)

    @property
    def pending(self) -> int:
        """Tasks with no answer yet, one that is being shrunk included."""
        return self.submitted - self.statuses.total()

    @property
    def room_bytes(self) -> int:
        """What is left of `queue_mb`."""
        return self._engine.router.max_bytes - sum(task.size for task in self._engine.router.tasks.values())

    def accept(self, submission: Submission) -> None:
        request, payload, respond = submission
        if why := self.refusal(request, len(payload)):
            self.refuse(request, len(payload), why, respond)
            return
        now = time.monotonic()
        submitted_at, deadline_s = self.timing(request, now)
        picture = self._pictures.describe(request, payload, submitted_at)

        def answered(task: Task) -> None:
            if self._unfinished is not None and task.status == "dropped":
                self._unfinished.append(submission)
            else:
                self._conclude(task, deadline_s, submitted_at, picture(), respond)

        pinned = None if request.route is None else ROUTE_NAMES.index(request.route)
        self._submit(request.workload, Work(payload, answered), deadline_s, submitted_at, pinned, now)

    def accept_picture(
        self,
        workload: str,
        payload: memoryview,
        deadline_s: float,
        picture: Capture,
        unusable: str | None,
        finished: Callable[[Result, bool], None],
    ) -> None:
        """A file from the watched folder. `finished` also learns whether a worker died on it."""
        if unusable or not payload:
            self._refuse(
                workload,
                len(payload),
                unusable or "the file is empty",
                picture,
                lambda result, _: finished(result, False),
            )
            return
        now = time.monotonic()

        def answered(task: Task) -> None:
            if self._unfinished is None or task.status != "dropped":  # else the folder still has it
                crashed = task.context.crashed
                self._conclude(task, deadline_s, now, picture, lambda result, _: finished(result, crashed))

        self._submit(workload, Work(payload, answered), deadline_s, now, None, now)

    def wind_up(self, dismissal: str | None) -> list[Submission]:
        """Stop all work. Without a `dismissal` to answer them with, tasks are returned for a reloaded daemon."""
        self._unfinished = None if dismissal else []
        self._engine.abandon_all(dismissal or "reloading")
        return self._unfinished or []

    def _submit(
        self, workload: str, work: Work, deadline_s: float, submitted_at: float, pinned: int | None, now: float
    ) -> None:
        self.submitted += 1
        left_s = deadline_s - (now - submitted_at) - min(TIMER_SLACK_S, deadline_s / 10)
        self._engine.submit(workload, work, max(left_s, 1e-4), pinned, now)

    def _refuse(
        self, workload: str, size: int, why: str, picture: Capture, respond: Respond, status: Status = "failed"
    ) -> None:
        self.submitted += 1
        self.statuses[status] += 1
        result = Result(status=status, error=why, workload=workload, position=picture.position)
        respond(result, None)
        self._recorder.refusal(size, result, picture)

    def _conclude(self, task: Task, deadline_s: float, submitted_at: float, picture: Capture, respond: Respond) -> None:
        assert task.status
        work: Work = task.context
        try:
            output = logged_output(work.output) if task.status == "ok" else None
        except UserError as error:
            task.status, task.error, output = "failed", f"the edge sent a malformed output: {error}", None
        if task.status != "ok":
            work.output = work.crops = None
        route = None if task.route is None else ROUTE_NAMES[task.route]
        result = Result(
            status=task.status,
            error=task.error,
            route=route,
            latency_s=time.monotonic() - submitted_at,
            energy_j=task.radio_j + task.local_j + work.shrink_j,
            energy_source=work.energy_source if task.route == LOCAL and not task.radio_j else "modelled",
            position=picture.position,
            workload=task.workload,
            model_hash=self._engine.workers.infos[task.workload].model_hash,
        )
        answer = partial(respond, result, work.output)
        record = partial(self._recorder.task, task, replace(result, output=output), deadline_s, picture)
        # No client hears of a find that a kill could still lose. Other answers do not wait for their record.
        found = is_find(output, omitted=len(work.output or b"") > MAX_LOGGED_OUTPUT_BYTES)
        for step in (record, answer) if found else (answer, record):
            step()
        self.statuses[task.status] += 1
        if task.status == "ok" and route:
            self.routes[route] += 1
            self.last_route = route
        self.finished(task)
