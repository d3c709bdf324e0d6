"""Covers ground with straight lanes, and puts them in a short order. A lane is a row of its two ends, in metres."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from uav_runtime.ground.view import Array
from uav_runtime.report.coverage.shapes import Shape, polygons_in, union

MOST_PASSES = 8  # over the order. Later ones gain next to nothing.
CRUMB_M2 = 0.01  # Less is what rounding leaves along a cut.


class _Cover(NamedTuple):
    lanes: Array
    cost_m: float


def lanes_over(ground: Shape, width_m: float, turn_m: float, heading_deg: float) -> Array:
    """`turn_m` is what one more lane costs. Lanes run at `heading_deg` unless another is shorter."""
    found = [np.empty((0, 2, 2))]
    for group in _groups(ground, width_m):
        best = _best_cover(group, width_m, turn_m, [heading_deg])
        # A frame or an L needs two headings: what the long lanes leave is tried by itself.
        long = np.linalg.norm(best.lanes[:, 1] - best.lanes[:, 0], axis=1) > 2 * width_m
        if long.any() and not long.all():
            rest = _groups(group.difference(strips(best.lanes[long], width_m)), width_m)
            covers = [_cover_of(best.lanes[long], turn_m), *(_best_cover(each, width_m, turn_m, []) for each in rest)]
            mixed = _cover_of(np.vstack([each.lanes for each in covers]), turn_m)
            best = min(best, mixed, key=lambda each: each.cost_m)
        found.append(best.lanes)
    return np.vstack(found)


def strips(lanes: Array, width_m: float) -> Shape:
    return union(shapely.buffer(shapely.linestrings(lanes), width_m / 2, cap_style="flat"))


def _groups(ground: Shape, width_m: float) -> Iterator[Shape]:
    """The pieces that are near enough to one another to share lanes."""
    pieces = np.array([each for each in polygons_in(ground) if each.area > CRUMB_M2], object)
    tree = shapely.STRtree(shapely.point_on_surface(pieces))
    for around in polygons_in(union(shapely.buffer(shapely.convex_hull(pieces), width_m / 2, quad_segs=1))):
        yield shapely.multipolygons(pieces[tree.query(around, "intersects")])


def _best_cover(group: Shape, width_m: float, turn_m: float, headings_deg: Sequence[float]) -> _Cover:
    largest = max(group.geoms, key=lambda piece: piece.length)
    headings = dict.fromkeys(round(each, 1) % 180 for each in (*headings_deg, *map(_long_way_deg, (group, largest))))
    covers = (_cover_of(_lanes_at(group, width_m, turn_m, each), turn_m) for each in headings)
    return min(covers, key=lambda each: each.cost_m)


def _cover_of(lanes: Array, turn_m: float) -> _Cover:
    return _Cover(lanes, float(np.linalg.norm(lanes[:, 1] - lanes[:, 0], axis=1).sum()) + turn_m * len(lanes))


def _long_way_deg(shape: Shape) -> float:
    with np.errstate(all="ignore"):
        sides = np.diff(shapely.get_coordinates(shapely.oriented_envelope(shape)), axis=0)
    return math.degrees(math.atan2(*sides[np.linalg.norm(sides, axis=1).argmax()]))


def _lanes_at(group: Shape, width_m: float, turn_m: float, heading_deg: float) -> Array:
    sin, cos = math.sin(math.radians(heading_deg)), math.cos(math.radians(heading_deg))
    axes = np.array([(sin, cos), (-cos, sin)])  # along the lanes, and across them
    pieces = shapely.make_valid(shapely.get_parts(shapely.transform(group, lambda points: points @ axes.T)))
    tree, (first_m, _, last_m, _) = shapely.STRtree(pieces), shapely.total_bounds(pieces)
    lanes = []
    for low_m, high_m in _bands(_joined(shapely.bounds(pieces)[:, 1::2], 0.0), width_m):
        band = shapely.box(first_m - 1, low_m, last_m + 1, high_m)
        bounds = shapely.bounds(polygons_in(shapely.intersection(pieces[tree.query(band)], band))).reshape(-1, 4)
        for start_m, end_m in _joined(bounds[:, ::2], turn_m):
            its = bounds[(bounds[:, 0] >= start_m) & (bounds[:, 0] <= end_m)]
            across_m = (its[:, 1].min() + its[:, 3].max()) / 2  # A sliver gets the middle of the picture.
            lanes.append([(start_m, across_m), (end_m, across_m)])
    return np.asarray(np.reshape(lanes, (-1, 2, 2)) @ axes)


def _joined(spans: Array, apart_m: float) -> list[list[float]]:
    joined: list[list[float]] = []
    for start_m, end_m in sorted(spans.tolist()):
        if joined and start_m <= joined[-1][1] + apart_m:
            joined[-1][1] = max(joined[-1][1], end_m)
        else:
            joined.append([start_m, end_m])
    return joined


def _bands(spans: list[list[float]], width_m: float) -> Iterator[tuple[float, float]]:
    """The fewest bands that hold the spans. Those that adjoin are narrowed alike, so that they share the overlap."""
    runs: list[tuple[float, float, int]] = []
    for low_m, high_m in spans:
        if runs and low_m < runs[-1][0] + runs[-1][2] * width_m:
            low_m = runs.pop()[0]
        runs.append((low_m, high_m, math.ceil((high_m - low_m) / width_m)))
    for low_m, high_m, count in runs:
        edges = np.linspace(low_m, high_m, count + 1).tolist()
        yield from pairwise(edges)


def in_order(lanes: Array) -> Array:
    """Each turned the way that it is flown, on a round from 0, 0: the nearest next, then crossings undone (2-opt)."""
    ends = lanes[..., 0] + 1j * lanes[..., 1]
    tour, left = np.zeros((len(ends) + 2, 2), complex), np.ones(len(ends), bool)
    for step in range(len(ends)):
        index, end = divmod(int(np.where(left[:, None], abs(ends - tour[step, 1]), np.inf).argmin()), 2)
        tour[step + 1], left[index] = ends[index, [end, 1 - end]], False
    for _ in range(MOST_PASSES):
        shortened = False
        for first in range(1, len(tour) - 1):
            before, start, lasts, afters = tour[first - 1, 1], tour[first, 0], tour[first:-1, 1], tour[first + 1 :, 0]
            gains_m = abs(start - before) + abs(afters - lasts) - abs(lasts - before) - abs(afters - start)
            if gains_m.max() > 0.01:
                stop = first + int(gains_m.argmax()) + 1
                tour[first:stop], shortened = tour[first:stop][::-1, ::-1].copy(), True
        if not shortened:
            break
    return np.stack([tour.real, tour.imag], axis=-1)[1:-1]
