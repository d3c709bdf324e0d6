"""A section's pictures on the map: their trail, the missed ones, and the ground that they cover."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.records.attempts import Attempt
from uav_runtime.report.records.places import (
    SAME_PLACE_M,
    SILENCE_S,
    Array,
    Points,
    SectionPoints,
    length_m,
    rounded,
    wrapped,
)
from uav_runtime.report.records.sections import MARGIN_S, Gap, PictureTrail, Point
from uav_runtime.report.records.times import CLOCK_ERROR_S, RunClock

ROUTES = {"local": "0", "wifi": "1", "lte": "2"}
# A camera with a 53° view sees as much ground along the track as it is high. A picture's reach is its height, kept
# within these limits, and is the least if the height is unknown.
LEAST_REACH_M, MOST_REACH_M = 10.0, 100.0
# The values at which the map changes colour. The legend in paint.js repeats them.
LATENCY_STEPS_S = (0.25, 1.0, 4.0)
SIGNAL_STEPS_DBM = {"wifi": ("rssi_dbm", (-80.0, -67.0)), "lte": ("rsrp_dbm", (-110.0, -95.0))}


class SectionPictures(SectionPoints):
    def __init__(self, attempts: Sequence[Attempt], at_s: Sequence[float], number: int, way: Points) -> None:
        """`way` is where the drone flew. `at_s` are the attempts' times by its clock, in order."""
        super().__init__(at_s, [each.position for each in attempts], number)
        self._attempts = attempts
        for index in np.flatnonzero(np.isnan(self.height_m) & ~np.isnan(self.lat)).tolist():
            self.height_m[index] = self._height_m(index, way)
        self.reach_m = np.clip(np.nan_to_num(self.height_m), LEAST_REACH_M, MOST_REACH_M)
        near = self.apart_m(np.s_[1:], self, np.s_[:-1]) <= np.minimum(self.reach_m[1:], self.reach_m[:-1])
        # _joined[i] says whether pictures i - 1 and i saw all the ground between them. It has an entry past the end.
        self._joined: list[bool] = [False, *(near & (np.diff(self.at_s) < MARGIN_S)).tolist(), False]

    def _height_m(self, index: int, way: Points) -> float:
        """The drone's height when it passed the picture's place. A geotag's altitude may be from another datum."""
        apart_s = abs(way.at_s - self.at_s[index])
        then = np.flatnonzero((apart_s < CLOCK_ERROR_S) & ~np.isnan(way.height_m))
        there = then[way.apart_m(then, self, np.s_[index : index + 1]) <= SAME_PLACE_M]
        return way.height_m.item(there[apart_s[there].argmin()]) if len(there) else math.nan

    def trail(self, samples: Sequence[Sample]) -> PictureTrail:
        own = np.array(self.own, bool)
        wanted = own.copy()  # with the picture before and the one after, to which the trail is drawn half way
        wanted[1:] |= own[:-1]
        wanted[:-1] |= own[1:]
        which = np.flatnonzero(wanted & ~np.isnan(self.lat))
        indices: list[int] = which.tolist()
        attempts = [self._attempts[index] for index in indices]
        # Each picture takes the signal of the sample before it. Index 0 stands for no recent sample.
        sampled_at = np.array([-math.inf, *(each.at_s for each in samples)])
        sample = np.searchsorted(sampled_at, self.at_s[which], "right") - 1
        sample[self.at_s[which] - sampled_at[sample] > SILENCE_S] = 0
        signals = {
            link: _digits(np.array([0, *(_signal(each, link) for each in samples)])[sample])
            for link in SIGNAL_STEPS_DBM
        }
        routes = (
            ROUTES.get(attempt.route, "0") if self.own[index] and not attempt.why_missed else "-"
            for index, attempt in zip(indices, attempts, strict=True)
        )
        return PictureTrail(
            self.steps(which),
            _digits(np.array(self._joined)[which]),
            "".join(routes),
            _digits(np.searchsorted(LATENCY_STEPS_S, [each.latency_s for each in attempts])),
            **signals,
        )

    def gaps(self, clock: RunClock) -> Iterator[Gap]:
        for group in self._groups():
            attempts = [self._attempts[index] for index in group]
            line = self._line(group) if attempts[0].position else []
            yield Gap(
                "missed" if attempts[0].why_missed else "no_position",
                clock.of(attempts[0]),
                clock.of(attempts[-1]),
                line,
                length_m(line) if line else None,
                len(attempts),
                "; ".join(why for why, _ in Counter(each.why_missed for each in attempts).most_common(3) if why),
                [each.picture for each in attempts if each.picture],
            )

    def _groups(self) -> list[list[int]]:
        """The indices of each unbroken series of missed pictures, or of pictures with no position."""
        groups: list[list[int]] = []
        for index, attempt in enumerate(self._attempts):
            if (attempt.why_missed or not attempt.position) and self.own[index]:
                before = self._attempts[index - 1]
                same_result = bool(before.why_missed) == bool(attempt.why_missed)
                alike = same_result and bool(before.position) == bool(attempt.position)
                if groups and groups[-1][-1] == index - 1 and alike and (self._joined[index] or not attempt.position):
                    groups[-1].append(index)
                else:
                    groups.append([index])
        return groups

    def _line(self, group: list[int]) -> list[Point]:
        """A line through these pictures that goes on half way to their neighbours."""
        first, last = group[0], group[-1]
        return [
            *([_middle(self.point(first - 1), self.point(first))] if self._joined[first] else []),
            *map(self.point, group),
            *([_middle(self.point(last), self.point(last + 1))] if self._joined[last + 1] else []),
        ]

    def cover(self, way: Points, covered: Array) -> None:
        """Marks in `covered` the points that have a picture near them, examined or missed."""
        if not self._attempts:
            return
        after = np.searchsorted(self.at_s, way.at_s)
        for index in (np.maximum(after - 1, 0), np.minimum(after, len(self._attempts) - 1)):
            near = self.apart_m(index, way, np.s_[:]) <= self.reach_m[index] / 2
            covered |= near & (abs(self.at_s[index] - way.at_s) < MARGIN_S)

    def cover_despite_clock(self, way: Points, covered: Array) -> None:
        """Like `cover`, but tries every picture within CLOCK_ERROR_S, and not only the one before and the one after."""
        bare = np.flatnonzero(~covered)
        for index in range(len(self._attempts)):
            then = bare[abs(way.at_s[bare] - self.at_s[index]) < CLOCK_ERROR_S]
            covered[then] |= way.apart_m(then, self, np.s_[index : index + 1]) <= self.reach_m[index] / 2

    def lack_height(self, start_s: float, stop_s: float) -> bool:
        """Whether a picture with a place but no height was taken in that time, or just beside it."""
        start, stop = np.searchsorted(self.at_s, [start_s, stop_s])
        around = np.s_[max(start - 1, 0) : stop + 1]
        return bool((np.isnan(self.height_m[around]) & ~np.isnan(self.lat[around])).any())


def _signal(sample: Sample, link: str) -> int:
    """The link's colour in the legend: 0 is unknown, 1 down, 2 weak, 3 fair and 4 good."""
    state = sample.links.get(link)
    if state and not state.up:
        return 1
    sense, steps = SIGNAL_STEPS_DBM[link]
    dbm = getattr(sample.senses, sense)
    return 0 if state is None or dbm is None else 2 + bisect_right(steps, dbm)


def _digits(values: Array) -> str:
    return (values.astype(np.uint8) + ord("0")).tobytes().decode()


def _middle(a: Point, b: Point) -> Point:
    return rounded(float(wrapped(a.lon_deg + wrapped(b.lon_deg - a.lon_deg) / 2)), (a.lat_deg + b.lat_deg) / 2)
