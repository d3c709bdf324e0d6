"""Gives each task its first plan, and revises the plans of those under way."""

from dataclasses import dataclass
from math import inf

from uav_runtime.common.result import Status
from uav_runtime.routing import forecast
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.observation import observe, sensor_features
from uav_runtime.routing.policy import Policy
from uav_runtime.routing.revise import best_plan, settled_s
from uav_runtime.routing.routes import LOCAL, LTE, ON_BOARD, ROUTE_NAMES, WIFI
from uav_runtime.routing.senses import Senses
from uav_runtime.routing.steering import STRAIGHT
from uav_runtime.routing.task import Task

REVIEW_S = (0.05, 0.5)  # the least and most time between looks at the tasks under way
REVIEWS = 20  # in a deadline, at the least
BACK_OFF = 0.5  # an upload shows its rate early, so looks are this share of its age apart
REVIEWED = 8  # a look takes in this many of the oldest tasks, and as many of the rest by turns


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
        allowed = self.allowed(task)
        times = task.times
        local_s = times.local_s
        if allowed == ON_BOARD and local_s and local_s > 0.9 * task.deadline_s and now - times.local_at > 3 * local_s:
            times.local_s = None  # the only route seems too slow: check that it still is
        task.steering = policy.steering if task.pinned is None else None
        outlooks, prices = self.look(task, allowed, gap_s, now)
        if task.pinned is None:
            task.choice, task.reason = policy.choose(task.observation, task.mask)
        else:
            task.choice, task.reason = 1 << task.pinned, "pinned"
            if task.pinned != LOCAL and (why := self.unusable(task, task.pinned)):
                self._dispatch.answer(task, "failed", why, None, now)
                return
        plan = task.choice
        route = plan.bit_length() - 1
        if plan & allowed == plan:
            paid = prices[route]
            task.premium = tuple([paid - price if paid > price else 0.0 for price in prices])
        if times.local_s is None and self.local.ready and task.pinned in (None, LOCAL):
            task.measuring = True
            plan |= ON_BOARD
        outlook = outlooks[route]
        if outlook and route != WIFI and (wifi := self.by_route[WIFI]):
            wifi.passed_over(outlook[1])
        self._dispatch.move(task, plan, now)
        if outlook and outlook[0] > 0.9 * task.deadline_s and task.status is None:
            for stale in self._dispatch.make_way(task, route, outlook[0] - 0.9 * task.deadline_s, now):
                self.rehome(stale, route, "a newer task needed its place in the queue", now)
        period_s = min(task.deadline_s / REVIEWS, outlook[0] / 8 if outlook and route else inf)
        self.review_at = min(self.review_at, now + min(max(period_s, REVIEW_S[0]), REVIEW_S[1]))

    def advise(self, task: Task, adviser: Policy, gap_s: float | None, now: float) -> None:
        """Note what another policy would choose. Comes before `decide`, which replaces all else that it sets."""
        task.steering = adviser.steering
        self.look(task, self.allowed(task), gap_s, now)
        task.advice = adviser.choose(task.observation, task.mask)[0]

    def look(
        self, task: Task, allowed: int, gap_s: float | None, now: float
    ) -> tuple[list[forecast.Outlook | None], list[float]]:
        """Set the task's observation and mask, and return each route's outlook and price."""
        steer = task.steering(task, self.local, self.links, self.weights, now) if task.steering else STRAIGHT
        outlooks: list[forecast.Outlook | None] = [forecast.on_board(task, self.local, now), None, None]
        for link in self.links:
            if allowed & link.bit:
                outlooks[link.route] = forecast.on_radio(task, link, steer, now)
        weights = self.weights
        miss, late = forecast.stakes(task, outlooks[LOCAL], weights, steer, now)
        prices = [
            forecast.price(task, outlook, weights, late if route else miss, now) if outlook else inf
            for route, outlook in enumerate(outlooks)
        ]
        task.observation = observe(task, self.sensed, self.by_route, outlooks, prices, weights, gap_s, now)
        task.mask = allowed if self.mechanisms.mask else ON_BOARD + sum(link.bit for link in self.links)
        return outlooks, prices

    def allowed(self, task: Task) -> int:
        """The routes that are up, within budget and able to run the task."""
        mask = ON_BOARD
        for link in self.links:
            if (
                link.connected
                and not link.silent
                and task.workload in link.workloads
                and link.allowance > task.unsent(link.route) + (link.bytes_ahead(task) if link.queue else 0)
            ):
                mask |= link.bit
        return mask & ~task.barred

    def unusable(self, task: Task, route: int) -> str | None:
        """Why a pinned task need not wait for its link."""
        link, name = self.by_route[route], ROUTE_NAMES[route]
        if link is None:
            return f"this drone has no {name} link: add [links.{name}] to its config"
        if link.allowance <= task.size + link.bytes_ahead(task):
            return f"the {name} data budget is used up"
        if link.connected and task.workload not in link.workloads:
            return f"the edge does not hold the same {task.workload!r} workload as this drone"
        return None

    def revise(self, task: Task, why: str, now: float, without: int = 0) -> None:
        mask = self.allowed(task)
        for link in self.links:
            if task.plan & link.bit and link.connected:  # a silent link may yet return
                mask |= link.bit
            elif len(link.queue) > 1 and 0 < link.queue[-1].due_at - task.due_at < task.deadline_s:
                mask &= ~link.bit  # jumping a backlog of tasks as urgent as itself would only spoil their uploads
        plan = best_plan(task, self.local, self.links, mask & ~without, self.weights, now)
        if plan != task.plan:
            if task.measuring and task.plan & ON_BOARD and plan:
                plan |= ON_BOARD
                if plan == task.plan:
                    return
            task.moves.append((now - task.submitted_at, plan, why))
            task.premium = (0.0, 0.0, 0.0)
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
        if best_plan(task, self.local, self.links, mask, self.weights, now):
            task.barred |= 1 << route
            self.rehome(task, route, f"the edge handed it back: the line for {ROUTE_NAMES[route]} is too long", now)

    def review(self, now: float) -> None:
        tasks = list(self._dispatch.tasks.values())
        period_s = REVIEW_S[1] if tasks else inf
        if len(tasks) > 2 * REVIEWED:
            rest = tasks[REVIEWED:]
            rest = [task for task in rest if task.id > self._reviewed_id] or rest
            tasks, period_s = tasks[:REVIEWED] + rest[:REVIEWED], 0.0
            self._reviewed_id = tasks[-1].id
        for task in tasks:
            if task.status is not None:
                continue
            wait_s = settled_s(task, self.local, self.links, now)
            if not wait_s:
                why, wait_s = "the forecast changed", task.deadline_s / REVIEWS
                for link in self.links:
                    if task.plan & link.bit:
                        if not link.up:
                            why = f"{ROUTE_NAMES[link.route]} {'went silent' if link.connected else 'is down'}"
                        elif link.held:
                            why = f"another drone has the {ROUTE_NAMES[link.route]} turn"
                            continue
                        wait_s = min(wait_s, (now - task.submitted_at) * BACK_OFF)
                if self.mechanisms.rescue and task.pinned is None:
                    self.revise(task, why, now)
            if wait_s < period_s:
                period_s = wait_s
        self.review_at = now + max(period_s, REVIEW_S[0])
