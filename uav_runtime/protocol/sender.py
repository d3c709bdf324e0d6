"""Sending pictures to the edge over one connection: the router's commands become frames, and replies become its events.

The simulator drives `Sender`, and moves the bytes between its frames as a fluid. The daemon drives `PacedSender`,
which also cuts payloads and notes into chunks.
"""

from collections import deque
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from uav_runtime.protocol import radio_frames as frames
from uav_runtime.protocol.framing import FrameError, pack
from uav_runtime.protocol.pacing import Pacer
from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.task import Announce, Probe, Task, Upload, Withdraw

URGENT_TOPICS: tuple[frames.Topic, ...] = (
    "condition",
    "state",
    "offer",
    "results",
)  # They go ahead of uploads, and are never held.
MAX_ASK_BYTES = 200
MAX_TRANSFER_BYTES = 8_000_000  # in notes that wait: several times what the edge asks for at once


@dataclass(slots=True)
class _Progress:
    """How far one task has got on this connection."""

    task: Task
    sent: int  # bytes, counted from this link's end of the payload
    acked: list[int] | None  # the task's own list, which the router replaces when the upload has to start again
    offered: bool = False


class Sender:
    def __init__(self, router: Router, route: int) -> None:
        self._router = router
        self._route = route
        self._progress: dict[int, _Progress] = {}  # by task

    def offer(self, task: Task, now: float) -> frames.Offer:
        self._progress_of(task).offered = True
        front = task.acked[WIFI] if task.pooled or self._route == WIFI else 0
        back = task.acked[LTE] if task.pooled or self._route == LTE else 0
        return frames.Offer(task.id, task.workload, task.size, max(task.due_at - now, 0.0), front, back)

    def withdraw(self, task: Task, forget: bool) -> frames.Cancel | None:
        """None if the edge need not be told."""
        if (progress := self._progress.get(task.id)) and progress.offered:
            progress.offered = False
        elif not forget:
            return None
        return frames.Cancel(task.id, forget)

    def answered(self, task: Task) -> None:
        self._progress.pop(task.id, None)

    def reply(self, head: frames.Done | frames.Refused | frames.Turn, now: float) -> None:
        router, route = self._router, self._route
        router.others_claim(route, head.others_s, now)
        if isinstance(head, frames.Done):
            router.edge_done(route, head.task, head.run_s, head.wait_s, now, head.error)
        elif isinstance(head, frames.Refused):
            if progress := self._progress.get(head.task):
                progress.acked = None  # The edge has not kept the chunks that it acknowledges from now on.
            router.edge_refused(route, head.task, head.why, head.wait_s, now, head.crashed)
        else:
            router.heard(route, now, head.wait_s)
            router.turn(route, head.number, head.hold_s, now)

    def _progress_of(self, task: Task) -> _Progress:
        """A task that comes back to this link goes on from the last byte sent."""
        progress = self._progress.get(task.id)
        if progress is None or progress.acked is not task.acked:
            progress = self._progress[task.id] = _Progress(task, task.acked[self._route], task.acked)
        return progress


class Outgoing(NamedTuple):
    head: frames.FromDrone
    body: bytes | memoryview | None = None
    before: bytes = b""  # a packed frame, to go out in the same write


