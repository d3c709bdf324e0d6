"""Joins what the map says of the path ahead with what the link is doing now."""

from math import exp, expm1, inf

import numpy as np

from uav_runtime.routing.ahead import STEP_S, STEPS, Ahead
from uav_runtime.routing.link_map.course import Array
from uav_runtime.routing.link_map.radio_map import RadioMap

AFTER_S = STEP_S * (np.arange(STEPS) + 0.5)  # the middle of each step
LEAST_SURE = 0.1  # a map that is less sure than this all along the path has nothing to say
# Where the link differs from the map, that is expected to fade over these times. Long outages tend to go on.
UP_FADE_S, OUTAGE_FADE_S, LONGEST_FADE_S = 8.0, 4.0, 30.0
# A rate has a quick swing and a slow one. Each is a mean over the first time, and fades over the second.
QUICK_S, QUICK_FADE_S, SLOW_S, SLOW_FADE_S = 3.0, 10.0, 150.0, 180.0


class Foresight:
    def __init__(self) -> None:
        self._up_at = 0.0  # when the link last worked
        self._rate_at = -inf
        self._mapped_log_bps: float | None = None  # here, as of the last forecast
        self._quick = self._slow = 0.0  # the log rate lately measured, less the map's

    def follow(self, up: bool, log_bps: float | None, now: float) -> None:
        if up:
            self._up_at = now
        if log_bps is not None and self._mapped_log_bps is not None:
            surprise, gap_s = log_bps - self._mapped_log_bps, min(now - self._rate_at, QUICK_FADE_S)
            self._quick += (surprise - self._quick) * -expm1(-gap_s / QUICK_S)
            self._slow += (surprise - self._slow) * -expm1(-gap_s / SLOW_S)
            self._rate_at = now

    def ahead(self, radio: RadioMap, points: Array, path_sure: Array, now: float) -> Ahead | None:
        self._mapped_log_bps = radio.usual_log_bps
        if (estimate := radio.estimate(points, now)) is None:
            return None
        up, log_bps, sure = (each * path_sure for each in estimate)
        up += radio.usual_up
        log_bps += radio.usual_log_bps
        self._mapped_log_bps = float(log_bps[0])
        if sure.max() < LEAST_SURE:
            return None
        if outage_s := now - self._up_at:
            up -= up[0] * np.exp(AFTER_S / -min(OUTAGE_FADE_S + outage_s, LONGEST_FADE_S))
        else:
            up += (1 - up[0]) * _UP_FADE
        age_s = now - self._rate_at
        log_bps += self._slow * exp(-age_s / SLOW_FADE_S) * _SLOW_FADE
        log_bps += (self._quick - self._slow) * exp(-age_s / QUICK_FADE_S) * _QUICK_FADE
        return Ahead(now, np.minimum(np.maximum(up, 0.0), 1.0).tolist(), np.exp(log_bps).tolist(), sure.tolist())


_UP_FADE, _QUICK_FADE, _SLOW_FADE = (np.exp(AFTER_S / -fade_s) for fade_s in (UP_FADE_S, QUICK_FADE_S, SLOW_FADE_S))
