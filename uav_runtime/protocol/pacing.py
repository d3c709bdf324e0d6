"""Keeps uploads from filling the radio's queue, which the aircraft's telemetry shares."""

from collections import deque
from math import exp2, inf
from typing import NamedTuple

from uav_runtime.common.limits import MAX_PACKET_BYTES
from uav_runtime.protocol.radio_frames import MAX_CHUNK_BYTES
from uav_runtime.routing.radio_queue import queue_target_s

MIN_CHUNK = MAX_PACKET_BYTES - 120  # fills one packet, with the headers of IP, TCP, TLS and its frame
MIN_WINDOW = 2_600  # a little over two packets
# A new connection's window is this many bytes, and what a slow link carries in a round trip of up to this long.
FIRST_WINDOW, FIRST_BPS, FIRST_RTT_S = 16_000, 180_000, 0.25
MAX_WINDOW = 8_000_000
IDLE_HALF_LIFE_S = 2.0  # An idle window shrinks, because the rate may have fallen while nothing was sent.
# The base is the round trip with no queue. Timing it anew stops the flow for two round trips, so it is done only after
# this many seconds and this many round trips...
BASE_LIFE_S, BASE_LIFE_RTTS = 10.0, 30
# ...or after these, if the window has fallen to this share of its peak. The delay may then not be our own queue's.
RETIME_GAP_S, RETIME_GAP_RTTS, RETIME_SHARE = 1.0, 4, 1 / 3
MAX_BASE_GAIN = 3  # A sample that waited out an outage says nothing of the path, so the base rises by steps.
EMPTY_GAIN = 1.25  # The window's least growth in a round trip with no queue, so that a long path fills in good time.
# As shares of the queueing delay that is aimed at: what counts as no queue and as a short one, one chunk's airtime,
# and the most that is sent in one burst.
EMPTY_SHARE, SHORT_SHARE, CHUNK_SHARE, BURST_SHARE = 0.2, 0.5, 0.25, 0.8
MIN_RTT_S = 1e-5  # keeps a rate finite


def first_window(rtt_s: float) -> float:
    return FIRST_WINDOW + FIRST_BPS * min(rtt_s, FIRST_RTT_S)


def after_idling(window: float, idle_s: float, rtt_s: float) -> float:
    return max(window * exp2(-idle_s / IDLE_HALF_LIFE_S), min(window, first_window(rtt_s)))


class _SentChunk(NamedTuple):
    sent_at: float
    size: int
    ahead: int  # bytes in flight, this chunk included
    window: float
    times_base: bool  # It was sent into an empty queue, to time the base.


class Pacer:
    """Limits unacknowledged bytes so that a round trip takes up to half of `max_queue_s` longer than an empty one.

    The other half is room for the rate to fall. The empty round trip is timed anew now and then, by letting the queue
    drain, because handovers change it.
    """

    def __init__(self, max_queue_s: float, rtt_s: float, now: float) -> None:
        self.in_flight = 0
        self.resume_at: float | None = None  # set when `room` is 0 and time, not an acknowledgement, will change that
        self._max_queue_s = max_queue_s
        self._chunks: deque[_SentChunk] = deque()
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
        return min(max(int(self._bps * self._target_s * CHUNK_SHARE), MIN_CHUNK), MAX_CHUNK_BYTES)

    @property
    def _base_life_s(self) -> float:
        return max(BASE_LIFE_S, BASE_LIFE_RTTS * self._base_s)

    @property
    def _bps(self) -> float:
        return self.window / (self._base_s + self._target_s)

    @property
    def _pace_bps(self) -> float:
        """One window in each base round trip. At a slower pace the window would never fill, and so never grow."""
        return self.window / max(self._base_s, MIN_RTT_S)

    def sent(self, size: int, now: float) -> None:
        times_base = not self.in_flight and now >= self._retime_at
        if times_base:
            self._timed_at, self._retime_at = now, now + self._base_life_s
        self.in_flight += size
        self._paced_to = max(self._paced_to, now) + size / self._pace_bps
        self._chunks.append(_SentChunk(now, size, self.in_flight, self.window, times_base))

    def acked(self, now: float) -> float:
        """The rate that the window allowed this chunk, if it met little queue; else infinity."""
        sent_at, size, ahead, window, times_base = self._chunks.popleft()
        self.in_flight -= size
        self._idle_since = now
        rtt_s = max(now - sent_at, MIN_RTT_S)
        if times_base:
            self._base_s = min(rtt_s, MAX_BASE_GAIN * self._base_s + self._max_queue_s)
        self._base_s = min(self._base_s, rtt_s)
        self._target_s = queue_target_s(self._base_s, self._max_queue_s)
        goal_s = self._base_s + self._target_s
        scale = goal_s / rtt_s  # that many times the bytes would have taken just `goal_s`
        if scale >= 1:
            if rtt_s < self._base_s + self._target_s * EMPTY_SHARE:
                scale = max(scale, EMPTY_GAIN)
            self.window = min(max(self.window, ahead * scale), MAX_WINDOW)
            self._peak = max(self._peak, self.window)
            return window / rtt_s if rtt_s < self._base_s + self._target_s * SHORT_SHARE else inf
        self.window = max(min(self.window, max(ahead, window) * scale), MIN_WINDOW)
        if self.window < self._peak * RETIME_SHARE:
            self._retime_at = min(self._retime_at, self._timed_at + max(RETIME_GAP_S, RETIME_GAP_RTTS * self._base_s))
        return inf

    def timed(self, rtt_s: float) -> None:
        """Take in a probe's round trip."""
        self._base_s = min(self._base_s, rtt_s)
