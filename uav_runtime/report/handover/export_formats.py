"""The exports, as the command and the page both make them, and what goes into each."""

import dataclasses
from collections.abc import Callable, Collection
from typing import NamedTuple, TextIO

from msgspec.structs import replace

from uav_runtime.report.gather import SearchReport
from uav_runtime.report.handover.exports import write_csv, write_geojson
from uav_runtime.report.handover.waypoints import write_gpx, write_kml


class ExportFormat(NamedTuple):
    write: Callable[[SearchReport, TextIO], None]
    file_name: str
    content_type: str
    waypoints: bool  # Teams walk to these. The other formats are the record of the search.

    def chosen(
        self,
        report: SearchReport,
        numbers: Collection[int] | None = None,
        runs: Collection[tuple[str, str]] | None = None,
    ) -> SearchReport:
        """With only these finds, and the detections and gaps of these runs. The coverage stays the whole search's.

        Without `numbers`, a dismissed find gets no waypoint.
        """
        if numbers is None:
            finds = [each for each in report.finds if not (self.waypoints and each.verdict == "dismissed")]
        else:
            finds = [each for each in report.finds if any(number in numbers for number in (each.number, *each.also))]
        if runs is None:
            return dataclasses.replace(report, finds=finds)
        finds = [find for find in finds if any(each[:2] in runs for each in find.sightings)]
        sections = [each for each in report.sections if (each.drone, each.run) in runs]
        drones = [
            replace(drone, gaps_between=[each for each in drone.gaps_between if (drone.name, each.run) in runs])
            for drone in report.drones
        ]
        return dataclasses.replace(report, finds=finds, sections=sections, drones=drones)


EXPORTS = {
    "geojson": ExportFormat(write_geojson, "search.json", "application/geo+json", False),  # CalTopo asks for .json.
    "csv": ExportFormat(write_csv, "search.csv", "text/csv", False),
    "gpx": ExportFormat(write_gpx, "finds.gpx", "application/gpx+xml", True),
    "kml": ExportFormat(write_kml, "finds.kml", "application/vnd.google-earth.kml+xml", True),
}
