"""Watches one link, and makes a reading of each cell that the drone passes through.

Only what the place is to blame for goes into a reading.
"""

from collections import deque
from math import inf, log

from uav_runtime.routing.link import Link
from uav_runtime.routing.link_map.readings import GUESS_WEIGHT, Reading

LONGEST_READING_S = 10.0  # so that a hover is read too
HEARD_S = 3.0  # an idle link that has not been heard for longer may be dead without our knowing
LEAST_AIRTIME_S = 0.003  # a padded probe is enough to time
MAX_DOUBTFUL = 100  # readings of an outage that wait to be confirmed: five minutes of flight
GUESS_GAIN = 0.1  # so that about the last ten measured cells set the level of such guesses


class Gauge:
    def __init__(self) -> None:
        self.log_bps: float | None = None  # as measured since the last look
        self._reading_began_at, self._cell = -inf, -1
        self._looks = self._looks_up = self._looks_signal = 0
        self._bytes = self._airtime_s = self._log_promise = 0.0
        self._total_bytes = self._total_s = 0.0
        self._shared = False
        self._promise_error: float | None = None  # measured log rates, less those that the signal promised
        self._edge: object = None  # the run of the edge that the link last reached
        self._doubtful: deque[Reading] = deque(maxlen=MAX_DOUBTFUL)

    def look(
        self, link: Link, cell: int | None, has_signal: bool, edge_answers: bool, excused: bool, now: float
    ) -> list[Reading]:
        """Call about once a second. `edge_answers` says that the other radio hears this link's edge.

        An outage is held in doubt until that is so, or until the link finds the same run of the edge again.
        """
        if cell != self._cell or now > self._reading_began_at + LONGEST_READING_S:
            if self._looks:
                self._doubtful.append(self._reading(now))
            self._reading_began_at, self._cell = now, -1 if cell is None else cell
            self._forget_looks()
        self._time(link, now)
        if excused or link.unfit or link.allowance <= 0 or link.edge.id != self._edge:
            # The radio was unplugged or barred, or the edge stopped: the outage was not the place's doing.
            self._edge = link.edge.id
            self._doubtful.clear()
            self._forget_looks()
        elif cell is None or self._edge is None:
            self._forget_looks()
        elif not link.up:
            self._looks += 1
        elif now - link.heard_at < HEARD_S:
            self._looks += 1
            self._looks_up += 1
            self._looks_signal += has_signal
            self._log_promise += has_signal * log(link.rate.prior_bps)
        if not (self._doubtful and (link.up or edge_answers)):
            return []
        sure = list(self._doubtful)
        self._doubtful.clear()
        return sure

    def _time(self, link: Link, now: float) -> None:
        """Count the bytes since the last look, unless other drones had some of the air."""
        rate, shared = link.rate, link.held or link.others_until > now
        size, took_s = rate.total_bytes - self._total_bytes, rate.total_s - self._total_s
        self.log_bps = None
        if link.up and size and took_s > LEAST_AIRTIME_S and not (shared or self._shared):
            self._bytes, self._airtime_s = self._bytes + size, self._airtime_s + took_s
            self.log_bps = log(size / took_s)
        self._total_bytes, self._total_s, self._shared = rate.total_bytes, rate.total_s, shared

    def _forget_looks(self) -> None:
        self._looks = self._looks_up = self._looks_signal = 0
        self._bytes = self._airtime_s = self._log_promise = 0.0

    def _reading(self, now: float) -> Reading:
        reading = Reading(self._cell, now, self._looks_up / self._looks, 0.0, 0.0)
        promise = self._log_promise / self._looks_signal if self._looks_signal else None
        if self._airtime_s:
            reading.log_bps, reading.rate_weight = log(self._bytes / self._airtime_s), 1.0
            if promise is not None:
                error, before = reading.log_bps - promise, self._promise_error
                self._promise_error = error if before is None else before + GUESS_GAIN * (error - before)
        elif promise is not None:
            reading.log_bps, reading.rate_weight = promise + (self._promise_error or 0.0), GUESS_WEIGHT
        return reading
