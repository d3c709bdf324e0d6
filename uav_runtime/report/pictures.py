"""A chunk's pictures on the map: their trail, the missed ones, and the ground that they vouch for."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.chunks import MARGIN_S, Gap, Point, Trail
from uav_runtime.report.places import SILENCE_S, Array, Clock, Places, length_m
from uav_runtime.report.shots import Shot

ROUTES = {"local": "0", "wifi": "1", "lte": "2"}
# A camera with a 53° view sees as much ground along the track as it is high.
REACH_M = (10.0, 100.0)
REACH_UNKNOWN_M = 30.0
# These two are repeated in the page's legend.
LATENCY_STEPS_S = (0.25, 1.0, 4.0)
SIGNAL_STEPS_DBM = {"wifi": ("rssi_dbm", (-80.0, -67.0)), "lte": ("rsrp_dbm", (-110.0, -95.0))}


class Pictures(Places):
    def __init__(self, shots: Sequence[Shot], number: int) -> None:
        positions = [each.position for each in shots]
        super().__init__([each.at_s for each in shots], positions, number)
        self._shots = shots
        heights = np.array([(each and each.height_m) or math.nan for each in positions], float)
        self.reach_m = np.where(np.isnan(heights), REACH_UNKNOWN_M, np.clip(heights, *REACH_M))
        near = self.apart_m(np.s_[1:], self, np.s_[:-1]) <= np.minimum(self.reach_m[1:], self.reach_m[:-1])
        # _joined[i] is about the way from i - 1 to i, and has an entry past the end.
        self._joined: list[bool] = [False, *(near & (np.diff(self.at_s) < MARGIN_S)).tolist(), False]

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

    def cover(self, track: Places) -> Array:
        """Which of the track's fixes have a picture near them, examined or missed."""
        covered = np.zeros(len(track.at_s), bool)
        if self._shots:
            after = np.searchsorted(self.at_s, track.at_s)
            for index in (np.maximum(after - 1, 0), np.minimum(after, len(self._shots) - 1)):
                near = self.apart_m(index, track, np.s_[:]) <= self.reach_m[index] / 2
                covered |= near & (abs(self.at_s[index] - track.at_s) < MARGIN_S)
        return covered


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
    if abs(a[0] - b[0]) > 180:  # either side of the date line
        return a
    return round((a[0] + b[0]) / 2, 6), round((a[1] + b[1]) / 2, 6)
