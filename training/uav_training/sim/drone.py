"""One simulated daemon: it reports events to a real `Router` and carries out its commands."""

from itertools import permutations
from math import inf

from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import LTE
from uav_runtime.routing.runtimes import RunTimes, size_class
from uav_runtime.routing.task import (
    Announce,
    Answer,
    Command,
    Probe,
    Redial,
    RunLocally,
    Shrink,
    StopLocally,
    Task,
    Upload,
    Withdraw,
)
from uav_training.sim.air import SharedAir
from uav_training.sim.conditions import Conditions
from uav_training.sim.connection import WORKLOAD, SimulatedConnection
from uav_training.sim.flow import SpanAck
from uav_training.sim.heat import Board
from uav_training.sim.scenario import Scenario
from uav_training.sim.transfer import TaskFacts
from uav_training.sim.true_link import TrueLink


class SimulatedDrone:
    def __init__(self, number: int, router: Router, scenario: Scenario, flight: Conditions, air: SharedAir) -> None:
        self.number = number
        self.router = router
        self.flight = flight
        self.air, self.clock, self.edge = air, air.clock, air.edge
        self.tasks: list[Task] = []  # in the order of submission
        self.connections = {
            route: SimulatedConnection(number, router, TrueLink(route, trace), air.edge, self.catch_up, self.obey)
            for route, trace in flight.links.items()
        }
        self._flows = [connection.flow for connection in self.connections.values()]
        for connection, twin in permutations(self.connections.values(), 2):
            connection.twin, connection.flow.twin = twin, twin.flow
        work = scenario.workload
        self._size, self._deadline_s, self._local_w = round(work.payload_mb * 1e6), work.deadline_s, router.local_w
        self._told_at = 0.0  # the router's clock never goes back
        self._sense_at = 0.0
        self._tick_at = inf
        self._run_began_at = self._run_ends_at = inf
        self._shrinking_to: int | None = None  # the size that the worker's present run will leave, if it shrinks
        self._shrink = work.shrink
        self._shrunk_size = round(self._size * work.shrink.kept) if work.shrink else self._size
        self._scenario = scenario
        self.board = Board(scenario.heat, self._local_w)
        self._worker_j = 0.0
        self.on = True

        self.know_run_times(self._size)
        self.know_run_times(self._shrunk_size)
        for connection in self.connections.values():
            connection.dial(0.0)
        self._await_camera()

    def know_run_times(self, size: int) -> None:
        """The daemon keeps run times between flights. A smaller copy is taken to run as long as a whole picture."""
        work = self._scenario.workload
        times = self.router.run_times[WORKLOAD, size_class(size)] = RunTimes(self._local_w)
        times.ran_locally(work.local_s, self._scenario.local_j, 0.0)
        times.timed_at_edge(work.edge_s, 0.0)

    @property
    def lte_bytes(self) -> float:
        """All but the outbox's."""
        return self.connections[LTE].usage.billed_bytes if LTE in self.connections else 0.0

    @property
    def energy_j(self) -> float:
        """What the worker and the radios truly drew, whatever the router billed."""
        return self._worker_j + sum(flow.usage.busy_s * flow.link.watts for flow in self._flows)

    def switch_off(self) -> None:
        """It has no more work, and stops probing."""
        self.on = False

    def catch_up(self, now: float) -> None:
        """Tell the router what has reached the drone since it was last called. Comes before every call to it."""
        acks: list[SpanAck] = []
        for flow in self._flows:
            if flow.task or flow.spells:
                flow.take_acks(now, acks)
        if acks:
            acks.sort()
            told_at, acked = self._told_at, self.router.acked
            for at, route, task_id, held, ceiling_bps in acks:
                acked(route, task_id, held, told_at if at < told_at else at if at < now else now, ceiling_bps)
        self._told_at = now
        if now >= self._sense_at:
            second = int(now)
            self._sense_at = second + 1
            self.router.sense(self.flight.senses[second])
            if self._scenario.heat:
                self.board.advance(now)
                self.router.board_slowed(1 / self.board.speed)
            for route, loss in self.flight.loss.items():
                self.router.link(route).loss = loss[second]

    def obey(self, now: float) -> None:
        """Carry out the router's commands. Comes after every call to it."""
        router = self.router
        if router.commands:
            changed: set[int] = set()
            for command in router.commands:  # It may grow meanwhile.
                self._carry_out(command, now, changed)
            router.commands.clear()
            for route in changed:
                self.air.update(now, self.connections[route].flow)
        for flow in self._flows:
            if flow.held != flow.link.held:
                self.air.update(now, flow)
        if router.wake_at < self._tick_at:
            self._tick_at = router.wake_at if router.wake_at > now else now
            self.clock.at(self._tick_at, self._tick)

    def _carry_out(self, command: Command, now: float, changed: set[int]) -> None:
        """Adds to `changed` the routes that now have something else to send."""
        match command:
            case Answer():
                self._ended(command.task)
            case Upload():
                self.connections[command.route].upload(now, command.task)
                changed.add(command.route)
            case Announce():
                self.connections[command.route].announce(now, command.claim)
            case RunLocally():
                self._begin_run(now, command.task.context.local_s)
            case Probe():
                self.connections[command.route].probe(now, command.padding)
                if command.padding:
                    changed.add(command.route)
            case Withdraw():
                self.connections[command.route].withdraw(now, command.task, command.forget)
                changed.add(command.route)
            case Shrink() if self._shrink:
                self._begin_run(now, self._shrink.run_s, self._shrunk_size)
            case StopLocally():
                self._end_run(now, "stopped")
            case Redial():
                self.connections[command.route].redial(now)
                changed.update(self.connections)  # The other radio may have bytes to send again.

    def _ended(self, task: Task) -> None:
        for connection in self.connections.values():
            connection.sender.answered(task)

    def _await_camera(self) -> None:
        if len(self.tasks) < len(self.flight.arrivals_s):
            self.clock.at(self.flight.arrivals_s[len(self.tasks)], self._submit)

    def _submit(self, now: float) -> None:
        index = len(self.tasks)
        facts = TaskFacts(self.flight.local_s[index], self.flight.edge_s[index])
        self.catch_up(now)
        self.tasks.append(self.router.submit(WORKLOAD, self._size, self._deadline_s, now, None, facts))
        self.obey(now)
        self._await_camera()

    def _tick(self, now: float) -> None:
        if now == self._tick_at and self.on:
            self._tick_at = inf
            if now >= self.router.wake_at:
                self.catch_up(now)
                self.router.tick(now)
            self.obey(now)

    def _begin_run(self, now: float, work_s: float, shrinking_to: int | None = None) -> None:
        self._run_began_at, self._run_ends_at = now, now + self.board.start(work_s, now)
        self._shrinking_to = shrinking_to
        self.clock.at(self._run_ends_at, self._run_ends)

    def _run_ends(self, now: float) -> None:
        if now == self._run_ends_at:
            self.catch_up(now)
            self._end_run(now, None)
            self.obey(now)

    def _end_run(self, now: float, error: str | None) -> None:
        run_s, self._run_ends_at = now - self._run_began_at, inf
        energy_j = run_s * self.board.stop(now)
        self._worker_j += energy_j
        if self._shrinking_to is None:
            self.router.local_done(run_s, energy_j, now, error)
        else:
            self.router.shrunk(None if error else self._shrinking_to, run_s, energy_j, now)
        self.router.worker_ready(now)
