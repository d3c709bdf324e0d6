"""The core that the daemon and the simulator both drive.

A driver reports events, each with the time, and then carries out and clears `commands`.
It calls `tick` when `wake_at` comes.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any

from uav_runtime.result import Status
from uav_runtime.routing import forecast
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.link import PATIENCE_S, REDIAL_AFTER_S, Link
from uav_runtime.routing.observation import observe, sensor_features
from uav_runtime.routing.policy import Policy
from uav_runtime.routing.revise import best_plan, nearly_done
from uav_runtime.routing.routes import LOCAL, LTE, ON_BOARD, ON_RADIOS, ROUTE_NAMES, WIFI
from uav_runtime.routing.runtimes import RunTimes, size_class, smoothed
from uav_runtime.routing.senses import Senses
from uav_runtime.routing.task import Probe, Redial, Task, Upload

MAX_TASKS = 256
ACTIVE_S = 30.0  # links are probed more often for this long after a task
REVIEW_S = (0.05, 0.5)  # the least and most time between looks at the tasks under way


@dataclass(frozen=True)
class Mechanisms:
    """What the router does around the policy. The product has them all; baselines switch some off."""

    mask: bool = True  # hide routes that are down from the policy
    rescue: bool = True  # revise a decision when the forecast changes
    pool: bool = True  # either radio may finish what the other began
    rate_probes: bool = True


class Router:
    def __init__(
        self,
        policy: Policy,
        radio_watts: Mapping[int, float],  # by route, for the links that the drone has
        local_w: float,
        weights: Weights,
        mechanisms: Mechanisms = Mechanisms(),
        max_bytes: int = 192_000_000,
    ) -> None:
        self.policy = policy
        self.local_w = local_w
        self.weights = weights
        self.mechanisms = mechanisms
        self.max_bytes = max_bytes
        self.links = [Link(route, watts, 0.0) for route, watts in sorted(radio_watts.items())]
        self.by_route = [next((link for link in self.links if link.route == r), None) for r in (LOCAL, WIFI, LTE)]
        self.run_times: dict[tuple[str, int], RunTimes] = {}  # by workload and size class
        self.edge_wait_s = 0.0
        self.wake_at = inf
        self._dispatch = Dispatch(self.links, weights)
        self.commands = self._dispatch.commands
        self.tasks = self._dispatch.tasks
        self.local = self._dispatch.local
        self._last_id = 0
        self._submitted_at = -inf
        self._gap_s: float | None = None  # between tasks
        self._review_at = inf
        self.sense(Senses())

    # Tasks.

    def submit(
        self, workload: str, size: int, deadline_s: float, now: float, pinned: int | None = None, context: Any = None
    ) -> Task:
        key = (workload, size_class(size))
        times = self.run_times.get(key) or self.run_times.setdefault(key, RunTimes(self.local_w))
        self._last_id += 1
        task = Task(self._last_id, workload, size, deadline_s, now, now + deadline_s, times, pinned, context)
        if self._active(now):
            self._gap_s = smoothed(self._gap_s, now - self._submitted_at)
        links = self.links
        task.pooled = self.mechanisms.pool and (len(links) < 2 or links[0].edge_id == links[1].edge_id)
        self._dispatch.admit(task, MAX_TASKS, self.max_bytes, now)
        if task.status is None:
            self._decide(task, now)
        if not self._active(now):
            self._wake(now)
        self._submitted_at = now
        return task

    def abandon(self, task: Task, why: str, now: float) -> None:
        if task.status is None:
            self._dispatch.answer(task, "dropped", why, None, now)

    def _decide(self, task: Task, now: float) -> None:
        allowed = self._allowed(task)
        times = task.times
        local_s = times.local_s
        if allowed == ON_BOARD and local_s and local_s > 0.9 * task.deadline_s and now - times.local_at > 3 * local_s:
            times.local_s = None  # the only route seems too slow: check that it still is
        outlooks: list[forecast.Outlook | None] = [forecast.on_board(task, self.local, now), None, None]
        for link in self.links:
            if allowed & link.bit:
                outlooks[link.route] = forecast.on_radio(task, link, self.edge_wait_s, now)
        weights = self.weights
        miss, late = forecast.stakes(task, outlooks[LOCAL], weights, now)
        prices = [
            forecast.price(task, outlook, weights, late if route else miss, now) if outlook else inf
            for route, outlook in enumerate(outlooks)
        ]
        task.observation = observe(
            task, self._sensed, self.by_route, outlooks, prices, weights, self.edge_wait_s, self._gap_s, now
        )
        task.mask = allowed if self.mechanisms.mask else ON_BOARD + sum(link.bit for link in self.links)
        if task.pinned is None:
            task.choice, task.reason = self.policy.choose(task.observation, task.mask)
        else:
            task.choice, task.reason = 1 << task.pinned, "pinned"
            if task.pinned != LOCAL and (why := self._unusable(task, task.pinned)):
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
                self._rehome(stale, route, "a newer task needed its place in the queue", now)
        period_s = min(task.deadline_s / 20, outlook[0] / 8 if outlook and route else inf)
        self._review_at = min(self._review_at, now + min(max(period_s, REVIEW_S[0]), REVIEW_S[1]))
        self._wake(min(self._review_at, task.due_at))

    def _allowed(self, task: Task) -> int:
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

    def _unusable(self, task: Task, route: int) -> str | None:
        """Why a pinned task need not wait for its link."""
        link, name = self.by_route[route], ROUTE_NAMES[route]
        if link is None:
            return f"this drone has no {name} link: add [links.{name}] to its config"
        if link.allowance <= task.size + link.bytes_ahead(task):
            return f"the {name} data budget is used up"
        if link.connected and task.workload not in link.workloads:
            return f"the edge does not hold the same {task.workload!r} workload as this drone"
        return None

    def _revise(self, task: Task, why: str, now: float, without: int = 0) -> None:
        mask = self._allowed(task)
        for link in self.links:
            if task.plan & link.bit and link.connected:  # a silent link may yet return
                mask |= link.bit
        plan = best_plan(task, self.local, self.links, mask & ~without, self.weights, self.edge_wait_s, now)
        if plan != task.plan:
            if task.measuring and task.plan & ON_BOARD and plan:
                plan |= ON_BOARD
                if plan == task.plan:
                    return
            task.moves.append((now - task.submitted_at, plan, why))
            task.premium = (0.0, 0.0, 0.0)
            self._dispatch.move(task, plan, now)

    def _rehome(self, task: Task, route: int, why: str, now: float, status: Status = "dropped") -> None:
        """`route` will not finish the task: find it another, or answer it."""
        if self.mechanisms.rescue and task.pinned is None:
            self._revise(task, why, now, without=1 << route | task.barred)
        else:
            self._dispatch.move(task, task.plan & ~(1 << route | task.barred), now)
        if not task.plan and task.status is None:
            self._dispatch.answer(task, status, why, route if status == "failed" else None, now)

    # The local worker.

    def local_done(
        self, run_s: float, energy_j: float, now: float, error: str | None = None, crashed: bool = False
    ) -> None:
        """The run that `RunLocally` began has ended: with a result, with `error`, or because it was stopped."""
        task, wanted = self._dispatch.local_ended(now)
        if error is None:
            task.times.ran_locally(run_s, energy_j, now)
        if not wanted:
            return
        task.local_j += energy_j
        if crashed and task.plan:
            task.barred |= ON_BOARD
        else:
            self._dispatch.answer(task, "ok" if error is None else "failed", error, LOCAL, now)

    def worker_ready(self, now: float) -> None:
        self.local.ready = True
        while self.local.queue and self.local.ready:
            task = self.local.queue[0]
            hopeless = task.times.local_s is not None and 0.97 * task.run_s > task.due_at - now
            # One that never had time enough is tried if no other waits, in case the board has got faster.
            if hopeless and (len(self.local.queue) > 1 or task.run_s < task.deadline_s):
                self._rehome(task, LOCAL, "it waited too long on board to finish by its deadline", now)
            else:
                self._dispatch.run_next(now)

    # The links. `route` is WIFI or LTE.

    def link(self, route: int) -> Link:
        link = self.by_route[route]
        assert link is not None
        return link

    def link_up(self, route: int, edge_id: object, workloads: Collection[str], rtt_s: float, now: float) -> None:
        """`edge_id` tells one run of one edge from any other."""
        link = self.link(route)
        link.bill(now)
        link.connected, link.workloads, link.probed_at = True, workloads, now
        link.rtt_s = link.base_rtt_s = rtt_s
        link.heard(now)
        if link.queue:
            link.start_clock(now)
        restarted, link.edge_id = edge_id != link.edge_id, edge_id
        for task in list(self.tasks.values()):
            if restarted:
                task.pooled = False
                if task.acked[route] or task.uploaded_at is not None:
                    self._dispatch.restart_upload(task, now)
                    continue
            if task.plan & link.bit:
                if task.workload in workloads:
                    self.commands.append(Upload(route, task))
                else:
                    self._rehome(task, route, self._unusable(task, route) or "", now, "failed")
        self._review_soon(now)

    def link_down(self, route: int, now: float) -> None:
        link = self.link(route)
        link.bill(now)
        link.end_probe(PATIENCE_S)
        link.connected, link.owed_since = False, inf
        self._review_soon(now)

    def heard(self, route: int, now: float, edge_wait_s: float | None = None) -> None:
        """Anything came from the edge. The other reports from a link imply this one."""
        link = self.link(route)
        if link.silent:
            self._review_soon(now)
        link.heard(now)
        if edge_wait_s is not None:
            self.edge_wait_s = edge_wait_s

    def probed(self, route: int, rtt_s: float, padding_s: float, edge_wait_s: float, now: float) -> None:
        """`padding_s` is how long after the plain round trip the padding was acknowledged."""
        link = self.link(route)
        link.timed(rtt_s)
        if link.probing:
            link.rate.sample(link.probing, max(padding_s, 5e-4), now)
        link.end_probe(padding_s)
        self.heard(route, now, edge_wait_s)
        self._wake(link.probe_due_at(self._active(now)))

    def acked(self, route: int, task_id: int, held: int, now: float) -> None:
        """The edge now holds `held` bytes of the task from this link's end of the payload."""
        link = self.link(route)
        task = self.tasks.get(task_id)
        if task is not None and held >= task.acked[route]:
            link.delivered(held - task.acked[route], now)
            task.acked[route] = held
            if not task.unsent(route):
                self._dispatch.uploaded(task, link, self.edge_wait_s, now)
        self.heard(route, now)

    def edge_done(
        self, route: int, task_id: int, run_s: float, edge_wait_s: float, now: float, error: str | None = None
    ) -> None:
        """The edge ran the task. An `error` is the task's own, and would be the same on any route."""
        if task := self.tasks.get(task_id):
            if error is None:
                task.times.ran_at_edge(run_s, now)
            self._dispatch.answer(task, "ok" if error is None else "failed", error, route, now)
            if task.acked[other := WIFI + LTE - route] > task.acked[route]:
                task.route = other  # the radio that carried the picture, not the one that brought the result
        self.heard(route, now, edge_wait_s)

    def edge_refused(
        self, route: int, task_id: int, why: str, edge_wait_s: float, now: float, crashed: bool = False
    ) -> None:
        """The edge handed the task back, or its worker died on it."""
        self.heard(route, now, edge_wait_s)
        if task := self.tasks.get(task_id):
            task.barred |= ON_RADIOS
            self._rehome(task, route, why, now, "failed" if crashed else "dropped")

    def edge_forgot(self, route: int, task_id: int, now: float) -> None:
        """The edge no longer holds bytes that it had acknowledged."""
        self.heard(route, now)
        if task := self.tasks.get(task_id):
            self._dispatch.restart_upload(task, now)

    # Sensors and time.

    def sense(self, senses: Senses) -> None:
        self._sensed = sensor_features(senses)
        for link in self.links:
            link.rate.prior_bps = senses.wifi_prior_bps() if link.route == WIFI else senses.lte_prior_bps()

    def tick(self, now: float) -> None:
        self.wake_at = inf
        self._dispatch.expire(now)
        stalled = False
        for link in self.links:
            stalled |= self._watch(link, now)
        if stalled or now >= self._review_at:
            self._review(now)
        self._wake(min(self._review_at, self._dispatch.next_due_at()))

    def _active(self, now: float) -> bool:
        return now < self._submitted_at + ACTIVE_S

    def _wake(self, at: float) -> None:
        if at < self.wake_at:
            self.wake_at = at

    def _review_soon(self, now: float) -> None:
        self._review_at = now
        self._wake(now)

    def _watch(self, link: Link, now: float) -> bool:
        """Probe the link when due, and say whether it has just gone silent."""
        if not link.connected:
            return False
        stalled = not link.silent and now >= link.silent_at
        if stalled:
            link.silent = True
            link.delivered(0, now)
        if link.silent and now >= link.silent_at + REDIAL_AFTER_S:
            self.commands.append(Redial(link.route))
            return stalled
        active = self._active(now)
        if now >= link.probe_due_at(active):
            self._probe(link, link.probe_padding(now) if active and self.mechanisms.rate_probes else 0, now)
        if link.silent:
            self._wake(link.silent_at + REDIAL_AFTER_S)
        elif not link.queue:  # an upload is watched at its reviews
            self._wake(min(link.probe_due_at(active), link.silent_at))
        return stalled

    def _probe(self, link: Link, padding: int, now: float) -> None:
        link.start_probe(padding, now)
        self.commands.append(Probe(link.route, padding))

    def _review(self, now: float) -> None:
        period_s = REVIEW_S[1] if self.tasks else inf
        for task in list(self.tasks.values()):
            if task.status is not None:
                continue
            why = "the forecast changed"
            period_s = min(period_s, task.deadline_s / 20)
            for link in self.links:
                if not task.plan & link.bit:
                    continue
                if not link.up:
                    why = f"{ROUTE_NAMES[link.route]} {'went silent' if link.connected else 'is down'}"
                elif now > task.edge_due_at and link.probing is None and not link.queue and now > link.heard_at + 0.05:
                    self._probe(link, 0, now)  # a late result: is anyone there?
                period_s = min(period_s, (now - task.submitted_at) / 4)
            if self.mechanisms.rescue and task.pinned is None and not nearly_done(task, self.links, now):
                self._revise(task, why, now)
        self._review_at = now + max(period_s, REVIEW_S[0])
