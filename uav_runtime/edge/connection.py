"""One drone's connection to the edge, over one of its radios."""

import asyncio
import logging
import time
from typing import TYPE_CHECKING, get_args

import msgspec

from uav_runtime.edge.jobs import Incoming, Session
from uav_runtime.protocol import radio_frames as frames
from uav_runtime.protocol.framing import FrameError, Head, pack
from uav_runtime.system.address import join_address
from uav_runtime.system.tls import peer_name
from uav_runtime.transport.stream import Body, ServedStream

if TYPE_CHECKING:
    from uav_runtime.edge.server import Edge

log = logging.getLogger(__name__)

QUICK_S = 0.001
# A flood is taken in bites of about this many frames, with a rest after each in which other drones are served.
BITE_FRAMES, BITE_BYTES, REST_S = 32, 512, 0.005
_ACK = frames.Ack()
_PACKED_ACK = pack(_ACK)


class DroneConnection(ServedStream):
    DECODER = msgspec.msgpack.Decoder(frames.FromDrone)

    def __init__(self, edge: "Edge") -> None:
        super().__init__()
        self.session: Session | None = None
        self.link = ""
        self.radio = ""  # the one that it shares
        self.peer_address: str | None = None  # where other drones may dial this one
        self.mismatches: list[str] = []
        self.heard_at = time.monotonic()
        self._edge = edge
        self._jobs = edge.jobs
        self._filling: Incoming | None = None
        self._frames = 0  # in this bite
        self._resting = self._unread = False
        self._owed = b""
        self._owed_timer: asyncio.TimerHandle | None = None
        self._notes: dict[frames.Topic, bytearray] = {}  # the pieces so far

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.peer = peer_name(transport)
        self._edge.connections.add(self)
        if self._edge.members.refuses(self.peer):
            self.drop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._edge.connections.discard(self)
        if self.session:
            log.info("%s left %s", self.peer, self.link)
            self.session.connections -= 1
            self.session.left_at = time.monotonic()
            for task_id in list(self.session.tasks):
                self._jobs.cancel(self.session, task_id, False, self)
            if self.session.sharing.get(self.link) is self:
                del self.session.sharing[self.link]
            if self.radio:
                self._edge.airtime.leave(self)

    def wait_s(self) -> float:
        return self._jobs.wait_s(self.session) if self.session else 0.0

    def delivered(self) -> int:
        """The bytes that this link has brought of the drone's unfinished uploads."""
        tasks = self.session.tasks.values() if self.session else ()
        return sum(task.held[self.link == "lte"] for task in tasks if not task.whole)

    def buffer_updated(self, nbytes: int) -> None:
        if self._direct:
            super().buffer_updated(nbytes)
        else:
            self._digest(self._scratch[:nbytes])

    def _digest(self, data: memoryview) -> None:
        self._frames = 0
        try:
            while data and self.transport:
                if self._frames >= BITE_FRAMES:
                    self._resting = True
                    self.transport.pause_reading()
                    asyncio.get_running_loop().call_later(REST_S, self._digest, data)
                    return
                size = self._parser.missing + BITE_BYTES
                self._parser.feed(data[:size])
                data = data[size:]
        except FrameError as error:
            self.protocol_broken(error)
        if self._resting:
            self._resting = False
            if self.transport and not self._unread:
                self.transport.resume_reading()

    def pause_writing(self) -> None:
        self._unread = True
        super().pause_writing()

    def resume_writing(self) -> None:
        self._unread = False
        if not self._resting:
            super().resume_writing()

    def place_body(self, head: frames.FromDrone, size: int) -> memoryview | None:
        if size > frames.MAX_CHUNK_BYTES:
            raise FrameError(f"malformed frame: a body of {size} bytes is over the limit of {frames.MAX_CHUNK_BYTES}")
        if isinstance(head, frames.Ping):
            return None
        if isinstance(head, frames.Note) and self.session:
            return memoryview(bytearray(size))
        if not isinstance(head, frames.Chunk) or self.session is None:
            return super().place_body(head, size)
        task = self.session.tasks.get(head.task)
        if task is None or task.whole or self not in task.listeners:  # sent before the drone heard of that
            return None
        from_back = self.link == "lte"
        if head.sent > task.held[from_back] or head.sent + size > task.job.size:
            raise FrameError(f"malformed frame: a chunk of task {head.task} is out of place")
        self._filling = task
        start = task.job.size - head.sent - size if from_back else head.sent
        return task.payload[start : start + size]

    def frame_received(self, head: frames.FromDrone, body: memoryview | None) -> None:
        self.heard_at = time.monotonic()
        self._frames += 1
        session = self.session
        if session is None:
            if not isinstance(head, frames.Hello):
                raise FrameError("it did not begin with a greeting")
            self._greet(head)
        elif isinstance(head, frames.Chunk):
            task, self._filling = self._filling, None
            if task and body:
                self._jobs.arrived(task, self.link == "lte", head.sent + len(body))
            if task and task.running and 0 < task.job.run_s < QUICK_S and not self._owed:
                self._owed = _PACKED_ACK  # it rides with the result, which spares both ends a wake-up
                self._owed_timer = self._owed_timer or asyncio.get_running_loop().call_later(2 * QUICK_S, self._settle)
            else:
                self.send(_ACK)
        elif isinstance(head, frames.Offer):
            self._jobs.offer(session, head, self)
        elif isinstance(head, frames.Ping):
            self.send(frames.Pong(self.wait_s(), self._edge.airtime.others_s(session)), bytes(head.echo))
        elif isinstance(head, frames.Want):
            if not head.radio or self.radio not in ("", head.radio):
                raise FrameError("it must name one shared radio, and keep to it")
            if not self.radio:
                self._edge.airtime.join(head.radio)
            self.radio, session.sharing[self.link] = head.radio, self
            self._edge.airtime.want(self, head)
        elif isinstance(head, frames.Cancel):
            self._jobs.cancel(session, head.task, head.forget, self)
        elif isinstance(head, frames.Note):
            self._note(head, body, session)
        else:
            raise FrameError("it greeted twice")

    def _note(self, head: frames.Note, body: memoryview | None, session: Session) -> None:
        note = self._notes.setdefault(head.topic, bytearray())
        note += body or b""
        if len(note) > frames.MAX_NOTE_BYTES:
            raise FrameError(f"malformed frame: a note is over the limit of {frames.MAX_NOTE_BYTES} bytes")
        self.send(_ACK)
        # A drone's state is a result that has a topic of its own only so as to overtake the others.
        if not head.more and (read := self._edge.readers.get("results" if head.topic == "state" else head.topic)):
            read(self, bytes(self._notes.pop(head.topic)))

    def send(self, head: Head, body: Body | None = None, before: bytes = b"") -> None:
        owed, self._owed = self._owed, b""
        super().send(head, body, owed + before)

    def _settle(self) -> None:
        self._owed_timer = None
        if self._owed:
            self._owed = b""
            self.send(_ACK)

    def post(self, topic: frames.Topic, body: bytes) -> None:
        self.send(frames.Note(topic), body)

    def _greet(self, hello: frames.Hello) -> None:
        welcome = msgspec.structs.replace(self._edge.welcome(), topics=get_args(frames.Topic))
        self.send(welcome)  # first, so that a drone of another release can say what is wrong
        if hello.protocol != frames.PROTOCOL:
            raise FrameError(f"it speaks protocol {hello.protocol}, and this edge {frames.PROTOCOL}")
        self.link = hello.link
        if hello.peer_port and hello.link == "wifi" and self.transport:
            host = self.transport.get_extra_info("peername")[0].removeprefix("::ffff:")
            self.peer_address = join_address(host, hello.peer_port)
        self.session = self._edge.join(self, hello.run)
        log.info("%s joined over %s", self.peer, self.link)
        self.mismatches = [name for name, mark in hello.workloads.items() if welcome.workloads.get(name) != mark]
        for name in self.mismatches:
            log.warning("%s holds a workload %r that the edge lacks or holds differently", self.peer, name)
