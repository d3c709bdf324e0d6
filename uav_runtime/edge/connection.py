"""One drone's connection to the edge, over one of its radios."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping

import msgspec

from uav_runtime.common.release import RELEASE
from uav_runtime.edge.drones import Drones, DroneStream, Unserved
from uav_runtime.edge.members import Members
from uav_runtime.edge.runner import TaskRunner
from uav_runtime.edge.shared_radios import SharedRadios
from uav_runtime.protocol import radio_frames as frames
from uav_runtime.protocol.framing import FrameError, Head, over_limit, pack
from uav_runtime.protocol.offers import earlier_names
from uav_runtime.protocol.receiver import ReceivedTask
from uav_runtime.system.address import join_address
from uav_runtime.system.tls import peer_name
from uav_runtime.transport.stream import Body

log = logging.getLogger(__name__)

# When a task runs for less than this, its last acknowledgement goes with its result, which spares both ends a wake-up.
QUICK_S = 0.001
# A flood is read in batches of about this many frames, with a rest after each in which other drones are served.
BATCH_FRAMES, REST_S = 32, 0.005
STEP_BYTES = 512  # parsed at a time, beyond the body under way, so that a batch can end close to its count
_ACK = frames.Ack()
_PACKED_ACK = pack(_ACK)


class DroneConnection(DroneStream):
    DECODER = msgspec.msgpack.Decoder(frames.FromDrone)

    def __init__(
        self,
        welcome: frames.Welcome,
        drones: Drones,
        members: Members,
        runner: TaskRunner,
        radios: SharedRadios,
        readers: Mapping[frames.Topic, Callable[[DroneStream, bytes], None]],
    ) -> None:
        super().__init__()
        self._welcome = welcome
        self._drones = drones
        self._members = members
        self._runner, self._receiver = runner, runner.receiver
        self._radios = radios
        self._readers = readers
        self._filling: ReceivedTask | None = None  # the task whose chunk is being read
        self._frames = 0  # in this batch
        self._resting = self._unread = False  # the two reasons not to read: a flood, and replies that pile up
        self._owed = b""  # an acknowledgement that waits for the next frame to go out
        self._owed_timer: asyncio.TimerHandle | None = None
        self._notes: dict[frames.Topic, bytearray] = {}  # the pieces so far
        self._earlier: dict[str, str] = {}  # our names for the workloads that this drone has yet to replace

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.peer = peer_name(transport)
        self._drones.connections.add(self)
        if self._members.refuses(self.peer):
            self.drop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._drones.connections.discard(self)
        if self.link:
            log.info("%s left %s", self.peer, self.link)
            self._receiver.disconnected(self.run.tasks, self)
            self._drones.leave(self)
            self._radios.leave(self)

    def buffer_updated(self, nbytes: int) -> None:
        if self._direct:
            super().buffer_updated(nbytes)
        else:
            self._read_batch(self._scratch[:nbytes])

    def _read_batch(self, data: memoryview) -> None:
        self._frames = 0
        try:
            while data and self.transport:
                if self._frames >= BATCH_FRAMES:
                    self._resting = True
                    self.transport.pause_reading()
                    asyncio.get_running_loop().call_later(REST_S, self._read_batch, data)
                    return
                size = self._parser.missing + STEP_BYTES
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
            raise over_limit("a body", size, frames.MAX_CHUNK_BYTES)
        if isinstance(head, frames.Chunk) and self.link:
            self._filling = self.run.tasks.unanswered.get(head.task)
            return self._receiver.place(self.run.tasks, head, size, self.link == "lte", self)
        if isinstance(head, frames.Note) and self.link:
            return memoryview(bytearray(size))
        return None if isinstance(head, frames.Ping) else super().place_body(head, size)

    def frame_received(self, head: frames.FromDrone, body: memoryview | None) -> None:
        self.heard_at = now = time.monotonic()
        self._frames += 1
        if not self.link:
            if not isinstance(head, frames.Hello):
                raise FrameError("it did not begin with a greeting")
            self._greet(head)
        elif isinstance(head, frames.Chunk):
            self._chunk(head, body, now)
        elif isinstance(head, frames.Offer):
            head.workload = self._earlier.get(head.workload, head.workload)
            self._receiver.offer(self.run.tasks, head, self, now)
            self._runner.flush()
        elif isinstance(head, frames.Ping):
            wait_s = self._receiver.queue.wait_s(self.run.tasks.drone, now)
            self.send(frames.Pong(wait_s, self._radios.others_s(self.run)), bytes(head.echo))
        elif isinstance(head, frames.Want):
            self._radios.want(self, head)
        elif isinstance(head, frames.Cancel):
            self._receiver.cancel(self.run.tasks, head, self)
            self._runner.flush()
        elif isinstance(head, frames.Note):
            self._note(head, body)
        elif not isinstance(head, frames.Beat):
            raise FrameError("it greeted twice")

    def protocol_broken(self, error: FrameError) -> None:
        if self.release in ("", RELEASE):
            super().protocol_broken(error)
        else:
            self._cannot_serve(str(error)[:200])

    def _cannot_serve(self, why: str) -> None:
        """It will dial again and again, so this is logged only the first time."""
        if self.peer not in self._drones.unserved:
            log.warning("cannot serve %s, of release %s: %s", self.peer, self.release, why)
        self._drones.unserved[self.peer] = Unserved(time.monotonic(), self.release, why)
        self.drop()

    def _chunk(self, head: frames.Chunk, body: memoryview | None, now: float) -> None:
        task, self._filling = self._filling, None
        if task and body:
            self._receiver.arrived(task, self.link == "lte", head.sent + len(body), now)
            self._runner.flush()
            if task.stage == "running" and 0 < task.run_s < QUICK_S and not self._owed:
                self._owed = _PACKED_ACK
                self._owed_timer = self._owed_timer or asyncio.get_running_loop().call_later(2 * QUICK_S, self._settle)
                return
        self.send(_ACK)

    def _note(self, head: frames.Note, body: memoryview | None) -> None:
        note = self._notes.setdefault(head.topic, bytearray())
        note += body or b""
        if len(note) > frames.MAX_NOTE_BYTES:
            raise over_limit("a note", len(note), frames.MAX_NOTE_BYTES)
        self.send(_ACK)
        if not head.more and (read := self._readers.get(head.topic)):
            read(self, bytes(self._notes.pop(head.topic)))

    def send(self, head: Head, body: Body | None = None, before: bytes = b"") -> None:
        owed, self._owed = self._owed, b""
        super().send(head, body, owed + before)

    def _settle(self) -> None:
        self._owed_timer = None
        if self._owed:
            self._owed = b""
            self.send(_ACK)

    def _greet(self, hello: frames.Hello) -> None:
        if "offer" in hello.topics:
            held = self._welcome.workloads
            self._earlier = earlier_names(hello.workloads, held)
            self._welcome.workloads = held | {name: held[earlier] for name, earlier in self._earlier.items()}
        self.send(self._welcome)  # first, so that a drone of another release can say what is wrong
        self.topics, self.release, self.workloads = hello.topics, hello.release, hello.workloads
        if hello.protocol != frames.PROTOCOL:
            self._cannot_serve(f"it speaks protocol {hello.protocol}, and this edge {frames.PROTOCOL}")
            return
        self.link = hello.link
        if hello.peer_port and hello.link == "wifi" and self.transport:
            host = self.transport.get_extra_info("peername")[0].removeprefix("::ffff:")
            self.peer_address = join_address(host, hello.peer_port)
        self._drones.join(self, hello.run)
        log.info("%s joined over %s", self.peer, self.link)
        for name, mark in hello.workloads.items():
            if self._welcome.workloads.get(name) != mark:
                log.warning("%s holds a workload %r that the edge lacks or holds differently", self.peer, name)
