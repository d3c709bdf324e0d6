"""A link's true state as time passes. Only the simulated world reads it, never a router."""

from bisect import bisect_right
from math import inf

import numpy as np

from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.senses import MBPS
from uav_training.sim.traces import Array, Trace

DEFAULT_RTT_MS = {WIFI: 10.0, LTE: 60.0}
DEAD_MBPS = 0.01  # below this not even a handshake or a probe gets through


def round_trips_s(route: int, trace: Trace) -> Array:
    rtt_ms = trace.columns.get("rtt_ms", np.full(len(trace.ends_s), np.nan))
    return np.where(np.isnan(rtt_ms), DEFAULT_RTT_MS[route], rtt_ms) / 1e3


class TrueLink:
    def __init__(self, route: int, trace: Trace) -> None:
        self.route = route
        alive = trace.rate_mbps >= DEAD_MBPS
        alive_from = np.where(alive, np.append(0.0, trace.ends_s[:-1]), inf)
        self._ends: list[float] = [*trace.ends_s[:-1].tolist(), inf]
        self._steps: list[tuple[float, float, float, float]] = list(
            zip(
                self._ends,
                (trace.rate_mbps * alive * MBPS).tolist(),
                round_trips_s(route, trace).tolist(),
                np.minimum.accumulate(alive_from[::-1])[::-1].tolist(),
                strict=True,
            )
        )
        self.until, self.bps, self.rtt_s, self._alive_from = self._steps[0]

    def seek(self, now: float) -> None:
        """Set `bps` and `rtt_s`, which hold `until`. Time only moves forward."""
        if now >= self.until:
            self.until, self.bps, self.rtt_s, self._alive_from = self._steps[bisect_right(self._ends, now)]

    def carries_at(self, now: float) -> float:
        """When a small message sent now gets on its way."""
        self.seek(now)
        return now if self.bps else self._alive_from

    def arrives_at(self, now: float) -> float:
        """When it reaches the other end."""
        return self.carries_at(now) + self.rtt_s / 2
