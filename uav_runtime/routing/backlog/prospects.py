"""What the radios and the camera are expected to do over the next minute."""

from math import exp, inf

from uav_runtime.routing.link import Link
from uav_runtime.routing.rate import FLOOR_BPS, TRICKLE_BPS
from uav_runtime.routing.senses import MBPS

RECENT_WEIGHT, RECENT_FOR_S = 0.3, 10.0  # of LTE's present rate against its typical one, and how fast that fades
WIFI_RECENT_WEIGHT = 0.6  # Wi-Fi changes with every few metres
WIFI_RECOVERY = 2.0  # It is counted on for at most this many times its present rate,
WIFI_STALE_S, WIFI_UNTRIED_BPS = 15.0, 3 * MBPS  # and for only this much after so long without a sample.
LEAST_TYPICAL = 0.2  # taking the trickle out of the typical rate leaves at least this share
WIFI_AHEAD_S = 12.0  # about as long as an upload takes near the end of its range
# The line's own slack covers a shorter patch, and it is too late to make ready for a nearer one.
PATCH_FROM_S, PATCH_UNTIL_S, PATCH_SHARE = 10.0, 60.0, 0.35
PACE_GAIN = 0.15  # so that about the last seven first looks count
PAUSE_GAPS = 3.0  # after so many usual gaps with no first look, none is expected
CLOSING_S = 2.0  # the speed towards the base is taken over this long
# With no map, Wi-Fi comes back about this often to a drone that is not known to be flying towards it, or away.
RETURN_S, OUTBOUND_RETURN_S = 100.0, 300.0
RETURN_SPREAD_S = 6.0  # how far out the time of reaching Wi-Fi's range may be
LEAST_SPEED_MPS = 2.0


def steady_bps(link: Link, now: float) -> float:
    """Over the next several seconds. The usual estimate follows each fade, and grows hopeful on an idle link."""
    typical_bps = max(link.rate.typical_bps - TRICKLE_BPS, link.rate.typical_bps * LEAST_TYPICAL)
    present_bps = link.rate.bps(now)
    recent = RECENT_WEIGHT * exp((link.rate.sampled_at - now) / RECENT_FOR_S) if link.metered else WIFI_RECENT_WEIGHT
    bps = float(present_bps**recent * typical_bps ** (1 - recent))
    if not link.metered:  # Wi-Fi comes back at the edge of its range, whatever it did before.
        bps = min(bps, WIFI_RECOVERY * present_bps if now < link.rate.sampled_at + WIFI_STALE_S else WIFI_UNTRIED_BPS)
    if link.ahead and not link.metered:  # The drone may be about to leave its range.
        return max(min(bps, link.ahead.carries(now, now + WIFI_AHEAD_S) / WIFI_AHEAD_S), FLOOR_BPS)
    return bps


def dead_patch_ahead(wifi: Link | None, lte: Link, now: float) -> bool:
    """Whether the map expects neither radio to work for much of the next minute."""
    if lte.ahead is None:
        return False
    start, end = now + PATCH_FROM_S, now + PATCH_UNTIL_S
    wifi_share = wifi.ahead.up_share(start, end) if wifi and wifi.ahead else 0.0
    return (1 - lte.ahead.up_share(start, end)) * (1 - wifi_share) > PATCH_SHARE


class Pace:
    """Of first looks."""

    def __init__(self) -> None:
        self.gap_s = inf
        self.lead_s = 0.0  # from when one is chosen until it is due
        self.chosen_at = self.due_at = -inf  # of the last

    def chosen(self, due_at: float, within_s: float, now: float) -> None:
        gap_s = now - self.chosen_at
        if gap_s < within_s:
            self.gap_s = gap_s if self.gap_s == inf else self.gap_s + PACE_GAIN * (gap_s - self.gap_s)
            self.lead_s += PACE_GAIN * (due_at - now - self.lead_s)
        else:
            self.gap_s, self.lead_s = inf, due_at - now
        self.chosen_at, self.due_at = now, due_at

    def goes_on(self, now: float) -> bool:
        return now - self.chosen_at < PAUSE_GAPS * self.gap_s < inf


class WifiReturn:
    """Guesses when Wi-Fi will be back, from the distance at which it last worked and the speed towards the base."""

    def __init__(self) -> None:
        self.closing_mps: float | None = None
        self.beyond_m: float | None = None
        self._range_m: float | None = None
        self._distance_m, self._at = 0.0, -inf

    def follow(self, distance_m: float | None, working: bool, now: float) -> None:
        if distance_m is None:
            self.closing_mps = self.beyond_m = None
            return
        if working:
            self._range_m = distance_m
        if self._range_m is not None:
            self.beyond_m = distance_m - self._range_m
        if now - self._at >= CLOSING_S:
            self.closing_mps = (self._distance_m - distance_m) / (now - self._at) if self._at > -inf else None
            self._distance_m, self._at = distance_m, now

    def chance(self, wifi: Link | None, by: float, now: float) -> float:
        if wifi is None or by <= now:
            return 0.0
        closing_mps = self.closing_mps or 0.0
        if closing_mps > LEAST_SPEED_MPS and self.beyond_m is not None:
            spreads = (by - now - max(self.beyond_m, 0.0) / closing_mps) / RETURN_SPREAD_S
            guess = 1 / (1 + exp(min(-2 * spreads, 50.0)))
        else:
            guess = 1 - exp((now - by) / (OUTBOUND_RETURN_S if closing_mps < -LEAST_SPEED_MPS else RETURN_S))
        if ahead := wifi.ahead:
            return guess + ahead.sure_at(by) * (ahead.up_at(by) - guess)
        return guess
