"""What a find is called outside the page, and what a team that is sent to it should know."""

import re
from collections.abc import Callable, Iterable

from uav_runtime.report.finds.located import Find
from uav_runtime.report.gather import SearchReport
from uav_runtime.report.handover.coordinates import radius_m

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_CAUTIONS = {
    "provisional": "Provisional: seen only in a light copy.",
    "not confirmed": "Not confirmed: seen in a light copy, but not in the exact picture.",
}


def find_name(find: Find) -> str:
    """The verdict goes before the label, since a receiver cuts a long name short."""
    dismissed = "dismissed " if find.verdict == "dismissed" else ""
    return _NOT_IN_XML.sub("\ufffd", f"{find.number} {dismissed}{find.label}")


def find_description(find: Find, emulated: bool, detectors: Iterable[str] = ()) -> str:
    drones = ", ".join(dict.fromkeys(each.drone for each in find.sightings))
    sentences = [
        f"{(find.verdict or 'not judged').capitalize()}.",
        _CAUTIONS.get(find.standing),
        find.error_m is not None and f"Within {radius_m(find.error_m)} m, 9 times in 10.",
        f"{len(find.sightings)} sighting(s) by {drones}.",
        find.score is not None and f"Best score {find.score:.2f}.",
        *(f"Detector: {each}." for each in detectors),
        emulated and "Emulated.",
        find.note and f"Note: {find.note}",
    ]
    return _NOT_IN_XML.sub("\ufffd", " ".join(each for each in sentences if each))


def describer(report: SearchReport) -> Callable[[Find], str]:
    """Of this report's finds."""
    emulated = {(drone.name, run) for drone in report.drones for run in drone.emulated_runs}
    made_by = {
        (section.drone, section.run, picture.task): picture.made_by
        for section in report.sections
        for picture in section.with_detections
    }

    def describe(find: Find) -> str:
        detectors = sorted({name for each in find.sightings if (name := made_by.get(each[:3]))})
        return find_description(find, any(each[:2] in emulated for each in find.sightings), detectors)

    return describe
