"""What a policy sees. The one definition, for the daemon and for training.

Every feature is scaled to about -1..1. A model file names the features it uses, so adding one breaks no model;
changing what a name means needs a new `OBSERVATION_VERSION`.
"""

from collections.abc import Sequence
from math import exp, log, log1p

from uav_runtime.routing.cost import Weights
from uav_runtime.routing.forecast import Outlook
from uav_runtime.routing.link import Link
from uav_runtime.routing.routes import LTE, ROUTE_NAMES, WIFI
from uav_runtime.routing.senses import MBPS, Senses
from uav_runtime.routing.task import Task

OBSERVATION_VERSION = 1

# Name, and the centre and span that scale it.
_SENSORS = (
    ("distance_m", 0.0, 1000.0),
    ("height_m", 0.0, 120.0),
    ("speed_mps", 0.0, 20.0),
    ("rssi_dbm", -70.0, 20.0),
    ("rsrq_db", -14.0, 6.0),
    ("rsrp_dbm", -90.0, 20.0),
    ("sinr_db", 0.0, 15.0),
)
_TASK = ("size", "deadline", "local_run", "edge_run", "edge_wait", "time_share", "pace")
_PER_ROUTE = ("allowed", "time", "risk", "cost")
_PER_LINK = ("rate", "peak_rate", "rate_age", "rtt", "loss", "backlog")
_AHEAD = ("others", "crowding", "outage", "signal_trend")  # hints of what is coming that no forecast prices

FEATURES = (
    *(f"{name.rpartition('_')[0]}{suffix}" for name, _, _ in _SENSORS for suffix in ("", "_known")),
    *_TASK,
    *(f"{route}_{name}" for route in ROUTE_NAMES for name in _PER_ROUTE),
    *(f"{route}_{name}" for route in ROUTE_NAMES[1:] for name in _PER_LINK),
    *(f"{route}_{name}" for route in ROUTE_NAMES[1:] for name in _AHEAD),
)
COST_FEATURES = tuple(FEATURES.index(f"{route}_cost") for route in ROUTE_NAMES)
_OUTAGE_MEMORY_S = 10.0
_WORST_COST = 3.0  # twenty times the cheapest route


def sensor_features(senses: Senses) -> list[float]:
    """The part that changes only when the sensors are read."""
    features: list[float] = []
    for name, centre, span in _SENSORS:
        value = getattr(senses, name)
        features += (0.0, 0.0) if value is None else (max(-3.0, min((value - centre) / span, 3.0)), 1.0)
    return features


def observe(
    task: Task,
    sensed: list[float],
    links: Sequence[Link | None],
    outlooks: Sequence[Outlook | None],
    prices: Sequence[float],
    weights: Weights,
    gap_s: float | None,
    now: float,
) -> list[float]:
    """`links`, `outlooks` and `prices` are by route; a route that cannot be used has no outlook."""
    deadline_s, wifi, lte = task.deadline_s, links[WIFI], links[LTE]
    # If each radio has its own edge, the features are of the one that the cheaper radio reaches.
    radio = wifi if wifi and (lte is None or prices[WIFI] <= prices[LTE]) else lte
    edge_s = radio.edge.run_s(task.times, deadline_s, now) if radio else task.times.untried_edge_s(deadline_s)
    features = [
        *sensed,
        log(task.size / 1e6 + 1e-3) / 3,
        log(deadline_s) / 3,
        min(task.run_s / deadline_s, 2.0),
        min(edge_s / deadline_s, 2.0),
        min(radio.edge.wait_s / deadline_s, 2.0) if radio else 0.0,
        weights.time / weights.of(1.0, task.times.local_w + 1e-9),
        0.0 if gap_s is None else min(deadline_s / (gap_s + 1e-9) / 4, 2.0),
    ]
    cheapest = min(prices)
    for outlook, price in zip(outlooks, prices, strict=True):
        if outlook is None:
            features += (0.0, 2.0, 1.0, _WORST_COST)
        else:
            features += (1.0, min(outlook[0] / deadline_s, 2.0), outlook[2], min(log(price / cheapest), _WORST_COST))
    ahead: list[float] = []
    for link in links[1:]:
        if link is None or not link.connected:
            features += (0.0, 0.0, 1.0, 1.0, 1.0, 0.0)
            ahead += (0.0, 0.0, 1.0, 0.0)
            continue
        rate = link.rate
        bps = rate.bps(now)
        features += (
            0.0 if link.silent else min(log1p(bps / MBPS) / 4, 1.5),
            min(log1p(rate.peak_bps / MBPS) / 4, 1.5),
            min((now - rate.sampled_at) / 10, 1.0),
            min(link.rtt_s * 4, 1.0),
            min((link.loss or 0.0) * 5, 1.0),
            min(link.bytes_ahead(task) / bps / deadline_s, 2.0) if link.queue else 0.0,
        )
        ahead += (
            min((link.others_until - now) / deadline_s, 2.0) if link.others_until > now else 0.0,
            link.crowding,
            exp((link.failed_at - now) / _OUTAGE_MEMORY_S),
            log(rate.prior_bps / rate.sampled_prior_bps) / 2,
        )
    return features + ahead
