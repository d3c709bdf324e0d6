"""One radio's uploads as a fluid: the pacer's window, the bytes sent, and their acknowledgements."""

from collections import deque
from collections.abc import Callable
from math import inf

from uav_runtime.protocol.pacing import MIN_WINDOW, after_idling, first_window
from uav_runtime.routing.link import Link
from uav_runtime.routing.radio_queue import queue_target_s
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.task import Task
from uav_training.sim.traffic import Usage
from uav_training.sim.transfer import Transfer
from uav_training.sim.true_link import TrueLink

ACK_BYTES = 4096  # the edge acknowledges whole records, so a trickle looks like silence
GROWTH = 0.75  # The window grows by this share of what whole rounds would give, as the bytes in flight lag behind it.
DUST_BYTES = 0.01  # rounding error
INSTANT_S = 1e-10  # added to the end of an upload, so that rounding cannot leave it unfinished then

# When it reaches the drone, the route, the task's id, the bytes held, and the pacer's ceiling. This and a spell are
# plain tuples because the simulator spends much of its time making them.
SpanAck = tuple[float, int, int, int, float]


class Flow:
    """The bytes that one connection sends: probe padding first, then the link's queue in order."""

    def __init__(self, link: Link, truth: TrueLink, padding_sent: Callable[[float], None]) -> None:
        self.link = link
        self.route = link.route
        self.truth = truth
        self.padding_sent = padding_sent
        self.usage = Usage()
        self.padding = 0.0
        self.task: Task | None = None
        self.twin: Flow | None = None  # the drone's other radio
        self.bps = self.share_bps = 0.0  # what it sends at, and what the air would allow
        self.rivals = 0.0  # how many other flows it slows
        self.slowdown = 1.0  # how many times longer they make it take
        self.changes_at = inf  # when its window or its link next changes
        self.held = False  # as of the last `pick`
        self._window = first_window(truth.rtt_s)
        self._ceiling_bps = inf
        self.tail = inf  # bytes of a task that has stopped, which are already in the radio's queue
        self._transfer = Transfer()  # of `task`
        self._round_ends_at = self._sent_at = self._since = 0.0
        # Steady spells whose acknowledgements are still to come: when the last does, task, bytes held by then, rate,
        # and the pacer's ceiling.
        self.spells: deque[tuple[float, Task, Transfer, float, float, float]] = deque()

    def advance(self, now: float) -> None:
        took_s, self._since = now - self._since, now
        if not took_s:
            return
        if self.task is not None or self.padding:
            self.usage.payload_bytes += self.bps * took_s
            self.usage.busy_s += took_s
        if (task := self.task) is not None:
            if self.rivals:
                task.context.yielded_s[self.route] += took_s * (1 - 1 / self.slowdown)
            if sent := self.bps * took_s:
                transfer, rtt_s = self._transfer, self.truth.rtt_s
                if not transfer.whole:
                    held = transfer.held[self.route] = transfer.held[self.route] + sent
                    self.spells.append((now + rtt_s, task, transfer, held, self.bps, self._ceiling_bps))
                self.tail -= sent
                self._sent_at = now
                if self._ceiling_bps == inf:  # a window that is too large shrinks only as its bytes get through
                    self._window = max(self.bps * (rtt_s + queue_target_s(rtt_s)), self._window - sent, MIN_WINDOW)
        elif self.padding:
            self.padding -= self.bps * took_s
            if self.padding < DUST_BYTES:
                self.padding = 0.0
                self.padding_sent(now)

    def pad(self, padding: int, now: float) -> None:
        self.advance(now)
        self.padding = padding
        if self.task is None:
            self.bps = 0.0

    def left(self, task: Task) -> float:
        """The bytes to go until the payload is whole."""
        transfer = self._transfer
        held = transfer.held
        return inf if transfer.whole else task.size - (held[WIFI] + held[LTE] if task.pooled else held[self.route])

    def finish(self, task: Task, now: float) -> Transfer:
        """The payload's last byte has just left, and is acknowledged whatever the size of its record."""
        transfer, route = self._transfer, self.route
        transfer.whole = True
        held, other = transfer.held, WIFI + LTE - route
        held[other] -= held[other] % ACK_BYTES
        held[route] = task.size - held[other] if task.pooled else task.size
        self.spells.append((now + self.truth.rtt_s, task, transfer, held[route], inf, self._ceiling_bps))
        self.task = None
        return transfer

    def pick(self) -> bool:
        """Take up what is next to send, and say whether there is anything."""
        link, wanted = self.link, None
        self.held = link.held
        if link.connected and not (link.held or self.padding):
            for task in link.queue:
                if not task.context.transfer.whole:
                    wanted = task
                    break
        if (last := self.task) is not None and not (wanted and wanted.context.transfer is self._transfer):
            if self.tail == inf:
                self.tail = min(self._window - self.bps * self.truth.rtt_s, last.size - self._transfer.held[self.route])
            if self.tail > DUST_BYTES:
                return True
        self.task, self.tail = wanted, inf
        if wanted:
            self._transfer = wanted.context.transfer
        return bool(wanted or self.padding)

    def pace(self, bps: float, now: float) -> None:
        """Send at `bps`, or as fast as the pacer's window allows."""
        self.share_bps, rtt_s = bps, self.truth.rtt_s
        if now > self._sent_at + rtt_s:
            self._window, self._sent_at = after_idling(self._window, now - self._sent_at, rtt_s), now
            self._round_ends_at = now + rtt_s
        elif now >= self._round_ends_at:
            if self._ceiling_bps < inf:
                self._window *= 1 + GROWTH * queue_target_s(rtt_s) / rtt_s
            self._round_ends_at = now + rtt_s
        if self.task is None or self._window >= bps * rtt_s:
            self.bps, self._ceiling_bps, self.changes_at = bps, inf, self.truth.until
        else:
            self.bps = self._ceiling_bps = self._window / rtt_s
            self.changes_at = min(self._round_ends_at, self.truth.until)

    def take_acks(self, now: float, acks: list[SpanAck]) -> None:
        """Add the acknowledgements that have reached the drone by `now`, the last of each steady spell."""
        if self.task is not None:
            self.advance(now)
        spells, route = self.spells, self.route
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
        """The connection is gone, and whatever was not acknowledged must be sent again."""
        for _, task, transfer, *_ in self.spells:
            if task.unsent(self.route):
                transfer.whole = False
                transfer.held[self.route] = min(transfer.held[self.route], task.acked[self.route])
        self.spells.clear()
        self.task, self.padding = None, 0.0
        self._window = first_window(self.truth.rtt_s)

    def done_at(self, now: float) -> float:
        """When what it is sending will be through, at the present rates. Both radios must be up to `now`."""
        if not (bps := self.bps):
            return inf
        if (task := self.task) is None:
            return now + self.padding / bps + INSTANT_S
        joint_bps = bps + self.twin.bps if task.pooled and self.twin and self.twin.task is task else bps
        return now + min(self.tail / bps, self.left(task) / joint_bps) + INSTANT_S
