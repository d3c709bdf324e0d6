"""A report in a few lines of text."""

from collections import Counter

from uav_runtime.report.gather import SearchReport


def summary(report: SearchReport) -> list[str]:
    """It says "0 gap(s)" only if all the ground is known to be examined."""
    drones, coverage = report.drones, report.coverage
    kinds = Counter(gap.kind for section in report.sections for gap in section.gaps)
    count = kinds.total() - kinds["no_position"] + sum(len(each.gaps_between) for each in drones) + len(coverage.pieces)
    doubts = [f"{drone.name}: {why}" for drone in drones for why in drone.doubts]
    if kinds["no_position"]:
        doubts.append("Some pictures have no position, so where they leave gaps is unknown")
    gaps = f"{count} gap(s)"
    if doubts or report.unread or not coverage.known:
        gaps = f"{gaps} known; there may be more" if count else "coverage unknown"
    emulated = " (emulated)" if any(drone.emulated_runs for drone in drones) else ""
    detections = sum(len(find.sightings) for find in report.finds)
    headline = f"{len(drones)} drone(s){emulated}, {len(report.finds)} find(s) in {detections} detection(s), {gaps}"
    faults = dict.fromkeys(drone.fault for drone in drones)
    return [line for line in (headline, coverage.summary, *faults, *doubts, *coverage.notes) if line]
