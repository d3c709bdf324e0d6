"""What a drone's LTE carries, both ways and with every header, as a carrier bills it.

The sizes are a real daemon's: `benchmarks.traffic` measures them.
"""

from dataclasses import dataclass
from math import inf

import numpy as np

from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.senses import MBPS
from uav_training.sim.traces import Array, Indices, Trace

# For each byte of a payload. Loopback's packets are large, so the headers of a real path's are added to what it shows:
# 52 bytes on each 1,148, and as many in an acknowledgement of every second one.
UPLOAD_FACTOR = 1.016 * (1 + 1.5 * 52 / 1148)
DIAL_BYTES = 7_000
EXCHANGE_BYTES = 300  # a probe with its reply; a claim, an offer and a note are taken to cost the same
SAMPLE_BYTES, RECORD_BYTES = 800, 600
FIND_BYTES = 14_000  # the crops and the overview of a picture that was examined on board
USABLE_MBPS = 0.05  # a slower link counts as silent
RECOVERY_S = 1.0  # from a link's return until it is dialled and greeted


@dataclass(slots=True)
class Usage:
    """One radio's."""

    payload_bytes: float = 0.0  # abandoned uploads and probes' padding included
    busy_s: float = 0.0
    dials: int = 0
    exchanges: int = 0

    @property
    def billed_bytes(self) -> float:
        return UPLOAD_FACTOR * self.payload_bytes + DIAL_BYTES * self.dials + EXCHANGE_BYTES * self.exchanges

    def note(self, size: int) -> None:
        """A message of the fleet's own, in either direction."""
        self.payload_bytes += size
        self.exchanges += 1


class Outbox:
    """How records reach the ground: by Wi-Fi if it works, else by LTE, else when either returns.

    They are too small to slow an upload, so this is worked out after the flight.
    """

    def __init__(self, links: dict[int, Trace], span_s: int) -> None:
        self._seconds = np.arange(span_s, dtype=np.float64)
        wifi, lte = (
            trace.rate_mbps[trace.steps_at(self._seconds + 0.5)] if (trace := links.get(route)) else np.zeros(span_s)
            for route in (WIFI, LTE)
        )
        mbps = np.where(wifi >= USABLE_MBPS, wifi, lte)
        leaves = np.minimum.accumulate(np.where(mbps >= USABLE_MBPS, np.arange(span_s), span_s)[::-1])[::-1]
        self._by_lte = np.append(wifi < USABLE_MBPS, False)[leaves]
        self._leaves_at = np.append(self._seconds, inf)[leaves]
        self._bps = np.append(mbps, 1.0)[leaves] * MBPS

    def lte_bytes(self, answered_at: Array, found_at: Array, ends_at: float) -> float:
        """For a sample each second, a record of each answer, and the pictures of each find on board."""
        posted = (self._seconds[: int(ends_at)], answered_at, found_at)
        sizes = (SAMPLE_BYTES, RECORD_BYTES, FIND_BYTES)
        return float(sum(size * self._by_lte[self._second(at)].sum() for at, size in zip(posted, sizes, strict=True)))

    def find_arrives_at(self, found_at: Array) -> Array:
        second = self._second(found_at)
        leaves_at = self._leaves_at[second]
        leaves_at = np.where(leaves_at > found_at, leaves_at + RECOVERY_S, found_at)
        return np.asarray(leaves_at + FIND_BYTES / self._bps[second])

    def _second(self, times_s: Array) -> Indices:
        return np.asarray(np.minimum(times_s, self._seconds[-1]).astype(int))
