"""The drones that are connected to the edge."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from uav_runtime.protocol.radio_frames import Note, Topic
from uav_runtime.protocol.receiver import DroneTasks
from uav_runtime.routing.radio_queue import DEFAULT_MAX_QUEUE_S
from uav_runtime.transport.stream import ServedStream
from uav_runtime.transport.transfer import Line


class RunId(NamedTuple):
    name: str  # the drone's
    run: int


@dataclass(eq=False)
class DroneRun:
    """One run of one drone's daemon. It outlasts its connections for a while, in case the drone dials again."""

    tasks: DroneTasks
    connections: "dict[str, DroneStream]" = field(default_factory=dict)  # by link
    left_at: float = 0.0  # when it last lost one


class DroneStream(ServedStream):
    """A drone's connection, as the other parts of the edge see it."""

    run: DroneRun  # These two are set by its greeting.
    run_number: int

    def __init__(self) -> None:
        super().__init__()
        self.link = ""  # "wifi" or "lte", once it has greeted
        self.topics: tuple[str, ...] = ()  # of the notes that it takes
        self.release = ""
        self.workloads: dict[str, str] = {}  # fingerprints by name
        self.radio = ""  # the name of the access point or cell that it shares with other drones
        self.peer_address: str | None = None  # where other drones may dial this one
        self.heard_at = time.monotonic()

    def line(self) -> Line:
        """To fetch a file over."""
        return Line(self, self.link == "lte", DEFAULT_MAX_QUEUE_S)

    def post(self, topic: Topic, body: bytes) -> None:
        """A drone of an earlier release is not sent what it would hang up on."""
        if topic in self.topics:
            self.send(Note(topic), body)


class Unserved(NamedTuple):
    """The edge hung up on a drone of another release."""

    at: float
    release: str
    why: str


class Drones:
    def __init__(self) -> None:
        self.connections: set[DroneStream] = set()  # including those that have not yet greeted
        self.runs: dict[RunId, DroneRun] = {}
        self.unserved: dict[str, Unserved] = {}  # by name, lately

    def join(self, connection: DroneStream, run: int) -> None:
        run_id = RunId(connection.peer, run)
        connection.run = self.runs.setdefault(run_id, DroneRun(DroneTasks(run_id)))
        connection.run_number = run
        if given_up := connection.run.connections.get(connection.link):
            given_up.drop()
        connection.run.connections[connection.link] = connection

    def leave(self, connection: DroneStream) -> None:
        connection.run.left_at = time.monotonic()
        if connection.run.connections.get(connection.link) is connection:
            del connection.run.connections[connection.link]

    def connected(self) -> dict[RunId, list[DroneStream]]:
        return {run_id: found for run_id, run in self.runs.items() if (found := list(run.connections.values()))}
