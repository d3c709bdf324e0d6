"""A few minutes of one run, as the page and the exports are given it."""

from typing import Literal

import msgspec

from uav_runtime.common.detections import Detection
from uav_runtime.flightlog.records import Sample

CHUNK_S = 240.0
MARGIN_S = 30.0  # of its neighbours' records are needed to digest a chunk

Point = tuple[float, float]  # longitude, latitude


def chunks_near(at_s: float) -> range:
    """The chunks that a record has a bearing on."""
    return range(int((at_s - MARGIN_S) // CHUNK_S), int((at_s + MARGIN_S) // CHUNK_S) + 1)


def window_s(number: int) -> tuple[float, float]:
    return number * CHUNK_S - MARGIN_S, (number + 1) * CHUNK_S + MARGIN_S


class Moment(msgspec.Struct, array_like=True, gc=False):
    time_s: float | None  # None if no clock can be believed
    gps: bool  # otherwise it is by the drone's clock, which may be wrong


class Fix(msgspec.Struct, gc=False):
    at_s: float
    when: Moment
    point: Point
    height_m: float | None


class Find(msgspec.Struct, array_like=True, gc=False):
    """A picture with detections."""

    task: int
    when: Moment
    point: Point | None
    height_m: float | None
    heading_deg: float | None
    workload: str
    route: str
    picture: str | None
    detections: list[Detection]


class Gap(msgspec.Struct, array_like=True, gc=False):
    """Ground that was not examined, or pictures that were examined but cannot be put on the map."""

    kind: Literal["missed", "no_pictures", "no_record", "lost", "no_position"]
    start: Moment
    end: Moment
    line: list[Point]  # empty if the position is unknown
    length_m: float | None
    count: int = 0  # pictures
    why: str = ""
    pictures: list[str] = []


class Trail(msgspec.Struct):
    """Where pictures were taken. Each string has a character for each picture."""

    steps: list[int]  # longitude and latitude in millionths of a degree, each from the pair before
    joined: str  # "1": close enough to the one before for the ground between to have been seen
    route: str  # a digit from `ROUTES`; "-" if it was missed or belongs to the next or the previous chunk
    latency: str
    wifi: str
    lte: str


class Totals(msgspec.Struct):
    latency: dict[str, dict[int, int]]  # by route, the examined pictures in each bin
    energy_j: dict[str, float]  # by how it is known
    missed: dict[str, int]  # attempts, by reason
    retried: int  # missed attempts that are no gap of their own
    repeated: int  # examinations of a picture that another stands for
    bytes_sent: dict[str, int]  # so far in the run


class Mark(msgspec.Struct, array_like=True, gc=False):
    """A task beside which records may be missing."""

    task: int
    at_s: float
    when: Moment
    point: Point | None
    deadline_s: float = 0.0
    file: bool = False


class Numbers(msgspec.Struct, array_like=True, gc=False):
    """Tasks whose numbers follow one another with none left out."""

    first: Mark
    last: Mark
    busy_s: float  # the sum of their latencies


class Ends(msgspec.Struct):
    """What joins a chunk to the others."""

    first: Fix | None
    last: Fix | None
    sample: Sample | None  # the last
    when: Moment  # of the last record
    at_s: float
    numbers: list[Numbers]


class Chunk(msgspec.Struct):
    drone: str  # the aircraft's label
    run: str
    number: int
    track: list[list[int]]  # unbroken stretches of the flown track, each like `Trail.steps`
    trail: Trail
    gaps: list[Gap]
    finds: list[Find]
    totals: Totals
    ends: Ends
