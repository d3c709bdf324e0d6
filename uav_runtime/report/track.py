"""A chunk's flown track, and the stretches of it that no picture or no record vouches for."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Protocol

import numpy as np

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.chunks import MARGIN_S, Fix, Gap
from uav_runtime.report.pictures import Pictures
from uav_runtime.report.places import SILENCE_S, Array, Clock, Places, length_m, tenths
from uav_runtime.report.shots import Shot, finite, gps_s, taken_s, usable

MOVED_M = 5.0  # less may be a parked drone's GPS wandering


class Stills(Protocol):
    """All of one drone's attempts at watched files, in whatever run."""

    def named(self, picture: str) -> Iterable[Shot]: ...

    def taken(self, start_s: float, stop_s: float) -> Sequence[Shot]:
        """By `taken_s`."""


def hole(before: Fix, after: Fix, why: str = "no position was recorded") -> Gap | None:
    """The unknown way between two fixes, if the drone moved."""
    way_m = length_m([before.point, after.point])
    if way_m < MOVED_M:
        return None
    return Gap("no_record", before.when, after.when, [before.point, after.point], way_m, why=why)


class Track(Places):
    """Leg i goes from fix i - 1 to fix i, and belongs to the chunk that fix i does."""

    def __init__(self, samples: Sequence[Sample], number: int, clock: Clock) -> None:
        self._samples = [each for each in samples if usable(each.position)]
        super().__init__(
            [finite(each.at_s) for each in self._samples], [each.position for each in self._samples], number
        )
        self._clock = clock
        self._heard = np.diff(self.at_s, prepend=-math.inf) <= SILENCE_S
        self._legs = self._heard & np.array(self.own, bool)

    def lines(self) -> list[list[int]]:
        return [self.steps(np.s_[start - 1 : stop]) for start, stop in _spans(self._legs)]

    def ends(self) -> tuple[Fix | None, Fix | None]:
        own = np.flatnonzero(self.own)
        return (self._fix(own[0]), self._fix(own[-1])) if len(own) else (None, None)

    def gaps(self, pictures: Pictures, stills: Stills) -> Iterator[Gap]:
        covered = pictures.cover(self)
        self._cover_by_stills(covered, stills)
        for start, stop in _spans(self._legs & ~(covered & np.roll(covered, 1))):
            if self.apart_m(np.s_[start:stop], self, np.s_[start - 1 : start]).max() >= MOVED_M:
                line = [self.point(index) for index in range(start - 1, stop)]
                times = self._fix(start - 1).when, self._fix(stop - 1).when
                yield Gap("no_pictures", *times, line, length_m(line), why="no picture was recorded here")
        for index in np.flatnonzero(~self._heard)[1:].tolist():
            if self.own[index - 1] and self.own[index] and (gap := hole(self._fix(index - 1), self._fix(index))):
                yield gap

    def _cover_by_stills(self, covered: Array, stills: Stills) -> None:
        """A backlog of stills may be examined in a later run than the one that flew there."""
        bare = np.flatnonzero(~covered).tolist()
        times_s = {index: time_s for index in bare if (time_s := gps_s(self._samples[index].position))}
        if times_s and (shots := stills.taken(min(times_s.values()) - MARGIN_S, max(times_s.values()) + MARGIN_S)):
            pictures = Pictures(shots, 0)
            taken = np.array([taken_s(each, each.position) for each in shots])
            for index, time_s in times_s.items():
                near = pictures.apart_m(np.s_[:], self, np.s_[index : index + 1]) <= pictures.reach_m / 2
                covered[index] = (near & (abs(taken - time_s) < MARGIN_S)).any()

    def _fix(self, index: int) -> Fix:
        sample = self._samples[index]
        assert sample.position
        return Fix(self.at_s.item(index), self._clock.of(sample), self.point(index), tenths(sample.position.height_m))


def _spans(flags: Array) -> Iterator[tuple[int, int]]:
    start = 0
    for flag, same in groupby(flags.tolist()):
        stop = start + len(list(same))
        if flag:
            yield start, stop
        start = stop
