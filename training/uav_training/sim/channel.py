"""A statistical model of one drone's two links over a flight, in steps of a second.

Its constants are fitted to summary statistics of public measurements; docs/simulator.md names them.
The signals in its traces carry measurement noise, and do not give away the fast fading.
"""

from itertools import accumulate
from math import ceil, exp, sqrt

import numpy as np
from numpy.random import Generator

from uav_training.sim.traces import Array, Trace

WIFI_MBPS_BY_RSSI = ((-92, -82, -75, -70, -65, -55, -45), (0.1, 0.7, 3.5, 8.0, 23.0, 42.0, 52.0))
# Wi-Fi is out while a unit Gaussian lies below this: 1 % of the time close by, 28 % at 130 m, always far out.
WIFI_OUTAGE_BY_DISTANCE = ((12, 37, 62, 87, 130, 200, 400), (-2.3, -2.0, -1.6, -1.0, -0.58, 0.5, 4.0))
LEAVES_WIFI_RANGE = 0.1  # the share of flights that do
WEAK_CELL = 0.2  # the share of flights on a cell with a low rate and long outages
LTE_CEILING_MBPS = 46.0
LONG_HANDOVERS_PER_S = 4 / 60 * 0.03  # four a minute; the other 97 % take a few milliseconds


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def fly(duration_s: float, rng: Generator) -> tuple[Trace, Trace]:
    """Wi-Fi and LTE on lanes that lead away from home and back."""
    seconds = np.arange(1.0, ceil(duration_s) + 1)
    far_m = rng.uniform(200, 600) if rng.random() < LEAVES_WIFI_RANGE else rng.uniform(35, 130)
    speed_mps = rng.uniform(2, 6)
    outward = np.abs((rng.uniform(0, 2) + seconds * speed_mps / far_m) % 2 - 1)
    ground_m = 5 + far_m * outward
    reach = log_uniform(rng, 1, 6)  # Wi-Fi was measured on the ground; antennas and a clear line of sight add range
    height_m = np.clip(rng.uniform(20, 120) + 5 * _wander(rng, len(seconds), 60), 5, None)
    flight = {
        "distance_m": ground_m * reach + rng.normal(0, 2, len(seconds)),
        "height_m": height_m,
        "speed_mps": np.abs(min(speed_mps * reach, 22) + _wander(rng, len(seconds), 5)),
    }
    wifi_trace = wifi(ground_m, rng)
    return Trace(seconds, wifi_trace.rate_mbps, wifi_trace.columns | flight), lte(outward, height_m, rng)


def wifi(ground_m: Array, rng: Generator) -> Trace:
    steps = len(ground_m)
    shadow = _wander(rng, steps, 12)
    rssi_dbm = -31 - 22 * np.log10(ground_m) + 3.3 * shadow
    fading = np.exp(rng.uniform(0.15, 0.45) * _wander(rng, steps, 2.5))
    usable_dbm = rssi_dbm + 4.5 * _wander(rng, steps, 10)  # interference, which RSSI does not show
    rate_mbps = np.minimum(np.interp(usable_dbm, *WIFI_MBPS_BY_RSSI) * fading, 58) * rng.uniform(0.8, 1.4)
    blockage = 0.6 * shadow + 0.7 * _wander(rng, steps, 15) + 0.39 * _wander(rng, steps, 2)
    out = blockage < np.interp(ground_m, *WIFI_OUTAGE_BY_DISTANCE)
    columns = {
        "rssi_dbm": np.where(out, np.nan, np.round(rssi_dbm + rng.normal(0, 3) + rng.normal(0, 3, steps))),
        "rtt_ms": log_uniform(rng, 3, 20) * rng.lognormal(0, 0.2, steps),
        "loss_pct": _loss_pct(rate_mbps, rng),
    }
    return Trace(np.arange(1.0, steps + 1), np.where(out, 0.0, rate_mbps), columns)


def lte(outward: Array, height_m: Array, rng: Generator) -> Trace:
    """`outward` is 0 at home and 1 at the far end of the flight."""
    steps = len(outward)
    weak = rng.random() < WEAK_CELL
    median_mbps = log_uniform(rng, 3, 15) if weak else log_uniform(rng, 8, 42)
    spread = rng.uniform(0.6, 1.0) if weak else rng.uniform(0.2, 0.5)
    shadow = _wander(rng, steps, 20 if weak else log_uniform(rng, 40, 400))
    quality = 0.85 * shadow + 0.22 * _wander(rng, steps, 1.5) + (1.6 if weak else 0.5) * (0.5 - outward)
    rate_mbps = np.minimum(median_mbps * np.exp(spread * quality), LTE_CEILING_MBPS)
    blockage = 0.6 * quality + 0.8 * _wander(rng, steps, 10 if weak else 4)
    out = blockage < (rng.uniform(-2.2, -1.2) if weak else rng.uniform(-3.2, -2.3))
    # Higher up, more cells are in sight and interfere: RSRQ and SINR fall though the uplink need not.
    climb = np.log(height_m / 20)
    columns = {
        "rsrp_dbm": -79.5 - 4 * climb + 2.6 * quality + rng.normal(0, 7) + rng.normal(0, 3.5, steps),
        "rsrq_db": -12 - 2.4 * climb + 0.8 * quality + rng.normal(0, 2) + rng.normal(0, 2, steps),
        "sinr_db": 1 - 3.9 * climb + 1.5 * quality + rng.normal(0, 5) + rng.normal(0, 3, steps),
        "rtt_ms": rng.uniform(35, 85) * rng.lognormal(0, 0.15, steps),
        "loss_pct": _loss_pct(rate_mbps, rng),
    }
    return _with_handovers(Trace(np.arange(1.0, steps + 1), np.where(out, 0.0, rate_mbps), columns), rng)


def _with_handovers(trace: Trace, rng: Generator) -> Trace:
    count = rng.poisson(LONG_HANDOVERS_PER_S * log_uniform(rng, 0.3, 4) * trace.duration_s)
    starts_s = rng.uniform(0, trace.duration_s, count)
    stops_s = np.minimum(starts_s + np.minimum(rng.lognormal(-2, 1.3, count), 4.5), trace.duration_s)
    ends_s = np.union1d(trace.ends_s, np.concatenate([starts_s, stops_s]))
    cut = trace.resampled(ends_s, trace.steps_at(ends_s - 1e-9))
    for start_s, stop_s in zip(starts_s, stops_s, strict=True):
        cut.rate_mbps[(ends_s > start_s) & (ends_s <= stop_s)] = 0.0
    return cut


def _loss_pct(rate_mbps: Array, rng: Generator) -> Array:
    """An assumption: no public set has a light flow's loss. It is loose, so that nothing learns to lean on it."""
    return np.minimum(log_uniform(rng, 0.05, 5) * rng.lognormal(0, 1, len(rate_mbps)) / (1 + rate_mbps) ** 0.3, 50)


def _wander(rng: Generator, steps: int, memory_s: float) -> Array:
    """A unit Gaussian process whose autocorrelation falls to 1/e in `memory_s`."""
    kept = exp(-1 / memory_s)
    shocks = rng.normal(0, sqrt(1 - kept**2), steps - 1).tolist()
    return np.array(list(accumulate(shocks, lambda value, shock: kept * value + shock, initial=rng.normal())))
