"""One radio's connection to the edge: dialling, probes and replies."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from uav_runtime.routing.routes import WIFI
from uav_runtime.routing.task import Task
from uav_runtime.scheduling.turns import Claim
from uav_training.sim.course import Course
from uav_training.sim.sender import Sender
from uav_training.sim.transfer import Transfer

if TYPE_CHECKING:
    from uav_training.sim.drone import Drone

WORKLOAD = "simulated"
DIAL_EVERY_S = 1.0
HANDSHAKE_RTTS = 3  # TCP, TLS and our greeting


class Connection:
    def __init__(self, drone: "Drone", route: int, course: Course) -> None:
        self.drone = drone
        self.route = route
        self.course = course
        self.clock, self.edge, self.router = drone.clock, drone.edge, drone.router
        self.sender = Sender(self.router.link(route), course, self._padding_sent)
        self._number = 0  # a reply on an earlier connection is lost
        self._announced_at = self._told_at = 0.0  # claims and verdicts arrive in order
        self._probe_times = (0.0, 0.0)  # when the probe was sent, and when it got on its way

    def dial(self, now: float) -> None:
        if self.course.carries_at(now) > now:
            self.clock.at(now + DIAL_EVERY_S, self.dial)
        else:
            rtt_s = self.course.rtt_s
            self._report(now, now + HANDSHAKE_RTTS * rtt_s, self.router.link_up, "edge", (WORKLOAD,), rtt_s)

    def redial(self, now: float) -> None:
        self._number += 1
        self.sender.reset()
        self.router.link_down(self.route, now)
        self.dial(now)

    def probe(self, now: float, padding: int) -> None:
        leaves_at = self.course.carries_at(now)
        self._probe_times = (now, leaves_at)
        if padding:
            self.sender.advance(now)
            self.sender.padding = padding
            if self.sender.task is None:
                self.sender.bps = 0.0
        else:
            self._padding_sent(now)

    def _padding_sent(self, now: float) -> None:
        sent_at, leaves_at = self._probe_times
        done_at, rtt_s = max(now, leaves_at), self.course.rtt_s
        measured = (leaves_at - sent_at + rtt_s, done_at - leaves_at, self.wait_s(now))
        self._report(now, done_at + rtt_s, self.router.probed, *measured)

    def announce(self, now: float, claim: Claim) -> None:
        if self.sender.link.connected:
            self._announced_at = max(self._announced_at, self.course.carries_at(now) + self.course.rtt_s / 2)
            sent = sum(task.context.transfer.held[self.route] for task in self.sender.link.queue)
            self.clock.at(self._announced_at, self._claim_arrives, self._number, claim, sent)

    def _claim_arrives(self, now: float, number: int, claim: Claim, delivered: float) -> None:
        if number == self._number:
            self.edge.claim(now, self, claim, delivered)

    def turn(self, now: float, number: int, hold_s: float | None) -> None:
        self._told_at = max(self._told_at, self.course.carries_at(now) + self.course.rtt_s / 2)
        self._report(now, self._told_at, self.router.turn, number, hold_s)

    def listen(self, now: float, task: Task) -> None:
        """Ask for the task's result on this link."""
        transfer = task.context.transfer
        if transfer.verdict is None:
            transfer.listeners[self.route] = self._reply
        elif self.sender.link.connected:
            self._reply(now, task, transfer, self.course.rtt_s / 2)

    def forget(self, now: float, transfer: Transfer) -> None:
        if not (transfer.whole or transfer.received):
            transfer.forgotten = True
        elif transfer.verdict is None and self.sender.link.connected:
            self.clock.at(self.course.carries_at(now) + self.course.rtt_s / 2, self.edge.forget, transfer)

    def _reply(self, now: float, task: Task, transfer: Transfer, asking_s: float = 0.0) -> None:
        if self.sender.link.connected:
            report = self.router.edge_refused if isinstance(transfer.verdict, str) else self.router.edge_done
            at = self.course.carries_at(now) + asking_s + self.course.rtt_s / 2
            self._report(now, at, report, task.id, transfer.verdict, self.wait_s(now))

    def wait_s(self, now: float) -> float:
        return self.edge.queue.wait_s(self.drone.number, now)

    def _report(self, now: float, at: float, event: Callable[..., object], *args: Any) -> None:
        """Call the router's `event(route, *args, at)` then, if this connection still stands."""
        others_s = [0.0, 0.0]
        for route, keeper in self.edge.keepers.items():
            if keeper.places:
                others_s[route - WIFI] = keeper.others_s(self.drone.connections.get(route), now)
        self.clock.at(at, self._arrive, self._number, others_s, event, args)

    def _arrive(
        self, now: float, number: int, others_s: list[float], event: Callable[..., object], args: tuple[Any, ...]
    ) -> None:
        if number == self._number:
            self.drone.catch_up(now)
            self.router.others_claim(self.route, others_s, now)
            event(self.route, *args, now)
            self.drone.obey(now)
