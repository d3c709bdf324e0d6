"""Shapely's shapes in longitude and latitude. So that none is torn at the antimeridian, longitudes may pass 180."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate

from uav_runtime.ground.projection import metres_per_deg
from uav_runtime.ground.view import Array
from uav_runtime.report.records.places import METRES_PER_DEG, steps, wrapped

Shape = Any


def polygons_in(shape: Shape) -> list[Shape]:
    """Without the lines and points that a cut leaves where two edges meet."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    return list(parts[(shapely.get_dimensions(parts) == 2) & ~shapely.is_empty(parts)])


def ground_in(shape: Shape) -> Shape:
    """Its polygons as one shape. GEOS fails on some cuts of a shape that has stray lines too."""
    parts = polygons_in(shape)
    return shapely.multipolygons(parts) if parts else shapely.MultiPolygon()


def union(shapes: Sequence[Shape] | Array) -> Shape:
    return ground_in(shapely.union_all(shapes))


def beside(points: Array, lon_deg: float) -> Array:
    """The same places, with the longitudes that are nearest to this one."""
    return np.stack([lon_deg + wrapped(points[..., 0] - lon_deg), points[..., 1]], axis=-1)


def area_m2(shape: Shape) -> float:
    return float(sum(part.area * metres_per_deg(part.centroid.y).prod() for part in polygons_in(shape)))


def area_text(m2: float) -> str:
    return f"{m2:,.0f} m²" if m2 < 10_000 else f"{m2 / 1e4:,.1f} ha"


def outlines(shape: Shape, within_m: float = 0.0) -> list[list[int]]:
    """Every ring, holes included, in the page's short form."""
    shape = shapely.simplify(shape, within_m / METRES_PER_DEG, preserve_topology=False)
    rings = (ring for polygon in polygons_in(shape) for ring in shapely.get_rings(polygon))
    return [steps(shapely.get_coordinates(ring)[:-1]) for ring in rings]


def cut_at_antimeridian(shape: Shape) -> list[Shape]:
    """Polygons whose longitudes are from -180 to 180."""
    west, _, east, _ = shape.bounds
    if west >= -180 and east <= 180:
        return polygons_in(shape)
    turned = (translate(shape, turn) for turn in (-360, 0, 360))
    return [part for each in turned for part in polygons_in(each.intersection(shapely.box(-180, -90, 180, 90)))]
