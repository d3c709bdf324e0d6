"""One radio's capacity and signals over time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from uav_runtime.routing.senses import MBPS

Array = NDArray[np.float64]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Trace:
    """Steps from time 0. Each holds its values until its end."""

    ends_s: Array
    rate_mbps: Array
    columns: dict[str, Array] = field(default_factory=dict)  # `rtt_ms`, `loss_pct` and the sensors; NaN is unknown

    @property
    def duration_s(self) -> float:
        return float(self.ends_s[-1])

    def steps_at(self, times_s: Array) -> Indices:
        return np.minimum(np.searchsorted(self.ends_s, times_s, side="right"), len(self.ends_s) - 1)

    def carried(self) -> tuple[Array, Array]:
        """The steps' edges in seconds, from 0, and the bytes that the link has carried by each."""
        edges_s = np.append(0.0, self.ends_s)
        return edges_s, np.append(0.0, np.cumsum(self.rate_mbps * np.diff(edges_s))) * MBPS

    def resampled(self, ends_s: Array, steps: Indices) -> "Trace":
        return Trace(ends_s, self.rate_mbps[steps], {name: column[steps] for name, column in self.columns.items()})

    def stretch(self, start_s: float, duration_s: float) -> "Trace":
        """At least `duration_s` from `start_s` on, looping at the end."""
        laps, rest_s = divmod(start_s + duration_s, self.duration_s)
        first, last = self.steps_at(np.array([start_s, rest_s]))
        lap, steps = np.divmod(np.arange(first, int(laps) * len(self.ends_s) + last + 1), len(self.ends_s))
        return self.resampled(self.ends_s[steps] + lap * self.duration_s - start_s, steps)


def holding_rates(rate_mbps: Array) -> Array:
    """An unknown rate holds the one before, or at the start, the first known."""
    known = np.flatnonzero(~np.isnan(rate_mbps))
    return rate_mbps[known[np.maximum(np.searchsorted(known, np.arange(len(rate_mbps)), side="right") - 1, 0)]]


def draw_stretch(traces: Sequence[Trace], duration_s: float, rng: np.random.Generator, whole_s: bool = False) -> Trace:
    """Every recorded second is equally likely to be the first."""
    lengths_s = np.array([trace.duration_s for trace in traces])
    trace = traces[rng.choice(len(traces), p=lengths_s / lengths_s.sum())]
    start_s = rng.uniform(0, trace.duration_s)
    return trace.stretch(start_s // 1 if whole_s else start_s, duration_s)


def joined(traces: Sequence[Trace], each_s: float) -> Trace:
    """The first `each_s` of each, one after another. A column that one lacks is unknown there."""
    kept = [int(np.searchsorted(trace.ends_s, each_s - 1e-6)) + 1 for trace in traces]
    pieces = list(zip(traces, kept, strict=True))
    ends_s = [np.minimum(trace.ends_s[:steps], each_s) + place * each_s for place, (trace, steps) in enumerate(pieces)]
    columns = {
        name: np.concatenate([trace.columns.get(name, np.full(steps, np.nan))[:steps] for trace, steps in pieces])
        for name in sorted({name for trace in traces for name in trace.columns})
    }
    return Trace(np.concatenate(ends_s), np.concatenate([trace.rate_mbps[:steps] for trace, steps in pieces]), columns)
