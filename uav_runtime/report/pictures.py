"""A chunk's pictures on the map: their trail, the missed ones, and the ground that they vouch for."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.chunks import MARGIN_S, Gap, Point, Trail
from uav_runtime.report.places import SILENCE_S, Array, Clock, Places, Points, length_m, wrapped
from uav_runtime.report.shots import SAME_PLACE_M, Shot

ROUTES = {"local": "0", "wifi": "1", "lte": "2"}
# A camera with a 53° view sees as much ground along the track as it is high. An unknown height earns only the least.
REACH_M = (10.0, 100.0)
CLOCK_ERROR_S = 60.0  # A geotagged still's place is right, but its time may be as far out as its camera's clock.
# These two are repeated in the page's legend.
LATENCY_STEPS_S = (0.25, 1.0, 4.0)
SIGNAL_STEPS_DBM = {"wifi": ("rssi_dbm", (-80.0, -67.0)), "lte": ("rsrp_dbm", (-110.0, -95.0))}


class Pictures(Places):
    def __init__(self, shots: Sequence[Shot], at_s: Sequence[float], number: int, way: Points) -> None:
        """`at_s` are the shots' times, in order and on the clock of `way`, which is where the drone flew."""
        super().__init__(at_s, [each.position for each in shots], number)
        self._shots = shots
        for index in np.flatnonzero(np.isnan(self.height_m) & ~np.isnan(self.lat)).tolist():
            self.height_m[index] = self._height_m(index, way)
        self.reach_m = np.clip(np.nan_to_num(self.height_m), *REACH_M)
        near = self.apart_m(np.s_[1:], self, np.s_[:-1]) <= np.minimum(self.reach_m[1:], self.reach_m[:-1])
        # _joined[i] is about the way from i - 1 to i, and has an entry past the end.
        self._joined: list[bool] = [False, *(near & (np.diff(self.at_s) < MARGIN_S)).tolist(), False]

    def _height_m(self, index: int, way: Points) -> float:
        """The drone's height when it passed the picture's place. A geotag's altitude may be from another datum."""
        apart_s = abs(way.at_s - self.at_s[index])
        then = np.flatnonzero((apart_s < CLOCK_ERROR_S) & ~np.isnan(way.height_m))
        there = then[way.apart_m(then, self, np.s_[index : index + 1]) <= SAME_PLACE_M]
        return way.height_m.item(there[apart_s[there].argmin()]) if len(there) else math.nan

    def trail(self, samples: Sequence[Sample]) -> Trail:
        own = np.array(self.own, bool)
        wanted = own.copy()
        wanted[1:] |= own[:-1]
        wanted[:-1] |= own[1:]
        which = np.flatnonzero(wanted & ~np.isnan(self.lat))
        indices: list[int] = which.tolist()
        shots = [self._shots[index] for index in indices]
        sampled_at = np.array([-math.inf, *(each.at_s for each in samples)])
        sample = np.searchsorted(sampled_at, self.at_s[which], "right") - 1
        sample[self.at_s[which] - sampled_at[sample] > SILENCE_S] = 0
        signals = {
            link: _digits(np.array([0, *(_signal(each, link) for each in samples)])[sample])
            for link in SIGNAL_STEPS_DBM
        }
        routes = (
            ROUTES.get(shot.route, "0") if self.own[index] and not shot.why else "-"
            for index, shot in zip(indices, shots, strict=True)
        )
        return Trail(
            self.steps(which),
            _digits(np.array(self._joined)[which]),
            "".join(routes),
            _digits(np.searchsorted(LATENCY_STEPS_S, [each.latency_s for each in shots])),
            **signals,
        )

    def gaps(self, clock: Clock) -> Iterator[Gap]:
        for group in self._groups():
            shots = [self._shots[index] for index in group]
            line = self._line(group) if shots[0].position else []
            yield Gap(
                "missed" if shots[0].why else "no_position",
                clock.of(shots[0]),
                clock.of(shots[-1]),
                line,
                length_m(line) if line else None,
                len(shots),
                "; ".join(why for why, _ in Counter(each.why for each in shots).most_common(3) if why),
                [each.picture for each in shots if each.picture],
            )

    def _groups(self) -> list[list[int]]:
        """Unbroken series of missed pictures, and of pictures with no position."""
        groups: list[list[int]] = []
        for index, shot in enumerate(self._shots):
            if (shot.why or not shot.position) and self.own[index]:
                before = self._shots[index - 1]
                alike = bool(before.why) == bool(shot.why) and bool(before.position) == bool(shot.position)
                if groups and groups[-1][-1] == index - 1 and alike and (self._joined[index] or not shot.position):
                    groups[-1].append(index)
                else:
                    groups.append([index])
        return groups

    def _line(self, group: list[int]) -> list[Point]:
        """Through the pictures, and half way to their neighbours."""
        first, last = group[0], group[-1]
        return [
            *([_middle(self.point(first - 1), self.point(first))] if self._joined[first] else []),
            *map(self.point, group),
            *([_middle(self.point(last), self.point(last + 1))] if self._joined[last + 1] else []),
        ]

    def cover(self, way: Points, covered: Array) -> None:
        """Marks in `covered` the points that have a picture near them, examined or missed."""
        if not self._shots:
            return
        after = np.searchsorted(self.at_s, way.at_s)
        for index in (np.maximum(after - 1, 0), np.minimum(after, len(self._shots) - 1)):
            near = self.apart_m(index, way, np.s_[:]) <= self.reach_m[index] / 2
            covered |= near & (abs(self.at_s[index] - way.at_s) < MARGIN_S)

    def cover_despite_clock(self, way: Points, covered: Array) -> None:
        """As `cover`, but by any picture of about that time, and not only the one before and the one after."""
        bare = np.flatnonzero(~covered)
        for index in range(len(self._shots)):
            then = bare[abs(way.at_s[bare] - self.at_s[index]) < CLOCK_ERROR_S]
            covered[then] |= way.apart_m(then, self, np.s_[index : index + 1]) <= self.reach_m[index] / 2

    def lack_height(self, start_s: float, stop_s: float) -> bool:
        """Whether a picture with a place but no height was taken in that time, or just beside it."""
        start, stop = np.searchsorted(self.at_s, [start_s, stop_s])
        around = np.s_[max(start - 1, 0) : stop + 1]
        return bool((np.isnan(self.height_m[around]) & ~np.isnan(self.lat[around])).any())


def _signal(sample: Sample, link: str) -> int:
    """0 unknown, 1 down, 2 weak, 3 fair, 4 good."""
    state = sample.links.get(link)
    if state and not state.up:
        return 1
    sense, steps = SIGNAL_STEPS_DBM[link]
    dbm = getattr(sample.senses, sense)
    return 0 if state is None or dbm is None else 2 + bisect_right(steps, dbm)


def _digits(values: Array) -> str:
    return (values.astype(np.uint8) + ord("0")).tobytes().decode()


def _middle(a: Point, b: Point) -> Point:
    return round(float(wrapped(a[0] + wrapped(np.array(b[0] - a[0])) / 2)), 6), round((a[1] + b[1]) / 2, 6)
