"""What a drone and the edge add to their notes on "results", so that a search is kept apart and can be brought back.

Release 0.1.0 passes over the added fields. On the topic "search" the edge only asks for a `Delivery`, with `ASK`.
"""
# ruff: noqa: RUF012 (A struct copies an empty default for each instance.)

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from uav_runtime.common.picture_check import Crops
from uav_runtime.protocol.notes import ResultBatch, Stored

ASK = b"?"
FIRST = "first"  # the id of the search that every edge begins with
MAX_NAME_CHARS = 100
MAX_KEPT_SEARCHES = 16  # in one greeting
MAX_WANTED = 32

Count = Annotated[int, Meta(ge=0, le=2**62)]
SearchId = Annotated[str, Meta(pattern=r"^(first|[0-9]{8}-[0-9a-f]{6})\Z")]
Time = Annotated[float, Meta(ge=-1e12, le=1e12)]
# An edge draws an epoch when it starts, and when its searches, a store or what it takes changes. A store counts the
# deliveries that it takes in each. It, or a copy of it, has a delivery if its count for that epoch is as high.
Receipt = tuple[Count, Count]  # epoch and count
Takes = Literal["all", "finds", "nothing"]  # as the edge runs out of room
Ranges = list[tuple[int, int]]  # of tasks' numbers: the first and the last of each, in order


class Search(msgspec.Struct, frozen=True, array_like=True):
    id: SearchId
    name: Annotated[str, Meta(max_length=MAX_NAME_CHARS)] = ""
    started_s: Time = 0.0  # by the edge's clock; 0 for the first
    order_s: Time = 0.0  # The same, but above that of every earlier search even if the clock has been put back.
    renamed: Count = 0  # times


class Greeting(msgspec.Struct, array_like=True):
    at_s: Time  # now, on the clock of the drone's run
    time_s: Time  # now, by its wall clock
    # Each search that it knows of, with the last receipt that it has for it.
    searches: Annotated[list[tuple[Search, Receipt | None]], Meta(max_length=MAX_KEPT_SEARCHES)]
    since: tuple[SearchId, Time] | None = None  # from which `at_s` it was last told to be in which search


class Resent(msgspec.Struct, array_like=True):
    """The records were delivered before, to this search."""

    search: SearchId
    decisions: list[bytes] = []
    elsewhere: Ranges = []


class Delivery(ResultBatch, array_like=True, omit_defaults=True):
    epoch: Count | None = None  # as in the last `News`; None from release 0.1.0
    decided: Count = 0  # the version of the current search's decisions that the drone has
    owes: bool = False  # It has more to send again.
    resent: Resent | None = None
    wanted: Annotated[list[tuple[int, bool]], Meta(max_length=MAX_WANTED)] = []  # tasks; True if it lacks the sheet too
    greeting: Greeting | None = None


class News(msgspec.Struct, array_like=True):
    """The answer to a `Greeting`."""

    epoch: Count
    current: Search
    since_s: Time  # the `at_s` from which this run is in it
    counts: dict[SearchId, dict[int, int]]  # by epoch, for each search in the greeting
    takes: Takes = "all"
    why: str | None = None  # it does not take all


class DeliveryAnswer(Stored, array_like=True, omit_defaults=True):
    count: Count = 0  # of the receipt. 0: the epoch is over, so the drone must greet and deliver again.
    decisions: tuple[bytes, Count] | None = None  # the next piece of them, and the version that it reaches
    crops: dict[int, Crops] = {}  # by task: those that were wanted, or the sheets of finds that ran at the edge
    passed: list[int] = []  # the places of the records that went to an earlier search, and need not be kept
    elsewhere: Ranges = []  # the run's tasks that are newly known to be in other searches
    news: News | None = None
