"""What a client and the daemon say to each other over the task socket."""

from typing import Annotated

from msgspec import Meta, Struct

from uav_runtime.common.result import Result
from uav_runtime.protocol.framing import Head

PROTOCOL = 1
MAX_DEADLINE_S = 3600.0
SHARED_SLOTS = 8


class File(Struct, array_like=True):
    """The file that a payload was read from. Times are by the machine's wall clock."""

    name: Annotated[str, Meta(max_length=4096)]
    modified_ns: int
    arrived_s: float | None  # when it was put on this file system, if that is known


class Submit(Head, tag=1):
    """The body is the payload. Times are on the machine's monotonic clock."""

    id: int
    workload: str
    deadline_s: float | None
    route: str | None
    submitted_at: float
    captured_at: float  # the same as `submitted_at` if the client did not say
    shared: int = 0  # the slot that holds the payload, if there is no body
    file: File | None = None


class Add(Submit, tag=4):
    """For the backlog. Its answer is "ok" once it is on the card. The deadline is for sending it."""


class Request(Head, tag=2):
    """An operator's command, such as "status"."""

    id: int
    command: str
    argument: str = ""


class Share(Head, tag=3):
    """After the `Reply`, the client sends one byte with the descriptor of a memfd that is sealed against shrinking."""

    slot: Annotated[int, Meta(ge=1, le=SHARED_SLOTS)]


class Greeting(Head, tag=21):
    protocol: int
    deadlines_s: dict[str, float]  # each workload's default


class Answered(Head, tag=22):
    """The body is the result's output, in msgpack."""

    id: int
    result: Result


class Reply(Head, tag=23):
    """The body is JSON. With id 0, an `error` says why the daemon is closing the connection."""

    id: int
    error: str | None = None


FromClient = Submit | Add | Request | Share
FromDaemon = Greeting | Answered | Reply
