"""One task's state inside the router, and the commands that the router gives its driver."""

from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

import msgspec

from uav_runtime.common.result import Status
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.remote_edge import RemoteEdge
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.runtimes import RunTimes
from uav_runtime.scheduling.turns import Claim

NO_PREMIUM = (0.0, 0.0, 0.0)


class Revision(NamedTuple):
    after_s: float  # since the task was submitted
    plan: int
    why: str


@dataclass(slots=True, eq=False)
class Task:
    id: int  # given as it is routed, so it is 0 while the picture is being shrunk
    workload: str
    size: int  # bytes
    deadline_s: float
    submitted_at: float
    due_at: float
    times: RunTimes
    pinned: int | None = None  # the route that the client insists on
    context: Any = None  # the driver's own

    # For a try at a picture of the backlog.
    picture: Picture | None = None
    spare: bool = False  # It makes way for every task that is not.
    light: bool = False  # Its payload is a light copy, or is being made into one.
    usual_deadline_s: float = 0.0  # A try's own may be hours, which is no guide to a run that has not been timed.
    made_way: bool = False
    crashed: bool = False  # A worker died on it.
    examined: bool = False  # A worker finished with it, so an error is the picture's own.

    # Shrinking comes before routing. `size`, `deadline_s` and `submitted_at` are then as it left them, and the answer's
    # latency and cost do not include these.
    shrink_s: float = 0.0
    shrink_j: float = 0.0

    # The first decision.
    observation: list[float] = field(default_factory=list)
    mask: int = 0
    choice: int = 0  # a plan
    reason: str = ""
    advice: int = 0  # the plan that the router's adviser would have chosen
    premium: tuple[float, ...] = NO_PREMIUM  # per route: how much dearer the policy's choice was forecast to be

    # Progress.
    plan: int = 0  # the routes working on it now
    barred: int = 0  # routes that refused it or cannot run it
    measuring: bool = False  # its local run times a new workload, so it may outlast the answer
    acked: list[int] = field(default_factory=lambda: [0, 0, 0])  # per route: bytes that its edge holds
    pooled: bool = True  # bytes delivered by one radio count for the other
    uploaded_to: RemoteEdge | None = None  # the edge that holds all of it
    uploaded_at: float = inf
    prompt_result_at: float = inf  # by the edge's queue and run times alone
    edge_due_at: float = inf  # when the result is overdue, once uploaded
    moves: list[Revision] = field(default_factory=list)
    radio_j: float = 0.0
    local_j: float = 0.0
    lte_reached: int = 0  # how far an upload over LTE had got when it was stopped, with the bytes in flight
    lte_forgotten: int = 0  # bytes sent over LTE that an edge has since let go of

    # The answer.
    status: Status | None = None
    error: str | None = None
    route: int | None = None
    latency_s: float = 0.0
    cost: float = 0.0

    def unsent(self, route: int) -> int:
        """Bytes that the edge still lacks, if `route` is to deliver them."""
        acked = self.acked
        left = self.size - (acked[WIFI] + acked[LTE] if self.pooled else acked[route])
        return left if left > 0 else 0

    @property
    def lte_bytes(self) -> int:
        """Sent over LTE so far, abandoned uploads included."""
        return self.lte_forgotten + max(self.acked[LTE], self.lte_reached)

    @property
    def energy_j(self) -> float:
        return self.radio_j + self.local_j + self.shrink_j

    @property
    def run_s(self) -> float:
        """What a local run is expected to take."""
        return self.times.local_run_s(self.usual_deadline_s or self.deadline_s)


class RunLocally(msgspec.Struct):
    """Start the task on the local worker; report with `Router.local_done`, then `Router.worker_ready`."""

    task: Task


class Shrink(msgspec.Struct):
    """Shrink the task's picture on the local worker; report with `Router.shrunk`, then `Router.worker_ready`.

    With `task.light`, make a light copy of it instead.
    """

    task: Task


class StopLocally(msgspec.Struct):
    """Stop what `RunLocally` or `Shrink` began; report its end as that command says."""


class Upload(msgspec.Struct):
    """The task has joined `Link.queue`, which the driver sends in order.

    Wi-Fi sends a payload from its front and LTE from its back, so either can finish what the other began.
    If nothing is unsent, the driver only asks the edge to send the result over this link too.
    """

    route: int
    task: Task


class Withdraw(msgspec.Struct):
    """The task has left this link. With `forget` the edge drops it; without, the edge keeps what it has."""

    route: int
    task: Task
    forget: bool


class Announce(msgspec.Struct):
    """Pass the claim to the edge's turn-keeper; report its verdicts with `Router.turn`.

    While `Link.held`, the driver sends none of the link's queue.
    """

    route: int
    claim: Claim


class Probe(msgspec.Struct):
    """Time a round trip, and then `padding` bytes; report with `Router.probed`."""

    route: int
    padding: int


class Redial(msgspec.Struct):
    """The link has been silent for too long: drop its connection, report `Router.link_down` and dial again."""

    route: int


class Answer(msgspec.Struct):
    """Given exactly once for each client's task and each picture of the backlog. The task's answer fields are set.

    A picture may first get one more, with `task.light`, which is provisional.
    """

    task: Task


class Load(msgspec.Struct):
    """Fetch the picture's payload for a try; report with `Router.loaded`, `not_loaded` or `remove`."""

    picture: Picture


class PutBack(msgspec.Struct):
    """A try has ended with no answer, so its payload can go."""

    task: Task


Command = RunLocally | Shrink | StopLocally | Upload | Withdraw | Announce | Probe | Redial | Answer | Load | PutBack
