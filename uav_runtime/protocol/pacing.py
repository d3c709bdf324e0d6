"""Keeps uploads from filling the radio's queue, which the aircraft's telemetry shares. Pure."""

from collections import deque
from math import exp2, inf
from typing import NamedTuple

from uav_runtime.common.limits import MAX_PACKET_BYTES
from uav_runtime.protocol.radio_frames import MAX_CHUNK_BYTES
from uav_runtime.routing.radio_queue import queue_target_s

MIN_CHUNK = MAX_PACKET_BYTES - 120  # fills one packet, with the headers of IP, TCP, TLS and its frame
MIN_WINDOW = 2_600  # a little over two packets
FIRST_WINDOW, FIRST_BPS = 16_000, 180_000  # and what a slow link carries meanwhile, in a round trip
MAX_WINDOW = 8_000_000
IDLE_HALF_LIFE_S = 2.0  # the rate may have fallen while nothing was sent
# Timing the empty path anew stops the flow for two round trips, so a long path is timed less often.
BASE_LIFE_S, BASE_LIFE_RTTS = 10.0, 30
RETIME_GAP_S, RETIME_GAP_RTTS = 1.0, 4  # the soonest, when backing off is not helping
EMPTY_GAIN = 1.25  # per round trip while there is no queue, so that a long path fills in good time
BURST_SHARE = 0.8  # of the delay aimed at


def first_window(rtt_s: float) -> float:
    return FIRST_WINDOW + FIRST_BPS * min(rtt_s, 0.25)


def after_idling(window: float, idle_s: float, rtt_s: float) -> float:
    return max(window * exp2(-idle_s / IDLE_HALF_LIFE_S), min(window, first_window(rtt_s)))


class _Chunk(NamedTuple):
    sent_at: float
    size: int
    ahead: int  # bytes in flight, with it
    window: float
    times_base: bool


class Pacer:
    """Limits unacknowledged bytes so that a round trip takes up to half of `max_queue_s` longer than an empty one.

    The other half is room for the rate to fall. The empty round trip is timed anew now and then, by letting the queue
    drain, because handovers change it.
    """

    def __init__(self, max_queue_s: float, rtt_s: float, now: float) -> None:
        self.in_flight = 0
        self.resume_at: float | None = None  # set when `room` is 0 and time, not an acknowledgement, will change that
        self._max_queue_s = max_queue_s
        self._chunks: deque[_Chunk] = deque()
        self.start(rtt_s, now)

    def start(self, rtt_s: float, now: float) -> None:
        """Pace a path of which only the round trip is known."""
        self.window = self._peak = first_window(rtt_s)
        self._target_s = queue_target_s(rtt_s, self._max_queue_s)
        self._base_s = rtt_s
        self._timed_at = now
        self._retime_at = now + self._base_life_s
        self._idle_since = self._paced_to = now

    def room(self, now: float) -> int:
        """The size of the next chunk; 0 is to wait."""
        self.resume_at = None
        if not self.in_flight:
            self.window = after_idling(self.window, now - self._idle_since, self._base_s)
            self._idle_since = self._paced_to = now
            self._peak = self.window
        if now >= self._retime_at:
            return 0 if self.in_flight else MIN_CHUNK
        if self.in_flight >= self.window:
            return 0
        # A whole window at once would wait in the queue for a whole round trip.
        if (free_at := self._paced_to - BURST_SHARE * self._target_s * self._bps / self._pace_bps) > now:
            self.resume_at = free_at
            return 0
        return min(max(int(self._bps * self._target_s / 4), MIN_CHUNK), MAX_CHUNK_BYTES)

    @property
    def _base_life_s(self) -> float:
        return max(BASE_LIFE_S, BASE_LIFE_RTTS * self._base_s)

    @property
    def _bps(self) -> float:
        return self.window / (self._base_s + self._target_s)

    @property
    def _pace_bps(self) -> float:
        """A window for each empty round trip: any slower, and it would never fill and so never grow."""
        return self.window / max(self._base_s, 1e-5)

    def sent(self, size: int, now: float) -> None:
        times_base = not self.in_flight and now >= self._retime_at
        if times_base:
            self._timed_at, self._retime_at = now, now + self._base_life_s
        self.in_flight += size
        self._paced_to = max(self._paced_to, now) + size / self._pace_bps
        self._chunks.append(_Chunk(now, size, self.in_flight, self.window, times_base))

    def acked(self, now: float) -> float:
        """The rate that the window allowed this chunk, if it met little queue; else infinity."""
        sent_at, size, ahead, window, times_base = self._chunks.popleft()
        self.in_flight -= size
        self._idle_since = now
        rtt_s = max(now - sent_at, 1e-5)
        if times_base:
            # A sample that sat out an outage says nothing of the path, so the base rises by steps.
            self._base_s = min(rtt_s, 3 * self._base_s + self._max_queue_s)
        self._base_s = min(self._base_s, rtt_s)
        self._target_s = queue_target_s(self._base_s, self._max_queue_s)
        goal_s = self._base_s + self._target_s
        scale = goal_s / rtt_s  # that many times the bytes would have taken just `goal_s`
        if scale >= 1:
            if rtt_s < self._base_s + self._target_s / 5:
                scale = max(scale, EMPTY_GAIN)
            self.window = min(max(self.window, ahead * scale), MAX_WINDOW)
            self._peak = max(self._peak, self.window)
            return window / rtt_s if rtt_s < self._base_s + self._target_s / 2 else inf
        self.window = max(min(self.window, max(ahead, window) * scale), MIN_WINDOW)
        if self.window < self._peak / 3:  # backing off may not be helping: is the delay ours?
            self._retime_at = min(self._retime_at, self._timed_at + max(RETIME_GAP_S, RETIME_GAP_RTTS * self._base_s))
        return inf

    def timed(self, rtt_s: float) -> None:
        """A probe's round trip."""
        self._base_s = min(self._base_s, rtt_s)
