"""A picture on its way in, which a client waits for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from uav_runtime.common.result import Position, Result
from uav_runtime.flightlog.records import Taken
from uav_runtime.ground.view import View

Respond = Callable[[Result, bytes | memoryview | None], None]  # It is given the result, and its output in msgpack.


class Origin(NamedTuple):
    """Which picture it is, and when and where it was taken."""

    name: str | None  # of its file, if it came from one
    time_s: float  # by the drone's wall clock
    position: Position | None
    picture_id: str | None = None  # the same in every try at one file
    on_card: bool = False  # It is in the backlog, so it would be examined again after a kill.
    view: View | None = None
    taken: Taken | None = None  # for a picture on the card


@dataclass(slots=True)
class Capture:
    workload: str
    payload: memoryview
    origin: Callable[[], Origin]  # It is asked when the picture is answered, by which time the track covers it.
    submitted_at: float
    deadline_s: float
    respond: Respond = lambda result, output: None
    pinned: int | None = None  # a route
    # A reload calls this in place of `respond`, and the source brings the picture again to the reloaded daemon.
    put_back: Callable[["Capture"], None] = lambda capture: None
    only_check: bool = False  # It is run only to tell whether the camera is blind, so its output is not kept.
    bare: bool = False  # It is a client's bytes, with no pose in them, and not a file.
