"""What a place does to each radio, on top of a recording or the channel model. It is the same for every drone."""

from collections.abc import Sequence
from math import ceil, sqrt
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from uav_training.sim import channel
from uav_training.sim.scenario import Sweep
from uav_training.sim.sweep.lanes import Lanes
from uav_training.sim.traces import Array, Indices, Trace, draw_stretch, joined

WAVES = 128  # enough for their sum to be Gaussian
WIFI_STRETCH_S = 60  # Some Wi-Fi recordings are very short, so a drone gets a new stretch this often.
TYPICAL_WIFI_MBPS = 20.0  # about the median of the tuning half
RSSI_NOISE_DB = 3.0
RANGE_SPREAD, RANGE_REACH_M = 0.08, 300.0  # Assumed: how much the land changes Wi-Fi's range, and over what distance.
PATH_COLUMNS, LTE_SIGNALS = ["rtt_ms", "loss_pct"], ["rsrp_dbm", "rsrq_db", "sinr_db"]


class Terrain:
    """A unit Gaussian over the ground, whose correlation at a distance d is exp(-(d / `reach_m`)²)."""

    def __init__(self, reach_m: float, rng: Generator) -> None:
        self._waves = rng.normal(0, sqrt(2) / reach_m, (2, WAVES))
        self._phases = rng.uniform(0, 2 * np.pi, WAVES)

    def at(self, places_m: Array) -> Array:
        return np.asarray(np.cos(places_m @ self._waves + self._phases).sum(axis=-1) * sqrt(2 / WAVES))


class Site:
    def __init__(self, sweep: Sweep, rng: Generator) -> None:
        self._sweep = sweep
        self._range, self._patches = Terrain(RANGE_REACH_M, rng), Terrain(sweep.patch_reach_m, rng)

    def wifi_share(self, places_m: Array) -> Array:
        """Of the rate beside the van. It falls evenly with distance."""
        range_m = self._sweep.wifi_range_m * np.exp(RANGE_SPREAD * self._range.at(places_m))
        return np.asarray(np.maximum(1 - np.hypot(*places_m.T) / range_m, 0.0))

    def lte_share(self, places_m: Array) -> Array:
        dead_share = self._sweep.dead_share
        dead_below = NormalDist().inv_cdf(dead_share) if dead_share else -np.inf
        return np.asarray(self._sweep.lte_factor * (self._patches.at(places_m) > dead_below))

    def wifi(self, base: Trace, lanes: Lanes, rng: Generator) -> Trace:
        """A recording's signal and distance are those of another place, so they are replaced."""
        trace, places_m, steps = _by_second(base, lanes)
        share = self.wifi_share(places_m)[steps]
        rssi_dbm = np.interp(TYPICAL_WIFI_MBPS * share, *channel.WIFI_MBPS_BY_RSSI[::-1])
        rssi_dbm = np.round(rssi_dbm + rng.normal(0, RSSI_NOISE_DB, len(share)))
        rate_mbps = trace.rate_mbps * share
        columns = {name: trace.columns[name] for name in PATH_COLUMNS if name in trace.columns}
        return Trace(trace.ends_s, rate_mbps, columns | {"rssi_dbm": np.where(rate_mbps > 0, rssi_dbm, np.nan)})

    def lte(self, base: Trace, lanes: Lanes) -> Trace:
        trace, places_m, steps = _by_second(base, lanes)
        share = self.lte_share(places_m)[steps]
        columns = {name: trace.columns[name] for name in PATH_COLUMNS if name in trace.columns}
        columns |= {name: np.where(share, trace.columns[name], np.nan) for name in LTE_SIGNALS if name in trace.columns}
        return Trace(trace.ends_s, trace.rate_mbps * share, columns)


def _by_second(trace: Trace, lanes: Lanes) -> tuple[Trace, Array, Indices]:
    """The trace cut at each second of the flight, the drone's places, and which of them each step has."""
    seconds = np.arange(1.0, ceil(lanes.lands_at) + 2)
    ends_s = np.union1d(trace.ends_s.round(6), seconds)
    steps = np.minimum(np.searchsorted(seconds, ends_s), len(seconds) - 1)
    return trace.resampled(ends_s, trace.steps_at(ends_s - 1e-5)), lanes.places_m(seconds - 0.5), steps


def modelled(height_m: float, span_s: int, rng: Generator) -> tuple[list[Trace], list[Trace]]:
    """The channel model's stand-ins for recordings: Wi-Fi on laps like those recorded, and one LTE cell."""
    laps = [channel.wifi(5 + far_m * np.abs(np.linspace(-1, 1, 120)), rng) for far_m in rng.uniform(35, 130, 16)]
    return laps, [channel.lte(np.full(span_s, 0.5), np.full(span_s, height_m), rng)]


def without_fade(trace: Trace, range_m: float) -> Trace:
    """A recording that flew past half of the range would fade twice, so its nearer part is scaled up to the van's."""
    distance_m = trace.columns.get("distance_m", np.zeros(1))
    near = np.flatnonzero(distance_m <= range_m / 2)
    if not (len(near) and (distance_m > range_m / 2).any()):
        return trace
    kept = trace.resampled(np.cumsum(np.diff(trace.ends_s, prepend=0.0)[near]), near)
    return Trace(kept.ends_s, kept.rate_mbps / (1 - distance_m[near] / range_m), kept.columns)


def wifi_beside_the_van(traces: Sequence[Trace], span_s: int, rng: Generator) -> Trace:
    pieces = [draw_stretch(traces, WIFI_STRETCH_S, rng, whole_s=True) for _ in range(ceil(span_s / WIFI_STRETCH_S))]
    return joined(pieces, WIFI_STRETCH_S)
