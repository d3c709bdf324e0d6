"""Tells when the adapted weights do worse than the installed ones.

It compares only tasks on which the two disagreed, and chance picked which got its way, so a link that worsens
is not blamed on the weights.
"""

from collections import deque
from statistics import fmean

import numpy as np

from uav_runtime.learning.acting import ADAPTED, CHECK

FEWEST_CHECKS = 4
STANDARD_ERRORS = 2.0
REST_TASKS, MAX_DOUBLINGS = 200, 6  # the rest is doubled each time that the guard trips
KEPT_ADAPTED, KEPT_CHECKS = 270, 30  # one disagreement in ten is a check, so both cover about the same stretch
ROUNDING = 1e-6  # so that equal costs never trip it


class Guard:
    def __init__(self) -> None:
        self.trips = 0
        self.rest = 0  # tasks still to fly on the installed weights
        self._adapted: deque[float] = deque(maxlen=KEPT_ADAPTED)
        self._installed: deque[float] = deque(maxlen=KEPT_CHECKS)

    def flew(self, tasks: int) -> None:
        self.rest = max(self.rest - tasks, 0)

    def compare(self, reasons: list[str], advantages: list[float]) -> None:
        """`advantages` are the tasks' temporal-difference errors, which also count the queue that each left behind."""
        if self.rest:
            return
        for reason, kept in ((ADAPTED, self._adapted), (CHECK, self._installed)):
            kept += [advantage for why, advantage in zip(reasons, advantages, strict=True) if why == reason]
        counts = len(self._adapted), len(self._installed)
        if min(counts) >= FEWEST_CHECKS:
            error = np.std([*self._adapted, *self._installed]) * (1 / counts[0] + 1 / counts[1]) ** 0.5
            if fmean(self._installed) - fmean(self._adapted) > STANDARD_ERRORS * error + ROUNDING:
                self.rest = REST_TASKS << min(self.trips, MAX_DOUBLINGS)
                self.trips += 1
                self._adapted.clear()
                self._installed.clear()
