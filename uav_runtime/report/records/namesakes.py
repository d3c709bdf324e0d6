"""Tells apart aircraft that go by one name: copies of one drone's folder, and drones of different fleets."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from uav_runtime.report.records.runs import Run, Span

OVERLAP_S = 5.0  # One daemon's runs may seem to overlap by this much, through delays on the way to the edge.
COPY_FIX = "give each aircraft a folder of its own with `uav-runtime add`"


@dataclass
class LoggedAircraft:
    label: str  # the drone's name, with a number if it has namesakes
    runs: list[Run] = field(default_factory=list)
    fault: str | None = None
    fleet: str | None = None
    board: str | None = None

    def may_have_flown(self, run: Run) -> bool:
        return _agree(self.fleet, run.fleet) and _agree(self.board, run.aircraft)


def tell_apart(name: str, runs: list[Run]) -> list[LoggedAircraft]:
    """Shares out the runs of one name among as few aircraft as could have made them."""
    rivals: dict[str, set[str]] = defaultdict(set)
    for a, b in _simultaneous(runs):
        rivals[a.name].add(b.name)
        rivals[b.name].add(a.name)
    found: list[LoggedAircraft] = []
    flown_by: dict[str, int] = {}
    for run in sorted(runs, key=lambda run: (not run.aircraft, not run.fleet, _by_gps(run) or (), run.name)):
        busy = {flown_by.get(rival) for rival in rivals[run.name]}
        index = next((i for i, each in enumerate(found) if i not in busy and each.may_have_flown(run)), len(found))
        if index == len(found):
            found.append(LoggedAircraft(name))
        aircraft, flown_by[run.name] = found[index], index
        aircraft.fleet, aircraft.board = aircraft.fleet or run.fleet, aircraft.board or run.aircraft
    for run in runs:
        found[flown_by[run.name]].runs.append(run)
    if len(found) > 1:
        fault = _fault(name, found, any(rivals.values()))
        for number, aircraft in enumerate(found, 1):
            aircraft.label, aircraft.fault = f"{name} #{number}", fault
    return found


def _fault(name: str, found: list[LoggedAircraft], at_once: bool) -> str:
    fleets = len({each.fleet for each in found} - {None})
    if fleets == len(found):
        cause = "they belong to different fleets"
    else:
        cause = "they ran at the same time" if at_once else "they ran on different boards"
        cause += f". If a folder was copied, {COPY_FIX}"
    return f"{len(found)} aircraft are named {name}, and are numbered here: {cause}"


def _agree(a: str | None, b: str | None) -> bool:
    return a is None or b is None or a == b


def _simultaneous(runs: list[Run]) -> Iterator[tuple[Run, Run]]:
    """Pairs that ran at once. A drone's own clock cannot tell, since a Pi restarts with its clock set back."""
    yield from _overlapping(runs, _by_gps)
    yield from ((a, b) for a, b in _overlapping(runs, _by_edge) if not (a.gps_s and b.gps_s))


def _overlapping(runs: list[Run], span_of: Callable[[Run], Span | None]) -> Iterator[tuple[Run, Run]]:
    spans = [(span, run) for run in runs if (span := span_of(run)) and span.last_s - span.first_s > OVERLAP_S]
    going: list[tuple[float, Run]] = []
    for (start_s, stop_s), run in sorted(spans, key=lambda each: each[0]):
        going = [(its_stop_s, other) for its_stop_s, other in going if its_stop_s - start_s > OVERLAP_S]
        yield from ((other, run) for _, other in going)
        going.append((stop_s, run))


def _by_gps(run: Run) -> Span | None:
    """When it ran by GPS time. That is cut to the run's length, since a receiver's first times may be years early."""
    if not (run.gps_s and run.sampled_s):
        return None
    lasted_s = run.sampled_s.last_s - run.sampled_s.first_s
    return Span(max(run.gps_s.first_s, run.gps_s.last_s - lasted_s), run.gps_s.last_s)


def _by_edge(run: Run) -> Span | None:
    if run.started_s is None or not run.sampled_s:
        return None
    return Span(run.started_s + run.sampled_s.first_s, run.started_s + run.sampled_s.last_s)
