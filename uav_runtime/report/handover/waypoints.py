"""One named waypoint for each find, as GPX and KML, for handheld receivers and mapping programs."""

import html
from collections.abc import Iterator
from typing import TextIO
from xml.etree import ElementTree

from uav_runtime.report.gather import SearchReport
from uav_runtime.report.handover.find_texts import describer, find_name
from uav_runtime.report.records.sections import Point


def _waypoints(report: SearchReport) -> Iterator[tuple[str, str, Point]]:
    """Each find that has a position, with its name and description."""
    describe = describer(report)
    return ((find_name(find), describe(find), find.point) for find in report.finds if find.point)


def write_gpx(report: SearchReport, file: TextIO) -> None:
    from gpxpy.gpx import GPX, GPXWaypoint

    gpx = GPX()
    gpx.creator = "uav-runtime"
    gpx.waypoints = [
        GPXWaypoint(point.lat_deg, point.lon_deg, name=name, description=about)
        for name, about, point in _waypoints(report)
    ]
    file.write(gpx.to_xml())


def write_kml(report: SearchReport, file: TextIO) -> None:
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
    file.write('<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(kml, "unicode") + "\n")
