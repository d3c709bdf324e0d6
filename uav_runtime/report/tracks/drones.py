"""What spans sections and runs: each drone's last state, the gaps between its sections, and its missing records."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import NamedTuple

import msgspec

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.records.namesakes import LoggedAircraft
from uav_runtime.report.records.places import SILENCE_S
from uav_runtime.report.records.runs import Run
from uav_runtime.report.records.sections import Fix, Gap, Moment, SectionEnds
from uav_runtime.report.tracks.losses import doubts, lost
from uav_runtime.report.tracks.track import unknown_way

SAME_FLIGHT_S = 1800.0  # runs further apart are not joined: the drone was probably carried
RESTARTED = "nothing was recorded until the daemon restarted"


class RunGap(NamedTuple):
    run: str  # of a gap between two runs, the earlier
    gap: Gap


class DroneSummary(msgspec.Struct):
    name: str  # the aircraft's label
    own_name: str  # as in its credentials
    emulated_runs: list[str] = []
    gaps_between: list[RunGap] = []  # the gaps that are not in any one section
    fault: str | None = None  # Other aircraft have its name.
    doubts: list[str] = []  # why it may have more detections and gaps than are shown
    fix: Fix | None = None
    sample: Sample | None = None


class _DigestedRun:
    def __init__(self, run: Run, by_number: Mapping[int, SectionEnds]) -> None:
        self.run = run
        self.ends = ends = [by_number[number] for number in sorted(by_number)]
        self.end = ends[-1]
        self.firsts = [each.first for each in ends if each.first]  # of each section that has positions
        self.lasts = [each.last for each in ends if each.last]
        self.sample = next((each.sample for each in reversed(ends) if each.sample), None)


def summed_up(aircraft: LoggedAircraft, ends: Mapping[str, Mapping[int, SectionEnds]]) -> DroneSummary:
    """`ends` are by run and section number."""
    runs = aircraft.runs
    flown = [_DigestedRun(run, ends[run.name]) for run in runs if ends.get(run.name)]
    placed = _in_order([each for each in flown if each.lasts], lambda each: each.lasts[-1].when)
    sampled = _in_order([each for each in flown if each.sample], lambda each: each.end.when)
    missing = [RunGap(each.run.name, gap) for each in flown for gap in lost(each.run, each.ends)]
    emulated = [run.name for run in runs if run.emulated]
    drone = DroneSummary(aircraft.label, runs[0].drone, emulated, _unknown_ways(placed) + missing, aircraft.fault)
    last_samples = {each.run.name: each.sample for each in flown}
    drone.doubts = list(dict.fromkeys(why for run in runs for why in doubts(run, last_samples.get(run.name))))
    if count := sum(gap.count for _, gap in missing):
        drone.doubts.append(f"the records of {count:,} picture(s) are lost, or have not arrived")
    drone.sample = sampled[-1].sample if sampled else None
    if drone.sample and drone.sample.waiting and drone.sample.at_s > (sampled[-1].run.cleared_s or -1.0):
        drone.doubts.append(f"{drone.sample.waiting:,} picture(s) were still waiting on its card to be examined")
    drone.fix = placed[-1].lasts[-1] if placed else None
    return drone


def _in_order(runs: list[_DigestedRun], when: Callable[[_DigestedRun], Moment]) -> list[_DigestedRun]:
    """Oldest first by GPS time. Where a run has none, the edge's clock is preferred to the drone's."""

    def ended_s(each: _DigestedRun) -> float:
        run = each.run
        if run.started_s is not None and not all_gps:
            return run.started_s + each.end.at_s
        return (when(each).time_s or 0.0) if when(each).gps or run.heard_s is None else run.heard_s

    all_gps = all(when(each).gps for each in runs)
    return sorted(runs, key=ended_s)


def _unknown_ways(runs: list[_DigestedRun]) -> list[RunGap]:
    ways = [
        (each.run.name, unknown_way(before, after))
        for each in runs
        for before, after in zip(each.lasts, each.firsts[1:], strict=False)
        if after.at_s - before.at_s > SILENCE_S
    ]
    for earlier, later in pairwise(runs):
        before, after = earlier.lasts[-1], later.firsts[0]
        apart_s = (after.when.time_s or 0.0) - (before.when.time_s or 0.0)
        if before.when.gps == after.when.gps and 0 <= apart_s <= SAME_FLIGHT_S:
            ways.append((earlier.run.name, unknown_way(before, after, RESTARTED)))
    return [RunGap(run, gap) for run, gap in ways if gap]
