"""Holds the ground of all sections against the search area or, without one, the ground between the lanes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
import shapely
from shapely.affinity import translate

from uav_runtime.ground.projection import metres_per_deg
from uav_runtime.ground.view import Array
from uav_runtime.report.coverage.footprints import Lane, SectionGround
from uav_runtime.report.coverage.shapes import (
    Shape,
    area_m2,
    area_text,
    beside,
    ground_in,
    outlines,
    polygons_in,
    union,
)
from uav_runtime.report.records.places import rounded, wrapped
from uav_runtime.report.records.sections import Gap, Point
from uav_runtime.report.tracks.drones import DroneSummary, RunGap

WIDEST_LANES_M = 500.0  # Lanes that are further apart belong to different searches.
LANE_POINTS_M = 100.0  # A lane has a point this often, to which those of its neighbours are joined.
LANE_WOBBLE_M = 3.0  # A lane's bends are smoothed by this much. At least this much on either side of it is searched.
SMALLEST_PIECE_M2 = 1.0  # Less is rounding, and would not hide a person.
NEAR_DEG = 1e-5
WHY_UNKNOWN = {
    "position": "they have no position",
    "mounting": "the camera's mounting was not recorded (give the drone a [camera] table)",
    "lens": "the lens is unknown (set hfov_deg in [camera])",
    "height": "their height above the ground is unknown",
    "heading": "their heading is unknown",
    "check": "nothing could check that they show the ground (the edge is older, or they are not pictures)",
}
ANOMALY_CAUTION = (
    "anomaly looks only for odd colours, and misses most people: its coverage does not clear ground of them"
)

SectionKey = tuple[str, str, int]  # the aircraft's label, the run and the section's number


class GroundPiece(NamedTuple):
    shape: Shape
    area_m2: float

    @property
    def inside(self) -> Point:
        """The middle of a bent piece may be on examined ground."""
        at = self.shape.point_on_surface()
        return rounded(float(wrapped(at.x)), at.y)


class ShownCoverage(msgspec.Struct):
    """As the page is given it. Outlines are in the form of `Section.examined`."""

    summary: str | None
    known: bool
    notes: list[str]
    area: list[list[int]]  # empty unless it was given
    pieces: list[tuple[list[list[int]], int, Point]]  # each one's outlines, m², and a place inside it
    detectors: list[str]
    caution: str | None


def all_gaps(by_section: Mapping[SectionKey, list[Gap]], drones: Iterable[DroneSummary]) -> list[RunGap]:
    """Those in the sections, and those between them."""
    gaps = [RunGap(run, gap) for (_, run, _), its in by_section.items() for gap in its]
    return gaps + [each for drone in drones for each in drone.gaps_between]


class Coverage:
    def __init__(
        self, grounds: Mapping[SectionKey, SectionGround], gaps: Iterable[Gap] = (), area: Shape | None = None
    ) -> None:
        """`gaps` are those that `closes` will be asked about."""
        self.grounds, sections = grounds, grounds.values()
        shapes = [area] if area else [shape for each in sections for shape in (each.examined, each.light, *each.lines)]
        first = next(filter(None, shapes), shapely.Point(0, 0))
        self._lon_deg, lat_deg = shapely.get_coordinates(first)[0].tolist()
        self._examined = union(self._near([shapely.MultiPolygon(), *(each.examined for each in sections)]))
        self._light = union(self._near([shapely.MultiPolygon(), *(each.light for each in sections)]))
        self.area_given = area is not None
        if area is None:
            flown = any(each.lines for each in sections)
            area = self._between_lanes(grounds, metres_per_deg(lat_deg)) if flown else shapely.MultiPolygon()
        self.area = area
        self.area_m2 = area_m2(self.area)
        left = ground_in(area.difference(self._examined))
        self._spare = self._spare_over([*polygons_in(left), *(self._line(gap) for gap in gaps if gap.line)], sections)
        left = ground_in(left.difference(self._spare))
        self.provisional = _pieces(left.intersection(self._light))  # ground that only light copies show
        self.pieces = _pieces(left.difference(self._light))
        shapely.prepare([self._examined, self._spare, self._light])
        self.unexamined_m2 = sum(each.area_m2 for each in self.pieces)
        unknown: Counter[str] = sum((each.unknown for each in sections), Counter())
        self.known = bool(self.area_m2) and not unknown
        self.notes = [f"Coverage is unknown for {n:,} picture(s): {WHY_UNKNOWN[why]}" for why, n in unknown.items()]
        if too_far := sum(each.too_far for each in sections):
            self.notes.append(f"{too_far:,} picture(s) show no ground closely enough to count")
        detectors = {detector for each in sections for detector in each.detectors}
        self.detectors = sorted(name for _, name in detectors)
        self.caution = ANOMALY_CAUTION if any(workload == "anomaly" for workload, _ in detectors) else None

    @property
    def summary(self) -> str | None:
        """It is rounded down, so that 100 % means all."""
        if not self.area_m2:
            return None
        share = max(1000 * (1 - self.unexamined_m2 / self.area_m2) // 1 / 10, 0.0)
        where = "in the search area" if self.area_given else "between the lanes"
        pieces = "one piece" if len(self.pieces) == 1 else f"{len(self.pieces):,} pieces"
        left = f"; {area_text(self.unexamined_m2)} in {pieces} is left" if self.pieces else ""
        verb = "is examined" if self.known else "is known to be examined"
        provisional_m2 = sum(each.area_m2 for each in self.provisional)
        provisional = f", {area_text(provisional_m2)} of it provisionally" if provisional_m2 else ""
        return f"{share:g} % of the {area_text(self.area_m2)} {where} {verb}{provisional}{left}"

    def shown(self) -> ShownCoverage:
        pieces = [(outlines(each.shape), round(each.area_m2), each.inside) for each in self.pieces]
        area = outlines(self.area) if self.area_given else []
        return ShownCoverage(self.summary, self.known, self.notes, area, pieces, self.detectors, self.caution)

    def closes(self, gap: Gap) -> bool:
        """Whether other pictures show all of a gap's ground. Lost records stay listed, since they may hold a find."""
        if gap.kind == "lost" or not gap.line or not (self._examined or self._light):
            return False
        line = self._line(gap)
        if self._examined.covers(line):
            return True
        if not self._spare.intersects(line) and not self._light.intersects(line):
            return False
        near = line.envelope.buffer(NEAR_DEG, quad_segs=1)
        grounds = self._examined, self._spare, self._light
        return bool(union([each.intersection(near) for each in grounds]).covers(line))

    def _line(self, gap: Gap) -> Shape:
        line = beside(np.array(gap.line), self._lon_deg)
        return shapely.linestrings(line) if np.ptp(line, axis=0).any() else shapely.points(line[0])

    def _spare_over(self, shapes: list[Shape], sections: Iterable[SectionGround]) -> Shape:
        """The union of the spare footprints that touch any of these shapes."""
        wanted, touching = shapely.STRtree(shapes), []
        for corners in (each.spare for each in sections if len(each.spare)):
            footprints = self._near(shapely.polygons(corners))
            near = footprints[np.unique(wanted.query(footprints)[0])]
            if len(near):  # Asked this way round, each shape is prepared once for all the footprints.
                about = wanted.geometries[wanted.query(shapely.multipolygons(near).envelope)]
                touching += list(near[np.unique(shapely.STRtree(near).query(about, "intersects")[1])])
        return union(touching)

    def _near(self, shapes: list[Shape] | Array) -> Array:
        """Each part is moved by whole turns of the Earth, to lie beside the rest."""
        parts = shapely.get_parts(shapes)
        turns = np.round((self._lon_deg - shapely.bounds(parts)[:, 0]) / 360)
        for index in np.flatnonzero(abs(turns) > 0):
            parts[index] = translate(parts[index], 360 * turns[index])
        return np.asarray(parts)

    def _between_lanes(self, grounds: Mapping[SectionKey, SectionGround], scale: Array) -> Shape:
        lines = [line for each in grounds.values() for line in each.lines]
        meant = [each.meant for each in grounds.values()]
        flown = sorted((key, each.ends) for key, each in grounds.items() if each.ends)
        for (key, before), (next_key, after) in pairwise(flown):
            if key[:2] == next_key[:2]:
                at_s, middles, corners = (np.array([a[-1], b[0]]) for a, b in zip(before, after, strict=True))
                across = Lane(at_s, beside(middles, middles[0, 0]), beside(corners, middles[0, 0]))
                more_lines, skips = across.lines_and_skips()
                lines, meant = lines + more_lines, meant + skips
        lanes_m = shapely.simplify(shapely.transform(self._near(lines), lambda points: points * scale), LANE_WOBBLE_M)
        lanes_m = np.where(shapely.length(lanes_m) > 0, lanes_m, shapely.centroid(lanes_m))  # A hover is a point.
        area_m = [_between(lanes_m), *shapely.buffer(lanes_m, LANE_WOBBLE_M, quad_segs=1)]
        return union([*shapely.transform(area_m, lambda points: points / scale), *self._near(meant)])


def _between(lanes_m: Array) -> Shape:
    """The triangles that join points of the lanes, where those are near enough."""
    # In whole metres, the points of a straight lane make no triangles that are too thin to work with.
    points_m = shapely.multipoints(shapely.get_coordinates(shapely.segmentize(lanes_m, LANE_POINTS_M)).round())
    triangles = shapely.get_parts(shapely.delaunay_triangles(points_m))
    sides_m = np.linalg.norm(np.diff(shapely.get_coordinates(triangles).reshape(-1, 4, 2), axis=1), axis=2)
    narrow = triangles[(sides_m <= np.hypot(WIDEST_LANES_M, LANE_POINTS_M)).all(axis=1)]
    try:
        return shapely.make_valid(shapely.coverage_union_all(narrow))
    except shapely.errors.GEOSException:  # That way is ten times quicker, but bears no overlap at all.
        return union(narrow)


def _pieces(shape: Shape) -> list[GroundPiece]:
    """Largest first."""
    pieces = (GroundPiece(each, area_m2(each)) for each in polygons_in(shape))
    return sorted((each for each in pieces if each.area_m2 >= SMALLEST_PIECE_M2), key=lambda each: -each.area_m2)
