"""The flights of a search. A flight is a run that has records: a change of battery starts the daemon again."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec

from uav_runtime.report.records.sections import Moment, Section
from uav_runtime.report.tracks.drones import DroneSummary


class FlownRun(msgspec.Struct):
    drone: str  # the aircraft's label
    run: str
    number: int  # among that aircraft's
    start: Moment
    end: Moment
    emulated: bool


def flights(sections: Iterable[Section], drones: Iterable[DroneSummary]) -> list[FlownRun]:
    """Oldest first."""
    emulated = {(drone.name, run) for drone in drones for run in drone.emulated_runs}
    by_run: dict[tuple[str, str], list[Section]] = defaultdict(list)
    for section in sorted(sections, key=lambda each: each.number):
        by_run[section.drone, section.run].append(section)
    flown = [FlownRun(*key, 0, _start(its[0]), its[-1].ends.when, key in emulated) for key, its in by_run.items()]
    flown.sort(key=lambda each: (each.end.time_s or 0.0, each.drone, each.run))
    counts: Counter[str] = Counter()
    for flight in flown:
        counts[flight.drone] += 1
        flight.number = counts[flight.drone]
    return flown


def _start(section: Section) -> Moment:
    ends = section.ends
    if ends.first:
        return ends.first.when
    return ends.task_series[0].first.when if ends.task_series else ends.when
