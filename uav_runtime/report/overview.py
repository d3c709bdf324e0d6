"""What spans chunks and runs: each drone's last state, and the holes in its track."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import msgspec

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.chunks import Ends, Fix, Gap, Moment, Run
from uav_runtime.report.places import SILENCE_S
from uav_runtime.report.track import hole

SAME_FLIGHT_S = 1800.0  # runs further apart are not joined: the drone was probably carried
RunEnds = tuple[Run, Mapping[int, Ends]]  # by chunk number


class Live(msgspec.Struct):
    """A drone that is connected now."""

    links: list[str]
    heard_s_ago: float
    mismatches: list[str]


class Drone(msgspec.Struct):
    name: str
    emulated_runs: list[str] = []
    holes: list[tuple[str, Gap]] = []  # each with the run before it
    fix: Fix | None = None
    sample: Sample | None = None
    fix_age_s: float | None = None
    fix_age_at_least: bool = False  # all that is known is when it arrived
    heard_s_ago: float | None = None
    live: Live | None = None


class _Flown:
    def __init__(self, run: Run, by_number: Mapping[int, Ends]) -> None:
        self.run = run
        ends = [by_number[number] for number in sorted(by_number)]
        self.end = ends[-1]
        self.spans = [(each.first, each.last) for each in ends if each.first and each.last]
        self.sample = next((each.sample for each in reversed(ends) if each.sample), None)


def overview(name: str, runs: Sequence[RunEnds], now_s: float | None = None) -> Drone:
    """Ages are given only with `now_s`, which is by the edge's clock."""
    flown = [_Flown(run, ends) for run, ends in runs if ends]
    placed = _in_order([each for each in flown if each.spans], lambda each: each.spans[-1][1].when)
    sampled = _in_order([each for each in flown if each.sample], lambda each: each.end.when)
    drone = Drone(name, [run.name for run, _ in runs if run.emulated], _holes(placed))
    drone.sample = sampled[-1].sample if sampled else None
    drone.fix = placed[-1].spans[-1][1] if placed else None
    if now_s is not None:
        heard = [run.heard_s for run, _ in runs if run.heard_s is not None]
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
        return when(each).time_s if when(each).gps or run.heard_s is None else run.heard_s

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
        if before.when.gps == after.when.gps and 0 <= after.when.time_s - before.when.time_s <= SAME_FLIGHT_S:
            holes.append((earlier.run.name, hole(before, after, "nothing was recorded until the daemon restarted")))
    return [(run, gap) for run, gap in holes if gap]


def _age_s(fix: Fix, run: Run, now_s: float) -> tuple[float | None, bool]:
    if run.started_s is not None:
        return max(now_s - run.started_s - fix.at_s, 0.0), False
    arrived_s = 0.0 if run.heard_s is None else max(now_s - run.heard_s, 0.0)
    if fix.when.gps:
        return max(now_s - fix.when.time_s, arrived_s), False
    return (None, False) if run.heard_s is None else (arrived_s, True)
