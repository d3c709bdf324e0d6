"""What spans chunks and runs: each drone's last state, the holes in its track, and its missing records."""

from collections.abc import Callable, Mapping
from itertools import pairwise

import msgspec

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.chunks import Ends, Fix, Gap, Moment
from uav_runtime.report.losses import doubts, lost
from uav_runtime.report.namesakes import Aircraft
from uav_runtime.report.places import SILENCE_S
from uav_runtime.report.runs import Run
from uav_runtime.report.track import hole

SAME_FLIGHT_S = 1800.0  # runs further apart are not joined: the drone was probably carried


class Live(msgspec.Struct):
    """A drone that is connected now."""

    name: str
    run: str
    links: list[str]
    heard_s_ago: float
    mismatches: list[str]
    fault: str | None = None  # Another aircraft is connected under its name.


class Drone(msgspec.Struct):
    name: str  # the aircraft's label
    own_name: str  # as in its credentials
    emulated_runs: list[str] = []
    holes: list[tuple[str, Gap]] = []  # each with the run before it
    fault: str | None = None  # It has namesakes.
    doubts: list[str] = []  # why it may have more finds and gaps than are shown
    fix: Fix | None = None
    sample: Sample | None = None
    fix_age_s: float | None = None
    fix_age_at_least: bool = False  # all that is known is when it arrived
    heard_s_ago: float | None = None
    live: Live | None = None


class _Flown:
    def __init__(self, run: Run, by_number: Mapping[int, Ends]) -> None:
        self.run = run
        self.ends = ends = [by_number[number] for number in sorted(by_number)]
        self.end = ends[-1]
        self.spans = [(each.first, each.last) for each in ends if each.first and each.last]
        self.sample = next((each.sample for each in reversed(ends) if each.sample), None)


def overview(aircraft: Aircraft, ends: Mapping[str, Mapping[int, Ends]], now_s: float | None = None) -> Drone:
    """`ends` are by run and chunk number. Ages are given only with `now_s`, which is by the edge's clock."""
    runs = aircraft.runs
    flown = [_Flown(run, ends[run.name]) for run in runs if ends.get(run.name)]
    placed = _in_order([each for each in flown if each.spans], lambda each: each.spans[-1][1].when)
    sampled = _in_order([each for each in flown if each.sample], lambda each: each.end.when)
    missing = [(each.run.name, gap) for each in flown for gap in lost(each.run, each.ends)]
    emulated = [run.name for run in runs if run.emulated]
    drone = Drone(aircraft.label, runs[0].drone, emulated, _holes(placed) + missing, aircraft.fault)
    last_samples = {each.run.name: each.sample for each in flown}
    drone.doubts = list(dict.fromkeys(why for run in runs for why in doubts(run, last_samples.get(run.name))))
    if count := sum(gap.count for _, gap in missing):
        drone.doubts.append(f"the records of {count:,} picture(s) are lost, or have not arrived")
    if not placed and any(chunk.numbers for each in flown for chunk in each.ends):
        drone.doubts.append("no track was recorded, so the ground between its pictures is unknown")
    drone.sample = sampled[-1].sample if sampled else None
    drone.fix = placed[-1].spans[-1][1] if placed else None
    if now_s is not None:
        heard = [run.heard_s for run in runs if run.heard_s is not None]
        drone.heard_s_ago = max(now_s - max(heard), 0.0) if heard else None
        if drone.fix:
            drone.fix_age_s, drone.fix_age_at_least = _age_s(drone.fix, placed[-1].run, now_s)
    return drone


def _in_order(runs: list[_Flown], when: Callable[[_Flown], Moment]) -> list[_Flown]:
    """By GPS time; where a run has none, by when the edge heard it; and only then by the drone's clock."""

    def ended_s(each: _Flown) -> float:
        run = each.run
        if run.started_s is not None and not all_gps:
            return run.started_s + each.end.at_s
        return (when(each).time_s or 0.0) if when(each).gps or run.heard_s is None else run.heard_s

    all_gps = all(when(each).gps for each in runs)
    return sorted(runs, key=ended_s)


def _holes(runs: list[_Flown]) -> list[tuple[str, Gap]]:
    holes = [
        (each.run.name, hole(before, after))
        for each in runs
        for (_, before), (after, _) in pairwise(each.spans)
        if after.at_s - before.at_s > SILENCE_S
    ]
    for earlier, later in pairwise(runs):
        before, after = earlier.spans[-1][1], later.spans[0][0]
        apart_s = (after.when.time_s or 0.0) - (before.when.time_s or 0.0)
        if before.when.gps == after.when.gps and 0 <= apart_s <= SAME_FLIGHT_S:
            holes.append((earlier.run.name, hole(before, after, "nothing was recorded until the daemon restarted")))
    return [(run, gap) for run, gap in holes if gap]


def _age_s(fix: Fix, run: Run, now_s: float) -> tuple[float | None, bool]:
    if run.started_s is not None:
        return max(now_s - run.started_s - fix.at_s, 0.0), False
    arrived_s = 0.0 if run.heard_s is None else max(now_s - run.heard_s, 0.0)
    if fix.when.gps and fix.when.time_s:
        return max(now_s - fix.when.time_s, arrived_s), False
    return (None, False) if run.heard_s is None else (arrived_s, True)