class PacedSender(Sender):
    """A task's `context` gives its `payload` and whether to `inspect` it. It takes the edge's `output`, and its
    `inspection` unless it has one.

    The driver calls `pump` after each command, frame or note that it has passed in, and when `Pacer.resume_at` comes.
    """

    def __init__(self, router: Router, route: int, pacer: Pacer, shared_radio: str | None) -> None:
        super().__init__(router, route)
        self.pacer = pacer
        self._link = router.link(route)
        self._radio = shared_radio or ""
        self._outgoing = [Outgoing(frames.Want(shared_radio))] if shared_radio else []
        self._unacked: deque[tuple[_Progress | None, int, int]] = deque()  # each chunk's task (if any), end and size
        self._notes: dict[frames.Topic, memoryview] = {}  # what is left to send of each
        self._transfers: deque[bytes] = deque()  # the notes of that topic that wait behind it
        self._transfer_bytes = 0
        self._probed_at = 0.0
        self._probe_rtt_s: float | None = None  # once the probe's first, unpadded ping is answered

    def offer(self, task: Task, now: float) -> frames.Offer:
        offer = super().offer(task, now)
        offer.inspect = task.context.inspect
        offer.reduced = task.size != task.picture.size if task.picture else task.shrink_s > 0
        return offer

    def obey(self, command: Upload | Withdraw | Announce | Probe, now: float) -> None:
        if isinstance(command, Upload):
            if not command.task.unsent(self._route):  # Otherwise it is offered when its turn in the queue comes.
                self._outgoing.append(Outgoing(self.offer(command.task, now)))
        elif isinstance(command, Withdraw):
            if cancel := self.withdraw(command.task, command.forget):
                self._outgoing.append(Outgoing(cancel))
        elif isinstance(command, Announce):
            self._outgoing.append(Outgoing(frames.Want(self._radio, *command.claim)))
        else:
            self._probed_at, self._probe_rtt_s = now, None
            self._outgoing.append(Outgoing(frames.Ping()))
            if command.padding:
                self._outgoing.append(Outgoing(frames.Ping(), bytes(command.padding)))

    def post(self, topic: frames.Topic, body: bytes) -> bool:
        """Queue a note, unless the last one on this topic is still going out. Those of transfers form a line."""
        if topic not in self._notes:
            self._notes[topic] = memoryview(body)
        elif topic == "transfer" and self._transfer_bytes < MAX_TRANSFER_BYTES:
            self._transfers.append(body)
            self._transfer_bytes += len(body)
        else:
            return False
        return True

    @property
    def idle(self) -> bool:
        """Whether `pump` has nothing to do."""
        return not (self._link.queue or self._outgoing or self._notes)

    def pump(self, now: float) -> list[Outgoing]:
        """What to write now, in order: commands, urgent notes, uploads and other notes, as far as the pacer allows.

        Someone waits for a transfer, so it goes ahead of uploads that are only spare work of the backlog. On LTE
        so do its asks, whatever is queued, because what they bring comes down another channel.
        """
        if self._notes:
            for topic in URGENT_TOPICS:
                self._pump_note(topic, now)
        if not self._link.held:
            if "transfer" in self._notes and all(task.spare for task in self._link.queue):
                self._pump_note("transfer", now)
            elif "transfer" in self._notes and self._route == LTE:
                self._pump_note("transfer", now, MAX_ASK_BYTES)
            self._pump_uploads(now)
            for topic in list(self._notes):
                self._pump_note(topic, now)
        outgoing, self._outgoing = self._outgoing, []
        return outgoing

    def _pump_note(self, topic: frames.Topic, now: float, most_bytes: float = inf) -> None:
        while topic in self._notes and len(self._notes[topic]) <= most_bytes and (room := self.pacer.room(now)):
            piece, rest = self._notes[topic][:room], self._notes[topic][room:]
            self._outgoing.append(Outgoing(frames.Note(topic, bool(rest)), piece))
            self._unacked.append((None, 0, len(piece)))
            self.pacer.sent(len(piece), now)
            if rest:
                self._notes[topic] = rest
            elif topic == "transfer" and self._transfers:
                self._notes[topic] = memoryview(self._transfers.popleft())
                self._transfer_bytes -= len(self._notes[topic])
            else:
                del self._notes[topic]

    def _pump_uploads(self, now: float) -> None:
        route, pacer = self._route, self.pacer
        for task in self._link.queue:
            progress = self._progress_of(task)
            end = task.size - task.acked[WIFI + LTE - route] if task.pooled else task.size
            if progress.sent >= end and not progress.offered:
                self._outgoing.append(Outgoing(self.offer(task, now)))
            while progress.sent < end:
                size = min(pacer.room(now), end - progress.sent)
                if not size:
                    return
                offer = b"" if progress.offered else pack(self.offer(task, now))
                start = task.size - progress.sent - size if route == LTE else progress.sent
                body = task.context.payload[start : start + size]
                self._outgoing.append(Outgoing(frames.Chunk(task.id, progress.sent), body, offer))
                progress.sent += size
                self._unacked.append((progress, progress.sent, size))
                self._link.allowance -= size
                pacer.sent(size, now)

    def receive(self, head: frames.FromEdge, body: memoryview | None, now: float) -> None:
        """Take in a frame from the edge. Its welcome and its notes are for the driver."""
        if isinstance(head, frames.Ack):
            self._acked(now)
        elif isinstance(head, (frames.Done, frames.Refused, frames.Turn)):
            if isinstance(head, frames.Done) and (task := self._router.tasks.get(head.task)):
                task.context.output, task.context.inspection = body, task.context.inspection or head.inspection
            self.reply(head, now)
        elif isinstance(head, frames.Pong):
            self._pong(head, now)
        elif isinstance(head, frames.Forgot):
            self._router.edge_forgot(self._route, head.task, now)

    def _acked(self, now: float) -> None:
        if not self._unacked:
            raise FrameError("it acknowledged a chunk that was not sent")
        ceiling_bps = self.pacer.acked(now)
        progress, end, size = self._unacked.popleft()
        if progress and progress.task.status is None and progress.acked is progress.task.acked:
            self._router.acked(self._route, progress.task.id, end, now, ceiling_bps)
        else:  # It brings no task nearer its end, but it still measures the link.
            self._link.delivered(size, now, ceiling_bps)
            self._router.heard(self._route, now)

    def _pong(self, pong: frames.Pong, now: float) -> None:
        router, route, elapsed_s = self._router, self._route, now - self._probed_at
        if self._link.probing is None:
            raise FrameError("it answered a probe that was not sent")
        router.others_claim(route, pong.others_s, now)
        if self._probe_rtt_s is None:
            self._probe_rtt_s = elapsed_s
            self.pacer.timed(elapsed_s)
            if self._link.probing:  # The padded ping is still to be answered.
                router.heard(route, now, pong.wait_s)
                return
        if router.probed(route, self._probe_rtt_s, elapsed_s - self._probe_rtt_s, pong.wait_s, now):
            self.pacer.start(self._link.rtt_s, now)
