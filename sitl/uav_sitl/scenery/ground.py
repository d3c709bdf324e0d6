"""The ground that a camera flies over: its terrain's seed, its chart and its targets."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from uav_sitl.scenery.chart import Chart, Place
from uav_sitl.scenery.terrain import Array, Colour, random_at

PERSON_M = 1.8
JACKETS = [(205, 40, 40), (245, 120, 25), (35, 85, 200), (215, 55, 150), (20, 165, 200)]
_TROUSERS, _SKIN = (45, 50, 70), (190, 145, 115)
_PLOT_M = 100.0  # Scattered targets lie one to a square of this side,
_VERGE = 0.1  # and keep this share of it from its edges.


class Target(NamedTuple):
    """A person in a bright jacket, lying down."""

    place: Place  # of the waist
    jacket: Colour = JACKETS[0]
    head_deg: float = 0.0  # clockwise from north

    def parts(self) -> Iterator[tuple[Array, Colour]]:
        """The corners of the legs, the jacket and the head, in metres east and north of the waist."""
        sin, cos = math.sin(math.radians(self.head_deg)), math.cos(math.radians(self.head_deg))
        for start, end, width, colour in body(self.jacket):
            corners = np.array([(start, -width / 2), (start, width / 2), (end, width / 2), (end, -width / 2)])
            yield PERSON_M * corners @ [(sin, cos), (cos, -sin)], colour


def body(jacket: Colour) -> list[tuple[float, float, float, Colour]]:
    """Where each part starts and ends, and its width, as shares of the person's length; then its colour."""
    return [(-0.5, 0, 7 / 30, _TROUSERS), (0, 0.36, 10 / 30, jacket), (0.36, 0.5, 5 / 30, _SKIN)]


class Ground:
    """Without `targets`, there is one somewhere in every hectare."""

    def __init__(self, seed: int, origin: Place, targets: Sequence[Target] | None = None) -> None:
        self.seed, self.chart = seed, Chart(origin)
        self._given = targets
        self._points = np.array([self.chart.point(each.place) for each in targets or ()]).reshape(-1, 2)
        self._scattered = functools.lru_cache(4096)(self._in_plot)

    def targets_between(self, low_m: Array, high_m: Array) -> list[Target]:
        """Those between two corners on the chart, and perhaps some near them."""
        if self._given is not None:
            inside = ((self._points >= low_m) & (self._points <= high_m)).all(axis=1)
            return [self._given[index] for index in np.flatnonzero(inside).tolist()]
        plots = (range(int(low // _PLOT_M), int(high // _PLOT_M) + 1) for low, high in zip(low_m, high_m, strict=True))
        return list(itertools.starmap(self._scattered, itertools.product(*plots)))

    def _in_plot(self, column: int, row: int) -> Target:
        rng = random_at(self.seed, column, row, 3)
        place = self.chart.place(*(rng.uniform(_VERGE, 1 - _VERGE, 2) + np.array([column, row])) * _PLOT_M)
        return Target(place, JACKETS[rng.integers(len(JACKETS))], rng.uniform(0, 360))
