"""Drives the edge's own receiver and turn-keepers with simulated time and workers.

Each way in which it departs from the real edge has a comment that begins "Unlike".
"""

from collections.abc import Hashable
from math import inf
from typing import NamedTuple, Protocol, cast

from uav_runtime.protocol.radio_frames import Cancel, Done, Offer, Refused
from uav_runtime.protocol.receiver import DroneTasks, ReceivedTask, Receiver, SendReply
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.task import Task
from uav_runtime.scheduling.base import Scheduler
from uav_runtime.scheduling.sharing import Sharing
from uav_runtime.scheduling.turns import Claim, TurnKeeper, Verdict
from uav_training.sim.clock import Clock
from uav_training.sim.transfer import Transfer


class Caller(Hashable, Protocol):
    """A drone's connection, as the edge sees it."""

    drone: int
    route: int

    def reply(self, now: float, head: Done | Refused, asking_s: float) -> None: ...

    def turn(self, now: float, number: int, hold_s: float | None) -> None: ...


class _Origin(NamedTuple):
    task: Task
    transfer: Transfer


class _LenientReceiver(Receiver):
    def offer_refusal(self, task: ReceivedTask, now: float) -> None:
        """Unlike the real edge, it has no limit on memory, and judges its queue only once the payload is whole."""

    def too_late(self, task: ReceivedTask, now: float) -> bool:
        """Unlike the real edge, it runs a task that is bound to be late, and passes over only one that already is."""
        return now >= task.due_at


class SimulatedEdge:
    def __init__(self, clock: Clock, workers: int, scheduler: Scheduler | None) -> None:
        self.clock = clock
        self._receiver = _LenientReceiver(workers, ())
        self.queue = self._receiver.queue
        self.keepers = {route: TurnKeeper(scheduler, Sharing()) for route in (WIFI, LTE)} if scheduler else {}
        self._tick_at = dict.fromkeys(self.keepers, inf)

    def claim(self, now: float, caller: Caller, claim: Claim, delivered: float) -> None:
        wait_s = self.queue.wait_s(caller.drone, now)
        self._tell(now, caller, self.keepers[caller.route].claim(caller, claim, delivered, wait_s, now))

    def _tick(self, now: float, asker: Caller) -> None:
        if now == self._tick_at[asker.route]:
            self._tick_at[asker.route] = inf
            keeper = self.keepers[asker.route]
            verdicts = keeper.tick(self.queue.wait_s(asker.drone, now), now) if now >= keeper.wake_at else []
            self._tell(now, asker, verdicts)

    def _tell(self, now: float, asker: Caller, verdicts: list[Verdict]) -> None:
        for caller, number, hold_s in verdicts:
            cast(Caller, caller).turn(now, number, hold_s)
        if (wake_at := self.keepers[asker.route].wake_at) < self._tick_at[asker.route]:
            self._tick_at[asker.route] = wake_at
            self.clock.at(wake_at, self._tick, asker)

    def offer(self, now: float, task: Task, offer: Offer, caller: Caller, asking_s: float) -> None:
        """Unlike a real offer, it arrives at once. Only an answer that is ready is delayed, by `asking_s`."""
        transfer = task.context.transfer
        if transfer.refusal:  # Unlike the real edge, which would ask for the payload again, it repeats its refusal.
            caller.reply(now, transfer.refusal, asking_s)
            return
        # Each transfer has an owner of its own, because its offer may overtake the `Cancel` of the one before.
        owner = transfer.at_edge.owner if transfer.at_edge else DroneTasks(caller.drone)
        offer.front = offer.back = 0  # The receiver is told of the bytes in one span, when the last of them arrives.
        self._receiver.offer(owner, offer, caller, now)
        if transfer.at_edge is None:
            transfer.at_edge = owner.unanswered[task.id]
            transfer.at_edge.context = _Origin(task, transfer)
        self._send_replies(now, transfer, asking_s)

    def receive(self, now: float, transfer: Transfer) -> None:
        """The payload's last byte has arrived."""
        if received := transfer.at_edge:
            self._receiver.arrived(received, False, received.size, now)
            self._send_replies(now, transfer)
            self._start(now)

    def forget(self, now: float, received: ReceivedTask, cancel: Cancel) -> None:
        """Unlike the real edge, it does not wait for the other link's `Cancel`, and a run that has begun goes on."""
        for caller in list(received.listeners):
            self._receiver.cancel(received.owner, cancel, caller)
        self._receiver.commands.clear()

    def _start(self, now: float) -> None:
        queue, receiver = self.queue, self._receiver
        while queue.waiting and len(queue.running) < queue.workers and (received := receiver.start_next(now)):
            self.clock.at(now + received.context.task.context.edge_s, self._finish, received)
        receiver.commands.clear()  # Unlike the real edge, it does not say that it has passed over a late task.

    def _finish(self, now: float, received: ReceivedTask) -> None:
        task, transfer = received.context
        queue, receiver, run_s = self.queue, self._receiver, task.context.edge_s
        receiver.finished(received, run_s, None, None, now)
        if queue.waiting:  # Unlike the real edge, it starts the next task before it replies.
            replies, receiver.commands = receiver.commands, []
            self._start(now)
            receiver.commands = replies
        self._send_replies(now, transfer)

    def _send_replies(self, now: float, transfer: Transfer, asking_s: float = 0.0) -> None:
        while self._receiver.commands:
            command = self._receiver.commands.pop(0)
            assert isinstance(command, SendReply)
            if isinstance(command.head, Refused):
                transfer.refusal = command.head
            for caller in command.listeners:
                caller.reply(now, command.head, asking_s)
