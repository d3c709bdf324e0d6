"""One simulated daemon: it reports events to a real `Router` and carries out its commands."""

from math import inf

from uav_runtime.routing.router import Router
from uav_runtime.routing.runtimes import RunTimes, size_class
from uav_runtime.routing.task import Announce, Answer, Probe, Redial, RunLocally, StopLocally, Task, Upload, Withdraw
from uav_training.sim.air import Air
from uav_training.sim.conditions import Conditions
from uav_training.sim.connection import WORKLOAD, Connection
from uav_training.sim.course import Course
from uav_training.sim.scenario import Scenario
from uav_training.sim.sender import Ack
from uav_training.sim.transfer import Errand, Transfer


class Drone:
    def __init__(self, number: int, router: Router, scenario: Scenario, flight: Conditions, air: Air) -> None:
        self.number = number
        self.router = router
        self.flight = flight
        self.air, self.clock, self.edge = air, air.clock, air.edge
        self.tasks: list[Task] = []  # in the order of submission
        self.connections = {route: Connection(self, route, Course(route, t)) for route, t in flight.links.items()}
        self._senders = [connection.sender for connection in self.connections.values()]
        if len(self._senders) == 2:
            self._senders[0].twin, self._senders[1].twin = reversed(self._senders)
        work = scenario.workload
        self._size, self._deadline_s, self._local_w = round(work.payload_mb * 1e6), work.deadline_s, router.local_w
        self._told_at = 0.0  # the router's clock never goes back
        self._sense_at = 0.0
        self._tick_at = inf
        self._run_began_at = self._run_ends_at = inf

        # The daemon keeps run times between flights.
        times = router.run_times[WORKLOAD, size_class(self._size)] = RunTimes(self._local_w)
        times.ran_locally(work.local_s, scenario.local_j, 0.0)
        times.timed_at_edge(work.edge_s, 0.0)
        for connection in self.connections.values():
            connection.dial(0.0)
        self._await_camera()

    def catch_up(self, now: float) -> None:
        """Tell the router what has reached the drone since it was last called. Comes before every call to it."""
        acks: list[Ack] = []
        for sender in self._senders:
            if sender.task or sender.spells:
                sender.take_acks(now, acks)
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
        if commands := router.commands:
            changed: set[int] = set()
            for command in commands:  # it may grow meanwhile
                match command:
                    case Answer():
                        continue
                    case Upload():
                        self.connections[command.route].listen(now, command.task)
                    case Announce():
                        self.connections[command.route].announce(now, command.claim)
                        continue
                    case RunLocally():
                        self._run_began_at, self._run_ends_at = now, now + command.task.context.local_s
                        self.clock.at(self._run_ends_at, self._run_ends)
                        continue
                    case Probe():
                        self.connections[command.route].probe(now, command.padding)
                        if not command.padding:
                            continue
                    case Withdraw():
                        self._withdraw(now, command)
                    case StopLocally():
                        self._end_run(now, "stopped")
                        continue
                    case Redial():
                        self.connections[command.route].redial(now)
                        changed.update(self.connections)  # the other radio may have bytes to send again
                changed.add(command.route)
            commands.clear()
            for route in changed:
                self.air.update(now, self.connections[route].sender)
        for sender in self._senders:
            if sender.held != sender.link.held:
                self.air.update(now, sender)
        if router.wake_at < self._tick_at:
            self._tick_at = router.wake_at if router.wake_at > now else now
            self.clock.at(self._tick_at, self._tick)

    def _withdraw(self, now: float, command: Withdraw) -> None:
        if command.forget:
            errand = command.task.context
            self.connections[command.route].forget(now, errand.transfer)
            if command.task.status is None:
                errand.transfer = Transfer()

    def _await_camera(self) -> None:
        if len(self.tasks) < len(self.flight.arrivals_s):
            self.clock.at(self.flight.arrivals_s[len(self.tasks)], self._submit)

    def _submit(self, now: float) -> None:
        index = len(self.tasks)
        errand = Errand(self.number, self.flight.local_s[index], self.flight.edge_s[index])
        self.catch_up(now)
        self.tasks.append(self.router.submit(WORKLOAD, self._size, self._deadline_s, now, None, errand))
        self.obey(now)
        self._await_camera()

    def _tick(self, now: float) -> None:
        if now == self._tick_at:
            self._tick_at = inf
            if now >= self.router.wake_at:
                self.catch_up(now)
                self.router.tick(now)
            self.obey(now)

    def _run_ends(self, now: float) -> None:
        if now == self._run_ends_at:
            self.catch_up(now)
            self._end_run(now, None)
            self.obey(now)

    def _end_run(self, now: float, error: str | None) -> None:
        run_s, self._run_ends_at = now - self._run_began_at, inf
        self.router.local_done(run_s, run_s * self._local_w, now, error)
        self.router.worker_ready(now)
