"""One named waypoint for each find, as GPX and KML, for handheld receivers and mapping programs."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from uav_runtime.report.document import writing
from uav_runtime.report.gather import SearchReport
from uav_runtime.report.sections import Point

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_CAUTIONS = {
    "provisional": "Provisional: seen only in a light copy. ",
    "not confirmed": "Not confirmed: seen in a light copy, but not in the exact picture. ",
}


def _waypoints(report: SearchReport) -> Iterator[tuple[str, str, Point]]:
    """Each find that has a position, with its name and description."""
    emulated = {(drone.name, run) for drone in report.drones for run in drone.emulated_runs}
    for find in report.finds:
        if find.point:
            drones = ", ".join(dict.fromkeys(each.drone for each in find.sightings))
            about = _CAUTIONS.get(find.standing, "")
            about += f"Within {find.error_m:.0f} m, 9 times in 10. {len(find.sightings)} sighting(s) by {drones}."
            about += "" if find.score is None else f" Best score {find.score:.2f}."
            about += " Emulated." if any(each[:2] in emulated for each in find.sightings) else ""
            yield _NOT_IN_XML.sub("\ufffd", f"{find.number} {find.label}"), _NOT_IN_XML.sub("\ufffd", about), find.point


def write_gpx(report: SearchReport, out: Path) -> None:
    from gpxpy.gpx import GPX, GPXWaypoint

    gpx = GPX()
    gpx.creator = "uav-runtime"
    gpx.waypoints = [
        GPXWaypoint(point.lat_deg, point.lon_deg, name=name, description=about)
        for name, about, point in _waypoints(report)
    ]
    with writing(out) as file:
        file.write(gpx.to_xml())


def write_kml(report: SearchReport, out: Path) -> None:
    kml = ElementTree.Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = ElementTree.SubElement(kml, "Document")
    ElementTree.SubElement(document, "name").text = "Finds"
    for name, about, point in _waypoints(report):
        placemark = ElementTree.SubElement(document, "Placemark")
        ElementTree.SubElement(placemark, "name").text = name
        ElementTree.SubElement(placemark, "description").text = html.escape(about, quote=False)  # It is shown as HTML.
        coordinates = ElementTree.SubElement(ElementTree.SubElement(placemark, "Point"), "coordinates")
        coordinates.text = f"{point.lon_deg:.7f},{point.lat_deg:.7f}"
    ElementTree.indent(kml)
    with writing(out) as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(kml, "unicode") + "\n")
