"""A statistical model of one drone's two links over a flight, in steps of a second.

Its levels come from the tuning half of the recorded links and from sets that are in neither half; the manual
names them. Take none from the test half, or a model trained here is no longer tested by it.
The signals in its traces carry measurement noise, and do not give away the fast fading.
"""

from itertools import accumulate
from math import ceil, exp, sqrt
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from uav_training.sim.traces import Array, Trace

# The median rates of `feup-ap2` in bins of 5 dB. The first point is an assumption.
WIFI_MBPS_BY_RSSI = (
    (-92, -82.5, -77.5, -72.5, -67.5, -62.5, -57.5, -52.5),
    (0.1, 0.6, 1.9, 3.4, 10.9, 23.4, 34.3, 40.1),
)
WIFI_CEILING_MBPS = 55.0  # its 99th percentile
WIFI_GAIN = (1.0, 1.56)  # a flight's rates, from those of `feup-ap2` to the walks', by their 95th percentiles
# Wi-Fi is out while a unit Gaussian lies below this: as often as `feup-ap2`, which is 1.6 % of the time close by and
# 25 % at 102 m. Beyond that it is assumed to die out.
WIFI_OUTAGE_BY_DISTANCE = ((14, 37, 66, 87, 102, 200, 400), (-2.14, -1.89, -1.66, -0.75, -0.68, 0.5, 4.0))
LEAVES_WIFI_RANGE = 0.1  # the share of flights that do
WEAK_CELL = 0.17  # the share of flights on a cell with a low rate and long outages, as `aerpaw-a`'s of the seconds
LTE_CEILING_MBPS = 46.0  # the most that `tum-urban-p2` carries
WIDER = 1.25  # three recordings do not span all cells, so the range of each of their figures is widened by this
# On the networks of `tum-urban-p2` and `tum-rural-p1`. Most handovers take a few milliseconds and are left out.
HANDOVERS_PER_MINUTE = (0.2, 7.4)
LONG_HANDOVERS = 0.037  # the share that take over 20 ms


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _around(rng: Generator, *measured: float) -> float:
    return log_uniform(rng, min(measured) / WIDER, max(measured) * WIDER)


def fly(duration_s: float, rng: Generator) -> tuple[Trace, Trace]:
    """Wi-Fi and LTE on lanes that lead away from home and back."""
    seconds = np.arange(1.0, ceil(duration_s) + 1)
    far_m = rng.uniform(200, 600) if rng.random() < LEAVES_WIFI_RANGE else rng.uniform(35, 130)
    speed_mps = rng.uniform(2, 6)
    outward = np.abs((rng.uniform(0, 2) + seconds * speed_mps / far_m) % 2 - 1)
    ground_m = 5 + far_m * outward
    reach = log_uniform(rng, 1, 6)  # Wi-Fi was measured on the ground; antennas and a clear line of sight add range
    height_m = np.clip(rng.uniform(20, 120) + 5 * wander(rng, len(seconds), 60), 5, None)
    flight = {
        "distance_m": ground_m * reach + rng.normal(0, 2, len(seconds)),
        "height_m": height_m,
        "speed_mps": np.abs(min(speed_mps * reach, 22) + wander(rng, len(seconds), 5)),
    }
    wifi_trace = wifi(ground_m, rng)
    return Trace(seconds, wifi_trace.rate_mbps, wifi_trace.columns | flight), lte(outward, height_m, rng)


def wifi(ground_m: Array, rng: Generator) -> Trace:
    steps = len(ground_m)
    shadow = wander(rng, steps, 12)
    rssi_dbm = -31.4 - 21.2 * np.log10(ground_m) + 3.3 * shadow  # the line through `feup-ap2`'s medians
    fading = np.exp(rng.uniform(0.15, 0.45) * wander(rng, steps, 2.5))
    usable_dbm = rssi_dbm + 4.5 * wander(rng, steps, 10)  # interference, which RSSI does not show
    rate_mbps = np.minimum(np.interp(usable_dbm, *WIFI_MBPS_BY_RSSI) * fading, WIFI_CEILING_MBPS)
    rate_mbps *= rng.uniform(*WIFI_GAIN)
    blockage = 0.6 * shadow + 0.7 * wander(rng, steps, 15) + 0.39 * wander(rng, steps, 2)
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
    # A weak cell has the figures of `aerpaw-a`, and any other those of `tum-rural-p1` and `tum-urban-p2`.
    median_mbps = _around(rng, 4.5) if weak else _around(rng, 9.1, 31.5)
    spread = _around(rng, 1.15) if weak else _around(rng, 0.31, 0.40)  # of the rate's logarithm
    shadow = wander(rng, steps, _around(rng, 16) if weak else _around(rng, 103, 363))
    outage_share = _around(rng, 0.079) if weak else _around(rng, 0.0007, 0.0035)
    quality = 0.85 * shadow + 0.22 * wander(rng, steps, 1.5) + (1.6 if weak else 0.5) * (0.5 - outward)
    rate_mbps = np.minimum(median_mbps * np.exp(spread * quality), LTE_CEILING_MBPS)
    blockage = 0.6 * quality + 0.8 * wander(rng, steps, 10 if weak else 4)
    out = blockage < NormalDist().inv_cdf(outage_share)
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
    count = rng.poisson(LONG_HANDOVERS * rng.uniform(*HANDOVERS_PER_MINUTE) * trace.duration_s / 60)
    starts_s = rng.uniform(0, trace.duration_s, count)
    stops_s = np.minimum(starts_s + np.minimum(rng.lognormal(-1.39, 0.78, count), 4.5), trace.duration_s)
    ends_s = np.union1d(trace.ends_s, np.concatenate([starts_s, stops_s]))
    cut = trace.resampled(ends_s, trace.steps_at(ends_s - 1e-9))
    for start_s, stop_s in zip(starts_s, stops_s, strict=True):
        cut.rate_mbps[(ends_s > start_s) & (ends_s <= stop_s)] = 0.0
    return cut


def _loss_pct(rate_mbps: Array, rng: Generator) -> Array:
    """An assumption: no public set has a light flow's loss. It is loose, so that nothing learns to lean on it."""
    return np.minimum(log_uniform(rng, 0.05, 5) * rng.lognormal(0, 1, len(rate_mbps)) / (1 + rate_mbps) ** 0.3, 50)


def wander(rng: Generator, steps: int, memory_s: float) -> Array:
    """A unit Gaussian process whose autocorrelation falls to 1/e in `memory_s`."""
    kept = exp(-1 / memory_s)
    shocks = rng.normal(0, sqrt(1 - kept**2), steps - 1).tolist()
    return np.array(list(accumulate(shocks, lambda value, shock: kept * value + shock, initial=rng.normal())))
