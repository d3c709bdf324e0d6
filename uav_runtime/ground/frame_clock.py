"""Works out when a live stream's frames were taken, from when they arrive.

A clock is told of each frame's arrival, and returns the numbers and times of the frames that it has become sure of.
A delay that every frame shares cannot be seen from here.
"""

import math
import statistics
from collections import deque

Stamps = list[tuple[int, float]]

ON_TIME_S = 0.3  # A frame that is later than the quickest by more than this has been held up on its way.
SETTLE_S = 0.5  # Frames that have come no faster than they were taken for this long are not a burst.
DRIFT = 0.02  # A camera's clock may be this much slower than ours.
LEAST_GAP_S = 0.004  # Frames that arrive closer together than this came out of a buffer.
PACED_FRAMES = 3  # After a hiccup, so many frames at the usual pace show that the buffers have emptied.


class TimestampClock:
    """Holds the stream's own timestamps against the least delayed arrival.

    Late frames get their times only when a later one is on time. Until then, the camera's clock may have jumped.
    """

    def __init__(self) -> None:
        self.unsure_since: float | None = None  # when the first frame came that still has no time
        self._waiting: list[tuple[int, float]] = []
        self._offset_s = self._settled_offset_s = math.inf
        self._settled_at = self._arrived_at = math.inf

    def arrived(self, number: int, stream_s: float | None, now: float) -> Stamps:
        if self.unsure_since is None:
            self.unsure_since = now
        if stream_s is None:
            return []
        self._waiting.append((number, stream_s))
        gap_s, self._arrived_at = now - self._arrived_at, now
        self._offset_s = min(self._offset_s, now - stream_s)
        if self._offset_s < self._settled_offset_s - SETTLE_S / 2:
            self._settled_offset_s, self._settled_at = self._offset_s, now + SETTLE_S
        if now < self._settled_at or now - stream_s - self._offset_s > ON_TIME_S:
            return []
        stamps = [(each, at_s + self._offset_s) for each, at_s in self._waiting]
        self._waiting, self.unsure_since = [], None
        self._settled_offset_s = self._offset_s = self._offset_s + DRIFT * gap_s
        return stamps


class ArrivalClock:
    """For a stream with no timestamps, such as MJPEG. A frame's time is its arrival, and those of a burst get none."""

    def __init__(self) -> None:
        self.unsure_since: float | None = None
        self._last: tuple[int, float] | None = None
        self._gaps_s = deque([2 * LEAST_GAP_S], maxlen=9)  # the latest that were not within a burst
        self._paced = 0

    def arrived(self, number: int, stream_s: float | None, now: float) -> Stamps:
        last, self._last = self._last, (number, now)
        if last is None:
            return []
        gap_s, usual_s = now - last[1], statistics.median_low(self._gaps_s)
        if gap_s < max(LEAST_GAP_S, usual_s / 2):  # This frame was waiting behind the last, so that one was late.
            self.unsure_since = self.unsure_since or now
            return []
        self._gaps_s.append(gap_s)
        sure = self._paced >= PACED_FRAMES
        self._paced = 0 if gap_s > usual_s + ON_TIME_S else self._paced + 1
        self.unsure_since = None
        return [last] if sure else []
