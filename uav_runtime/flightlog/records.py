"""What a flight log's lines hold. `at_s` is seconds since that run of the daemon started."""

from typing import Literal

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.common.result import Position, Result
from uav_runtime.ground.view import View
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.senses import Senses

LOG_FORMAT = 1

# "backlog" is any work on it but a first look. A "check" is of a parked drone's camera, and is no part of the search.
Purpose = Literal["client", "first_look", "backlog", "check"]


class _Line(msgspec.Struct, tag_field="kind", kw_only=True, omit_defaults=True):
    """Each line says its `kind`, and leaves out the fields that have their defaults."""


class Header(_Line, tag="header", kw_only=True):
    format: int
    drone: str
    run: str  # the same in every file of one run of the daemon
    observation_version: int
    features: list[str]
    weights: Weights
    radio_w: dict[str, float]
    emulated: bool = False
    fleet: str | None = None  # tells this fleet from another whose drones have the same names
    aircraft: str | None = None  # tells this board from another that was given a copy of its folder
    within_s: float | None = None  # for first looks


class Move(msgspec.Struct, array_like=True):
    after_s: float
    plan: str
    why: str


class Taken(msgspec.Struct, array_like=True, frozen=True):
    """When a picture was taken, on the clocks of the run that first had it."""

    run: str
    at_s: float
    time_s: float


class TaskRecord(_Line, tag="task", kw_only=True):
    id: int  # unique within the run; negative if it was refused as it arrived
    picture: str | None = None  # the name of its file, if it was watched or given to `submit`
    picture_id: str | None = None  # a hash of that file's bytes: the same in every try, however it is named or shrunk
    at_s: float  # when the picture was taken
    time_s: float  # the same by the drone's wall clock, which may be wrong; `result.position` has GPS time
    size: int
    deadline_s: float = 0.0
    observation: list[float] = []  # left out of the copy that goes to the edge at once
    mask: int = 0  # a bit for each route that was allowed
    decision: str | None = None  # None: dropped before one was made
    reason: str
    actor: str | None = None  # the hash of the model that decided or advised
    adapted: str | None = None  # names the weights learned in flight, if any were flying
    adapted_head: bytes | None = None  # those weights, when they are new and now and then after
    advice: str | None = None  # what the actor would have done, while a fixed rule flies
    moves: list[Move] = []
    cost: float = 0.0
    local_s: float | None = None  # the run times and watts learned so far
    edge_s: float | None = None
    local_w: float = 0.0
    result: Result
    output_omitted: bool = False  # it was too large for the log
    crops: bytes | None = None  # of a local run's detections, as one JPEG; the edge keeps those of its own runs
    overview: bytes | None = None  # a small grey JPEG of all of a picture with detections; it goes where the crops do
    view: View | None = None
    check: PictureCheck | None = None  # None: it was not examined, is not a picture, or could have no footprint
    purpose: Purpose = "client"  # Release 0.1.0 did not say.
    light: bool = False  # It is of a light copy, so it is provisional. The picture's own record follows.
    late_s: float = 0.0  # of a first look, past the time at which it was due
    answered_s: float | None = None  # for the backlog, on the clock of `at_s`
    put_back: list[int] = []  # the numbers of earlier tries that ended with no answer, and so have no record
    taken: Taken | None = None  # Only if this run and `at_s` do not say the same. It decides the picture's search.


class LinkSample(msgspec.Struct, omit_defaults=True):
    up: bool
    bytes_sent: int  # in this run
    rate_mbps: float | None = None  # only if it was measured since the last sample
    rtt_ms: float | None = None
    loss_pct: float | None = None
    budget_left_mb: float | None = None


class MapReading(msgspec.Struct, array_like=True):
    """What a radio did in one cell of the link map."""

    link: str
    lat_deg: float
    lon_deg: float
    ring_m: float  # Wi-Fi's cells are rings at this distance from the base, whose place is given. 0 for a square
    up: float  # the share of the time that it worked
    mbps: float | None  # while it did; measured, or guessed from the signal


class Sample(_Line, tag="sample", kw_only=True):
    """Written once a second while tasks flow or the aircraft moves, and otherwise every half minute."""

    at_s: float
    time_s: float
    links: dict[str, LinkSample]
    senses: Senses
    position: Position | None = None
    battery_pct: float | None = None
    faults: list[Diagnosis] = []  # as in `status`, workload mismatches included
    link_map: list[MapReading] = []  # made since the last sample
    waiting: int = 0  # pictures in the backlog
    trying: list[int] = []  # the numbers of its tries that no record has accounted for yet


AnyRecord = Header | TaskRecord | Sample
