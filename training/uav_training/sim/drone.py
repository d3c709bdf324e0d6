"""One simulated daemon: it reports events to a real `Router` and carries out its commands."""

from itertools import permutations
from math import inf

from uav_runtime.routing.router import Router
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
        self._shrink, self._shrinking = work.shrink, False
        self._shrunk_size = round(self._size * work.shrink.kept) if work.shrink else self._size

        # The daemon keeps run times between flights. A shrunk picture is taken to run as long as a whole one.
        for size in (self._size, self._shrunk_size):
            times = router.run_times[WORKLOAD, size_class(size)] = RunTimes(self._local_w)
            times.ran_locally(work.local_s, scenario.local_j, 0.0)
            times.timed_at_edge(work.edge_s, 0.0)
        for connection in self.connections.values():
            connection.dial(0.0)
        self._await_camera()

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
                for connection in self.connections.values():
                    connection.sender.answered(command.task)
            case Upload():
                self.connections[command.route].upload(now, command.task)
                changed.add(command.route)
            case Announce():
                self.connections[command.route].announce(now, command.claim)
            case RunLocally():
                self._begin_run(now, command.task.context.local_s, shrinking=False)
            case Probe():
                self.connections[command.route].probe(now, command.padding)
                if command.padding:
                    changed.add(command.route)
            case Withdraw():
                self.connections[command.route].withdraw(now, command.task, command.forget)
                changed.add(command.route)
            case Shrink() if self._shrink:
                self._begin_run(now, self._shrink.run_s, shrinking=True)
            case StopLocally():
                self._end_run(now, "stopped")
            case Redial():
                self.connections[command.route].redial(now)
                changed.update(self.connections)  # The other radio may have bytes to send again.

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
        if now == self._tick_at:
            self._tick_at = inf
            if now >= self.router.wake_at:
                self.catch_up(now)
                self.router.tick(now)
            self.obey(now)

    def _begin_run(self, now: float, run_s: float, shrinking: bool) -> None:
        self._run_began_at, self._run_ends_at, self._shrinking = now, now + run_s, shrinking
        self.clock.at(self._run_ends_at, self._run_ends)

    def _run_ends(self, now: float) -> None:
        if now == self._run_ends_at:
            self.catch_up(now)
            self._end_run(now, None)
            self.obey(now)

    def _end_run(self, now: float, error: str | None) -> None:
        run_s, self._run_ends_at = now - self._run_began_at, inf
        if self._shrinking:
            self.router.shrunk(None if error else self._shrunk_size, run_s, run_s * self._local_w, now)
        else:
            self.router.local_done(run_s, run_s * self._local_w, now, error)
        self.router.worker_ready(now)
