"""What the daemon and the stream's reader say to each other. Times are on the monotonic clock, which they share.

The daemon sends a `ReaderSetup`, and then one `Wanted` at a time, which a `StreamFrame` answers. The source goes
this way because a command line or an environment would show its password.
"""

from typing import Literal

import msgspec

HISTORY_S = 5.0  # The reader holds the frames of this long, so that a hiccup or a slow decoder loses no ground.
QUIET_S = 8.0  # A source that sends nothing for this long is opened again.


class ReaderSetup(msgspec.Struct):
    source: str
    size: list[int] | None
    began_at: float | None = None  # of a recording that an earlier reader began to play


class Wanted(msgspec.Struct):
    at: float  # It asks for the last frame up to this time that has not been sent, or else for the first after it.


class FrameCount(msgspec.Struct, tag=True):
    frames: int  # that have arrived
    began_at: float | None  # None unless it is a recording


class StreamFrame(msgspec.Struct, tag=True):
    at: float  # when it was taken, but for the camera's fixed delay
    width: int
    height: int
    jpeg: bytes


class Trouble(msgspec.Struct, tag=True):
    """The reader goes on trying after "open". After the others it is of no more use."""

    kind: Literal["open", "stalled", "ended", "finished"]  # "finished" is the end of a recording
    cause: str  # It never quotes the source.


FromReader = FrameCount | StreamFrame | Trouble
