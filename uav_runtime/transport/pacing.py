"""Keeps uploads from filling the radio's queue, which the aircraft's telemetry shares. Pure."""

from collections import deque

from uav_runtime.transport.radio_frames import MAX_CHUNK_BYTES

MIN_CHUNK = 1_300  # about one packet
MIN_WINDOW = 2 * MIN_CHUNK
FIRST_WINDOW = 16_000
MAX_WINDOW = 8_000_000
IDLE_HALF_LIFE_S = 2.0  # the rate may have fallen while nothing was sent
BASE_LIFE_S = 10.0
STARVED_S = 1.0


class Pacer:
    """Limits unacknowledged bytes so that a round trip takes about half of `max_queue_s` longer than an empty one.

    The other half is room for the rate to fall. The empty round trip is timed anew now and then, by letting the queue
    drain, because handovers change it.
    """

    def __init__(self, max_queue_s: float, rtt_s: float, now: float) -> None:
        self.window = float(FIRST_WINDOW)
        self.in_flight = 0
        self._target_s = max_queue_s / 2
        self._base_s = rtt_s
        self._retime_at = now + BASE_LIFE_S
        self._on_target_at = now
        self._idle_since = now
        self._chunks: deque[tuple[float, int, int, bool]] = deque()  # sent at, size, in flight with it, times the base

    def room(self, now: float) -> int:
        """The size of the next chunk; 0 is to wait for an acknowledgement."""
        if not self.in_flight:
            if self.window > FIRST_WINDOW:
                self.window = max(self.window * 0.5 ** ((now - self._idle_since) / IDLE_HALF_LIFE_S), FIRST_WINDOW)
            self._idle_since = self._on_target_at = now
        if now >= self._retime_at:
            return 0 if self.in_flight else MIN_CHUNK
        chunk = min(max(int(self.window) // 6, MIN_CHUNK), MAX_CHUNK_BYTES)
        return chunk if self.in_flight + chunk <= self.window else 0

    def sent(self, size: int, now: float) -> None:
        times_base = not self.in_flight and now >= self._retime_at
        if times_base:
            self._retime_at = now + BASE_LIFE_S
        self.in_flight += size
        self._chunks.append((now, size, self.in_flight, times_base))

    def acked(self, now: float) -> None:
        sent_at, size, ahead, times_base = self._chunks.popleft()
        self.in_flight -= size
        self._idle_since = now
        rtt_s = max(now - sent_at, 1e-5)
        if times_base:
            # A sample that sat out an outage says nothing of the path, so the base at most doubles.
            self._base_s = min(rtt_s, 2 * self._base_s + self._target_s)
        self._base_s = min(self._base_s, rtt_s)
        goal_s = self._base_s + self._target_s
        fitting = ahead * goal_s / rtt_s  # what would have taken just `goal_s`
        if rtt_s <= goal_s:
            self.window = min(max(self.window, fitting), MAX_WINDOW)
        else:  # one late chunk of a small upload is no measure of the link, so it only halves the window
            self.window = max(min(self.window, max(fitting, self.window / 2)), MIN_WINDOW)
        if rtt_s <= goal_s + self._target_s / 2:
            self._on_target_at = now
        elif now - self._on_target_at > STARVED_S:  # backing off has not helped: the delay may not be ours
            self._retime_at = self._on_target_at = now

    def timed(self, rtt_s: float) -> None:
        """A probe's round trip."""
        self._base_s = min(self._base_s, rtt_s)
