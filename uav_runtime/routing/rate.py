"""A radio's upload rate, from the bytes that the edge acknowledged."""

from math import exp, expm1, inf

RECENT_S = 0.2  # the recent rate is a mean over about this long
USUAL_S = 2.5  # and the usual rate over about this long
MEMORY_S = 4.0  # as the last sample ages by this much, the estimate goes over from the recent rate to the usual one
TYPICAL_S = 12.0  # the typical rate is a mean over this much transfer, however long ago that was
TRICKLE_BPS = 1e5  # added to each rate in a geometric mean, or one outage would make it zero
PEAK_S = 6.0  # measured links keep their rate for 4 to 15 s
PRIOR_WEIGHT_S = 0.4  # a guess from the signal counts as this much real transfer
MAX_WEIGHT_S = 1.0  # and one sample after a pause as no more than this
HOPE_S = 30.0  # how long a link goes untried before its prior nears `hope_bps`
GLIMPSE_S = 0.001  # a shorter sample is mostly timing error, so the estimate makes it up to this
FLOOR_BPS = 1e3  # forecasts divide by the rate


class RateEstimate:
    """In bytes a second.

    As the last sample ages, the estimate returns to the link's usual rate and then to the prior.
    That is what makes a link that was bad worth trying again. It forgets within seconds, because an upload on a link
    that is still bad is soon moved, and keeps what it has sent.
    """

    certain = False  # True in a simulator's stand-in that knows the future

    def __init__(self, prior_bps: float) -> None:
        self.prior_bps = prior_bps
        self.hope_bps = 0.0  # for a link that only real tasks can measure: the longer it goes untried, the nearer this
        self.recent_bps = prior_bps
        self.peak_bps = 0.0  # far above the estimate, it hints that other drones are sharing the air
        self.typical_bps = prior_bps  # a geometric mean that does not fade
        self.sampled_at = -inf
        self.sampled_prior_bps = prior_bps  # what the signal promised then
        self.total_bytes = self.total_s = 0.0  # of all samples
        self._recent_bytes = self._recent_s = self._usual_sum = self._usual_s = 0.0
        self._typical_s = MAX_WEIGHT_S  # The prior counts as one sample.

    def sample(self, size: float, took_s: float, now: float) -> None:
        if now < self.sampled_at:
            now = self.sampled_at
        self.total_bytes += size
        self.total_s += took_s
        if took_s > 0:  # A long sample is weighed as many short ones would be: its start has faded already.
            share = RECENT_S * -expm1(-took_s / RECENT_S) / took_s
            size, took_s = size * share, took_s * share
        gap_s = now - self.sampled_at
        kept = exp(-gap_s / RECENT_S)
        if self._recent_s * kept + took_s < GLIMPSE_S:
            lacking_s = GLIMPSE_S - self._recent_s * kept - took_s
            size, took_s = size + self.bps(now) * lacking_s, took_s + lacking_s
        self._recent_bytes = self._recent_bytes * kept + size
        self._recent_s = self._recent_s * kept + took_s
        self.recent_bps = recent_bps = self._recent_bytes / self._recent_s
        peak_bps = self.peak_bps * exp(-gap_s / PEAK_S)
        self.peak_bps = peak_bps if peak_bps > recent_bps else recent_bps
        kept = exp(-gap_s / USUAL_S)
        weight_s = gap_s if gap_s < MAX_WEIGHT_S else MAX_WEIGHT_S
        self._usual_sum = self._usual_sum * kept + recent_bps * weight_s
        self._usual_s = self._usual_s * kept + weight_s
        self._typical_s = min(self._typical_s + weight_s, TYPICAL_S)
        self.typical_bps *= ((recent_bps + TRICKLE_BPS) / self.typical_bps) ** (weight_s / self._typical_s)
        self.sampled_at, self.sampled_prior_bps = now, self.prior_bps

    def bps(self, now: float) -> float:
        age_s = now - self.sampled_at
        kept = exp(-age_s / USUAL_S)
        prior = self.prior_bps
        if self.hope_bps > prior:
            prior += (prior - self.hope_bps) * expm1(-age_s / HOPE_S)
        usual = (self._usual_sum * kept + prior * PRIOR_WEIGHT_S) / (self._usual_s * kept + PRIOR_WEIGHT_S)
        bps = usual + (self.recent_bps - usual) * exp(-age_s / MEMORY_S)
        return bps if bps > FLOOR_BPS else FLOOR_BPS
