"""How far each source of readings has proved right, by what the drone then measured for itself."""

import numpy as np

from uav_runtime.routing.link_map.course import Array

MAX_SOURCES = 130  # the drone today and earlier, and two for each of 64 neighbours
FIRST_TRUST = 0.75
# Evidence is the square of how far a forecast departs from the usual. A dead cell foretold on a good link is 1.
FIRST_EVIDENCE = 1.0  # what the first trust counts as, so a few wrong cells end it
MAX_EVIDENCE = 12.0  # a good record outweighs no more than a few patches that prove wrong


class Trust:
    """For each source, the share of its departures from the usual that have come true: a regression's slope."""

    def __init__(self) -> None:
        self.of = np.full(MAX_SOURCES, FIRST_TRUST)
        self._evidence = np.full(MAX_SOURCES, FIRST_EVIDENCE)
        self._borne_out = self.of * self._evidence

    def judge(self, foretold: Array, found: float) -> None:
        """Both are departures from the usual. A source that foretold none is left as it was."""
        self._evidence += foretold * foretold
        self._borne_out += foretold * found
        kept = MAX_EVIDENCE / np.maximum(self._evidence, MAX_EVIDENCE)
        self._evidence *= kept
        self._borne_out *= kept
        self.of = np.minimum(np.maximum(self._borne_out / self._evidence, 0.0), 1.0)
