"""A section is a few minutes of one run. These are the forms in which the page and the exports are given it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from uav_runtime.common.detections import Detection
from uav_runtime.common.result import Sighting
from uav_runtime.flightlog.records import Sample

SECTION_S = 240.0
MARGIN_S = 30.0  # Digesting a section also needs the records of this much time on either side of it.

# Of a detection or a find. The last three are of light copies: before the exact picture is examined, after it has
# shown nothing there, and after it has shown the same object. What is replaced is neither listed nor counted.
# A detection is also replaced by the same one in a better examination of its exact picture.
Standing = Literal["final", "provisional", "not confirmed", "replaced"]


def sections_near(at_s: float) -> range:
    """The sections that a record has a bearing on."""
    return range(int((at_s - MARGIN_S) // SECTION_S), int((at_s + MARGIN_S) // SECTION_S) + 1)


def window_s(number: int) -> tuple[float, float]:
    """The start and the end of a section with its margins."""
    return number * SECTION_S - MARGIN_S, (number + 1) * SECTION_S + MARGIN_S


class Point(NamedTuple):
    lon_deg: float
    lat_deg: float


class Moment(msgspec.Struct, array_like=True, gc=False):
    time_s: float | None  # None if no clock can be believed
    gps: bool  # otherwise it is by the drone's clock, which may be wrong


class Fix(msgspec.Struct, gc=False):
    at_s: float
    when: Moment
    point: Point
    height_m: float | None


class PictureWithDetections(msgspec.Struct, array_like=True, gc=False):
    task: int
    when: Moment
    point: Point | None
    height_m: float | None
    heading_deg: float | None
    workload: str
    route: str
    picture: str | None
    detections: list[Detection]
    sightings: list[Sighting | None]  # one for each detection
    posed: bool  # Its sightings are the objects' places. Otherwise they are the drone's, with radii that say so.
    standings: list[Standing] = []  # one for each detection; none for the best examination of an exact picture
    size: tuple[float, float] | None = None  # in the pixels that the boxes are in
    pixel_m: list[float | None] = []  # for each detection, the width of the ground in one of those pixels
    made_by: str | None = None

    def standing(self, cell: int) -> Standing:
        return self.standings[cell] if self.standings else "final"

    def listed(self) -> Iterator[tuple[int, Standing]]:
        """The place of each detection that is not replaced, with its standing."""
        return ((cell, each) for cell in range(len(self.detections)) if (each := self.standing(cell)) != "replaced")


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


class PictureTrail(msgspec.Struct):
    """Where pictures were taken. Each string has a character for each picture, by which the page colours it."""

    steps: list[int]  # longitude and latitude in millionths of a degree, each pair less the pair before
    joined: str  # "1": close enough to the one before for the ground between to have been seen
    route: str  # a digit from `ROUTES`; "-" if it was missed or belongs to the next or the previous section
    latency: str
    wifi: str
    lte: str


class LinkPlace(msgspec.Struct, array_like=True, gc=False):
    link: str
    lon_deg: float
    lat_deg: float
    ring_m: float  # as in a `MapReading`
    state: str  # "good", "weak", "dead", or "up" at an unknown rate


class Totals(msgspec.Struct):
    latency: dict[str, dict[int, int]]  # by route, the examined pictures in each bin
    energy_j: dict[str, float]  # by how it is known
    missed: dict[str, int]  # attempts, by reason
    retried: int  # missed attempts that a better attempt at the same picture replaces
    repeated: int  # examinations that another of the same picture replaces
    bytes_sent: dict[str, int]  # so far in the run
    provisional: int = 0  # pictures that have been examined only as light copies


class TaskMark(msgspec.Struct, array_like=True, gc=False):
    """The first or last task of a series. Records may be missing beside it."""

    task: int
    at_s: float
    when: Moment
    point: Point | None
    deadline_s: float = 0.0
    file: bool = False  # Its picture was a file.


class TaskSeries(msgspec.Struct, array_like=True, gc=False):
    """Tasks whose numbers follow one another with none left out."""

    first: TaskMark
    last: TaskMark
    busy_s: float  # the sum of their latencies


class SectionEnds(msgspec.Struct):
    """What joins a section to the others."""

    first: Fix | None  # the drone's first and last positions
    last: Fix | None
    sample: Sample | None  # the last
    when: Moment  # of the last record
    at_s: float
    task_series: list[TaskSeries]


class Section(msgspec.Struct):
    drone: str  # the aircraft's label
    run: str
    number: int
    track: list[list[int]]  # unbroken stretches of the flown track, each like `PictureTrail.steps`
    trail: PictureTrail
    examined: list[list[int]]  # the outlines of the examined ground, holes included, likewise
    gaps: list[Gap]
    with_detections: list[PictureWithDetections]
    totals: Totals
    ends: SectionEnds
    links: list[LinkPlace] = []
    provisional: list[list[int]] = []  # like `examined`, which outranks it, of the ground in light copies
