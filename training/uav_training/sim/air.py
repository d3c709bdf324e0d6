"""Uploads as fluids. Drones that send on one kind of radio at once share its airtime equally."""

from collections import deque
from collections.abc import Callable
from math import inf

from uav_runtime.routing.link import Link
from uav_runtime.routing.task import Task
from uav_training.sim.clock import Clock
from uav_training.sim.course import Course
from uav_training.sim.edge import Edge
from uav_training.sim.transfer import Transfer

ACK_BYTES = 4096  # the edge acknowledges whole records, so a trickle looks like silence
DUST_BYTES = 0.01  # rounding error

Ack = tuple[float, int, int, int]  # when it reaches the drone, route, task id, bytes held


class Sender:
    """The sending end of one connection: probe padding first, then the link's queue in order."""

    def __init__(self, link: Link, course: Course, padding_sent: Callable[[float], None]) -> None:
        self.link = link
        self.route = link.route
        self.course = course
        self.padding_sent = padding_sent
        self.padding = 0.0
        self.task: Task | None = None
        self.bps = 0.0
        self.rivals = 0
        self._since = 0.0
        # Steady spells whose acknowledgements are still to come: when the last does, task, bytes held by then, rate.
        self._spells: deque[tuple[float, Task, Transfer, float, float]] = deque()

    def advance(self, now: float) -> None:
        took_s, self._since = now - self._since, now
        if (task := self.task) is not None:
            task.context.crowded_s[self.route] += took_s * self.rivals
            if sent := self.bps * took_s:
                transfer = task.context.transfer
                transfer.held[self.route] += sent
                self._spells.append((now + self.course.rtt_s, task, transfer, transfer.held[self.route], self.bps))
        elif self.padding:
            self.padding -= self.bps * took_s
            if self.padding < DUST_BYTES:
                self.padding = 0.0
                self.padding_sent(now)

    def left(self, task: Task) -> float:
        held: list[float] = task.context.transfer.held
        return task.size - (held[1] + held[2] if task.pooled else held[self.route])

    def finish(self, task: Task, now: float) -> None:
        """The payload's last byte has just left, and is acknowledged whatever the size of its record."""
        transfer, route = task.context.transfer, self.route
        transfer.whole = True
        held = transfer.held
        held[3 - route] -= held[3 - route] % ACK_BYTES
        held[route] = task.size - held[3 - route] if task.pooled else task.size
        self._spells.append((now + self.course.rtt_s, task, transfer, held[route], inf))

    def pick(self) -> bool:
        """Take up what is next to send, and say whether there is anything."""
        self.task = None
        if self.padding:
            return True
        if self.link.connected:
            for task in self.link.queue:
                if not task.context.transfer.whole:
                    self.task = task
                    return True
        return False

    def take_acks(self, now: float, acks: list[Ack]) -> None:
        """Add the acknowledgements that have reached the drone by `now`, the last of each steady spell."""
        if self.task is not None:
            self.advance(now)
        spells, route = self._spells, self.route
        while spells:
            at, task, transfer, held, bps = spells[0]
            arrived = at <= now
            if bps != inf:
                record = held if arrived else held - (at - now) * bps
                record -= record % ACK_BYTES
                at, held = at - (held - record) / bps, record
            elif not arrived:
                return
            if held > task.acked[route] and transfer is task.context.transfer:
                ack = (at, route, task.id, round(held))
                if not acks or acks[-1][1:3] != ack[1:3]:
                    acks.append(ack)
                elif ack[3] > acks[-1][3]:
                    acks[-1] = ack
            if not arrived:
                return
            spells.popleft()

    def reset(self) -> None:
        """The connection is gone, and with it whatever was not acknowledged."""
        for _, task, transfer, _, _ in self._spells:
            if not transfer.whole:
                transfer.held[self.route] = min(transfer.held[self.route], task.acked[self.route])
        self._spells.clear()
        self.task, self.padding = None, 0.0


class Air:
    def __init__(self, clock: Clock, edge: Edge) -> None:
        self.clock = clock
        self.edge = edge
        self._active: list[Sender] = []
        self._due_at = inf

    def update(self, now: float, changed: Sender | None = None) -> None:
        """Bring every upload up to `now` and share the air anew. Call when a sender's work has changed."""
        active = self._active
        if changed is not None and changed not in active:
            active.append(changed)
        for sender in active:
            sender.advance(now)
        for sender in active:
            task = sender.task
            if task and sender.bps and sender.left(task) < DUST_BYTES and not task.context.transfer.whole:
                sender.finish(task, now)
                self.clock.at(now + sender.course.rtt_s / 2, self.edge.receive, task, task.context.transfer)
        self._active = [sender for sender in active if sender.pick()]
        due_at = self._share(now) if self._active else inf
        if due_at != self._due_at:
            self._due_at = due_at
            if due_at < inf:
                self.clock.at(due_at, self._on_time)

    def _on_time(self, now: float) -> None:
        if now == self._due_at:
            self._due_at = inf
            self.update(now)

    def _share(self, now: float) -> float:
        """Set each sender's rate, and return when the next of them finishes or its link changes."""
        senders = [0, 0, 0]
        for sender in self._active:
            senders[sender.route] += 1
        due_at = inf
        joint_bps: dict[Task, float] = {}
        for sender in self._active:
            course, task = sender.course, sender.task
            course.seek(now)
            sender.rivals = senders[sender.route] - 1
            sender.bps = bps = course.bps / senders[sender.route]
            due_at = min(due_at, course.until)
            if bps:
                if task and task.pooled:
                    joint_bps[task] = bps = joint_bps.get(task, 0.0) + bps
                due_at = min(due_at, now + max((sender.left(task) if task else sender.padding) / bps, 1e-9))
        return due_at
