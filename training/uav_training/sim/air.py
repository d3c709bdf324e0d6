"""Uploads as fluids. Drones that send on one kind of radio at once share its airtime equally."""

from collections import deque
from collections.abc import Callable
from math import inf

from uav_runtime.routing.link import Link
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.task import Task
from uav_runtime.transport.pacing import DEFAULT_MAX_QUEUE_S, MIN_WINDOW, after_idling, first_window
from uav_training.sim.clock import Clock
from uav_training.sim.course import Course
from uav_training.sim.edge import Edge
from uav_training.sim.transfer import Transfer

ACK_BYTES = 4096  # the edge acknowledges whole records, so a trickle looks like silence
QUEUE_S = DEFAULT_MAX_QUEUE_S / 2  # what the pacer aims at
GROWTH = 0.75  # of what it would in whole rounds: its bytes in flight lag behind a growing window
DUST_BYTES = 0.01  # rounding error

Ack = tuple[float, int, int, int, float]  # when it reaches the drone, route, task id, bytes held, the pacer's ceiling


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
        self.held = False  # as of the last `pick`
        self._window = first_window(course.rtt_s)
        self._ceiling_bps = inf
        self._round_ends_at = self._sent_at = self._since = 0.0
        # Steady spells whose acknowledgements are still to come: when the last does, task, bytes held by then, rate,
        # and the pacer's ceiling.
        self._spells: deque[tuple[float, Task, Transfer, float, float, float]] = deque()

    def advance(self, now: float) -> None:
        took_s, self._since = now - self._since, now
        if (task := self.task) is not None:
            task.context.crowded_s[self.route] += took_s * self.rivals
            if sent := self.bps * took_s:
                transfer = task.context.transfer
                held = transfer.held[self.route] = transfer.held[self.route] + sent
                rtt_s = self.course.rtt_s
                self._spells.append((now + rtt_s, task, transfer, held, self.bps, self._ceiling_bps))
                self._sent_at = now
                if self._ceiling_bps == inf:
                    self._window = max(self.bps * (rtt_s + QUEUE_S), MIN_WINDOW)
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
        self._spells.append((now + self.course.rtt_s, task, transfer, held[route], inf, self._ceiling_bps))

    def pick(self) -> bool:
        """Take up what is next to send, and say whether there is anything."""
        self.task, self.held = None, self.link.held
        if self.padding:
            return True
        if self.link.connected and not self.held:
            for task in self.link.queue:
                if not task.context.transfer.whole:
                    self.task = task
                    return True
        return False

    def pace(self, bps: float, now: float) -> float:
        """Send at `bps`, or as fast as the pacer's window allows; return when that will next have grown."""
        rtt_s = self.course.rtt_s
        if now > self._sent_at + rtt_s:
            self._window, self._sent_at = after_idling(self._window, now - self._sent_at, rtt_s), now
            self._round_ends_at = now + rtt_s
        elif now >= self._round_ends_at:
            if self._ceiling_bps < inf:
                self._window *= 1 + GROWTH * QUEUE_S / rtt_s
            self._round_ends_at = now + rtt_s
        if self.task is None or self._window >= bps * rtt_s:
            self.bps, self._ceiling_bps = bps, inf
            return inf
        self.bps = self._ceiling_bps = self._window / rtt_s
        return self._round_ends_at

    def take_acks(self, now: float, acks: list[Ack]) -> None:
        """Add the acknowledgements that have reached the drone by `now`, the last of each steady spell."""
        if self.task is not None:
            self.advance(now)
        spells, route = self._spells, self.route
        while spells:
            at, task, transfer, held, bps, ceiling_bps = spells[0]
            arrived = at <= now
            if bps != inf:
                record = held if arrived else held - (at - now) * bps
                record -= record % ACK_BYTES
                at, held = at - (held - record) / bps, record
            elif not arrived:
                return
            if held > task.acked[route] and transfer is task.context.transfer:
                ack = (at, route, task.id, round(held), ceiling_bps)
                if not acks or acks[-1][1:3] != ack[1:3] or acks[-1][4] != ceiling_bps:
                    acks.append(ack)
                elif ack[3] > acks[-1][3]:
                    acks[-1] = ack
            if not arrived:
                return
            spells.popleft()

    def reset(self) -> None:
        """The connection is gone, and with it whatever was not acknowledged."""
        for _, task, transfer, *_ in self._spells:
            if not transfer.whole:
                transfer.held[self.route] = min(transfer.held[self.route], task.acked[self.route])
        self._spells.clear()
        self.task, self.padding = None, 0.0
        self._window = first_window(self.course.rtt_s)


def equal_airtime(route: int, lone_bps: list[float]) -> list[float]:
    return [bps / len(lone_bps) for bps in lone_bps]


class Air:
    def __init__(self, clock: Clock, edge: Edge) -> None:
        self.clock = clock
        self.edge = edge
        self.share: Callable[[int, list[float]], list[float]] = equal_airtime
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
        due_at = inf
        joint_bps: dict[Task, float] = {}
        for route in (WIFI, LTE):
            senders = [sender for sender in self._active if sender.route == route]
            if not senders:
                continue
            for sender in senders:
                sender.course.seek(now)
            for sender, share in zip(senders, self.share(route, [each.course.bps for each in senders]), strict=True):
                task, sender.rivals = sender.task, len(senders) - 1
                due_at = min(due_at, sender.course.until, sender.pace(share, now))
                if bps := sender.bps:
                    if task and task.pooled:
                        joint_bps[task] = bps = joint_bps.get(task, 0.0) + bps
                    due_at = min(due_at, now + max((sender.left(task) if task else sender.padding) / bps, 1e-9))
        return due_at
