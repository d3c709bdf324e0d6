"""Moving a file between a drone and the edge, in either direction: the notes of topic "transfer", and their order.

The end that wants a file opens it and asks for it piece by piece. It alone knows how far it has got, so the holder has
nothing to remember across a lost link or a restart, and a slow disk or a busy radio slows the asking.
"""

import re
from collections import deque
from math import inf
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from uav_runtime.protocol.framing import FrameError, Head
from uav_runtime.protocol.notes import Count
from uav_runtime.protocol.pacing import Pacer

MIN_PIECE_BYTES = 8_000  # A piece's headers and its `Ask` come to about 400 bytes.
MAX_PIECE_BYTES = 128_000
MAX_ASKED_BYTES = 1_000_000  # All of this may be in memory at either end.
MAX_FILE_BYTES = 16_000_000_000
# A "file" is named by its SHA-256, and a "log" as the edge's copy of it is.
LOG_NAME = re.compile(r"flight-(?P<file>[0-9]{8,18})-(?P<run>[0-9a-f]{16})\.jsonl")

Kind = Literal["file", "log", "picture"]
Name = Annotated[str, Meta(max_length=256)]
Reason = Annotated[str, Meta(max_length=1000)]
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
FileSize = Annotated[int, Meta(ge=0, le=MAX_FILE_BYTES)]


def picture_name(run: str, task: int, picture_id: str | None) -> str:
    """A task's picture is kept under its number, and one of the backlog under its id."""
    return f"{run}-{task}/{picture_id or ''}"


class Open(Head, tag=1):
    """Begins one attempt at a file, on one connection. Every later note of the attempt has its number."""

    number: int
    lte: bool  # which connection it came by, and is to be answered on
    kind: Kind
    name: Name


class Ask(Head, tag=2):
    number: int
    lte: bool
    offset: Count
    size: Annotated[int, Meta(gt=0, le=MAX_PIECE_BYTES)]


class Opened(Head, tag=3):
    number: int
    size: FileSize
    sha256: Sha256 | None = None  # None for a log, which grows


class Piece(Head, tag=4):
    """The answer to an `Ask`. They come in order."""

    number: int
    offset: Count
    data: bytes


class Denied(Head, tag=5):
    """In place of `Opened` or a `Piece`."""

    number: int
    why: Reason
    for_now: bool = False  # It is the link's budget that forbids it.


class Grown(Head, tag=6):
    """From a drone: the edge may fetch this log, up to this size."""

    number: int
    name: Name
    size: FileSize


class LogHeld(Head, tag=7):
    """The answer to `Grown`: how much of that log is on the edge's disk."""

    number: int
    size: Count
    error: Reason | None = None


Reply = Opened | Piece | Denied
TransferNote = Open | Ask | Reply | Grown | LogHeld


class Attempt(msgspec.Struct):
    """The asking for one opened file, from `offset` on.

    An answer that is slow to come has queued behind something, whether in a radio or behind a task's upload. So pacing
    the asks by delay makes way for tasks and telemetry, whichever way the file goes.
    """

    opening: Open
    offset: int  # of the next piece to come
    size: int
    pacer: Pacer
    _asked: deque[Ask] = msgspec.field(default_factory=deque)

    @property
    def finished(self) -> bool:
        return self.offset >= self.size

    @property
    def resume_at(self) -> float:
        """When `asks` may have more, even if no piece has come."""
        return self.pacer.resume_at or inf

    def asks(self, now: float) -> list[Ask]:
        """What to send now."""
        asks, pacer = [], self.pacer
        pacer.resume_at = None
        while (at := self.offset + pacer.in_flight) < self.size and pacer.in_flight < MAX_ASKED_BYTES:
            if not (room := pacer.room(now)):
                break
            size = min(max(room, MIN_PIECE_BYTES), MAX_PIECE_BYTES, self.size - at)
            asks.append(Ask(self.opening.number, self.opening.lte, at, size))
            pacer.sent(size, now)
        self._asked += asks
        return asks

    def arrived(self, piece: Piece, now: float) -> None:
        """Its data then belongs at the end of what is held."""
        if not self._asked or (piece.offset, len(piece.data)) != (self.offset, self._asked[0].size):
            raise FrameError("it sent a piece of a file that was not asked for")
        self.offset += self._asked.popleft().size
        self.pacer.acked(now)
