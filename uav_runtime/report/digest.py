"""Works out from a chunk's records what was examined and what was not.

A picture vouches only for the ground near it. Whatever no picture vouches for is a gap, so a record that is late or
lost can make searched ground look unsearched, but never the reverse.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.chunks import CHUNK_S, MARGIN_S, Chunk, Ends, Find, Fix, Gap, Moment, Point, Run, Totals, Trail
from uav_runtime.report.shots import METRES_PER_DEG, Shot, apart_m, finite, gps_s, repeated, superseded, taken_s, usable
from uav_runtime.result import Position

Array = NDArray[Any]

ROUTES = {"local": "0", "wifi": "1", "lte": "2"}
# A camera with a 53° view sees as much ground along the track as it is high.
REACH_M = (10.0, 100.0)
REACH_UNKNOWN_M = 30.0
SILENCE_S = 10.0  # a moving drone records its position every second
MOVED_M = 5.0  # less may be a parked drone's GPS wandering
BINS_PER_DECADE = 24  # of latency in ms; these three are repeated in the page's legend and tables
LATENCY_STEPS_S = (0.25, 1.0, 4.0)
SIGNAL_STEPS_DBM = {"wifi": ("rssi_dbm", (-80.0, -67.0)), "lte": ("rsrp_dbm", (-110.0, -95.0))}


class Stills(Protocol):
    """All of one drone's attempts at watched files, in whatever run."""

    def named(self, picture: str) -> Iterable[Shot]: ...

    def taken(self, start_s: float, stop_s: float) -> Sequence[Shot]:
        """By `taken_s`."""


