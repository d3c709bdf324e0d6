"""Gives each find one position from its sightings."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from uav_runtime.common.result import Sighting
from uav_runtime.report.finds.numbering import Numbering
from uav_runtime.report.finds.sighted import PictureKey
from uav_runtime.report.places import rounded
from uav_runtime.report.sections import PictureWithDetections, Point, Standing

# This much of the variance of a drone's best sighting is taken to be in all of them, and so not to average out.
LASTING_SHARE = 0.5
_SUREST_FIRST = ("final", "provisional", "not confirmed")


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
    sightings: list[Seen]


class ShownPictures(NamedTuple):
    """Those of one section. They leave out the repeated examinations of a picture, which `Numbering` has."""

    drone: str
    run: str
    pictures: Sequence[PictureWithDetections]


class _Member(NamedTuple):
    seen: Seen
    picture: PictureWithDetections
    standing: Standing


def finds_in(sections: Iterable[ShownPictures], own_names: Mapping[str, str], numbering: Numbering) -> Iterator[Find]:
    """In the order of their numbers. A picture that is not numbered yet is left out."""
    members: dict[int, list[_Member]] = defaultdict(list)
    for drone, run, pictures in sections:
        for picture in pictures:
            key = PictureKey(own_names[drone], run, picture.task, len(picture.detections))
            if numbers := numbering.numbers(key):
                for cell, standing in picture.listed():
                    members[numbers[cell]].append(_Member(Seen(drone, run, picture.task, cell), picture, standing))
    return (_find(number, members[number]) for number in sorted(members))


def _find(number: int, members: list[_Member]) -> Find:
    standing = min((each.standing for each in members), key=_SUREST_FIRST.index)
    # What an exact picture has failed to confirm moves no find that has better sightings.
    placing = [each for each in members if each.standing != "not confirmed"] or members
    detections = [picture.detections[seen.cell] for seen, picture, _ in members]
    score = max((each.score for each in detections if each.score is not None), default=None)
    sighted = [(seen.drone, at, picture.posed) for seen, picture, _ in placing if (at := picture.sightings[seen.cell])]
    by_drone: dict[str, list[Sighting]] = defaultdict(list)
    for drone, at, posed in sighted:
        if posed:
            by_drone[drone].append(at)
    best: Sighting | None = None
    if by_drone:
        best = _mean([_mean(its, LASTING_SHARE) for its in by_drone.values()], 0.0)
    elif sighted:  # These are only the drone's places, from all of which the object may lie the same way.
        best = _mean([at for _, at, _ in sighted], 1.0)
        best = replace(best, error_m=max(at.error_m for _, at, _ in sighted))
    point, error_m = (rounded(best.lon_deg, best.lat_deg, 7), round(best.error_m, 1)) if best else (None, None)
    return Find(number, detections[0].label, score, point, error_m, standing, [each.seen for each in members])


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
