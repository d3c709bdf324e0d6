"""The pictures that are being tried. A try is an ordinary task, which ends in an answer or back among the waiting."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from uav_runtime.routing.backlog.rules import BacklogRules
from uav_runtime.routing.backlog.waiting import Waiting
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.link import Link
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.routes import LOCAL
from uav_runtime.routing.shrinking import Shrinker
from uav_runtime.routing.task import Answer, Load, PutBack, Task
from uav_runtime.scheduling.turns import SPARE_SLACK_S

CRASH_TRIES = 3  # a worker may die of something else than the picture
FIRST_REST_S, LONGEST_REST_S = 0.25, 60.0  # after a setback, doubling each time
MOST_DOUBLINGS = 12
LOCAL_PATIENCE = 4  # a run on board is stopped after so many times its usual time or `within_s`, whichever is longer
LATE_GRACE = 1 / 3  # of `within_s`: an upload that is only just late is worth finishing
DEAD_AFTER_S = 1.5  # a shorter silence is mostly a handover or a fade

Copy = Literal["light", "shrunk"]


@dataclass(slots=True, eq=False)
class Try:
    picture: Picture
    route: int | None  # None leaves it to the planner
    spare: bool  # It makes way for all that are not.
    copy: Copy | None  # what the worker is to make of it first
    size: float  # the bytes that are expected to be sent
    barred: int = 0
    task: Task | None = None  # None while it is being loaded
    recalled: bool = False  # It was put back by choice, which is no setback.

    def unsent(self, route: int) -> float:
        return self.task.unsent(route) if self.task and self.task.id else self.size


def dead(link: Link, now: float) -> bool:
    return not link.connected or (link.silent and now - link.failed_at > DEAD_AFTER_S)


class Tries:
    def __init__(
        self,
        waiting: Waiting,
        dispatch: Dispatch,
        shrinker: Shrinker,
        rules: BacklogRules,
        answered: Callable[[Picture, Task], None],
    ) -> None:
        self.of: dict[Picture, Try] = {}
        self._waiting, self._dispatch, self._shrinker = waiting, dispatch, shrinker
        self._within_s, self._try_s = rules.within_s, rules.try_s or rules.within_s
        self._answered = answered

    def start(self, picture: Picture, route: int | None, spare: bool, copy: Copy | None = None) -> Try:
        self._waiting.take(picture)
        kept = self._shrinker.expected(picture.workload, picture.size, copy == "light").kept if copy else 1.0
        self.of[picture] = attempt = Try(picture, route, spare, copy, kept * picture.size)
        self._dispatch.commands.append(Load(picture))
        return attempt

    def loaded(self, attempt: Try, context: Any, now: float) -> Task | None:
        """The task to route now, unless it is first to be copied, or its moment has passed."""
        picture, deadline_s = attempt.picture, self._deadline_s(attempt, now)
        task = Task(0, picture.workload, picture.size, deadline_s, now, now + deadline_s, picture.times)
        task.pinned, task.context, task.picture, task.spare = attempt.route, context, picture, attempt.spare
        task.barred, task.light = attempt.barred, attempt.copy == "light"
        task.usual_deadline_s, attempt.task = self._within_s, task
        needs_worker = attempt.copy or (attempt.route == LOCAL and attempt.spare)
        if needs_worker and not self._shrinker.free:
            task.status, attempt.recalled = "dropped", True
            self._dispatch.commands.append(self.ended(task, now))
        elif attempt.copy or self._shrinker.wants(task, now):
            self._shrinker.begin(task, now)
        else:
            return task
        return None

    def _deadline_s(self, attempt: Try, now: float) -> float:
        """Each setback doubles it, or a picture that needs longer would never be done."""
        picture, within_s = attempt.picture, self._within_s
        doubled = 2.0 ** min(picture.setbacks, MOST_DOUBLINGS)
        if attempt.route == LOCAL:
            return LOCAL_PATIENCE * max(within_s, picture.times.local_run_s(within_s)) * doubled
        if attempt.spare:
            return max(2 * SPARE_SLACK_S, within_s * doubled)
        if attempt.route is not None and picture.due_at > now:
            return picture.due_at - now + LATE_GRACE * within_s
        return self._try_s * doubled

    def promote(self, attempt: Try, now: float) -> None:
        """A spare picture has become a first look while it was being tried."""
        attempt.spare = False
        if task := attempt.task:
            task.spare = False
            if task.id and attempt.route != LOCAL:
                self._dispatch.hasten(task, now + self._deadline_s(attempt, now), now)

    def recall(self, attempt: Try, why: str, now: float) -> None:
        """Put it back, if it has been routed."""
        if attempt.task and attempt.task.id:
            attempt.recalled = True
            self._dispatch.answer(attempt.task, "dropped", why, None, now)

    def not_loaded(self, picture: Picture, now: float) -> None:
        del self.of[picture]
        self._set_back(picture, now)

    def ended(self, task: Task, now: float) -> Answer | PutBack:
        picture = task.picture
        assert picture is not None
        attempt = self.of.pop(picture)
        if picture.done:
            return PutBack(task)
        picture.crashes += task.crashed and not task.light
        if task.status == "ok" or (task.status == "failed" and self._own_fault(picture, task)):
            self._answered(picture, task)
            if task.light:
                self._waiting.put(picture, now)
            return Answer(task)
        picture.whole_only |= task.light and task.status == "failed"
        if attempt.recalled or task.made_way:
            self._waiting.put(picture, now)
        else:
            self._set_back(picture, now)
        return PutBack(task)

    @staticmethod
    def _own_fault(picture: Picture, task: Task) -> bool:
        """Whether a failure would be the same on any route and at any time."""
        if task.light:
            return False
        return task.examined or picture.crashes >= CRASH_TRIES

    def _set_back(self, picture: Picture, now: float) -> None:
        rest_s = min(FIRST_REST_S * 2 ** min(picture.setbacks, MOST_DOUBLINGS), LONGEST_REST_S)
        picture.setbacks += 1
        self._waiting.rest(picture, now + rest_s)
