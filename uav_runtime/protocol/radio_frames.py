"""What a drone and the edge say to each other, over one TLS connection per radio."""

from math import inf
from typing import Annotated, Literal

from msgspec import Meta

from uav_runtime.common.limits import MAX_PAYLOAD_BYTES
from uav_runtime.common.picture_check import Inspection
from uav_runtime.ground.geodesy import Base
from uav_runtime.protocol.framing import Head
from uav_runtime.scheduling.turns import MAX_RTT_S

PROTOCOL = 1
MAX_CHUNK_BYTES = 1_048_576
MAX_ECHO_BYTES = 4_000  # several full packets
MAX_NOTE_BYTES = 2_000_000
MAX_SECONDS = 1e6

Size = Annotated[int, Meta(ge=0, le=MAX_PAYLOAD_BYTES)]
Topic = Literal["results", "log", "roster", "critics", "state", "transfer", "search", "offer", "condition", "again"]
FIRST_TOPICS = ("results", "log", "roster", "critics")  # those of release 0.1.0, which names none
Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
RadioName = Annotated[str, Meta(max_length=64)]
Airtimes = tuple[Seconds, Seconds]  # how much of this drone's Wi-Fi and LTE other drones have claimed


class Hello(Head, tag=1):
    protocol: int
    run: int  # tells this run of the daemon from any other; task ids are unique within it
    link: Literal["wifi", "lte"]
    workloads: dict[str, str]  # fingerprints by name
    peer_port: Annotated[int, Meta(ge=1, le=65535)] | None = None  # where other drones may dial this one
    topics: tuple[str, ...] = FIRST_TOPICS  # of the notes that it takes; it hangs up on others
    release: Annotated[str, Meta(max_length=64)] = "0.1.0"


class Offer(Head, tag=2):
    """Begins or resumes a task on this link, and asks for its result on this link."""

    task: int
    workload: str
    size: Size
    slack_s: Seconds
    front: Size = 0  # bytes that the edge has acknowledged, from each end of the payload
    back: Size = 0
    inspect: bool = False  # even if the picture must be decoded for that alone
    reduced: bool = False  # It is a light copy, or was shrunk.


class Chunk(Head, tag=3):
    """The body is the next piece: from the payload's front over Wi-Fi, from its back over LTE."""

    task: int
    sent: Size  # bytes before this piece, counted from this link's end


class Cancel(Head, tag=4):
    task: int
    forget: bool


class Ping(Head, tag=5):
    """The body, if any, is padding."""

    echo: Annotated[int, Meta(ge=0, le=MAX_ECHO_BYTES)] = 0  # the padding that the `Pong` is to have


class Note(Head, tag=6):
    """A message that is not about a task, in either direction; `notes` has the bodies.

    A drone sends one in paced pieces, each acknowledged like a `Chunk`.
    """

    topic: Topic
    more: bool = False


class Want(Head, tag=7):
    """A `Claim` on the air of the radio that this link shares. The first, empty one only names the radio."""

    radio: RadioName
    number: int = 0
    upload_s: Seconds = 0.0
    edge_s: Seconds = 0.0
    local_s: Annotated[float, Meta(ge=0)] = inf
    slack_s: Seconds = 0.0
    fallback_s: Seconds = 0.0
    rtt_s: Annotated[float, Meta(ge=0, le=MAX_RTT_S)] = 0.0


class Beat(Head, tag=8):
    """Only says that the drone is there, and is not answered. It goes to an edge that takes the topic "condition"."""


class Welcome(Head, tag=21):
    protocol: int
    run: int
    workloads: dict[str, str]
    base: Base | None = None
    topics: tuple[str, ...] = FIRST_TOPICS  # of the notes that it takes; it hangs up on others


class Ack(Head, tag=22):
    """One for each `Chunk` and `Note`, in order."""


class Pong(Head, tag=23):
    wait_s: Seconds  # how long a task would now wait for a worker; the same in every reply
    others_s: Airtimes = (0.0, 0.0)


class Done(Head, tag=24):
    """The body is the output, in msgpack."""

    task: int
    run_s: Seconds
    wait_s: Seconds
    error: str | None = None  # the task's own fault: it would fail on any route
    others_s: Airtimes = (0.0, 0.0)
    inspection: Inspection | None = None


class Refused(Head, tag=25):
    """The task is handed back."""

    task: int
    why: str
    wait_s: Seconds
    crashed: bool = False
    others_s: Airtimes = (0.0, 0.0)


class Forgot(Head, tag=26):
    """The edge does not hold the bytes that an `Offer` or `Chunk` builds on."""

    task: int


class Turn(Head, tag=27):
    """A `Verdict` on a `Want`."""

    number: int
    hold_s: Seconds | None
    wait_s: Seconds
    others_s: Airtimes


FromDrone = Hello | Offer | Chunk | Cancel | Ping | Note | Want | Beat
FromEdge = Welcome | Ack | Pong | Done | Refused | Forgot | Note | Turn
