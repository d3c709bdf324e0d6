"""The bodies of `Note` frames, in msgpack."""

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from uav_runtime.common.errors import MALFORMED
from uav_runtime.protocol.framing import FrameError

T = TypeVar("T")
RunName = Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
Count = Annotated[int, Meta(ge=0)]

encode = msgspec.msgpack.Encoder().encode


def decode(body: bytes | memoryview, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except MALFORMED as error:
        raise FrameError(f"malformed note: {error}") from error


def run_name(run: int) -> str:
    return f"{run:016x}"


class ResultBatch(msgspec.Struct, array_like=True):
    """Topic "results", from a drone."""

    number: int
    run: RunName
    emulated: bool
    records: bytes  # zlib, of a msgpack array of flight log records
    aircraft: Annotated[str, Meta(max_length=64)] | None = None  # as in the log's header; only for the current run


class Stored(msgspec.Struct, array_like=True):
    """The answer to `ResultBatch`, once they are on the edge's disk."""

    number: int
    error: str | None = None


class Roster(msgspec.Struct):
    """Topic "roster", from the edge."""

    peers: dict[str, str] = {}  # addresses by name
    revoked: list[str] = []
    relay: bool = False  # send critics to the edge as well: some drone can be reached only through it
    twin: bool = False  # Another aircraft is connected under this drone's name.


class Relayed(msgspec.Struct, array_like=True):
    """Topic "critics", from the edge. From a drone, the body is the message alone."""

    sender: str
    age_s: Annotated[float, Meta(ge=0)]
    message: bytes
