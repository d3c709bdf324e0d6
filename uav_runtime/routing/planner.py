"""Gives each task its first plan, and revises the plans of those under way."""

from dataclasses import dataclass
from math import inf

from uav_runtime.common.result import Status
from uav_runtime.routing import forecast
from uav_runtime.routing.cost import TINY
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.forecast import Outlook
from uav_runtime.routing.observation import observe, sensor_features
from uav_runtime.routing.policy import Policy
from uav_runtime.routing.revise import best_plan, settled_s
from uav_runtime.routing.routes import LOCAL, LTE, ON_BOARD, ROUTE_NAMES, WAIT, WAITING, WIFI, route_of
from uav_runtime.routing.senses import Senses
from uav_runtime.routing.task import NO_PREMIUM, Revision, Task

MIN_REVIEW_S, MAX_REVIEW_S = 0.05, 0.5  # between reviews of the tasks under way
REVIEWS_PER_DEADLINE = 20  # at the least
FIRST_REVIEW_SHARE = 1 / 8  # of an upload's forecast time; it shows its true rate early
BACK_OFF = 0.5  # later reviews of an upload are this share of its age apart
REVIEWED = 8  # a review takes in this many of the oldest tasks, and as many of the rest by turns
TIGHT_SHARE = 0.9  # a route that needs more of the deadline than this is likely to miss it
RETIME_AFTER_RUNS = 3  # a board that seemed too slow is timed again after it could have made this many runs


@dataclass(frozen=True)
class Mechanisms:
    """What the router does around the policy. The product has them all; baselines switch some off."""

    mask: bool = True  # hide routes that are down from the policy
    rescue: bool = True  # revise a decision when the forecast changes
    pool: bool = True  # either radio may finish what the other began
    rate_probes: bool = True
    turns: bool = True  # on a shared radio; needs `rescue`, since a held task must be free to move


