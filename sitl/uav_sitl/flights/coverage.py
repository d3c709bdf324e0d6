"""What one drone's radios can carry, at a time and a place."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from uav_sitl.bench import LINKS, Bench, Drone
from uav_sitl.modem import EmulatedModem, Signal
from uav_training.sim import channel
from uav_training.sim.traces import Trace, draw_stretch

WIFI_RANGE_M = 800.0
_MODEL_RANGE_M = 200.0  # where the model's Wi-Fi, which was measured on the ground, is out more often than not
_CELL_EDGE_M = 2000.0
_MODEL_S, _TRACE_S = 300, 7200  # fading and traces repeat after these
_STEP_M = 20  # the model is asked again after moving this far


class LinkConditions(NamedTuple):
    rate_mbps: float
    rtt_ms: float
    signal: Signal | None  # None: no service, or a trace without one

    def sped_up(self, times: float) -> "LinkConditions":
        return self._replace(rate_mbps=self.rate_mbps * times, rtt_ms=self.rtt_ms / times)


class RadioCoverage:
    """The simulator's channel model, except for the radios that have `traces`. LTE is dead past `lte_range_m`."""

    def __init__(
        self,
        seed: Sequence[int],
        traces: Mapping[str, Sequence[Trace]],
        wifi_range_m: float = WIFI_RANGE_M,
        lte_range_m: float = math.inf,
    ) -> None:
        self._seed, self._wifi_range_m, self._lte_range_m = tuple(seed), wifi_range_m, lte_range_m
        rng = np.random.default_rng(seed)
        self._replayed = {link: draw_stretch(each, _TRACE_S, rng) for link, each in traces.items()}

    def at(self, time_s: float, distance_m: float, height_m: float) -> dict[str, LinkConditions]:
        place_m = (round(each_m / _STEP_M) * _STEP_M for each_m in (distance_m, height_m))
        modelled = _hovering(self._seed, self._wifi_range_m, *place_m)
        links = {name: link_at(name, trace, time_s) for name, trace in (modelled | self._replayed).items()}
        if distance_m > self._lte_range_m:
            links["lte"] = links["lte"]._replace(rate_mbps=0.0, signal=None)
        return links


@functools.lru_cache(64)  # The fleets that are compared ask about the same places.
def _hovering(seed: tuple[int, ...], wifi_range_m: float, distance_m: float, height_m: float) -> dict[str, Trace]:
    """Models a flight that stays at this place. The seed is the same everywhere, so the fading runs on unbroken."""
    rng, always = np.random.default_rng(seed), np.ones(_MODEL_S)
    return {
        "wifi": channel.wifi(always * (5 + distance_m * _MODEL_RANGE_M / wifi_range_m), rng),
        "lte": channel.lte(always * min(distance_m / _CELL_EDGE_M, 1), always * max(height_m, 5), rng),
    }


def link_at(name: str, trace: Trace, time_s: float) -> LinkConditions:
    step = trace.steps_at(np.array([time_s % trace.duration_s]))[0]
    known = {key: float(column[step]) for key, column in trace.columns.items() if not math.isnan(column[step])}
    rate_mbps, signal = float(trace.rate_mbps[step]), None
    if rate_mbps and all(key in known for key in Signal._fields):
        signal = Signal(*(known[key] for key in Signal._fields))
    return LinkConditions(rate_mbps, known.get("rtt_ms", LINKS[name][1]), signal)


def tune(bench: Bench, drone: Drone, modem: EmulatedModem, links: Mapping[str, LinkConditions]) -> None:
    for name, link in links.items():
        bench.set_link(drone, name, link.rate_mbps, link.rtt_ms)
    if signal := links["lte"].signal:
        modem.set_signal(*signal)
    else:
        modem.set_no_service()
