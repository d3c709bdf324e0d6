"""A section's flown track, and the stretches of it that have no pictures or no records."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.records.attempts import Attempt, FileAttempts, is_best
from uav_runtime.report.records.places import (
    SILENCE_S,
    Array,
    Points,
    SectionPoints,
    length_m,
    metres,
    tenths,
    usable,
    wrapped,
)
from uav_runtime.report.records.sections import Fix, Gap
from uav_runtime.report.records.times import CLOCK_ERROR_S, RunClock, finite
from uav_runtime.report.tracks.pictures import SectionPictures

MOVED_M = 5.0  # A shorter way may be only the wandering of a parked drone's GPS.
STEP_M = 5.0  # The way between two fixes is checked this often, which is half the least that a picture shows.
MOST_STEPS = 100  # in one leg, which at that step is ten seconds at 50 m/s


def unknown_way(before: Fix, after: Fix, why: str = "no position was recorded") -> Gap | None:
    """The unknown way between two fixes, if the drone moved."""
    way_m = length_m([before.point, after.point])
    if way_m < MOVED_M:
        return None
    return Gap("no_record", before.when, after.when, [before.point, after.point], way_m, why=why)


class FlownTrack(SectionPoints):
    """Leg i goes from fix i - 1 to fix i, and belongs to the section that fix i does."""

    def __init__(self, samples: Sequence[Sample], number: int, clock: RunClock) -> None:
        self._samples = [each for each in samples if usable(each.position)]
        at_s = [finite(each.at_s) for each in self._samples]
        super().__init__(at_s, [each.position for each in self._samples], number)
        self._clock = clock
        self._is_leg = np.diff(self.at_s, prepend=-math.inf) <= SILENCE_S  # No leg leads to a fix after a silence.
        self._own_legs = self._is_leg & np.array(self.own, bool)
        self._fill_in_heights()
        # `way` has every fix, and points along each leg. `_leg_of` is the fix that each of them leads to.
        self._leg_of, self.way = self._walk()

    def _fill_in_heights(self) -> None:
        """An autopilot has no height until home is set, but its altitude is from the same datum before and after."""
        altitude_m = metres([each.position.alt_msl_m if each.position else None for each in self._samples])
        home_m = altitude_m - self.height_m
        if (known := ~np.isnan(home_m)).any():
            inferred_m = altitude_m - np.interp(self.at_s, self.at_s[known], home_m[known])
            self.height_m = np.where(np.isnan(self.height_m), inferred_m, self.height_m)

    def _walk(self) -> tuple[Array, Points]:
        fixes = np.arange(len(self.at_s))
        before = np.where(self._is_leg, fixes - 1, fixes)
        steps = np.clip(np.ceil(self.apart_m(fixes, self, before) / STEP_M), 1, MOST_STEPS).astype(int)
        leg = np.repeat(fixes, steps)
        left = (np.cumsum(steps)[leg] - 1 - np.arange(len(leg))) / steps[leg]  # the share of its leg still to fly

        def along(column: Array) -> Array:
            return np.asarray(column[leg] - left * (column - column[before])[leg])

        lon = self.lon[leg] - left * wrapped(self.lon - self.lon[before])[leg]
        return leg, Points(along(self.at_s), lon, along(self.lat), along(self.height_m))

    def lines(self) -> list[list[int]]:
        return [self.steps(np.s_[start - 1 : stop]) for start, stop in _spans(self._own_legs)]

    def ends(self) -> tuple[Fix | None, Fix | None]:
        own = np.flatnonzero(self.own)
        return (self._fix(own[0]), self._fix(own[-1])) if len(own) else (None, None)

    def gaps(self, attempts: Sequence[Attempt], pictures: SectionPictures, files: FileAttempts) -> Iterator[Gap]:
        """`pictures` are those of `attempts`."""
        covered = np.zeros(len(self._leg_of), bool)
        pictures.cover(self.way, covered)
        self._cover_by_files(covered, attempts, files)
        bare = np.zeros(len(self.at_s), bool)  # the legs on which a step begins or ends outside every picture
        bare[self._leg_of[~covered | ~np.roll(covered, 1)]] = True
        for start, stop in _spans(self._own_legs & bare):
            if self.apart_m(np.s_[start:stop], self, np.s_[start - 1 : start]).max() >= MOVED_M:
                line = [self.point(index) for index in range(start - 1, stop)]
                first, last = self._fix(start - 1), self._fix(stop - 1)
                why = "no picture was recorded here"
                if pictures.lack_height(first.at_s, last.at_s):
                    why += ", and the height of those nearby is unknown, so how much they show is too"
                yield Gap("no_pictures", first.when, last.when, line, length_m(line), why=why)
        for index in np.flatnonzero(~self._is_leg)[1:].tolist():
            if self.own[index - 1] and self.own[index] and (gap := unknown_way(self._fix(index - 1), self._fix(index))):
                yield gap

    def _cover_by_files(self, covered: Array, attempts: Sequence[Attempt], files: FileAttempts) -> None:
        """Looks harder among picture files, whose times may be out and which a later run may have examined."""
        if covered.all():
            return
        timed = [(each.at_s, each) for each in attempts if each.picture and each.position]
        if (offset_s := self._clock.offset_s) is not None:
            bare_s = self.way.at_s[~covered] + offset_s
            here = {(each.run, each.id): each.at_s for each in attempts}
            for attempt in files.taken(bare_s.min() - CLOCK_ERROR_S, bare_s.max() + CLOCK_ERROR_S):
                at_s, known_s = (attempt.taken_s or 0.0) - offset_s, here.get((attempt.run, attempt.id))
                if (known_s is None and is_best(attempt, files)) or (known_s is not None and abs(at_s - known_s) > 1):
                    timed.append((at_s, attempt))
        timed.sort(key=lambda each: each[0])
        pictures = SectionPictures([attempt for _, attempt in timed], [at_s for at_s, _ in timed], 0, self.way)
        pictures.cover_despite_clock(self.way, covered)

    def _fix(self, index: int) -> Fix:
        sample = self._samples[index]
        return Fix(self.at_s.item(index), self._clock.of(sample), self.point(index), tenths(self.height_m.item(index)))


def _spans(flags: Array) -> Array:
    """The start and stop of each unbroken series of true flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
