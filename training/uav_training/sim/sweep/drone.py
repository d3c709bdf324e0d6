"""A simulated daemon whose camera feeds the backlog."""

from math import inf, sqrt

from uav_runtime.ground.footprint import Footprint
from uav_runtime.routing.link_map.whole import LinkMap
from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import LOCAL
from uav_runtime.routing.task import Answer, Command, Load, PutBack, Shrink, Task
from uav_training.sim.air import SharedAir
from uav_training.sim.connection import WORKLOAD
from uav_training.sim.drone import SimulatedDrone
from uav_training.sim.scenario import Scenario
from uav_training.sim.sweep.conditions import QUICK_WOBBLE, SweepConditions
from uav_training.sim.transfer import TaskFacts

WIDTH_PX = 4000


class SweepDrone(SimulatedDrone):
    """`tasks` has the tries that were answered, in that order."""

    flight: SweepConditions

    def __init__(
        self, number: int, router: Router, scenario: Scenario, flight: SweepConditions, air: SharedAir
    ) -> None:
        assert scenario.sweep
        self._sweep = scenario.sweep
        self.link_map: LinkMap | None = None
        self._taken = 0
        self._believed_boxes = flight.believed_boxes.tolist()
        stills = len(flight.arrivals_s)
        self.looked_at, self.examined_at = [inf] * stills, [inf] * stills  # by still: in any way, and exactly
        self.looked_by = [LOCAL] * stills
        self.answered_at: list[float] = []
        self.found_on_board_at: list[float] = []
        self.unexamined = stills
        super().__init__(number, router, scenario, flight, air)
        self.know_run_times(round(self._size * self._sweep.light.kept))
        self.clock.at(0.0, self._each_second)
        self.clock.at(flight.lanes.lands_at, self._land)

    def _each_second(self, now: float) -> None:
        """The sensors are read in flight even while nothing else happens."""
        self.catch_up(now)
        if self.link_map:
            self.link_map.update(self.router.links, self.flight.senses[int(now)], self.flight.courses[int(now)], now)
        self.obey(now)
        if now + 1 < self.flight.lanes.lands_at:
            self.clock.at(now + 1, self._each_second)

    def _land(self, now: float) -> None:
        self.catch_up(now)
        self.router.landed(now)
        self.obey(now)

    def _await_camera(self) -> None:
        if self._taken < len(self.flight.arrivals_s):
            self.clock.at(self.flight.arrivals_s[self._taken], self._submit)

    def _submit(self, now: float) -> None:
        still, sweep = self._taken, self._sweep
        self._taken += 1
        west, south, east, north = self._believed_boxes[still]
        corners = (west, south), (east, south), (east, north), (west, north)
        # A drone knows from its attitude how much its camera wobbles. It is not told which way.
        wobble_m = QUICK_WOBBLE * sweep.wobble_m
        footprint = Footprint(corners, sweep.footprint_m[0] / WIDTH_PX, sweep.pose_error_m / sqrt(2), wobble_m)
        self.catch_up(now)
        self.router.add(WORKLOAD, self._size, now, now, footprint, still)
        self.obey(now)
        self._await_camera()

    def _carry_out(self, command: Command, now: float, changed: set[int]) -> None:
        if isinstance(command, Load):
            still = command.picture.context
            self.router.loaded(command.picture, TaskFacts(self.flight.local_s[still], self.flight.edge_s[still]), now)
        elif isinstance(command, Shrink) and command.task.light:
            self._begin_run(now, self._sweep.light.run_s, round(self._size * self._sweep.light.kept))
        elif isinstance(command, (Answer, PutBack)):
            self._ended(command.task)
            if isinstance(command, Answer):
                self.tasks.append(command.task)
                self._answered(command.task, now)
        else:
            super()._carry_out(command, now, changed)

    def _answered(self, task: Task, now: float) -> None:
        assert task.picture and task.status == "ok", "a simulated picture is never bad"
        still = task.picture.context
        assert self.examined_at[still] == inf, "a picture gets its exact examination once"
        self.answered_at.append(now)
        if self.looked_at[still] == inf:
            self.looked_at[still], self.looked_by[still] = now, task.route or LOCAL
        if not task.light:
            self.examined_at[still] = now
            self.unexamined -= 1
        if place := self.flight.finds[still]:
            self.found_on_board_at += [now] * (task.route == LOCAL)
            self.router.found(task.picture, now, place)
