"""Groups the flights by where they took off. A height above one home says nothing of the ground near another."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import shapely

from uav_runtime.ground.projection import metres_per_deg
from uav_runtime.ground.view import Array
from uav_runtime.report.coverage.flown import Flown, FlownPicture
from uav_runtime.report.coverage.footprints import SectionGround
from uav_runtime.report.coverage.shapes import Shape, beside, ground_in, polygons_in, union
from uav_runtime.report.coverage.whole import SectionKey
from uav_runtime.report.records.places import apart_m, wrapped
from uav_runtime.report.records.sections import Point

SAME_HOME_M, GPS_ERROR_M = 50.0, 15.0  # Homes this close are on the same ground, unless their altitudes differ by more.
LEVEL_M, LEVEL_HOMES_M = 5.0, 1000.0  # Homes that are level to within the first, and as close as the second, are one.
TRACK_POINTS_M = 50.0  # The ground between two sites' lanes is shared out about this finely.


@dataclass
class LaunchSite:
    """A take-off place. Its frame is in metres east and north of its home."""

    home: Point
    home_known: bool  # Otherwise it is only the first position on record.
    home_msl_m: float | None
    highest_m: float = 0.0
    pictures: dict[str, list[FlownPicture]] = field(default_factory=lambda: defaultdict(list))  # by drone
    lines: list[Shape] = field(default_factory=list)  # through the pictures

    def to_metres(self, shape: Shape) -> Shape:
        scale = metres_per_deg(self.home.lat_deg)
        return shapely.transform(shape, lambda points: (beside(points, self.home.lon_deg) - self.home) * scale)

    def to_degrees(self, points_m: Array) -> list[Point]:
        points = points_m / metres_per_deg(self.home.lat_deg) + self.home
        return [Point(round(float(wrapped(lon_deg)), 7), round(lat_deg, 7)) for lon_deg, lat_deg in points.tolist()]

    def rise_m(self, other: "LaunchSite") -> float | None:
        """How far the other's home is above this one. None if it is another site."""
        away_m, known = apart_m(*self.home, *other.home), self.home_known and other.home_known
        if self.home_msl_m is None or other.home_msl_m is None:
            return 0.0 if away_m <= (SAME_HOME_M if known else LEVEL_HOMES_M) else None
        rise_m = other.home_msl_m - self.home_msl_m
        if known and away_m <= SAME_HOME_M and abs(rise_m) <= GPS_ERROR_M:
            return 0.0
        return rise_m if away_m <= LEVEL_HOMES_M and abs(rise_m) <= LEVEL_M else None


def sites_of(grounds: Mapping[SectionKey, SectionGround]) -> list[LaunchSite]:
    """Those from which pictures were taken with a known view."""
    sites: list[LaunchSite] = []
    for own, drone, flown, lines in sorted(_sections(grounds), key=lambda each: not each[0].home_known):
        site = next((each for each in sites if each.rise_m(own) is not None), own)
        if site is own:
            sites.append(site)
        site.highest_m = max(site.highest_m, flown.highest_m + max(site.rise_m(own) or 0.0, 0.0))
        site.pictures[drone] += flown.pictures
        site.lines += lines
    return [site for site in sites if site.lines]


def _sections(grounds: Mapping[SectionKey, SectionGround]) -> Iterator[tuple[LaunchSite, str, Flown, list[Shape]]]:
    """Each with its own home, which is where its drone last stood, or else where it landed."""
    for (drone, _), keys in groupby(sorted(grounds), lambda key: key[:2]):
        run = [(flown, grounds[key].lines) for key in keys if (flown := grounds[key].flown)]
        stood = next((flown.landed for flown, _ in run if flown.landed), None)
        for flown, lines in run:
            stood = flown.landed or stood
            yield LaunchSite(stood or run[0][0].first, bool(stood), flown.home_msl_m), drone, flown, lines


def shared_out(ground: Shape, sites: Sequence[LaunchSite]) -> list[Shape]:
    """For each site, in its frame, the ground that is nearer to its lanes than to any other's."""
    first = sites[0]
    if len(sites) == 1:
        return [_valid(first.to_metres(ground))]
    tracks = [
        shapely.get_coordinates(shapely.segmentize(first.to_metres(each.lines), TRACK_POINTS_M)) for each in sites
    ]
    points_m, firsts = np.unique(np.vstack(tracks).round(), axis=0, return_index=True)
    owners = np.repeat(range(len(sites)), list(map(len, tracks)))[firsts]
    ground_m = _valid(first.to_metres(ground))
    cells = polygons_in(shapely.voronoi_polygons(shapely.multipoints(points_m), extend_to=ground_m))
    cells_array = np.array(cells or [ground_m.envelope])  # A single point has no cell.
    of_cell = owners[shapely.STRtree(shapely.points(points_m)).nearest(shapely.centroid(cells_array))]
    shares = (ground_m.intersection(union(cells_array[of_cell == index])) for index in range(len(sites)))
    scale = metres_per_deg(first.home.lat_deg)
    in_degrees = (shapely.transform(ground_in(each), lambda points: points / scale + first.home) for each in shares)
    return [_valid(site.to_metres(each)) for site, each in zip(sites, in_degrees, strict=True)]


def _valid(ground: Shape) -> Shape:
    """Rounding may make a sliver's sides cross when it is moved to another frame."""
    return ground_in(shapely.make_valid(ground))