class Planner:
    def __init__(self, dispatch: Dispatch, mechanisms: Mechanisms) -> None:
        self.mechanisms = mechanisms
        self.links, self.local, self.weights = dispatch.links, dispatch.local, dispatch.weights
        self.by_route = [next((link for link in self.links if link.route == r), None) for r in (LOCAL, WIFI, LTE)]
        self.sensed = sensor_features(Senses())
        self.review_at = inf
        self._dispatch = dispatch
        self._reviewed_id = 0

    def decide(self, task: Task, policy: Policy, gap_s: float | None, now: float) -> None:
        """Give a new task its first plan. `gap_s` is the usual time between tasks."""
        allowed = self.allowed(task)
        if allowed == ON_BOARD:
            _doubt_slow_board(task, now)
        outlooks, prices = self.look(task, allowed, gap_s, now)
        if task.pinned is None:
            task.choice, task.reason = policy.choose(task.observation, task.mask)
        else:
            task.choice, task.reason = 1 << task.pinned, "pinned"
            if task.pinned != LOCAL and (why := self.unusable(task, task.pinned)):
                self._dispatch.answer(task, "failed", why, None, now)
                return
        route = route_of(task.choice) if task.choice else WAITING
        if not task.choice & ~allowed and (paid := prices[route]) < inf:
            task.premium = tuple([paid - price if paid > price else 0.0 for price in prices[:WAITING]])
        self._start(task, route, outlooks[route] if task.choice else None, now)

    def _start(self, task: Task, route: int, outlook: Outlook | None, now: float) -> None:
        """Set the task going as was chosen. A wait, or a route that is not usable now, has no `outlook`."""
        task.measuring = task.times.local_s is None and self.local.ready and task.pinned in (None, LOCAL)
        self._dispatch.move(task, task.choice | ON_BOARD if task.measuring else task.choice, now)
        review_s = task.deadline_s / REVIEWS_PER_DEADLINE
        if outlook:
            if route != WIFI and (wifi := self.by_route[WIFI]):
                # Data counts as the joules that it is worth, so Wi-Fi is watched closely while LTE is being paid for.
                data_j = self.weights.data * outlook.charged_mb / (self.weights.energy + TINY)
                wifi.passed_over(outlook.energy_j + data_j)
            if route != LOCAL:
                review_s = min(review_s, FIRST_REVIEW_SHARE * outlook.time_s)
            lacking_s = outlook.time_s - TIGHT_SHARE * task.deadline_s
            if lacking_s > 0 and task.status is None:
                for older in self._dispatch.make_way(task, route, lacking_s, now):
                    self.rehome(older, route, "a newer task needed its place in the queue", now)
        self.review_at = min(self.review_at, now + min(max(review_s, MIN_REVIEW_S), MAX_REVIEW_S))

    def advise(self, task: Task, adviser: Policy, gap_s: float | None, now: float) -> None:
        """Note what another policy would choose. Comes before `decide`, which replaces all else that it sets."""
        self.look(task, self.allowed(task), gap_s, now)
        task.advice = adviser.choose(task.observation, task.mask)[0]

    def look(
        self, task: Task, allowed: int, gap_s: float | None, now: float
    ) -> tuple[list[Outlook | None], list[float]]:
        """Set the task's observation and mask, and return each route's outlook and the price of each of `CHOICES`."""
        weights = self.weights
        on_board = forecast.on_board(task, self.local, now)
        stakes = forecast.stakes(task, on_board, self.links, weights, now)
        outlooks: list[Outlook | None] = [on_board, None, None]
        prices = [forecast.price(task, on_board, weights, stakes.miss, now), inf, inf, inf]
        if self.mechanisms.rescue and task.pinned is None and not task.picture:  # Only a revision ends a wait.
            prices[WAITING] = forecast.price_of_waiting(task, on_board, self.links, weights, now)
        for link in self.links:
            if allowed & link.bit:
                outlooks[link.route] = upload = forecast.on_radio(task, link, weights, now)
                prices[link.route] = forecast.price(task, upload, weights, stakes.of_upload(upload), now)
        task.observation = observe(task, self.sensed, self.by_route, outlooks, prices, weights, gap_s, now)
        task.mask = allowed if self.mechanisms.mask else ON_BOARD + sum(link.bit for link in self.links)
        return outlooks, prices

    def allowed(self, task: Task) -> int:
        """The routes that are up, within budget and able to run the task."""
        mask = ON_BOARD
        for link in self.links:
            needed_bytes = task.unsent(link.route) + (link.bytes_ahead(task) if link.queue else 0)
            if link.up and task.workload in link.workloads and link.allowance > needed_bytes:
                mask |= link.bit
        return mask & ~task.barred

    def unusable(self, task: Task, route: int) -> str | None:
        """Why waiting for the link would not help a task that is pinned to it, if that is so."""
        link, name = self.by_route[route], ROUTE_NAMES[route]
        if link is None:
            return f"this drone has no {name} link: add [links.{name}] to its config"
        if link.allowance <= task.size + link.bytes_ahead(task):
            return f"the {name} data budget is used up"
        if link.connected and task.workload not in link.workloads:
            return f"the edge does not hold the same {task.workload!r} workload as this drone"
        return None

    def revise(self, task: Task, why: str, now: float, without: int = 0) -> None:
        """Move the task to its best plan that has no route in `without`."""
        mask = self.allowed(task)
        for link in self.links:
            if task.plan & link.bit and link.connected:  # A silent link may yet return.
                mask |= link.bit
            elif len(link.queue) > 1 and 0 < link.queue[-1].due_at - task.due_at < task.deadline_s:
                mask &= ~link.bit  # Jumping a queue of tasks as urgent as itself would only spoil their uploads.
        plan = best_plan(task, self.local, self.links, mask & ~without, self.weights, now)
        if task.measuring and plan != WAIT:
            plan |= task.plan & ON_BOARD
        if plan != task.plan:
            task.moves.append(Revision(now - task.submitted_at, plan, why))
            task.premium = NO_PREMIUM
            self._dispatch.move(task, plan, now)

    def rehome(self, task: Task, route: int, why: str, now: float, status: Status = "dropped") -> None:
        """`route` will not finish the task: find it another, or answer it."""
        if self.mechanisms.rescue and task.pinned is None:
            self.revise(task, why, now, without=1 << route | task.barred)
        else:
            self._dispatch.move(task, task.plan & ~(1 << route | task.barred), now)
        if not task.plan and task.status is None:
            self._dispatch.answer(task, status, why, route if status == "failed" else None, now)

    def hand_back(self, task: Task, route: int, now: float) -> None:
        """The edge would rather not give the task a turn. If it has nowhere else to go, it sends without one."""
        mask = self.allowed(task) & ~(1 << route)
        if best_plan(task, self.local, self.links, mask, self.weights, now) != WAIT:
            task.barred |= 1 << route
            self.rehome(task, route, f"the edge handed it back: the line for {ROUTE_NAMES[route]} is too long", now)

    def review(self, now: float) -> None:
        """Look at the tasks under way, and set the time of the next look."""
        tasks = list(self._dispatch.tasks.values())
        review_s = MAX_REVIEW_S if tasks else inf
        if len(tasks) > 2 * REVIEWED:
            oldest, rest = tasks[:REVIEWED], tasks[REVIEWED:]
            rest = [task for task in rest if task.id > self._reviewed_id] or rest
            tasks, review_s = oldest + rest[:REVIEWED], 0.0
            self._reviewed_id = tasks[-1].id
        for task in tasks:
            if task.status is None:
                review_s = min(review_s, settled_s(task, self.local, self.links, now) or self._reconsider(task, now))
        self.review_at = now + max(review_s, MIN_REVIEW_S)

    def _reconsider(self, task: Task, now: float) -> float:
        """Revise a task whose plan is not settled, and return how long its next review can wait."""
        why, review_s = "the forecast changed", task.deadline_s / REVIEWS_PER_DEADLINE
        for link in self.links:
            if not task.plan & link.bit:
                continue
            if not link.up:
                why = f"{ROUTE_NAMES[link.route]} {'went silent' if link.connected else 'is down'}"
            elif link.held:
                why = f"another drone has the {ROUTE_NAMES[link.route]} turn"
                continue
            review_s = min(review_s, (now - task.submitted_at) * BACK_OFF)
        if self.mechanisms.rescue and task.pinned is None:
            self.revise(task, why, now)
        return review_s


def _doubt_slow_board(task: Task, now: float) -> None:
    """If the only route seemed too slow some time ago, forget its run time, so that this task measures it again."""
    too_slow = task.run_s > TIGHT_SHARE * task.deadline_s
    if too_slow and now - task.times.local_at > RETIME_AFTER_RUNS * task.run_s:
        task.times.local_s = None
