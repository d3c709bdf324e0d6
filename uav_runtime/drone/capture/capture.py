"""A picture on its way in. Every source hands the intake one of these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from uav_runtime.common.result import Position, Result
from uav_runtime.ground.view import View

# It is given the result, its output in msgpack, and whether a worker died on the picture.
Respond = Callable[[Result, bytes | memoryview | None, bool], None]


class Origin(NamedTuple):
    """Which picture it is, and when and where it was taken."""

    name: str | None  # of its file, if it came from one
    time_s: float  # by the drone's wall clock
    position: Position | None
    picture_id: str | None = None  # the same in every try at one file
    on_card: bool = False  # It is in the watched folder, so it would be examined again after a kill.
    view: View | None = None


@dataclass(slots=True)
class Capture:
    workload: str
    payload: memoryview
    origin: Callable[[], Origin]  # It is asked when the picture is answered, by which time the track covers it.
    submitted_at: float
    deadline_s: float
    respond: Respond = lambda result, output, crashed: None
    pinned: int | None = None  # a route
    # A reload calls this in place of `respond`, and the source brings the picture again to the reloaded daemon.
    put_back: Callable[["Capture"], None] = lambda capture: None
    keep: Callable[[], str | None] | None = None  # It saves a picture that has a find and no file, and gives its name.
    bare: bool = False  # It is a client's bytes, with no pose in them, and not a file or a frame of the stream.
