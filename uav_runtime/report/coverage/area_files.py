"""Reads a search area: GeoJSON, KML, GPX, or a ground station's polygon, fence or plan."""

import contextlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import shapely

from uav_runtime.common.errors import UserError
from uav_runtime.missions.files import cells_of, is_waypoints, parse_mission, uncommented_lines, waypoint_items
from uav_runtime.missions.items import FENCE_IN, FENCE_OUT, LAST_NAVIGATION, Item
from uav_runtime.report.coverage.shapes import Shape, area_m2, beside, polygons_in, union
from uav_runtime.report.records.places import METRES_PER_DEG
from uav_runtime.system.text_files import read_text

MAX_BYTES, MAX_CORNERS = 50_000_000, 200_000
STORED_FORMAT, STORED_CORNERS = b"\x01", 2000
TITLE_LINES = 3  # at most, above a list of corners

Ring = Sequence[Sequence[float]]  # of longitudes and latitudes


class Outline(NamedTuple):
    shell: Ring
    holes: Sequence[Ring] = ()


def read_area(path: Path, content: bytes | None = None) -> Shape:
    """All the file's polygons together. A file that has none may have lines that go round the area.

    With its `content`, the path is only its name.
    """
    try:
        return parse_area(read_text(path, MAX_BYTES, lambda _: _opened(path, content)))
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is not a usable search area: {error}") from error


def drawn_area(corners: Ring) -> Shape:
    try:
        return _shape([Outline(corners)] if corners else [])
    except ValueError as error:
        raise UserError(f"that is not a usable search area: {error}") from error


def area_bytes(area: Shape) -> bytes:
    """As the store keeps it. It goes to each drone, so an outline of very many corners is smoothed by up to a metre."""
    for within_m in (0.1, 0.3, 1.0):
        if shapely.get_num_coordinates(area) > STORED_CORNERS:
            area = shapely.simplify(area, within_m / METRES_PER_DEG)
    return STORED_FORMAT + zlib.compress(shapely.to_wkb(area))


def stored_area(stored: bytes) -> Shape | None:
    """None if it is damaged, or of a later format."""
    with contextlib.suppress(zlib.error, shapely.errors.GEOSException):
        if stored.startswith(STORED_FORMAT):
            return shapely.from_wkb(zlib.decompress(stored.removeprefix(STORED_FORMAT)))
    return None


def _opened(path: Path, content: bytes | None) -> IO[bytes]:
    if path.suffix.lower() != ".kmz":
        return path.open("rb") if content is None else io.BytesIO(content)
    with zipfile.ZipFile(path if content is None else io.BytesIO(content)) as archive:
        if names := [name for name in archive.namelist() if name.lower().endswith(".kml")]:
            return archive.open(names[0])
    raise ValueError("it holds no KML file")


def parse_area(text: str) -> Shape:
    """Raises ValueError with the cause."""
    text = text.strip()
    try:
        if text.startswith("<"):
            root = ElementTree.fromstring(text)
            outlines = _gpx(text) if root.tag.lower().endswith("gpx") else _kml(root)
        elif text.startswith("{"):
            document = json.loads(text)
            outlines = _plan(document, text) if "fileType" in document else _geojson(document)
        else:
            outlines = _waypoints(text) if is_waypoints(text) else _corners(text)
        return _shape(outlines)
    except (ElementTree.ParseError, RecursionError) as error:
        raise ValueError(str(error)) from None
    except (KeyError, IndexError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"it is not laid out as its format says ({type(error).__name__}: {error})") from None


def _shape(outlines: list[Outline]) -> Shape:
    if not outlines:
        raise ValueError("it has no polygon, and no line that goes round an area")
    if sum(len(ring) for each in outlines for ring in (each.shell, *each.holes)) > MAX_CORNERS:
        raise ValueError(f"it has over {MAX_CORNERS:,} corners")

    def inside(ring: Ring) -> Shape:
        points = np.array([(point[0], point[1]) for point in ring], float)
        if len(points) < 3:
            raise ValueError(f"an outline has {len(points)} corner(s), and needs at least 3")
        for lon_deg, lat_deg in points[~(abs(points) <= (360, 90)).all(axis=1)]:
            raise ValueError(f"{lat_deg:g}, {lon_deg:g} is not a latitude and a longitude")
        polygon = shapely.Polygon(beside(points, float(outlines[0].shell[0][0])))
        if polygon.is_valid:
            return polygon
        # A hand-drawn outline may cross itself by a little. Corners that are out of order cross by much.
        parts = polygons_in(shapely.make_valid(polygon))
        if parts and max(part.area for part in parts) < 0.95 * sum(part.area for part in parts):
            raise ValueError("an outline crosses itself: give its corners in order round the area")
        return union(parts)

    area = union([inside(each.shell).difference(union(list(map(inside, each.holes)))) for each in outlines])
    if area_m2(area) < 1:
        raise ValueError("it encloses no ground")
    return area


