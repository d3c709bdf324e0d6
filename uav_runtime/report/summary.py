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
    lines = (
        headline,
        _verdicts(report),
        coverage.summary,
        *_provisional(report),
        *faults,
        *doubts,
        *coverage.notes,
        coverage.caution,
    )
    return [line for line in lines if line]


def _verdicts(report: SearchReport) -> str | None:
    verdicts = Counter(find.verdict for find in report.finds)
    if verdicts.keys() <= {None}:
        return None
    return (
        f"Of the finds, {verdicts['kept']:,} kept, {verdicts['dismissed']:,} dismissed, {verdicts[None]:,} not judged"
    )


def _provisional(report: SearchReport) -> list[str]:
    finds = Counter(find.standing for find in report.finds)
    pictures = sum(section.totals.provisional for section in report.sections)
    counted = [
        (pictures, "picture(s) have been examined only as light copies"),
        (finds["provisional"], "find(s) are provisional: seen only in light copies"),
        (finds["not confirmed"], "find(s) are not confirmed: seen in light copies, but not in the exact pictures"),
    ]
    return [f"{count:,} {what}" for count, what in counted if count]
