"""A real router and its senders, joined to a real receiver by queues of bytes. Time moves only when a test moves it."""

from collections import deque
from types import SimpleNamespace

import msgspec

from uav_runtime.protocol import radio_frames as frames
from uav_runtime.protocol.framing import Parser, pack
from uav_runtime.protocol.pacing import Pacer
from uav_runtime.protocol.receiver import DroneTasks, Receiver, SendReply
from uav_runtime.protocol.sender import PacedSender
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.policy import Policy
from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.task import Answer, Probe, Redial, Upload, Withdraw

WORKLOAD = "echo"
RTT_S = 0.01
DEADLINE_S = 600.0


class Told(Policy):
    """Chooses the routes that the test has named."""

    plan = 0

    def choose(self, observation, mask):
        return self.plan, "told"


class Wire:
    """One connection. `up` and `down` hold the writes that are on their way to the edge and to the drone."""

    def __init__(self, pair, route):
        self.pair, self.from_back = pair, route == LTE
        self.sender = PacedSender(pair.router, route, Pacer(0.1, RTT_S, pair.now), None)
        self.up, self.down = deque(), deque()
        self.chunk_bytes = 0
        self._parser = Parser(msgspec.msgpack.Decoder(frames.FromDrone), self._place, self._edge_reads)
        self._decode = msgspec.msgpack.Decoder(frames.FromEdge).decode

    def carry_up(self):
        self._parser.feed(memoryview(self.up.popleft()))
        self.pair.flush()

    def carry_down(self):
        head, body = self.down.popleft()
        self.sender.receive(self._decode(head), body, self.pair.now)
        self.pair.flush()

    def reply(self, head, body=None):
        self.down.append((msgspec.msgpack.encode(head), body))

    def _place(self, head, size):
        if isinstance(head, frames.Chunk):
            self.chunk_bytes += size
            return self.pair.receiver.place(self.pair.tasks, head, size, self.from_back, self)
        return None

    def _edge_reads(self, head, body):
        receiver, tasks, now = self.pair.receiver, self.pair.tasks, self.pair.now
        match head:
            case frames.Offer():
                receiver.offer(tasks, head, self, now)
            case frames.Cancel():
                receiver.cancel(tasks, head, self)
            case frames.Ping():
                self.reply(frames.Pong(0.0))
            case frames.Chunk():
                if body:
                    receiver.arrived(tasks.unanswered[head.task], self.from_back, head.sent + len(body), now)
                self.reply(frames.Ack())
        self.pair.send_replies()


class Pair:
    """A drone with both radios, and an edge with one worker, whose result is its payload's first and last bytes."""

    def __init__(self):
        self.now = 0.0
        self.router = Router(Told(), {WIFI: 1.0, LTE: 2.5}, 5.0, Weights(), Mechanisms(mask=False, rescue=False))
        self.router.local.ready = False  # so that it does not time the new workload on board
        self.wires, self.answers = {}, []
        self.runs = []  # for each start of the edge, the payloads that it has run
        self.start_edge()

    def start_edge(self):
        for route in list(self.wires):
            self.cut(route)
        self.receiver, self.tasks, self.running = Receiver(1, [WORKLOAD]), DroneTasks("drone"), None
        self.runs.append([])
        self.dial(WIFI)
        self.dial(LTE)

    def dial(self, route):
        if route not in self.wires:
            self.wires[route] = Wire(self, route)
            self.router.link_up(route, len(self.runs), [WORKLOAD], RTT_S, self.now)
            self.flush()

    def cut(self, route):
        if wire := self.wires.pop(route, None):
            self.receiver.disconnected(self.tasks, wire)
            self.router.link_down(route, self.now)
            self.flush()

    def submit(self, payload, *routes):
        self.router.policy.plan = sum(1 << route for route in routes)
        context = SimpleNamespace(payload=memoryview(payload), inspect=False, output=None, inspection=None)
        task = self.router.submit(WORKLOAD, len(payload), DEADLINE_S, self.now, None, context)
        self.flush()
        return task

    def finish_run(self):
        task, self.running = self.running, None
        self.receiver.finished(task, 0.001, result_of(self.runs[-1][-1]), None, self.now)
        self.flush()

    def wait(self, seconds):
        self.now += seconds
        if self.now >= self.router.wake_at:
            self.router.tick(self.now)
        self.flush()

    def steps(self):
        """All that could happen next."""
        ups = [wire.carry_up for wire in self.wires.values() if wire.up]
        downs = [wire.carry_down for wire in self.wires.values() if wire.down]
        return [*ups, *downs, *([self.finish_run] if self.running else [])]

    def run_until(self, condition):
        for _ in range(5000):
            if condition():
                return
            for step in self.steps():
                step()
                if condition():
                    return
            self.wait(0.001)
        raise AssertionError("the drone and the edge have come to a standstill")

    def send_replies(self):
        while self.receiver.commands:
            if isinstance(command := self.receiver.commands.pop(0), SendReply):
                for wire in command.listeners:
                    wire.reply(command.head, command.output)

    def flush(self):
        if not self.running and (task := self.receiver.start_next(self.now)):
            self.running = task
            self.runs[-1].append(bytes(task.payload))
        self.send_replies()
        while self.router.commands:
            match command := self.router.commands.pop(0):
                case Answer():
                    self.answers.append(command.task)
                    for wire in self.wires.values():
                        wire.sender.answered(command.task)
                case Redial():
                    self.cut(command.route)
                case Upload() | Withdraw() | Probe():
                    if wire := self.wires.get(command.route):
                        wire.sender.obey(command, self.now)
                case _:
                    raise AssertionError(f"nothing is to run on board, but the router said {command}")
        for wire in self.wires.values():
            for head, body, before in wire.sender.pump(self.now):
                wire.up.append(before + pack(head, len(body or b"")) + (body or b""))


def result_of(payload):
    return payload[:8] + payload[-8:]
