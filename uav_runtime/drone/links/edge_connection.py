"""One live connection to the edge: sends a link's queue at the pacer's pace, and reports what comes back."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import msgspec

from uav_runtime.common.limits import MAX_OUTPUT_BYTES
from uav_runtime.drone.engine import Engine
from uav_runtime.protocol import radio_frames as frames
from uav_runtime.protocol.framing import FrameError, new_body, pack
from uav_runtime.protocol.pacing import Pacer
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.task import Task
from uav_runtime.scheduling.turns import Claim
from uav_runtime.system.service import call_at
from uav_runtime.transport.stream import FrameStream

Readers = Mapping[frames.Topic, Callable[[memoryview], None]]  # of the edge's notes


@dataclass(slots=True)
class _Sending:
    task_id: int
    sent: int  # bytes, counted from this link's end of the payload
    acked: list[int] | None  # the task's, which is replaced when its upload starts again
    offered: bool = False


class GreetedStream(FrameStream):
    """A connection to the edge, up to its welcome."""

    DECODER = msgspec.msgpack.Decoder(frames.FromEdge)

    def __init__(self) -> None:
        super().__init__()
        self.peer = "the edge"
        loop = asyncio.get_running_loop()
        self.closed = asyncio.Event()
        self._welcome: asyncio.Future[frames.Welcome | None] = loop.create_future()

    async def greet(self, hello: frames.Hello) -> tuple[frames.Welcome, float]:
        """The edge's welcome, and the round trip that it took."""
        sent_at = time.monotonic()
        self.send(hello)
        welcome = await self._welcome
        if welcome is None:
            raise ConnectionResetError
        if welcome.protocol != frames.PROTOCOL:
            raise OSError(f"the edge speaks protocol {welcome.protocol} and this drone {frames.PROTOCOL}")
        return welcome, time.monotonic() - sent_at

    def place_body(self, head: frames.FromEdge, size: int) -> memoryview | None:
        return new_body(size, MAX_OUTPUT_BYTES)

    def frame_received(self, head: frames.FromEdge, body: memoryview | None) -> None:
        if isinstance(head, frames.Welcome) and not self._welcome.done():
            self._welcome.set_result(head)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.closed.set()
        if not self._welcome.done():
            self._welcome.set_result(None)