def _geojson(document: dict[str, Any]) -> list[Outline]:
    def geometries(node: dict[str, Any] | None) -> Iterator[tuple[str, Any]]:
        if node and "coordinates" in node:
            kind = node["type"].lower()
            parts = node["coordinates"] if kind.startswith("multi") else [node["coordinates"]]
            yield from ((kind.removeprefix("multi"), part) for part in parts if part)
        elif node:
            for child in node.get("features") or node.get("geometries") or [node.get("geometry")]:
                yield from geometries(child)

    found = list(geometries(document))
    polygons = [Outline(rings[0], rings[1:]) for kind, rings in found if kind == "polygon"]
    return polygons or [Outline(line) for kind, line in found if kind == "linestring"]


def _kml(root: ElementTree.Element) -> list[Outline]:
    def rings(parent: ElementTree.Element, within: str) -> list[Ring]:
        texts = (each.text or "" for each in parent.iterfind(f".//{{*}}{within}//{{*}}coordinates"))
        return [[list(map(float, at.split(",")[:2])) for at in re.sub(r",\s+", ",", text).split()] for text in texts]

    polygons = [
        Outline(shell, rings(polygon, "innerBoundaryIs"))
        for polygon in root.iterfind(".//{*}Polygon")
        for shell in rings(polygon, "outerBoundaryIs")
    ]
    return polygons or [Outline(line) for line in rings(root, "LinearRing") + rings(root, "LineString")]


def _gpx(text: str) -> list[Outline]:
    """GPX has no polygons, so mapping programs save one as a track or a route."""
    import gpxpy.gpx

    try:
        gpx = gpxpy.parse(text)
    except gpxpy.gpx.GPXException as error:
        raise ValueError(str(error)) from None
    lines: list[Sequence[Any]] = [part.points for track in gpx.tracks for part in track.segments]
    lines = [line for line in (*lines, *(route.points for route in gpx.routes)) if line] or [gpx.waypoints]
    return [Outline([(point.longitude, point.latitude) for point in line]) for line in lines if line]


def _plan(plan: dict[str, Any], text: str) -> list[Outline]:
    """QGroundControl's: its surveys, or else its fence, or else the ground among its waypoints."""

    def ring(entry: dict[str, Any]) -> Ring:
        return [point[1::-1] for point in entry["polygon"]]

    surveys = [each for each in plan.get("mission", {}).get("items", []) if each.get("complexItemType") == "survey"]
    fences = plan.get("geoFence", {}).get("polygons", [])
    holes = [ring(each) for each in fences if not each.get("inclusion", True)]
    shells = list(map(ring, surveys or [each for each in fences if each.get("inclusion", True)]))
    return [Outline(shell, holes) for shell in shells or [_around(parse_mission(text).items)]]


def _waypoints(text: str) -> list[Outline]:
    """A fence, or else the ground among a mission's waypoints."""
    items = waypoint_items(text)
    rings: dict[int, list[Ring]] = {FENCE_IN: [], FENCE_OUT: []}
    for (command, count), alike in groupby(items, lambda item: (item.command, int(item.params[0]))):
        if command in rings:  # Each corner says how many its polygon has.
            corners, count = [(item.lon_deg, item.lat_deg) for item in alike], max(count, 1)
            rings[command] += [corners[start : start + count] for start in range(0, len(corners), count)]
    return [Outline(shell, rings[FENCE_OUT]) for shell in rings[FENCE_IN] or [_around(items)]]


def _around(items: Sequence[Item]) -> Ring:
    places = [(i.lon_deg, i.lat_deg) for i in items if i.command <= LAST_NAVIGATION and (i.lon_deg or i.lat_deg)]
    if len(places) < 3:
        raise ValueError("it has no survey, no fence and under 3 waypoints")
    return list(shapely.get_coordinates(shapely.multipoints(beside(np.array(places), places[0][0])).convex_hull))


def _corners(text: str) -> list[Outline]:
    """A latitude and a longitude on each line, as Mission Planner saves a polygon; or a table that names them."""
    corners: list[tuple[float, float]] = []
    lat, lon, columns = 0, 1, 2
    for index, (number, line) in enumerate(uncommented_lines(text)):
        cells = [cell.strip('"').lower().replace(",", ".").replace("−", "-") for cell in cells_of(line)]
        named = [[at for at, cell in enumerate(cells) if re.match(name, cell)] for name in ("lat|y$", "lon|lng|x$")]
        if not corners and all(named):
            (lat, *_), (lon, *_), columns = *named, len(cells)
        elif corners or index >= TITLE_LINES or re.search(r"\d[.,]\d|^[-\d\s,;]+$", line):
            try:
                corners.append((float(cells[lon]), float(cells[lat])))
                if len(cells) > columns:
                    raise ValueError
            except (ValueError, IndexError):
                raise ValueError(f"line {number} is {line[:60]!r}, and not a latitude and a longitude") from None
    if len(corners) > 4 and corners[1] == corners[-1] != corners[0]:  # A .fen file begins with the point to return to.
        del corners[0]
    return [Outline(corners)] if corners else []
