"""The core that the daemon and the simulator both drive.

A driver reports events, each with the time, and then carries out and clears `commands`.
It calls `tick` when `wake_at` comes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf
from typing import Any

from uav_runtime.ground.footprint import Footprint, Point
from uav_runtime.routing.backlog.choice import Choice
from uav_runtime.routing.backlog.rules import BacklogRules
from uav_runtime.routing.backlog.whole import Backlog
from uav_runtime.routing.claims import Claimant
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.dispatch import Dispatch, note_delay
from uav_runtime.routing.link import PATIENCE_S, Link
from uav_runtime.routing.observation import sensor_features
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.planner import Mechanisms, Planner
from uav_runtime.routing.policy import Policy
from uav_runtime.routing.remote_edge import RemoteEdge
from uav_runtime.routing.routes import LOCAL, LTE, ON_BOARD, WIFI
from uav_runtime.routing.runtimes import RunTimes, size_class, smoothed
from uav_runtime.routing.senses import Senses
from uav_runtime.routing.shrinking import Shrinker
from uav_runtime.routing.task import Probe, Redial, Task, Upload

MAX_TASKS = 256
ALL_MECHANISMS = Mechanisms()
PRODUCT_RULES = BacklogRules()
LUCKY_RUN = 0.97  # of a local run's usual time: with less than this left, a task cannot finish on board
SHORTEST_PADDING_S = 5e-4  # a probe's padding may be acknowledged together with the probe itself
QUIET_S = 0.05  # a link that owes a late result is probed if it has said nothing for this long
# An idle link's silence is looked for this long after it begins. There is no hurry, since each submission also looks.
PROBE_LOOK_S = 0.9
ACTIVE_S = 30.0  # links are probed more often for this long after a task


class Router:
    def __init__(
        self,
        policy: Policy,
        radio_watts: Mapping[int, float],  # by route, for the links that the drone has
        local_w: float,
        weights: Weights,
        mechanisms: Mechanisms = ALL_MECHANISMS,
        max_bytes: int = 192_000_000,
        shared: Collection[int] = (),  # the routes whose air other drones use too
        shrinkable: Collection[str] = (),  # the workloads whose pictures can be shrunk before an upload
        backlog: BacklogRules = PRODUCT_RULES,
        light: Collection[str] = (),  # the workloads that allow light copies
    ) -> None:
        self.policy = policy
        self.adviser: Callable[[], Policy | None] = lambda: None  # gives a policy that is asked but not obeyed
        self.local_w = local_w
        self.weights = weights
        self.mechanisms = mechanisms
        self.max_bytes = max_bytes
        self.links = [Link(route, watts, Senses().prior_bps(route)) for route, watts in sorted(radio_watts.items())]
        self.run_times: dict[tuple[str, int], RunTimes] = {}  # by workload and size class
        self.wake_at = inf
        self._dispatch = Dispatch(self.links, weights)
        self.commands = self._dispatch.commands
        self.tasks = self._dispatch.tasks
        self.local = self._dispatch.local
        self._planner = Planner(self._dispatch, mechanisms)
        self.by_route = self._planner.by_route
        self._shrinker = Shrinker(shrinkable, light, self._dispatch)
        self.backlog = Backlog(backlog, self._dispatch, self._shrinker, self.by_route, self._choose_look)
        self._claimants = {
            link.route: Claimant(link, self._dispatch)
            for link in self.links
            if link.route in shared and mechanisms.turns and mechanisms.rescue
        }
        self._last_id = 0
        self._slowing = 1.0
        self._submitted_at = -inf
        self._gap_s: float | None = None  # between tasks

    # Tasks.

    def submit(
        self, workload: str, size: int, deadline_s: float, now: float, pinned: int | None = None, context: Any = None
    ) -> Task:
        """Take in a task. It is routed at once, unless its picture is worth shrinking first."""
        task = Task(0, workload, size, deadline_s, now, now + deadline_s, self._times(workload, size), pinned, context)
        if self._shrinker.wants(task, now):
            self._shrinker.begin(task, now)
            self._wake(self._shrinker.due_at)
        else:
            self._route(task, now)
        return task

    def _route(self, task: Task, now: float) -> None:
        task.id = self._last_id = self._last_id + 1
        links = self.links
        task.pooled = self.mechanisms.pool and (len(links) < 2 or links[0].edge is links[1].edge)
        for link in links:
            if link.owed_since < now and link.notice_silence(now):
                self._review_soon(now)
        if task.picture and self._route_try(task, now):
            return
        if now < self._submitted_at + ACTIVE_S:
            self._gap_s = smoothed(self._gap_s, now - self._submitted_at)
        self._dispatch.admit(task, MAX_TASKS, self.max_bytes, now)
        if task.status is None:
            if adviser := self.adviser():
                self._planner.advise(task, adviser, self._gap_s, now)
            self._planner.decide(task, self.policy, self._gap_s, now)
            self._wake(min(self._planner.review_at, task.due_at))
        self._settle(now)
        if not self._active(now):
            self._wake(now)  # Probes are due sooner from now on.
        self._submitted_at = now

    def _route_try(self, task: Task, now: float) -> bool:
        """Start a try on the route that the backlog chose, or put it back. False leaves it to the planner."""
        assert task.picture
        open_routes = self._planner.allowed(task)
        if task.pinned is None and open_routes and not task.picture.done:
            return False
        self._dispatch.admit(task, MAX_TASKS, self.max_bytes, now)
        link = None if task.pinned is None else self.by_route[task.pinned]
        if task.pinned is None or task.picture.done or (link and self._planner.unusable(task, link.route)):
            self._dispatch.answer(task, "dropped", "its route has closed", None, now)
        else:
            task.choice, task.reason = 1 << task.pinned, "backlog"
            self._dispatch.move(task, task.choice, now)
            self._wake(task.due_at)
        self._settle(now)
        return True

    def _route_after_shrinking(self, now: float) -> None:
        task = self._shrinker.release(now)
        self.backlog.stir()
        task.times = self._times(task.workload, task.size)
        self._route(task, now)

    def preview(self, workload: str, size: int, deadline_s: float, now: float) -> tuple[list[float], int]:
        """The observation and mask that a task submitted now would get."""
        task = Task(0, workload, size, deadline_s, now, now + deadline_s, self._times(workload, size))
        gap_s = smoothed(self._gap_s, now - self._submitted_at) if now < self._submitted_at + ACTIVE_S else self._gap_s
        self._planner.look(task, self._planner.allowed(task), gap_s, now)
        return task.observation, task.mask

    def _times(self, workload: str, size: int) -> RunTimes:
        key = workload, size_class(size)
        return self.run_times.get(key) or self.run_times.setdefault(key, RunTimes(self.local_w, slowing=self._slowing))

    def abandon(self, task: Task, why: str, now: float) -> None:
        if task is self._shrinker.task:
            self._route_after_shrinking(now)
        if task.status is None:
            self._dispatch.answer(task, "dropped", why, None, now)
            self._settle(now)

    def abandon_all(self, why: str, now: float) -> None:
        if self._shrinker.task:
            self._route_after_shrinking(now)
        for task in list(self.tasks.values()):
            self.abandon(task, why, now)

    # The backlog.

    def add(
        self,
        workload: str,
        size: int,
        now: float,
        taken_at: float | None = None,
        footprint: Footprint | None = None,
        context: Any = None,
        looked: bool = False,
    ) -> Picture:
        """Take in a picture that is on the card. With no footprint its ground counts as new.

        One of unknown time is no longer due, but goes ahead of the spare ones, unless it has been `looked` at.
        """
        picture = Picture(0, workload, size, self._times(workload, size), context, looked=looked)
        if not self._active(now):
            self._wake(now)  # Probes may be due sooner from now on.
        self.backlog.add(picture, taken_at, footprint, now)
        self._settle(now)
        return picture

    def loaded(self, picture: Picture, context: Any, now: float) -> None:
        """The reply to `Load`. `context` is for the task that tries it."""
        attempt = self.backlog.tries.of.get(picture)
        if attempt and not attempt.task:
            if task := self.backlog.tries.loaded(attempt, context, now):
                self._route(task, now)
            self._wake(self._shrinker.due_at)
            self._settle(now)

    def not_loaded(self, picture: Picture, now: float) -> None:
        """The reply to `Load` if the picture cannot be read for now."""
        attempt = self.backlog.tries.of.get(picture)
        if attempt and not attempt.task:
            self.backlog.tries.not_loaded(picture, now)
            self.backlog.stir()
            self._settle(now)

    def remove(self, picture: Picture, now: float) -> None:
        """Its file has gone, so it gets no answer."""
        self.backlog.remove(picture, now)
        self._settle(now)

    def blind(self, picture: Picture, now: float) -> None:
        """Its examination showed that it holds nothing to see, so it claims no ground."""
        self.backlog.useless(picture)
        self._settle(now)

    def found(self, picture: Picture, now: float, place: Point | None = None) -> None:
        """Its examination had a find, at `place` if that is known better than by the footprint."""
        self.backlog.found(picture, place, now)

    def new_flight(self, now: float) -> None:
        self.backlog.new_flight(now)
        self._settle(now)

    def landed(self, now: float) -> None:
        self.backlog.landed(now)
        self._settle(now)

    def _choose_look(self, choice: Choice) -> int:
        choose = getattr(self.policy, "choose_look", None)
        return int(choose(choice)[0]) if choose else choice.cheapest()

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
        task.crashed, task.examined = task.crashed or crashed, not crashed
        if crashed and task.plan:
            task.barred |= ON_BOARD
        else:
            self._dispatch.answer(task, "ok" if error is None else "failed", error, LOCAL, now)
            self._settle(now)

    def shrunk(self, size: int | None, run_s: float, energy_j: float, now: float, failed: bool = False) -> bool:
        """The work that `Shrink` began has ended, with a payload of `size` bytes or with none.

        `failed` says that the picture was bad or the worker was missing, so that `run_s` is no guide to the next.
        Returns whether the driver must put the new payload in the old one's place. The task is routed at the next tick,
        by when the worker can be ready for it.
        """
        smaller = self._shrinker.ended(size, run_s, energy_j, failed, now)
        self._wake(self._shrinker.due_at)
        return smaller

    def worker_ready(self, now: float) -> None:
        self.local.ready = True
        self.backlog.stir()
        while self.local.queue and self.local.ready:
            task = self.local.queue[0]
            hopeless = task.times.local_s is not None and LUCKY_RUN * task.run_s > task.due_at - now
            # A task whose whole deadline is too short is still run if no other waits, in case the board has got faster.
            if hopeless and (len(self.local.queue) > 1 or task.run_s < task.deadline_s):
                self._planner.rehome(task, LOCAL, "it waited too long on board to finish by its deadline", now)
            else:
                self._dispatch.run_next(now)
        self._settle(now)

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
        link.rtt_s, link.base_rtt_s, link.late_rtt_s = rtt_s, rtt_s, None
        self.backlog.stir()
        link.heard(now)
        if link.queue:
            link.start_clock(now)
        before, routes_before = link.edge, link.edge.routes
        if edge_id != before.id:
            link.edge = next((each.edge for each in self.links if each.edge.id == edge_id), RemoteEdge(edge_id, 0))
            link.edge.routes |= link.bit
            before.routes &= ~link.bit
        for task in list(self.tasks.values()):
            if link.edge is not before:
                task.pooled = False
                if task.acked[route] or task.uploaded_to is before:
                    self._dispatch.restart_upload(task, routes_before, now)
                    continue
            if task.plan & link.bit:
                if task.workload in workloads:
                    self.commands.append(Upload(route, task))
                else:
                    self._planner.rehome(task, route, self._planner.unusable(task, route) or "", now, "failed")
        self._settle(now)
        self._review_soon(now)

    def link_down(self, route: int, now: float) -> None:
        link = self.link(route)
        link.bill(now)
        link.end_probe(PATIENCE_S)
        link.connected, link.owed_since = False, inf
        self._settle(now)
        self._review_soon(now)

    def heard(self, route: int, now: float, edge_wait_s: float | None = None) -> None:
        """Something came from the edge, so the link works. Every other report from a link includes this one."""
        link = self.link(route)
        if link.silent:
            self._review_soon(now)
        link.heard(now)
        if edge_wait_s is not None:
            link.edge.wait_s = edge_wait_s

    def probed(self, route: int, rtt_s: float, padding_s: float, edge_wait_s: float, now: float) -> bool:
        """`padding_s` is how long after the plain round trip the padding was acknowledged.

        Says whether the path has grown longer, so that what the driver's pacer knows of it is out of date.
        """
        link = self.link(route)
        longer = link.timed(rtt_s, now)
        if link.probing:
            link.rate.sample(link.probing, max(padding_s, SHORTEST_PADDING_S), now)
        link.end_probe(padding_s)
        self.heard(route, now, edge_wait_s)
        self._wake(max(link.probe_due_at(self._active(now)), now))
        return longer

    def acked(self, route: int, task_id: int, held: int, now: float, ceiling_bps: float = inf) -> None:
        """The edge now holds `held` bytes of the task from this link's end of the payload.

        `ceiling_bps` is the pacer's rate, if that and not the link was the limit.
        """
        link = self.link(route)
        task = self.tasks.get(task_id)
        if task is not None and held >= task.acked[route]:
            link.delivered(held - task.acked[route], now, ceiling_bps)
            task.acked[route] = held
            if not task.unsent(route):
                self._dispatch.uploaded(task, link, now)
                self.backlog.stir()
                self._settle(now)
        self.heard(route, now)

    def edge_done(
        self, route: int, task_id: int, run_s: float, edge_wait_s: float, now: float, error: str | None = None
    ) -> None:
        """The edge ran the task. An `error` is the task's own, and would be the same on any route."""
        if task := self.tasks.get(task_id):
            task.examined = True
            if error is None:
                note_delay(task, self.link(route), now)
                self.link(route).edge.ran(task.times, run_s, now)
            self._dispatch.answer(task, "ok" if error is None else "failed", error, route, now)
            other = WIFI + LTE - route
            if task.acked[other] > task.acked[route] and self.link(other).edge is self.link(route).edge:
                task.route = other  # the radio that carried the picture, not the one that brought the result
            self._settle(now)
        self.heard(route, now, edge_wait_s)

    def edge_refused(
        self, route: int, task_id: int, why: str, edge_wait_s: float, now: float, crashed: bool = False
    ) -> None:
        """The edge handed the task back, or its worker died on it."""
        self.heard(route, now, edge_wait_s)
        if task := self.tasks.get(task_id):
            task.barred |= self.link(route).edge.routes
            task.crashed |= crashed
            self._planner.rehome(task, route, why, now, "failed" if crashed else "dropped")
            self._settle(now)

    def edge_forgot(self, route: int, task_id: int, now: float) -> None:
        """The edge no longer holds bytes that it had acknowledged."""
        self.heard(route, now)
        if task := self.tasks.get(task_id):
            self._dispatch.restart_upload(task, self.link(route).edge.routes, now)
            self._settle(now)

    def turn(self, route: int, number: int, wait_s: float | None, now: float) -> None:
        """A verdict of the edge's turn-keeper."""
        self.heard(route, now)
        claimant = self._claimants.get(route)
        if claimant and (task := claimant.obey(number, wait_s, now)):
            if wait_s is None and task.pinned is None:
                self._planner.hand_back(task, route, now)
            elif wait_s:
                self._review_soon(now)
            self._settle(now)

    def others_claim(self, route: int, airtimes_s: Sequence[float], now: float) -> None:
        """What other drones have claimed of this one's Wi-Fi and LTE. An edge knows only of the links that reach it."""
        for link in self.links:
            airtime_s = airtimes_s[link.route - WIFI]
            changes = airtime_s or link.crowding or link.others_until > now
            if changes and link.route in self._claimants and link.edge is self.link(route).edge:
                link.others_claim(airtime_s, now)

    # Sensors and time.

    def sense(self, senses: Senses) -> None:
        self.backlog.distance_m = senses.distance_m
        self._planner.sensed = sensor_features(senses)
        for link in self.links:
            link.rate.prior_bps = senses.prior_bps(link.route)

    def board_slowed(self, factor: float) -> None:
        """Local runs now take `factor` times as long as at the board's full clock."""
        if factor != self._slowing:
            self._slowing = factor
            for times in self.run_times.values():
                times.slowing = factor

    def tick(self, now: float) -> None:
        if now >= self._shrinker.due_at:
            self._route_after_shrinking(now)
        self.wake_at = self._shrinker.due_at
        if self.tasks or self.local.running:
            self._dispatch.expire(now)
        stalled = False
        for link in self.links:
            stalled |= self._watch(link, now)
        if stalled or now >= self._planner.review_at:
            self._review(now)
        self._settle(now)
        self._wake(self._dispatch.next_due_at())
        self._wake(self._planner.review_at)

    def _active(self, now: float) -> bool:
        return now < self._submitted_at + ACTIVE_S or self.backlog.busy(now)

    def _wake(self, at: float) -> None:
        if at < self.wake_at:
            self.wake_at = at

    def _review_soon(self, now: float) -> None:
        self._planner.review_at = now
        self._wake(now)

    def _watch(self, link: Link, now: float) -> bool:
        """Probe the link when due, and say whether it has just gone silent."""
        if not link.connected:
            return False
        stalled = link.owed_since < now and link.notice_silence(now)
        if link.silent and now >= link.redial_at:
            self.commands.append(Redial(link.route))
            return stalled
        active = self._active(now)
        if now < (due_at := link.probe_due_at(active)):
            self._wake(due_at)
        else:
            self._probe(link, link.probe_padding(now) if active and self.mechanisms.rate_probes else 0, now)
        if link.silent:
            self._wake(link.redial_at)
        elif link.probing is not None:
            self._wake(link.silent_at + PROBE_LOOK_S)
        return stalled

    def _probe(self, link: Link, padding: int, now: float) -> None:
        link.start_probe(padding, now)
        self.commands.append(Probe(link.route, padding))

    def _review(self, now: float) -> None:
        for link in self.links:
            if link.up and link.probing is None and not link.queue and now > link.heard_at + QUIET_S:
                for task in self.tasks.values():
                    if task.plan & link.bit and now > task.edge_due_at:
                        self._probe(link, 0, now)  # The result is late, and the link may be why.
                        break
        self._planner.review(now)

    def _settle(self, now: float) -> None:
        """Bring the backlog and the claims up to date. Every event that may have changed a queue ends with this."""
        if self.backlog.pictures:
            if now >= self.backlog.look_at:
                self.backlog.advance(now)
            self._wake(self.backlog.look_at)
        for claimant in self._claimants.values():
            if claimant.first or claimant.link.queue:
                claimant.keep_up(now)
                self._wake(claimant.due_at)
