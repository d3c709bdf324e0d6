"""Holds a flight's report against what its pictures truly showed."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from uav_runtime.common.detections import Detection, detections_in
from uav_runtime.report.finds.located import Seen
from uav_runtime.report.gather import SearchReport
from uav_sitl.flights.flying import FlyingDrone
from uav_sitl.flights.pictures import Shown
from uav_sitl.flights.scenes import shows
from uav_sitl.scenery.camera import Pose
from uav_sitl.scenery.chart import Place, apart_m
from uav_sitl.scenery.ground import Target

TRUTH_FILE = "truth.json"
_BLEED_PX = 4  # JPEG spreads a colour this far, which is all that shows of a target at a picture's very edge.


class TruePicture(msgspec.Struct):
    drone: str
    captured_at: float
    pose: Pose
    footprint: list[Place]
    targets: list[Target]  # those whose waists are in it
    detections: list[tuple[Detection, Target | None]]  # what the workload answered, and what each really is


def true_pictures(drones: Sequence[FlyingDrone]) -> Iterator[TruePicture]:
    """A picture whose light copy was examined too comes once for each."""
    for drone in drones:
        for shot in drone.shots:
            if shown := shot.shown:
                for output in [answer.result.output for answer in shot.answers] or [None]:
                    seen = truly(shown, output)
                    yield TruePicture(drone.name, shot.captured_at, shown.pose, shown.footprint, [*shown.boxes], seen)


def truly(shown: Shown, output: Any) -> list[tuple[Detection, Target | None]]:
    """Each of a picture's detections, with the target that it shows."""
    boxes = (shown.boxes | shown.cut).items()
    return [
        (each, next((true for true, box in boxes if each.box and shows(each.box, box, _BLEED_PX)), None))
        for each in detections_in(output)
    ]


def write_truth(pictures: Sequence[TruePicture], folder: Path) -> None:
    (folder / TRUTH_FILE).write_bytes(msgspec.json.encode(pictures))


def read_truth(folder: Path) -> list[TruePicture]:
    return msgspec.json.decode((folder / TRUTH_FILE).read_bytes(), type=list[TruePicture])


@dataclass
class Score:
    """A place's distance from its target is followed by its radius, if it has one."""

    finds_of: dict[Target, int]  # for each target that was in a picture, how many finds show it
    merged_m: list[float] = field(default_factory=list)  # how far apart the targets are, if a find shows several
    false: int = 0  # finds that show no target
    finds_m: list[tuple[float, float]] = field(default_factory=list)
    sightings_m: list[tuple[float, float]] = field(default_factory=list)
    drone_m: list[float] = field(default_factory=list)  # from the drone, for each sighting


def score(report: SearchReport, truth: Sequence[TruePicture]) -> Score:
    result = Score({target: 0 for picture in truth for target in picture.targets})
    # The bench is not told its tasks' numbers, but no two of its pictures have the same detections.
    really = {_key(picture.drone, (each for each, _ in picture.detections)): picture for picture in truth}
    targets: dict[Seen, Target] = {}
    for section in report.sections:
        for picture in section.with_detections:
            true = really.get(_key(section.drone, picture.detections))
            for cell, (_, target) in enumerate(true.detections if true else ()):
                if target is None:
                    continue
                targets[Seen(section.drone, section.run, picture.task, cell)] = target
                if (at := picture.sightings[cell]) and (drone := picture.point):
                    result.sightings_m.append((apart_m(target.place, Place(at.lat_deg, at.lon_deg)), at.error_m))
                    result.drone_m.append(apart_m(target.place, Place(drone.lat_deg, drone.lon_deg)))
    for find in report.finds:
        shown = Counter(targets[seen] for seen in find.sightings if seen in targets)
        for target in shown:
            result.finds_of[target] = result.finds_of.get(target, 0) + 1
        if len(shown) > 1:
            result.merged_m.append(min(apart_m(a.place, b.place) for a, b in itertools.combinations(shown, 2)))
        result.false += not shown
        if shown and find.point and find.error_m is not None:
            place = Place(find.point.lat_deg, find.point.lon_deg)
            result.finds_m.append((apart_m(shown.most_common(1)[0][0].place, place), find.error_m))
    return result


def _key(drone: str, detections: Iterable[Detection]) -> tuple[object, ...]:
    return drone, *((each.score, *(each.box or ())) for each in detections)
