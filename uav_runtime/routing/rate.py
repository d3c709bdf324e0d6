"""A radio's upload rate, from the bytes that the edge acknowledged."""

from math import exp, inf

RECENT_S = 0.4  # the span of "now"
USUAL_S = 30.0  # the span of "usually"
MEMORY_S = 5.0  # measured links keep their rate for 4 to 15 s
PRIOR_WEIGHT_S = 0.3  # a guess from the signal counts as this much real transfer
FLOOR_BPS = 1e3


class RateEstimate:
    """In bytes a second.

    As the last sample ages, the estimate returns to the link's usual rate and then to the prior.
    That is what makes a link that was bad worth trying again.
    """

    __slots__ = ("_recent_bytes", "_recent_s", "_usual_s", "_usual_sum", "prior_bps", "recent_bps", "sampled_at")

    def __init__(self, prior_bps: float) -> None:
        self.prior_bps = prior_bps
        self.recent_bps = prior_bps
        self.sampled_at = -inf
        self._recent_bytes = self._recent_s = self._usual_sum = self._usual_s = 0.0

    def sample(self, size: int, took_s: float, now: float) -> None:
        gap_s = now - self.sampled_at
        kept = exp(-gap_s / RECENT_S)
        self._recent_bytes = self._recent_bytes * kept + size
        self._recent_s = self._recent_s * kept + took_s
        self.recent_bps = self._recent_bytes / max(self._recent_s, 1e-4)
        kept = exp(-gap_s / USUAL_S)
        weight_s = gap_s if gap_s < 1.0 else 1.0
        self._usual_sum = self._usual_sum * kept + self.recent_bps * weight_s
        self._usual_s = self._usual_s * kept + weight_s
        self.sampled_at = now

    def usual_bps(self, now: float) -> float:
        kept = exp((self.sampled_at - now) / USUAL_S)
        return (self._usual_sum * kept + self.prior_bps * PRIOR_WEIGHT_S) / (self._usual_s * kept + PRIOR_WEIGHT_S)

    def bps(self, now: float) -> float:
        usual = self.usual_bps(now)
        return max(usual + (self.recent_bps - usual) * exp((self.sampled_at - now) / MEMORY_S), FLOOR_BPS)
