"""Detections, gaps and the unexamined ground as GeoJSON and CSV, for mapping programs and spreadsheets."""

import csv
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain, pairwise
from typing import Any, NamedTuple, TextIO

import msgspec
import shapely
from shapely.geometry.polygon import orient

from uav_runtime.report.coverage.shapes import area_m2, cut_at_antimeridian
from uav_runtime.report.finds.located import Find, Seen
from uav_runtime.report.gather import SearchReport
from uav_runtime.report.handover.find_texts import describer, find_name
from uav_runtime.report.records.sections import Gap, Moment, PictureWithDetections, Point

EXPORT_FORMAT = 1
NOTE = "A detection is at its object's place, to within error_m, unless its position_of is drone."
COLUMNS = (
    *("kind", "drone", "time", "end_time", "clock", "drone_lat", "drone_lon", "end_drone_lat", "end_drone_lon"),
    *("height_m", "heading_deg", "label", "score", "box", "picture", "pictures", "length_m", "why"),
    *("workload", "route", "run", "task", "emulated", "format"),
    *("lat", "lon", "error_m", "find", "find_lat", "find_lon", "find_error_m", "standing", "find_standing"),
    *("title", "verdict", "note", "made_by"),
)
MARKER_COLOURS = {"kept": "#FF0000", None: "#FFC800", "dismissed": "#999999"}


class Feature(NamedTuple):
    properties: dict[str, Any]
    line: list[Point]  # where the drone was: one point for a detection, and none if that is unknown


def write_geojson(report: SearchReport, file: TextIO) -> None:
    """Mapping programs show a feature's `title`, `description` and `marker-color` (the simplestyle names)."""
    describe = describer(report)
    looks = {
        find.number: {"description": describe(find), "marker-color": MARKER_COLOURS[find.verdict]}
        for find in report.finds
    }
    mapped = (_mapped(row | looks.get(row.get("find", 0), {}), line) for row, line in features(report))
    file.write(f'{{"type":"FeatureCollection","format":{EXPORT_FORMAT},"description":"{NOTE}","features":[')
    for index, (properties, geometry) in enumerate(chain(mapped, _ground(report))):
        feature = {"type": "Feature", "geometry": geometry, "properties": properties}
        file.write((",\n" if index else "\n") + msgspec.json.encode(feature).decode())
    file.write("\n]}\n")


def _mapped(properties: dict[str, Any], line: list[Point]) -> tuple[dict[str, Any], dict[str, Any] | None]:
    properties["position_of"] = "drone"
    if properties["kind"] == "detection" and line:
        properties["drone_lon"], properties["drone_lat"] = line[0]
        if properties["lon"] is None:  # It is near the horizon, and so not where the drone was.
            return properties | {"position_of": "object"}, None
        if (sighted := Point(properties["lon"], properties["lat"])) != line[0]:
            return properties | {"position_of": "object"}, _geometry([sighted])
    return properties, _geometry(line)


def _ground(report: SearchReport) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for kind, title, pieces in [
        ("unexamined", "not examined", report.coverage.pieces),
        ("provisional", "examined only in light copies", report.coverage.provisional),
    ]:
        for polygon in (part for piece in pieces for part in cut_at_antimeridian(piece.shape)):
            # RFC 7946 has the outline go anticlockwise.
            rings = [shapely.get_coordinates(ring).round(9).tolist() for ring in shapely.get_rings(orient(polygon))]
            properties = {"title": title, "kind": kind, "area_m2": round(area_m2(polygon), 1)}
            yield properties, {"type": "Polygon", "coordinates": rings}


def _geometry(line: list[Point]) -> dict[str, Any] | None:
    parts = [part for part in _cut_line(line) if len(set(part)) > 1]
    if len(parts) > 1:
        return {"type": "MultiLineString", "coordinates": parts}
    if parts:
        return {"type": "LineString", "coordinates": parts[0]}
    return {"type": "Point", "coordinates": line[0]} if line else None


