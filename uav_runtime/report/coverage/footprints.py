"""The ground in one section's pictures."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import shapely

from uav_runtime.flightlog.records import Sample
from uav_runtime.ground.projection import Cameras, holds, metres_per_deg
from uav_runtime.ground.view import Array
from uav_runtime.report.coverage.flown import Flown, flown
from uav_runtime.report.coverage.shapes import Shape, beside, union
from uav_runtime.report.records.attempts import Attempt

USUAL_SIZE = (4000, 3000)  # of a missed picture, where no other shows what it was
FURTHEST_STEP = 0.95  # of a footprint, to the next that is needed
LOWEST_SEARCH_M = 10.0  # A lower picture is of the take-off or the landing.
# Two pictures that are further apart are not of one lane, so the ground between them was not meant to be searched.
LANE_BREAK_S, LANE_BREAK_M = 120.0, 500.0


class Lane(NamedTuple):
    """Pictures in the order of their taking. A picture that shows nothing well enough has NaN for its corners."""

    at_s: Array
    middles: Array
    corners: Array

    def ends(self) -> "Lane":
        return Lane(*(column[[0, -1]] for column in self))

    def lines_and_skips(self) -> tuple[list[Shape], list[Shape]]:
        """The lines through the pictures, and the ground that was skipped between two whose footprints do not meet."""
        apart_m = np.linalg.norm(np.diff(self.middles, axis=0) * metres_per_deg(self.middles[1:, 1]), axis=1)
        joined = (np.diff(self.at_s) <= LANE_BREAK_S) & (apart_m <= LANE_BREAK_M)
        stretches = np.split(self.middles, np.flatnonzero(~joined) + 1)
        lines = [shapely.linestrings(each) if len(each) > 1 else shapely.points(each[0]) for each in stretches]
        # Most footprints hold the next one's middle, which is far quicker to tell than whether they meet.
        holds_next = holds(self.corners[:-1], self.middles[1:])
        shown = ~np.isnan(self.corners[:, 0, 0])
        firsts = np.flatnonzero(joined & ~holds_next & shown[:-1] & shown[1:])
        before, after = self.corners[firsts], self.corners[firsts + 1]
        apart = shapely.disjoint(shapely.polygons(before), shapely.polygons(after))
        return lines, list(shapely.convex_hull(shapely.multipoints(np.hstack([before, after])[apart])))


class SectionGround(NamedTuple):
    # Joining footprints is slow, so `examined` has only enough to cover the way. The rest are joined where it matters.
    examined: Shape
    spare: Array  # their corners
    meant: Shape  # ground that was meant to be examined: missed pictures, and skips between pictures
    lines: list[Shape]  # through the pictures
    ends: Lane | None  # the first picture and the last
    unknown: Counter[str]  # examined pictures whose footprints are unknown, by what they lack
    too_far: int  # examined pictures that show no ground well enough
    light: Shape  # the ground in light copies, of which `examined` and `spare` have none
    detectors: set[tuple[str, str]]  # each workload that examined it, by its name and with its settings
    flown: Flown | None


def section_ground(attempts: Sequence[Attempt], samples: Sequence[Sample], repeats: Sequence[Attempt]) -> SectionGround:
    """`attempts` are the best one at each picture, and `repeats` the others. All are in order of time."""
    detectors = {
        (each.workload, each.made_by or each.workload) for each in (*attempts, *repeats) if not each.why_missed
    }
    unknown = Counter(lack for each in attempts if not each.why_missed and (lack := _lacks(each)))
    posed = [each for each in attempts if each.position and not each.view.lacks and (each.check or each.why_missed)]
    usual = next((each.size for each in posed if each.size), USUAL_SIZE)
    searching = np.array([each.view.above_ground_m or -math.inf for each in posed]) >= LOWEST_SEARCH_M
    how, nothing = flown(attempts, samples, list(compress(posed, searching)), usual), shapely.MultiPolygon()
    ground = SectionGround(nothing, np.empty((0, 4, 2)), nothing, [], None, unknown, 0, nothing, detectors, how)
    if not posed:
        return ground
    corners_m = Cameras([each.view for each in posed], [each.size or usual for each in posed]).footprints()
    drone = np.array([(at.lon_deg, at.lat_deg) for each in posed if (at := each.position)])
    drone = beside(drone, drone[0, 0])
    corners = drone[:, None] + corners_m / metres_per_deg(drone[:, 1])[:, None]
    shown, missed = ~np.isnan(corners[:, 0, 0]), np.array([bool(each.why_missed) for each in posed])
    is_light = np.array([each.light for each in posed])
    seen, light = corners[shown & ~missed & ~is_light], union(shapely.polygons(corners[shown & ~missed & is_light]))
    needed = _enough(seen)
    ground = ground._replace(examined=union(shapely.polygons(seen[needed])), spare=seen[~needed], light=light)
    if not searching.any():
        return ground

    middles = np.where(shown[:, None], corners.mean(axis=1), drone)
    lane = Lane(np.array([each.at_s for each in posed])[searching], middles[searching], corners[searching])
    lines, skips = lane.lines_and_skips()
    meant = union([*skips, *shapely.polygons(corners[shown & missed & searching])])
    too_far = int((searching & ~shown & ~missed).sum())
    return ground._replace(meant=meant, lines=lines, ends=lane.ends(), too_far=too_far)


def _enough(corners: Array) -> Array:
    """Which of these footprints, in their order, leave no hole between them."""
    if len(corners) < 3:
        return np.ones(len(corners), bool)
    corners_m = (corners - corners[0, 0]) * metres_per_deg(corners[0, 0, 1])
    narrowest_m = np.linalg.norm(corners_m - np.roll(corners_m, 1, axis=1), axis=2).min(axis=1)
    moved_m = np.linalg.norm(np.diff(corners_m, axis=0), axis=2).max(axis=1)
    needed, way = [True], 0.0  # The way since the last that is needed, in footprints.
    for step, next_step in pairwise((moved_m / narrowest_m[1:]).tolist()):
        way += step
        needed.append(way + next_step > FURTHEST_STEP)
        way *= not needed[-1]
    return np.array([*needed, True])


def _lacks(attempt: Attempt) -> str | None:
    return "position" if attempt.position is None else attempt.view.lacks or (None if attempt.check else "check")
