"""Feeds frames to a real daemon and a real edge in this process. Only their sockets are replaced."""

import asyncio
import contextlib
import logging
import socket
import time
import zlib
from typing import Any

import msgspec

from fuzz.draw import Draw


class Wire(asyncio.Transport):
    def __init__(self, stream):
        super().__init__({"peercert": {"subject": [[("commonName", "drone-2")]]}, "peername": ("127.0.0.1", 1)})
        self.stream, self._open = stream, True
        stream.connection_made(self)

    def feed(self, data):
        while data and self._open:
            buffer = self.stream.get_buffer(-1)
            size = min(len(buffer), len(data))
            buffer[:size], data = data[:size], data[size:]
            self.stream.buffer_updated(size)

    def abort(self):
        if self._open:
            self._open = False
            asyncio.get_running_loop().call_soon(self.stream.connection_lost, None)

    close = abort

    def is_closing(self):
        return not self._open

    def write(self, data):
        pass

    def get_write_buffer_size(self):
        return 0


class _Errors(logging.Handler):
    """What escapes into the event loop, or is caught by a last resort, ends up here."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.found = []

    def emit(self, record):
        self.found.append(self.format(record))


@contextlib.contextmanager
def fleet(folder):
    errors = _Errors()
    logging.getLogger().addHandler(errors)
    try:
        with asyncio.Runner() as runner:
            members = _Fleet(runner, errors)
            runner.run(members.start(folder))
            try:
                yield members
            finally:
                runner.run(members.stop())
    finally:
        logging.getLogger().removeHandler(errors)


class _Fleet:
    def __init__(self, runner, errors):
        self._runner, self._errors = runner, errors

    def runner(self, converse):
        def run(data):
            self._runner.get_loop().run_until_complete(converse(data))
            assert not self._errors.found, self._errors.found

        return run

    async def start(self, folder):
        from benchmarks.stand_ins import WORKLOADS
        from uav_runtime.config.files import DroneConfig, load_config
        from uav_runtime.drone.daemon import Daemon, Lasting
        from uav_runtime.drone.setup import Setup
        from uav_runtime.edge.archive import Archive
        from uav_runtime.edge.server import Edge
        from uav_runtime.edge.setup import EdgeSetup
        from uav_runtime.install.fleet.setup import create_fleet
        from uav_sitl.processes import amend_config

        create_fleet(folder, 1)
        amend_config(folder / "edge/config.toml", {"workloads": WORKLOADS, "workers": 1})
        amend_config(folder / "drone-1/config.toml", {"workloads": WORKLOADS, "log_mb": 1})
        self._setups = (
            Setup(load_config(folder / "drone-1/config.toml", DroneConfig)),
            EdgeSetup(folder / "edge/config.toml"),
        )
        await asyncio.gather(self._setups[0].load(), self._setups[1].load())
        self._lasting = Lasting(self._setups[0].config)
        self.daemon = Daemon(self._setups[0], self._lasting, lambda: None, None)
        self.daemon.recorder.writer.write = self._logged(self.daemon.recorder.writer.write)
        self.archive = Archive(folder / "edge/state")
        self.edge = Edge(self._setups[1], self.archive)

    @staticmethod
    def _logged(write):
        from uav_runtime.flightlog.records import AnyRecord

        def check(record):
            write(record)
            msgspec.json.decode(msgspec.json.encode(record), type=AnyRecord)  # it can be read back

        return check

    def capture(self, request, payload, respond):
        return self._lasting.client_captures.make(request, memoryview(payload), self.daemon.intake.deadlines_s, respond)

    async def stop(self):
        await self.daemon.close()
        await self._lasting.close()
        self.archive.close()
        await asyncio.gather(*(setup.workers.close() for setup in self._setups))

    async def _talk(self, wire, draw, kind, body):
        from uav_runtime.protocol.framing import pack

        while draw and not wire.is_closing():
            head = draw.value(kind)
            if head is None or draw.byte() > 250:
                wire.feed(draw.raw())
            else:
                data = body(head)
                wire.feed(pack(head, len(data)) + data)
            await asyncio.sleep(0)
        wire.abort()
        await asyncio.sleep(0)

    async def client_to_daemon(self, data):
        from uav_runtime.drone.sources.reload_gate import ReloadGate
        from uav_runtime.drone.sources.task_socket import ClientConnection
        from uav_runtime.protocol.client_frames import Request, Submit

        draw, intake = Draw(data), self.daemon.intake
        wire = Wire(ClientConnection(ReloadGate(intake, self.daemon.commands()), self._lasting.client_captures, {}))
        await self._talk(wire, draw, Submit | Request, lambda head: draw.raw() if isinstance(head, Submit) else b"")
        intake.wind_up("over")
        assert intake.submitted == intake.statuses.total()

    async def drone_to_edge(self, data):
        from uav_runtime.flightlog.records import Sample, TaskRecord
        from uav_runtime.protocol import notes, radio_frames
        from uav_runtime.protocol.framing import pack
        from uav_runtime.protocol.transfer import TransferNote

        draw, edge = Draw(data, (1, 2, 8)), self.edge

        def body(head):
            if isinstance(head, radio_frames.Note) and head.topic == "results":
                records = zlib.compress(draw.packed(list[TaskRecord | Sample]))
                return notes.encode(notes.ResultBatch(1, notes.run_name(draw.byte()), False, records))
            if isinstance(head, radio_frames.Note):
                return draw.packed(TransferNote)
            return draw.raw() if isinstance(head, radio_frames.Chunk) else b""

        wire = Wire(edge.new_connection())
        wire.feed(pack(radio_frames.Hello(radio_frames.PROTOCOL, 1, draw.pick(("wifi", "lte")), {})))
        await self._talk(wire, draw, radio_frames.FromDrone, body)
        await asyncio.wrap_future(self.archive._thread.submit(time.time))
        for run in edge.drones.runs.values():
            edge.receiver.expire(run.tasks, time.monotonic() + 1e7)
        edge.runner.flush()
        assert edge.receiver.held_bytes == 0

    @contextlib.asynccontextmanager
    async def uploading(self, link):
        """Yields the drone's end of a link on which two tasks are under way, and the list that their answers join."""
        from uav_runtime.protocol import radio_frames
        from uav_runtime.protocol.client_frames import Submit
        from uav_runtime.protocol.framing import pack

        daemon, wires, answers = self.daemon, [], []
        uplink = list(daemon.uplinks)[link]

        async def unconnected():
            return socket.socket()

        async def connect(sock, stream):
            wires.append(Wire(stream))

        uplink.dialer.open, uplink.dialer.connect = unconnected, connect
        holding = asyncio.create_task(uplink._hold_connection())
        await asyncio.sleep(0)
        wires[0].feed(pack(radio_frames.Welcome(radio_frames.PROTOCOL, 1, daemon.uplinks._fingerprints)))
        await asyncio.sleep(0)
        for size in (10, 40_000):
            request = Submit(1, "witness", 10.0, uplink.name, time.monotonic(), time.monotonic())
            daemon.intake.accept(self.capture(request, bytes(size), lambda *answer: answers.append(answer[:2])))
        yield wires[0], answers
        wires[0].abort()
        await holding
        daemon.reporter.status()
        daemon.intake.wind_up("over")
        assert len(answers) == 2

    async def edge_to_drone(self, data):
        from uav_runtime.protocol import notes, radio_frames
        from uav_runtime.protocol.transfer import TransferNote

        kinds = {"results": notes.Stored, "transfer": TransferNote, "roster": notes.Roster, "critics": notes.Relayed}

        def body(head):
            if isinstance(head, radio_frames.Note):
                return draw.packed(kinds.get(head.topic, Any))
            return draw.packed(Any) if isinstance(head, radio_frames.Done) else b""

        async with self.uploading(len(data) % 2) as (wire, _):
            draw = Draw(data, tuple(self.daemon.engine.router.tasks))
            await self._talk(wire, draw, radio_frames.FromEdge, body)

    async def drone_to_drone(self, data):
        from uav_runtime.drone.peers.connection import PeerConnection, PeerMessage, Received

        draw, wire = Draw(data), Wire(PeerConnection(self.daemon.mesh, dialled=False))
        await self._talk(wire, draw, PeerMessage | Received, lambda head: draw.raw())