def _cut_line(line: list[Point]) -> list[list[Point]]:
    """Mapping programs would draw an uncut line the long way round the world (RFC 7946, section 3.1.9)."""
    parts = [line[:1]]
    for (lon_a, lat_a), (lon_b, lat_b) in pairwise(line):
        if abs(lon_b - lon_a) > 180:
            edge = 180.0 if lon_a > 0 else -180.0
            across = lon_b + 2 * edge - lon_a
            lat = round(lat_a + (lat_b - lat_a) * (edge - lon_a) / across, 6) if across else lat_a
            parts[-1].append(Point(edge, lat))
            parts.append([Point(-edge, lat)])
        parts[-1].append(Point(lon_b, lat_b))
    return parts


def write_csv(report: SearchReport, file: TextIO) -> None:
    file.write("\ufeff")  # Without a byte order mark, Excel misreads accents.
    writer = csv.DictWriter(file, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for row, line in features(report):
        if line:
            row["drone_lon"], row["drone_lat"] = line[0]
        if line and row["kind"] != "detection":
            row["end_drone_lon"], row["end_drone_lat"] = line[-1]
        writer.writerow({name: _cell(value) for name, value in row.items()} | {"format": EXPORT_FORMAT})


def features(report: SearchReport) -> Iterator[Feature]:
    emulated = {(drone.name, run) for drone in report.drones for run in drone.emulated_runs}

    def origin(drone: str, run: str) -> dict[str, Any]:
        return {"drone": drone, "run": run, "emulated": (drone, run) in emulated}

    finds = {seen: find for find in report.finds for seen in find.sightings}
    for section in report.sections:
        for picture in section.with_detections:
            its_finds = [
                finds.get(Seen(section.drone, section.run, picture.task, cell)) for cell, _ in picture.listed()
            ]
            yield from _detections(picture, its_finds, origin(section.drone, section.run))
    for section in report.sections:
        for gap in section.gaps:
            yield _gap(gap, origin(section.drone, section.run))
    for drone in report.drones:
        for run, gap in drone.gaps_between:
            yield _gap(gap, origin(drone.name, run))


def _detections(picture: PictureWithDetections, finds: list[Find | None], origin: dict[str, Any]) -> Iterator[Feature]:
    """One whose find is not in the report is left out."""
    shared = {
        "time": _iso(picture.when),
        "clock": "gps" if picture.when.gps else "drone",
        **{
            name: getattr(picture, name) for name in ("height_m", "heading_deg", "picture", "workload", "route", "task")
        },
        "made_by": picture.made_by,
    }
    line = [picture.point] if picture.point else []
    for (cell, standing), find in zip(picture.listed(), finds, strict=True):
        if find is None:
            continue
        each, at = picture.detections[cell], picture.sightings[cell]
        places = {
            "lat": at and at.lat_deg,
            "lon": at and at.lon_deg,
            "error_m": at and at.error_m,
            "find": find.number,
            "find_lat": find.point and find.point.lat_deg,
            "find_lon": find.point and find.point.lon_deg,
            "find_error_m": find.error_m,
            "standing": standing,
            "find_standing": find.standing,
            "verdict": find.verdict,
            "note": find.note or None,
        }
        named = {"title": find_name(find), "kind": "detection"}
        yield Feature({**named, **origin, **msgspec.structs.asdict(each), **shared, **places}, line)


def _gap(gap: Gap, origin: dict[str, Any]) -> Feature:
    properties = {
        "time": _iso(gap.start),
        "end_time": _iso(gap.end),
        "clock": "gps" if gap.start.gps and gap.end.gps else "drone",
        "length_m": gap.length_m,
        "pictures": gap.count,
        "picture": ", ".join(gap.pictures) or None,
        "why": gap.why or None,
    }
    return Feature({"title": gap.kind.replace("_", " "), "kind": gap.kind, **origin, **properties}, gap.line)


def _iso(when: Moment) -> str | None:
    if when.time_s is None:
        return None
    try:
        time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=when.time_s)
    except OverflowError:
        return None
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and (value.lstrip().startswith(tuple("=+-@＝＋－＠")) or value.startswith(("\t", "\r"))):
        return "'" + value
    return value
