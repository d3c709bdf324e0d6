"""What a policy sees. The one definition, for the daemon and for training.

Every feature is scaled to about -1..1. A model file names the features it uses, so adding one breaks no model;
changing what a name means needs a new `OBSERVATION_VERSION`.
"""

from collections.abc import Sequence
from math import exp, inf, log, log1p

from uav_runtime.routing.cost import TINY, Weights
from uav_runtime.routing.forecast import Outlook
from uav_runtime.routing.link import Link
from uav_runtime.routing.routes import LTE, ROUTE_NAMES, WAITING, WIFI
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
    *("wait_allowed", "wait_cost"),
)
COST_FEATURES = tuple(FEATURES.index(f"{choice}_cost") for choice in (*ROUTE_NAMES, "wait"))
WAIT_ALLOWED = FEATURES.index("wait_allowed")

# These only bring each feature to about -1..1. Models are trained on them, so changing one changes the version.
_MAX_SPANS = 3.0  # of a sensor's reading from its centre
_MAX_DEADLINES = 2.0  # a time is given in deadlines, up to this many
_MAX_LOG_COST = 3.0  # twenty times the cheapest route
_LOG_SPAN, _LEAST_MB = 3, 1e-3  # the span is of a size in MB and of a deadline in seconds
_PACE_SPAN, _MAX_PACE = 4, 2.0  # the pace is in tasks to a deadline
_LOG_MBPS_SPAN, _MAX_RATE = 4, 1.5
_STALE_RATE_S = 10
_RTT_GAIN, _LOSS_GAIN = 4, 5  # so that 250 ms, and a fifth of segments lost, each give 1
_OUTAGE_MEMORY_S = 10.0
_TREND_SPAN = 2

# The features of a route that cannot be used, and of a link that is not connected.
_NO_ROUTE = (0.0, _MAX_DEADLINES, 1.0, _MAX_LOG_COST)
_NO_LINK = tuple(float(name in ("rate_age", "rtt", "loss")) for name in _PER_LINK)
_NOTHING_AHEAD = tuple(float(name == "outage") for name in _AHEAD)


def sensor_features(senses: Senses) -> list[float]:
    """The part that changes only when the sensors are read: each reading, and whether it is known."""
    features: list[float] = []
    for name, centre, span in _SENSORS:
        value = getattr(senses, name)
        features += (0.0, 0.0) if value is None else (max(-_MAX_SPANS, min((value - centre) / span, _MAX_SPANS)), 1.0)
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
    """`links`, `outlooks` and `prices` are by route, and a last price is of waiting. A closed route has no outlook."""
    wifi, lte = links[WIFI], links[LTE]
    # If each radio has its own edge, the features are of the one that the cheaper radio reaches.
    radio = wifi if wifi and (lte is None or prices[WIFI] <= prices[LTE]) else lte
    features = [*sensed, *_of_task(task, radio, weights, gap_s, now)]
    cheapest = min(prices[:WAITING])
    for outlook, price in zip(outlooks, prices, strict=False):
        features += _of_route(outlook, price / cheapest, task.deadline_s) if outlook else _NO_ROUTE
    for link in wifi, lte:
        features += _of_link(task, link, now) if link and link.connected else _NO_LINK
    for link in wifi, lte:
        features += _ahead(task, link, now) if link and link.connected else _NOTHING_AHEAD
    waiting = prices[WAITING]
    features += (1.0, max(-_MAX_LOG_COST, min(log(waiting / cheapest), _MAX_LOG_COST))) if waiting < inf else (0.0, 0.0)
    return features


def _of_task(task: Task, radio: Link | None, weights: Weights, gap_s: float | None, now: float) -> tuple[float, ...]:
    deadline_s = task.deadline_s
    edge_s = radio.edge.run_s(task.times, deadline_s, now) if radio else task.times.untried_edge_s(deadline_s)
    size = log(task.size / 1e6 + _LEAST_MB) / _LOG_SPAN
    deadline = log(deadline_s) / _LOG_SPAN
    local_run = min(task.run_s / deadline_s, _MAX_DEADLINES)
    edge_run = min(edge_s / deadline_s, _MAX_DEADLINES)
    edge_wait = min(radio.edge.wait_s / deadline_s, _MAX_DEADLINES) if radio else 0.0
    time_share = weights.time / weights.of(1.0, task.times.local_w + TINY)  # of a local run's cost
    pace = 0.0 if gap_s is None else min(deadline_s / (gap_s + TINY) / _PACE_SPAN, _MAX_PACE)
    return size, deadline, local_run, edge_run, edge_wait, time_share, pace


def _of_route(outlook: Outlook, over_cheapest: float, deadline_s: float) -> tuple[float, ...]:
    return 1.0, min(outlook.time_s / deadline_s, _MAX_DEADLINES), outlook.risk, min(log(over_cheapest), _MAX_LOG_COST)


def _of_link(task: Task, link: Link, now: float) -> tuple[float, ...]:
    bps = link.rate.bps(now)
    rate = 0.0 if link.silent else min(log1p(bps / MBPS) / _LOG_MBPS_SPAN, _MAX_RATE)
    peak_rate = min(log1p(link.rate.peak_bps / MBPS) / _LOG_MBPS_SPAN, _MAX_RATE)
    rate_age = min((now - link.rate.sampled_at) / _STALE_RATE_S, 1.0)
    rtt = min(link.rtt_s * _RTT_GAIN, 1.0)
    loss = min((link.loss or 0.0) * _LOSS_GAIN, 1.0)
    backlog = min(link.bytes_ahead(task) / bps / task.deadline_s, _MAX_DEADLINES) if link.queue else 0.0
    return rate, peak_rate, rate_age, rtt, loss, backlog


def _ahead(task: Task, link: Link, now: float) -> tuple[float, ...]:
    others = min((link.others_until - now) / task.deadline_s, _MAX_DEADLINES) if link.others_until > now else 0.0
    outage = exp((link.failed_at - now) / _OUTAGE_MEMORY_S)
    signal_trend = log(link.rate.prior_bps / link.rate.sampled_prior_bps) / _TREND_SPAN
    return others, link.crowding, outage, signal_trend
