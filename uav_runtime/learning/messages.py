"""What drones tell each other, and the checks that a message must pass."""

from collections import Counter
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from uav_runtime.common.errors import MALFORMED
from uav_runtime.learning.network import Floats, length, unpack

FORMAT = 1
MAX_DRIFT = 4.0  # how far the critics may move from the installed ones
MAX_AGE_S = 60.0  # of a message that has waited at the edge
MAX_SENDERS = 1000
LEEWAY = 1.001  # on a bound, for the rounding of 32-bit floats
DROPS = ("stale", "not_finite", "out_of_range", "other_model", "malformed")


class Message(msgspec.Struct, array_like=True):
    """It holds no time, since drones' clocks cannot be compared: `round` rises within a `run` of the sender."""

    format: int
    model: str
    run: int
    round: int
    degree: Annotated[int, Meta(ge=0, le=10_000)]
    shares: Annotated[tuple[float, ...], Meta(min_length=3, max_length=3)] | None  # of its recent tasks, by route
    drift: bytes  # µ, v and λ, less the installed ones
    link_map: bytes = b""  # news of places, which is of use whatever the model. Release 0.1.0 passes over it


_decode = msgspec.msgpack.Decoder(Message).decode
_NO_CRITICS = Message(FORMAT, "", 0, 0, 0, None, b"")


def with_map(content: bytes | None, news: bytes) -> bytes:
    """Adds the link map's news to the critics' message, if there is one."""
    message = _decode(content) if content else _NO_CRITICS
    if news and not any(message.drift):  # Critics that have learned nothing are not worth their data.
        message = _NO_CRITICS
    return msgspec.msgpack.encode(msgspec.structs.replace(message, link_map=news))


def map_in(content: bytes) -> bytes:
    try:
        message = _decode(content)
    except MALFORMED:
        return b""
    return message.link_map if message.format == FORMAT else b""


class Inbox:
    """Holds each sender's latest message until it is taken, so none counts twice."""

    def __init__(self, model: str, size: int) -> None:
        self.dropped = Counter(dict.fromkeys(DROPS, 0))
        self._model, self._size = model, size
        self._heard: dict[str, Message] = {}
        self._rounds: dict[tuple[str, int], int] = {}  # the latest, by sender and run

    def put(self, sender: str, content: bytes, age_s: float) -> None:
        if why := self._admit(sender, content, age_s):
            self.dropped[why] += 1

    def take(self) -> dict[str, Message]:
        heard, self._heard = self._heard, {}
        return heard

    def _admit(self, sender: str, content: bytes, age_s: float) -> str | None:
        try:
            message = _decode(content)
        except MALFORMED:
            return "malformed"
        if message.link_map and not message.model:
            return None
        if (message.format, message.model) != (FORMAT, self._model):
            return "other_model"
        if len(message.drift) != 4 * self._size:
            return "malformed"
        if not age_s <= MAX_AGE_S or message.round <= self._rounds.get((sender, message.run), -1):
            return "stale"
        drift, shares = unpack(message.drift), message.shares or (0.0,)
        if not (in_range(drift) and min(shares) >= 0 and sum(shares) <= LEEWAY):
            return "out_of_range" if np.isfinite([*drift, *shares]).all() else "not_finite"
        self._rounds[sender, message.run] = message.round
        if len(self._rounds) > MAX_SENDERS:
            del self._rounds[next(iter(self._rounds))]
        self._heard[sender] = message
        return None


def in_range(drift: Floats) -> bool:
    return length(drift) <= LEEWAY * MAX_DRIFT
