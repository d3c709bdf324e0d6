"""Gives each find one position from its sightings."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from uav_runtime.common.result import Sighting
from uav_runtime.report.finds.ledger import FindEntry
from uav_runtime.report.records.places import rounded
from uav_runtime.report.records.sections import Moment, PictureWithDetections, Point, Standing
from uav_runtime.report.storage.decided import Verdict

# This much of the variance of a drone's best sighting is taken to be in all of them, and so not to average out.
LASTING_SHARE = 0.5
_SUREST_FIRST = ("final", "provisional", "not confirmed", "replaced")

TaskKey = tuple[str, str, int]  # the drone's own name, the run and the task


class Seen(NamedTuple):
    """Which detection a sighting is of."""

    drone: str  # the aircraft's label
    run: str
    task: int
    cell: int  # its place among its picture's detections


class Find(msgspec.Struct, array_like=True, gc=False):
    number: int
    label: str
    score: float | None  # the best
    point: Point | None
    error_m: float | None  # the radius that holds the object 9 times in 10
    standing: Standing  # that of its surest sighting
    sightings: list[Seen]  # with the best first
    when: Moment | None = None  # it was first seen
    verdict: Verdict | None = None
    note: str = ""
    unread: bool = False
    also: Sequence[int] = ()  # the other numbers that lead to it


class Shown(msgspec.Struct, gc=False):
    drone: str  # the aircraft's label
    picture: PictureWithDetections


class _Member(NamedTuple):
    seen: Seen
    picture: PictureWithDetections
    standing: Standing

    @property
    def merit(self) -> tuple[int, float]:
        return -_SUREST_FIRST.index(self.standing), self.picture.detections[self.seen.cell].score or 0.0


def find_of(entry: FindEntry, shown: Mapping[TaskKey, Shown], unread: bool) -> Find | None:
    """None if none of its pictures is at hand."""
    members = [
        _Member(Seen(at.drone, key.run, key.task, cell), at.picture, at.picture.standing(cell))
        for key, cell in sorted(entry.members.items())
        if (at := shown.get(key[:3])) and len(at.picture.detections) == key.detections
    ]
    if not members:
        return None
    # What replaces a sighting is nearly always of the same find. If it is not, the number must still lead somewhere.
    members = [each for each in members if each.standing != "replaced"] or members
    members.insert(0, best := members.pop(max(range(len(members)), key=lambda index: members[index].merit)))
    scores = (picture.detections[seen.cell].score for seen, picture, _ in members)
    # What an exact picture has failed to confirm moves no find that has better sightings.
    place = _place([each for each in members if each.standing != "not confirmed"] or members)
    return Find(
        entry.numbers[0],
        best.picture.detections[best.seen.cell].label,
        max((score for score in scores if score is not None), default=None),
        rounded(place.lon_deg, place.lat_deg, 7) if place else None,
        round(place.error_m, 1) if place else None,
        "not confirmed" if best.standing == "replaced" else best.standing,
        [each.seen for each in members],
        min((each.picture.when for each in members), key=lambda when: (not when.gps, when.time_s or math.inf)),
        entry.verdict,
        entry.note,
        unread,
        tuple(entry.numbers[1:]),
    )


def _place(members: list[_Member]) -> Sighting | None:
    sighted = [(seen.drone, at, picture.posed) for seen, picture, _ in members if (at := picture.sightings[seen.cell])]
    by_drone: dict[str, list[Sighting]] = defaultdict(list)
    for drone, at, posed in sighted:
        if posed:
            by_drone[drone].append(at)
    if by_drone:
        return _mean([_mean(its, LASTING_SHARE) for its in by_drone.values()], 0.0)
    if not sighted:
        return None
    # These are only the drone's places, from all of which the object may lie the same way.
    return replace(_mean([at for _, at, _ in sighted], 1.0), error_m=max(at.error_m for _, at, _ in sighted))


def _mean(sightings: Sequence[Sighting], lasting_share: float) -> Sighting:
    """The closer that a sighting is known, the more it weighs."""
    first = sightings[0]
    if len(sightings) == 1:
        return first
    total = lat_deg = east_deg = 0.0
    for each in sightings:
        weight = max(each.error_m, 0.1) ** -2
        total += weight
        lat_deg += weight * each.lat_deg
        east_deg += weight * math.remainder(each.lon_deg - first.lon_deg, 360)
    least_m = min(each.error_m for each in sightings)
    error_m = math.sqrt(lasting_share * least_m**2 + (1 - lasting_share) / total)
    return Sighting(lat_deg / total, math.remainder(first.lon_deg + east_deg / total, 360), error_m)
