"""What a policy is asked about a first look: local, Wi-Fi, LTE or wait. The figures are the same for every policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, log

from uav_runtime.routing.backlog.lineup import Lineup
from uav_runtime.routing.backlog.prospects import Pace, WifiReturn
from uav_runtime.routing.cost import TINY
from uav_runtime.routing.link import Link
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.routes import CHOICES, LTE, WIFI

LOOK_FEATURES = (
    *(f"look_{name}_cost" for name in ("local", "wifi", "lte", "wait")),
    *("look_spills", "look_spill_slack", "look_board_slack", "look_upload", "look_rescue", "look_whole"),
    *("look_wifi_up", "look_closing", "look_lte_outage", "look_lte_sure", "look_lte_up_later", "look_wifi_up_later"),
)
# These only bring each feature to about -1..1.
_MAX_LOG_COST, _MAX_SPANS = 3.0, 2.0
_CLOSING_SPAN_MPS, _OUTAGE_MEMORY_S = 10.0, 120.0


@dataclass(slots=True)
class Scene:
    """What stays the same from one choice to the next."""

    within_s: float
    links: Sequence[Link | None]  # by route
    pace: Pace
    wifi_return: WifiReturn


@dataclass(slots=True)
class Choice:
    picture: Picture
    mask: int  # the routes that could start it now
    prices: list[float]  # of each of `CHOICES`; infinite if it is not open
    scene: Scene
    lineup: Lineup
    now: float
    # Where LTE is open.
    upload_s: float = 0.0
    rescue: float = 0.0  # the chance that Wi-Fi comes back in time to make sending needless
    whole: bool = False  # It would go as it is, since no copy can be made now.

    def cheapest(self) -> int:
        return CHOICES[self.prices.index(min(self.prices))]

    def features(self) -> list[float]:
        scene, lineup, now, within_s = self.scene, self.lineup, self.now, self.scene.within_s
        wifi, lte, back = scene.links[WIFI], scene.links[LTE], scene.wifi_return
        cheapest = min(self.prices) + TINY
        soon, later = now + within_s / 2, now + 1.5 * within_s
        lte_ahead, wifi_ahead = lte and lte.ahead, wifi and wifi.ahead
        features = [
            float(bool(lineup.spills and lineup.spills[0].picture)),
            (lineup.spills[0].due_at - now) / within_s if lineup.spills else _MAX_SPANS,
            lineup.board_slack_s / within_s,
            self.upload_s / within_s,
            self.rescue,
            float(self.whole),
            float(bool(wifi and wifi.up)),
            (back.closing_mps or 0.0) / _CLOSING_SPAN_MPS,
            exp((lte.failed_at - now) / _OUTAGE_MEMORY_S) if lte else 1.0,
            lte_ahead.sure_share(now, later) if lte_ahead else 0.0,
            lte_ahead.up_share(soon, later) if lte_ahead else 1.0,
            wifi_ahead.up_share(soon, later) if wifi_ahead else 0.0,
        ]
        costs = [min(log((price + TINY) / cheapest), _MAX_LOG_COST) for price in self.prices]
        return costs + [max(-_MAX_SPANS, min(feature, _MAX_SPANS)) for feature in features]
