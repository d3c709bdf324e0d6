"""The channel of Sacco et al., equations 10 and 11: Shannon's rate, with simultaneous uploaders as interference."""

from collections.abc import Sequence
from math import ceil, log2

import numpy as np
from numpy.random import Generator

from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.senses import MBPS
from uav_training.sim.scenario import ScenarioBoard
from uav_training.sim.traces import Array, Trace

BANDWIDTH_MHZ = {WIFI: 5.0, LTE: 4.0}
WATTS = {WIFI: ScenarioBoard().wifi_w, LTE: ScenarioBoard().lte_w}
PATH_LOSS = 4
NOISE_DBM = -80.0  # the printed 50 dBm carries nothing; this gives a lone drone 50 Mbit/s on Wi-Fi at 100 m
DISTANCE_M = 100.0
SHADOWING_DB = 4.0
BLOCK_S = 10.0  # the gain holds for this long


def draw_snr(blocks: int, rng: Generator, mean_distance_m: float) -> tuple[float, dict[int, Array]]:
    """Where one drone hovers, and by route its signal-to-noise ratio in each block."""
    distance_m = mean_distance_m * rng.uniform(0.5, 1.5)
    gain = distance_m**-PATH_LOSS * 10 ** (rng.normal(0, SHADOWING_DB, (2, blocks)) / 10)
    noise_w = 10 ** (NOISE_DBM / 10 - 3)
    return distance_m, {route: watts * gain[route - WIFI] / noise_w for route, watts in WATTS.items()}


def rate_mbps(route: int, snr: float, interference: float = 0.0) -> float:
    """`interference` is the sum of the other uploaders' signal-to-noise ratios."""
    return BANDWIDTH_MHZ[route] * log2(1 + snr / (1 + interference))


def rssi_dbm(snr: float) -> float:
    return NOISE_DBM + 3.0103 * log2(snr)


def rsrq_db(snr: float, interference: float = 0.0) -> float:
    """The signal's share of all that is received, spread over a resource block's twelve subcarriers."""
    return 3.0103 * log2(snr / (1 + snr + interference) / 12)


def fly(duration_s: float, rng: Generator, mean_distance_m: float = DISTANCE_M) -> tuple[Trace, Trace]:
    """Wi-Fi and LTE as a drone alone would find them. It stands in for `channel.fly`."""
    ends_s = np.arange(1.0, ceil(duration_s) + 1)
    blocks = ((ends_s - 1) // BLOCK_S).astype(np.intp)
    distance_m, snr = draw_snr(blocks[-1] + 1, rng, mean_distance_m)
    rates = {route: np.array([rate_mbps(route, each) for each in snr[route]])[blocks] for route in snr}
    rssi, rsrq = np.vectorize(rssi_dbm)(snr[WIFI])[blocks], np.vectorize(rsrq_db)(snr[LTE])[blocks]
    return (
        Trace(ends_s, rates[WIFI], {"rssi_dbm": rssi, "distance_m": np.full(len(ends_s), distance_m)}),
        Trace(ends_s, rates[LTE], {"rsrq_db": rsrq}),
    )


def interfere(route: int, lone_bps: Sequence[float]) -> list[float]:
    """The rates of drones that upload at once, in bytes a second, from those that each would have alone."""
    snrs = [2 ** (bps / MBPS / BANDWIDTH_MHZ[route]) - 1 for bps in lone_bps]
    total = sum(snrs)
    return [rate_mbps(route, snr, total - snr) * MBPS for snr in snrs]