class EdgeConnection(GreetedStream):
    def __init__(self, engine: Engine, route: int, shared_radio: str | None, readers: Readers) -> None:
        super().__init__()
        self.route = route
        self._engine, self._shared_radio, self._readers = engine, shared_radio, readers
        self._router = engine.router
        self._link = engine.router.link(route)
        self._pacer: Pacer | None = None
        self._sending: dict[int, _Sending] = {}  # the tasks offered on this connection
        self._unacked: deque[tuple[_Sending | None, int, int]] = deque()  # each chunk's upload, end and size
        self._notes: dict[frames.Topic, memoryview] = {}  # what is left to send of each
        self._resume: asyncio.TimerHandle | None = None
        self._probed_at = 0.0
        self._probe_rtt_s: float | None = None

    def begin(self, pacer: Pacer) -> None:
        self._pacer = pacer
        if self._shared_radio:
            self.announce(Claim(0, 0.0))

    def announce(self, claim: Claim) -> None:
        self.send(frames.Want(self._shared_radio or "", *claim))

    def upload(self, task: Task, now: float) -> None:
        if not task.unsent(self.route):
            self.send(self._offer(task, now))

    def _sending_of(self, task: Task) -> _Sending:
        """A task that comes back to this link goes on from the last byte sent."""
        sending = self._sending.get(task.id)
        if sending is None or sending.acked is not task.acked:
            sending = self._sending[task.id] = _Sending(task.id, task.acked[self.route], task.acked)
        return sending

    def withdraw(self, task: Task, forget: bool) -> None:
        sending = self._sending.get(task.id)
        if forget or (sending and sending.offered):
            self.send(frames.Cancel(task.id, forget))
        if sending:
            sending.offered = False

    def answered(self, task: Task) -> None:
        self._sending.pop(task.id, None)

    def probe(self, padding: int, now: float) -> None:
        self._probed_at, self._probe_rtt_s = now, None
        self.send(frames.Ping())
        if padding:
            self.send(frames.Ping(), bytes(padding))

    def post(self, topic: frames.Topic, body: bytes) -> bool:
        """Send a note, unless the last one on this topic is still going out."""
        if topic in self._notes:
            return False
        self._notes[topic] = memoryview(body)
        self.pump(time.monotonic())
        return True

    def pump(self, now: float) -> None:
        """Send as much as the pacer allows: the drone's state, results, uploads, and then the other notes."""
        pacer = self._pacer
        if pacer is None or not (self._link.queue or self._notes):
            return
        if self._notes:
            self._pump_note("state", pacer, now)
            self._pump_note("results", pacer, now)
        if not self._link.held:
            self._pump_uploads(pacer, now)
            for topic in list(self._notes):
                self._pump_note(topic, pacer, now)
        if pacer.resume_at and pacer.resume_at > now and not self._resume:
            self._resume = call_at(pacer.resume_at, self._resumed)

    def _resumed(self) -> None:
        self._resume = None
        if self.transport:
            self.pump(time.monotonic())

    def _pump_note(self, topic: frames.Topic, pacer: Pacer, now: float) -> None:
        while topic in self._notes and (room := pacer.room(now)):
            piece, rest = self._notes[topic][:room], self._notes[topic][room:]
            self.send(frames.Note(topic, bool(rest)), piece)
            self._unacked.append((None, 0, len(piece)))
            pacer.sent(len(piece), now)
            if rest:
                self._notes[topic] = rest
            else:
                del self._notes[topic]

    def _pump_uploads(self, pacer: Pacer, now: float) -> None:
        route = self.route
        for task in self._link.queue:
            sending = self._sending_of(task)
            end = task.size - task.acked[WIFI + LTE - route] if task.pooled else task.size
            if sending.sent >= end and not sending.offered:
                self.send(self._offer(task, now))
            while sending.sent < end:
                room = pacer.room(now)
                if not room:
                    return
                offer = b"" if sending.offered else pack(self._offer(task, now))
                size = min(room, end - sending.sent)
                start = task.size - sending.sent - size if route == LTE else sending.sent
                self.send(frames.Chunk(task.id, sending.sent), task.context.payload[start : start + size], offer)
                sending.sent += size
                self._unacked.append((sending, sending.sent, size))
                self._link.allowance -= size
                pacer.sent(size, now)

    def _offer(self, task: Task, now: float) -> frames.Offer:
        self._sending_of(task).offered = True
        front, back = (task.acked[route] if task.pooled or route == self.route else 0 for route in (WIFI, LTE))
        return frames.Offer(task.id, task.workload, task.size, max(task.due_at - now, 0.0), front, back)

    def buffer_updated(self, nbytes: int) -> None:
        super().buffer_updated(nbytes)
        if self._pacer and self.transport:
            if self._link.heard_at < self._engine.flushed_at:  # part of a large result is a sign of life too
                self._router.heard(self.route, time.monotonic())
            self._engine.flush()

    def frame_received(self, head: frames.FromEdge, body: memoryview | None) -> None:
        pacer, router, route, now = self._pacer, self._router, self.route, time.monotonic()
        if isinstance(head, frames.Note):
            if body and (read := self._readers.get(head.topic)):
                read(body)
        elif pacer is None:
            super().frame_received(head, body)
        elif isinstance(head, frames.Ack):
            if not self._unacked:
                raise FrameError("it acknowledged a chunk that was not sent")
            ceiling_bps = pacer.acked(now)
            sending, end, size = self._unacked.popleft()
            if sending and (task := router.tasks.get(sending.task_id)) and sending.acked is task.acked:
                router.acked(route, task.id, end, now, ceiling_bps)
            else:
                self._link.delivered(size, now, ceiling_bps)
                router.heard(route, now)
        elif isinstance(head, frames.Forgot):
            router.edge_forgot(route, head.task, now)
            self._engine.flush()
        elif not isinstance(head, frames.Welcome):
            router.others_claim(route, head.others_s, now)
            self._reply(head, body, pacer, now)

    def _reply(
        self,
        head: frames.Done | frames.Pong | frames.Refused | frames.Turn,
        body: memoryview | None,
        pacer: Pacer,
        now: float,
    ) -> None:
        router, route = self._router, self.route
        if isinstance(head, frames.Done):
            if task := router.tasks.get(head.task):
                task.context.output = body
            router.edge_done(route, head.task, head.run_s, head.wait_s, now, head.error)
        elif isinstance(head, frames.Pong):
            self._pong(head, pacer, now)
        elif isinstance(head, frames.Refused):
            if task := router.tasks.get(head.task):
                task.context.crashed = head.crashed
            if sending := self._sending.get(head.task):
                sending.acked = None  # the chunks acknowledged from now on were not kept
            router.edge_refused(route, head.task, head.why, head.wait_s, now, head.crashed)
            self._engine.flush()
        else:
            router.heard(route, now, head.wait_s)
            router.turn(route, head.number, head.hold_s, now)

    def _pong(self, pong: frames.Pong, pacer: Pacer, now: float) -> None:
        elapsed_s = now - self._probed_at
        if self._link.probing is None:
            raise FrameError("it answered a probe that was not sent")
        if self._probe_rtt_s is None:
            self._probe_rtt_s = elapsed_s
            pacer.timed(elapsed_s)
            if self._link.probing:  # the padded one is still to come
                self._router.heard(self.route, now, pong.wait_s)
                return
        if self._router.probed(self.route, self._probe_rtt_s, elapsed_s - self._probe_rtt_s, pong.wait_s, now):
            pacer.start(self._link.rtt_s, now)
