"""Tells in which search a picture was taken, or a sample made.

A run that the edge has heard from is placed by its own steady clock, so the drone's wall clock plays no part. Any other
is placed by its GPS time, or else by its wall clock less the error that this had when the drone was last heard.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from uav_runtime.flightlog.records import Sample, Taken, TaskRecord
from uav_runtime.protocol.search_notes import Search
from uav_runtime.report.records.runs import Run
from uav_runtime.report.records.times import finite, gps_s
from uav_runtime.system.storage import StateFile

TIMELINES_FILE = "timelines.json"  # in the state folder
MOST_RUNS = 500  # of each drone
LONGEST_DELAY_S = 60.0  # A run's start that seems later by more than this shows that the edge's clock was changed.


class Timeline(msgspec.Struct, omit_defaults=True):
    """One run. Each error is what must be added to that clock to give the edge's."""

    started_s: float  # by the edge's clock
    heard_at_s: float | None = None  # the run's `at_s` when it last greeted
    clock_error_s: float | None = None  # of the drone's wall clock, then
    gps_error_s: float | None = None
    since_s: dict[str, float] = {}  # The `at_s` at which a search began, by its id. No change of clock moves it.


class Timelines:
    """`searches` are always in order, from the first."""

    def __init__(self, state_dir: Path | None = None) -> None:
        kind = dict[str, dict[str, Timeline]]
        self._file = StateFile(state_dir / TIMELINES_FILE, kind) if state_dir else None
        self._drones = (self._file.load() if self._file else None) or {}
        self._changed = False

    def save(self) -> None:
        """If that fails, it is tried again the next time."""
        if self._file and self._changed:
            self._file.save({drone: dict(list(runs.items())[-MOST_RUNS:]) for drone, runs in self._drones.items()})
            self._changed = self._file.failed

    def merge(self, other: "Timelines") -> None:
        for drone, runs in other._drones.items():
            self._drones[drone] = runs | self._drones.get(drone, {})

    def knows(self, drone: str, run: str) -> bool:
        return run in self._drones.get(drone, {})

    def recall(self, run: Run) -> None:
        """Takes in a store's own note of when a run started, which release 0.1.0 made too."""
        if run.started_s is not None:
            self._drones.setdefault(run.drone, {}).setdefault(run.name, Timeline(run.started_s))

    def hear(
        self, drone: str, now: Taken, now_s: float, searches: Sequence[Search], told: tuple[str, float] | None = None
    ) -> float:
        """The run is at `now`, and the edge's clock at `now_s`. Returns the `at_s` from which it is in the last search.

        `told` is the same as an edge last gave it, or 0 if that was in an earlier run.
        """
        runs = self._drones.setdefault(drone, {})
        line = runs.setdefault(now.run, Timeline(now_s - now.at_s))
        if line.heard_at_s is None or not 0 < now_s - now.at_s - line.started_s < LONGEST_DELAY_S:
            line.started_s, line.gps_error_s = now_s - now.at_s, None
        for search in reversed(searches[1:]):
            since_s = min(search.started_s - line.started_s, now.at_s)
            if line.heard_at_s is not None:
                since_s = max(since_s, min(line.heard_at_s, now.at_s))
            if told and told[0] == search.id:
                since_s = min(told[1], now.at_s) if told[1] > 0 else min(since_s, 0.0)
            if line.since_s.setdefault(search.id, since_s) <= 0:
                break
        line.heard_at_s, line.clock_error_s = now.at_s, line.started_s + now.at_s - now.time_s
        self._changed = True
        return line.since_s.get(searches[-1].id, 0.0)

    def see(self, drone: str, run: str, records: Iterable[TaskRecord | Sample]) -> None:
        """Takes in the first GPS time among the samples. A picture's may be its camera's, and so does not count."""
        line = self._drones.get(drone, {}).get(run)
        if line and (line.heard_at_s is None or line.gps_error_s is not None):
            return
        timed = ((gps_s(each.position), finite(each.at_s)) for each in records if isinstance(each, Sample))
        started_s = next((time_s - at_s for time_s, at_s in timed if time_s), None)
        if started_s is None:
            return
        if line:
            line.gps_error_s = line.started_s - started_s
        else:
            self._drones.setdefault(drone, {})[run] = Timeline(started_s + self._gps_error_s(drone))
        self._changed = True

    def search_of(self, drone: str, run: str, record: TaskRecord | Sample, searches: Sequence[Search]) -> Search:
        if len(searches) == 1:
            return searches[0]
        taken = getattr(record, "taken", None) or Taken(run, finite(record.at_s), record.time_s)
        line = self._drones.get(drone, {}).get(taken.run)
        if line:
            at_s = max(taken.at_s, 0.0)
            began = (line.since_s.get(each.id, each.started_s - line.started_s) <= at_s for each in searches)
            searches = searches[: _last(began) + 1]
            if taken.at_s >= 0:
                return searches[-1]
        time_s = self._guess_s(drone, record, taken, searches)
        return searches[_last(each.started_s <= time_s for each in searches)]

    def _guess_s(self, drone: str, record: TaskRecord | Sample, taken: Taken, searches: Sequence[Search]) -> float:
        """When it was taken, by the edge's clock."""
        clock_s = finite(taken.time_s) + self._clock_error_s(drone, taken.time_s)
        position = record.position if isinstance(record, Sample) else record.result.position
        if (time_s := gps_s(position)) is None or abs(taken.time_s - record.time_s) > 1 or len(searches) == 1:
            return clock_s
        time_s += self._gps_error_s(drone)
        return time_s if time_s >= min(clock_s, searches[1].started_s) else clock_s  # else it may be a camera's

    def _clock_error_s(self, drone: str, time_s: float) -> float:
        """A board with no clock battery loses time whenever it is off. So the error before `time_s` is the safer: it
        never moves a picture to a later search."""
        lines = self._drones.get(drone, {}).values()
        heard = [(each.started_s - error_s, error_s) for each in lines if (error_s := each.clock_error_s) is not None]
        return max((each for each in heard if each[0] <= time_s), default=min(heard, default=(0.0, 0.0)))[1]

    def _gps_error_s(self, drone: str) -> float:
        """The latest that this drone has shown, or else any other."""
        for runs in (self._drones.get(drone, {}), *self._drones.values()):
            for line in reversed(runs.values()):
                if line.gps_error_s is not None:
                    return line.gps_error_s
        return 0.0


def _last(began: Iterable[bool]) -> int:
    """The index of the last search that had begun. The first always has."""
    return max((index for index, each in enumerate(began) if each), default=0)
