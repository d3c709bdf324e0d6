"""Corrections to a radio's forecast, which takes the present rate to last and counts only its own task.

The constants are the largest weights that evolution found on whole fleets' costs, rounded.
"""

from math import exp, log

from uav_runtime.routing.cost import TINY, Weights
from uav_runtime.routing.link import Link
from uav_runtime.routing.task import Task

# The corrections fade in as the log of a local run's cost over a usual upload's goes from the first to the second.
# Where the board is about as cheap as the radio, or data is dear, they do harm.
LEAST_WORTH, FULL_WORTH = 0.5, 1.7
# And as the deadline goes from the first to the second. A short task cannot outlast a dip, and would miss more.
SHORT_S, LONG_S = 2.0, 8.0
# These add to the log of the rate.
HOPE = 0.35  # a new task can still be moved, so a radio is worth a try
AGEING, OLDEST = 0.7, 0.65  # less so for each share of the deadline that has passed, up to the second
CROWDING = 0.4  # less on a radio that other drones always claim
RECOVERY, DEEPEST_DIP = 0.28, 1.5  # LTE returns by this share of the log of its dip below the typical rate
# These add to the log of the price of its air, which other drones and later tasks want too.
SLOWNESS, MOST_SLOWNESS = 0.13, 2.0  # for the log of the upload's time over `USUAL_SHARE` of the deadline
USUAL_SHARE = 0.2
CLAIMED = 0.13  # while other drones fill it


def corrected(task: Task, link: Link, weights: Weights, now: float) -> tuple[float, float]:
    """The rate to expect for the task, and the watts at which to price the radio's time."""
    rate, size = link.rate, task.size + 1
    bps = rate.bps(now)
    if task.deadline_s <= SHORT_S:
        return bps, link.watts
    usual_s = size / max(rate.typical_bps, rate.prior_bps)
    edge_s = task.times.untried_edge_s(task.deadline_s)
    upload = weights.of(usual_s + edge_s, usual_s * link.watts, link.charged_mb(size))
    worth = log((task.run_s * weights.of(1.0, task.times.local_w) + TINY) / (upload + TINY))
    if worth <= LEAST_WORTH:
        return bps, link.watts
    strength = min((worth - LEAST_WORTH) / (FULL_WORTH - LEAST_WORTH), 1.0)
    strength *= min((task.deadline_s - SHORT_S) / (LONG_S - SHORT_S), 1.0)
    faster = HOPE - AGEING * min((now - task.submitted_at) / task.deadline_s, OLDEST) - CROWDING * link.crowding
    if link.metered:
        faster += RECOVERY * _within(log(rate.typical_bps / bps), DEEPEST_DIP)
    dearer = SLOWNESS * _within(log(size / bps / (USUAL_SHARE * task.deadline_s)), MOST_SLOWNESS)
    dearer += CLAIMED * (link.others_until > now)
    return bps if rate.certain else bps * exp(strength * faster), link.watts * exp(strength * dearer)


def _within(value: float, limit: float) -> float:
    return -limit if value < -limit else limit if value > limit else value