def digest(run: Run, number: int, shots: Sequence[Shot], samples: Sequence[Sample], stills: Stills) -> Chunk | None:
    """`shots` and `samples` are those in the chunk's window, in any order."""
    samples = sorted(samples, key=attrgetter("at_s"))
    own_samples = [each for each in samples if finite(each.at_s) // CHUNK_S == number]
    shots = sorted(shots, key=attrgetter("at_s", "id"))
    own = [each for each in shots if each.at_s // CHUNK_S == number]
    if not own and not own_samples:
        return None
    standing = [
        each for each in shots if not (each.why and each.picture and superseded(each, stills.named(each.picture)))
    ]
    clock = _Clock(samples)
    pictures = _Pictures(standing, number)
    track = _Track(samples, number, clock)
    retried = len(own) - sum(pictures.own)
    finds = [
        each for each in own if each.detections and not (each.picture and repeated(each, stills.named(each.picture)))
    ]
    latest: Shot | Sample = own_samples[-1] if own_samples else own[-1]
    return Chunk(
        run.drone,
        run.name,
        number,
        track.lines(),
        pictures.trail(samples),
        [*pictures.gaps(clock), *track.gaps(pictures, stills)],
        [_find(each, clock) for each in finds],
        _totals(own, own_samples, retried),
        Ends(*track.ends(), own_samples[-1] if own_samples else None, clock.of(latest), finite(latest.at_s)),
    )


def hole(before: Fix, after: Fix, why: str = "no position was recorded") -> Gap | None:
    """The unknown way between two fixes, if the drone moved."""
    length_m = _length_m([before.point, after.point])
    if length_m < MOVED_M:
        return None
    return Gap("no_record", before.when, after.when, [before.point, after.point], length_m, why=why)


class _Clock:
    """GPS time where the record has it or a sample near it does, and otherwise the drone's."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        offsets = (time_s - each.at_s for each in samples if (time_s := gps_s(each.position)))
        self._offset_s = next(offsets, None)

    def of(self, record: Shot | Sample) -> Moment:
        time_s = gps_s(record.position) or (self._offset_s and self._offset_s + record.at_s)
        return Moment(round(finite(time_s or record.time_s), 2), bool(time_s))


class _Places:
    """Records as columns. One with no position is NaN, and so is near nothing."""

    def __init__(self, at_s: list[float], positions: Sequence[Position | None], number: int) -> None:
        self.at_s = np.array(at_s, float)
        self.lon = np.array([each.lon_deg if each else math.nan for each in positions], float)
        self.lat = np.array([each.lat_deg if each else math.nan for each in positions], float)
        self.own: list[bool] = (self.at_s // CHUNK_S == number).tolist()

    def apart_m(self, mine: Array | slice, other: "_Places", theirs: Array | slice) -> Array:
        east = ((self.lon[mine] - other.lon[theirs] + 180) % 360 - 180) * np.cos(np.radians(self.lat[mine]))
        return np.asarray(np.hypot(east, self.lat[mine] - other.lat[theirs]) * METRES_PER_DEG)

    def point(self, index: int) -> Point:
        return round(self.lon.item(index), 6), round(self.lat.item(index), 6)

    def steps(self, which: Array | slice) -> list[int]:
        micro = np.rint(np.column_stack([self.lon[which], self.lat[which]]) * 1e6).astype(np.int64)
        micro[1:] -= micro[:-1].copy()
        return list(micro.ravel().tolist())


class _Pictures(_Places):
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

    def gaps(self, clock: _Clock) -> Iterator[Gap]:
        for group in self._groups():
            shots = [self._shots[index] for index in group]
            line = self._line(group) if shots[0].position else []
            yield Gap(
                "missed" if shots[0].why else "no_position",
                clock.of(shots[0]),
                clock.of(shots[-1]),
                line,
                _length_m(line) if line else None,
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

    def cover(self, track: _Places) -> Array:
        """Which of the track's fixes have a picture near them, examined or missed."""
        covered = np.zeros(len(track.at_s), bool)
        if self._shots:
            after = np.searchsorted(self.at_s, track.at_s)
            for index in (np.maximum(after - 1, 0), np.minimum(after, len(self._shots) - 1)):
                near = self.apart_m(index, track, np.s_[:]) <= self.reach_m[index] / 2
                covered |= near & (abs(self.at_s[index] - track.at_s) < MARGIN_S)
        return covered


class _Track(_Places):
    """Leg i goes from fix i - 1 to fix i, and belongs to the chunk that fix i does."""

    def __init__(self, samples: Sequence[Sample], number: int, clock: _Clock) -> None:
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

    def gaps(self, pictures: _Pictures, stills: Stills) -> Iterator[Gap]:
        covered = pictures.cover(self)
        self._cover_by_stills(covered, stills)
        for start, stop in _spans(self._legs & ~(covered & np.roll(covered, 1))):
            if self.apart_m(np.s_[start:stop], self, np.s_[start - 1 : start]).max() >= MOVED_M:
                line = [self.point(index) for index in range(start - 1, stop)]
                times = self._fix(start - 1).when, self._fix(stop - 1).when
                yield Gap("no_pictures", *times, line, _length_m(line), why="no picture was recorded here")
        for index in np.flatnonzero(~self._heard)[1:].tolist():
            if self.own[index - 1] and self.own[index] and (gap := hole(self._fix(index - 1), self._fix(index))):
                yield gap

    def _cover_by_stills(self, covered: Array, stills: Stills) -> None:
        """A backlog of stills may be examined in a later run than the one that flew there."""
        bare = np.flatnonzero(~covered).tolist()
        times_s = {index: time_s for index in bare if (time_s := gps_s(self._samples[index].position))}
        if times_s and (shots := stills.taken(min(times_s.values()) - MARGIN_S, max(times_s.values()) + MARGIN_S)):
            pictures = _Pictures(shots, 0)
            taken = np.array([taken_s(each, each.position) for each in shots])
            for index, time_s in times_s.items():
                near = pictures.apart_m(np.s_[:], self, np.s_[index : index + 1]) <= pictures.reach_m / 2
                covered[index] = (near & (abs(taken - time_s) < MARGIN_S)).any()

    def _fix(self, index: int) -> Fix:
        sample = self._samples[index]
        assert sample.position
        return Fix(self.at_s.item(index), self._clock.of(sample), self.point(index), _tenths(sample.position.height_m))


def _spans(flags: Array) -> Iterator[tuple[int, int]]:
    start = 0
    for flag, same in groupby(flags.tolist()):
        stop = start + len(list(same))
        if flag:
            yield start, stop
        start = stop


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


def _tenths(value: float | None) -> float | None:
    return round(value, 1) if value is not None and math.isfinite(value) else None


def _middle(a: Point, b: Point) -> Point:
    if abs(a[0] - b[0]) > 180:  # either side of the date line
        return a
    return round((a[0] + b[0]) / 2, 6), round((a[1] + b[1]) / 2, 6)


def _length_m(line: list[Point]) -> float:
    return round(sum(apart_m(a[1], a[0], b[1], b[0]) for a, b in pairwise(line)), 1)


def _find(shot: Shot, clock: _Clock) -> Find:
    at = shot.position
    return Find(
        shot.id,
        clock.of(shot),
        (round(at.lon_deg, 7), round(at.lat_deg, 7)) if at else None,
        _tenths(at.height_m) if at else None,
        _tenths(at.heading_deg) if at else None,
        shot.workload,
        shot.route,
        shot.picture,
        shot.detections,
    )


def _totals(shots: Sequence[Shot], samples: Sequence[Sample], retried: int) -> Totals:
    latencies: dict[str, list[float]] = defaultdict(list)
    energy_j: dict[str, float] = defaultdict(float)
    for shot in shots:
        energy_j[shot.energy_source] += shot.energy_j
        if not shot.why:
            latencies[shot.route].append(shot.latency_s)
    bins = {
        route: dict(Counter((np.log10(np.maximum(each, 1e-3) * 1e3) * BINS_PER_DECADE).astype(int).tolist()))
        for route, each in latencies.items()
    }
    sent = {name: link.bytes_sent for name, link in samples[-1].links.items()} if samples else {}
    return Totals(bins, dict(energy_j), dict(Counter(each.why for each in shots if each.why)), retried, sent)
