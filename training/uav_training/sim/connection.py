"""One radio's connection to the edge: it dials, probes, and carries frames between the sender and the edge."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from uav_runtime.protocol.radio_frames import Airtimes, Done, Refused, Turn
from uav_runtime.protocol.sender import Sender
from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.task import Task
from uav_runtime.scheduling.turns import Claim
from uav_training.sim.edge import SimulatedEdge
from uav_training.sim.flow import Flow
from uav_training.sim.transfer import Transfer
from uav_training.sim.true_link import TrueLink

WORKLOAD = "simulated"
DIAL_EVERY_S = 1.0
HANDSHAKE_RTTS = 3  # TCP, TLS and our greeting


class SimulatedConnection:
    """It calls `catch_up` before each report to the router, and `obey` after it."""

    def __init__(
        self,
        drone: int,
        router: Router,
        truth: TrueLink,
        edge: SimulatedEdge,
        catch_up: Callable[[float], None],
        obey: Callable[[float], None],
    ) -> None:
        self.drone = drone
        self.route = truth.route
        self.sender = Sender(router, self.route)
        self.twin: SimulatedConnection | None = None  # on the drone's other radio
        self._router, self._link, self._truth = router, router.link(self.route), truth
        self._edge, self._clock = edge, edge.clock
        self._catch_up, self._obey = catch_up, obey
        self.flow = Flow(self._link, truth, self._padding_sent)
        self.usage = self.flow.usage
        self._redials = 0  # What was on its way before the last one is lost.
        self._announced_at = self._told_at = 0.0  # Claims and verdicts arrive in order.
        self._probed_at = self._probe_leaves_at = 0.0

    def dial(self, now: float) -> None:
        if self._truth.carries_at(now) > now:
            self._clock.at(now + DIAL_EVERY_S, self.dial)
        else:
            rtt_s = self._truth.rtt_s
            self.usage.dials += 1
            self._report(now, now + HANDSHAKE_RTTS * rtt_s, self._router.link_up, "edge", (WORKLOAD,), rtt_s)

    def redial(self, now: float) -> None:
        self._redials += 1
        self.flow.reset()
        self._router.link_down(self.route, now)
        self.dial(now)

    def probe(self, now: float, padding: int) -> None:
        self.usage.exchanges += 1
        self._probed_at, self._probe_leaves_at = now, self._truth.carries_at(now)
        if padding:
            self.flow.pad(padding, now)
        else:
            self._padding_sent(now)

    def _padding_sent(self, now: float) -> None:
        leaves_at, rtt_s = self._probe_leaves_at, self._truth.rtt_s
        done_at, wait_s = max(now, leaves_at), self._edge.queue.wait_s(self.drone, now)
        measured = (leaves_at - self._probed_at + rtt_s, done_at - leaves_at, wait_s)
        self._report(now, done_at + rtt_s, self._router.probed, *measured)

    def announce(self, now: float, claim: Claim) -> None:
        if self._link.connected:
            self.usage.exchanges += 1
            self._announced_at = max(self._announced_at, self._truth.arrives_at(now))
            sent = sum(task.context.transfer.held[self.route] for task in self._link.queue)
            self._clock.at(self._announced_at, self._claim_arrives, self._redials, claim, sent)

    def _claim_arrives(self, now: float, redials: int, claim: Claim, delivered: float) -> None:
        if redials == self._redials:
            self._edge.claim(now, self, claim, delivered)

    def upload(self, now: float, task: Task) -> None:
        self.usage.exchanges += 1
        self._edge.offer(now, task, self.sender.offer(task, now), self, self._truth.rtt_s / 2)

    def withdraw(self, now: float, task: Task, forget: bool) -> None:
        """Unlike a real link, one that a task has left still brings its result, so only `forget` reaches the edge."""
        cancel, transfer = self.sender.withdraw(task, forget), task.context.transfer
        if not (cancel and cancel.forget):
            return
        if (received := transfer.at_edge) and received.stage != "over":
            if received.stage == "arriving" and not transfer.whole:
                self._edge.forget(now, received, cancel)
            elif self._link.connected:
                self._clock.at(self._truth.arrives_at(now), self._edge.forget, received, cancel)
        if task.status is None:
            task.context.transfer = Transfer()

    def turn(self, now: float, number: int, hold_s: float | None) -> None:
        self._told_at = max(self._told_at, self._truth.arrives_at(now))
        self._clock.at(self._told_at, self._frame_arrives, self._redials, Turn(number, hold_s, 0, self._others_s(now)))

    def reply(self, now: float, head: Done | Refused, asking_s: float) -> None:
        """The reply tells of the edge's queue as it is now, even if the result is an old one."""
        if self._link.connected:
            head = replace(head, wait_s=self._edge.queue.wait_s(self.drone, now), others_s=self._others_s(now))
            at = self._truth.carries_at(now) + asking_s + self._truth.rtt_s / 2
            self._clock.at(at, self._frame_arrives, self._redials, head)

    def _frame_arrives(self, now: float, redials: int, head: Done | Refused | Turn) -> None:
        if redials == self._redials:
            self._catch_up(now)
            if isinstance(head, Turn):  # Unlike a real verdict, it brings no news of the edge's queue.
                head.wait_s = self._link.edge.wait_s
            self.sender.reply(head, now)
            self._obey(now)

    def _others_s(self, now: float) -> Airtimes:
        if not (keepers := self._edge.keepers):
            return 0.0, 0.0
        on_wifi, on_lte = (self, self.twin) if self.route == WIFI else (self.twin, self)
        wifi, lte = keepers[WIFI], keepers[LTE]
        return wifi.others_s(on_wifi, now) if wifi.turns else 0.0, lte.others_s(on_lte, now) if lte.turns else 0.0

    def _report(self, now: float, at: float, event: Callable[..., object], *args: Any) -> None:
        """Call the router's `event(route, *args, at)` then. A welcome or a pong is only a time here, not a frame."""
        self._clock.at(at, self._report_arrives, self._redials, self._others_s(now), event, args)

    def _report_arrives(
        self, now: float, redials: int, others_s: Airtimes, event: Callable[..., object], args: tuple[Any, ...]
    ) -> None:
        if redials == self._redials:
            self._catch_up(now)
            self._router.others_claim(self.route, others_s, now)
            event(self.route, *args, now)
            self._obey(now)
