"""The actor's corrections to the forecasts, made anew at every look at a task.

A forecast takes the present rate to last and counts only its own task. Steering is trained on whole fleets' costs, so
it prices what the forecast cannot: how a link like this one tends to go on, and the air and time left to others.
"""

from collections.abc import Sequence
from math import exp, inf, log
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from uav_runtime.learning.network import Floats
from uav_runtime.routing.cost import Weights

if TYPE_CHECKING:
    from uav_runtime.routing.link import Link
    from uav_runtime.routing.local import LocalQueue
    from uav_runtime.routing.task import Task

SHAPES = {"link": (19, 2), "task": (10, 2)}  # cues by factors. Both radios share the `link` weights
# Steering fades in as the log of a local run's cost over a good upload's goes from the first to the second.
# Where the board is about as cheap as the radios, corrections that suit other fleets do harm.
WORTH = (0.5, 1.7)


class Steer(NamedTuple):
    """Factors."""

    rate: Sequence[float] = (1.0, 1.0, 1.0)  # by route
    watts: Sequence[float] = (1.0, 1.0, 1.0)  # by route: what a second of its air is taken to cost
    stake: float = 1.0  # of running late
    local_margin: float = 1.0  # that starting or stopping a local run must win by


STRAIGHT = Steer()


class Steering:
    """The log of each factor is linear in cues that lie within about -1..1."""

    def __init__(self, weights: dict[str, Floats]) -> None:
        shapes = {name: each.shape for name, each in weights.items() if np.isfinite(each).all()}
        if shapes != SHAPES:
            raise ValueError("its steering weights are not finite, or have the wrong shape")
        self.weights = weights
        self._link, self._task = (np.ascontiguousarray(weights[name].T, np.float64) for name in SHAPES)

    def __call__(self, task: "Task", local: "LocalQueue", links: Sequence["Link"], cost: Weights, now: float) -> Steer:
        worth = _offloading_worth(task, links, cost, now)
        if worth <= WORTH[0]:
            return STRAIGHT
        strength, worth = min((worth - WORTH[0]) / (WORTH[1] - WORTH[0]), 1.0), _clip(worth - 2.2)
        deadline_s, run_s = task.deadline_s, task.run_s
        span = _clip(log(deadline_s / 3) / 1.2)  # a passing dip to a long task is all there is to a short one
        age = _clip(3 * (now - task.submitted_at) / deadline_s - 0.4)
        needed_bps = (task.size + 1) / deadline_s
        crowding = sum([link.crowding for link in links])
        rates, watts, all_bps = [1.0, 1.0, 1.0], [1.0, 1.0, 1.0], 1.0
        for link in links:
            rate, kind, crowded = link.rate, 0.7 if link.metered else -0.7, 2 * link.crowding - 0.5
            bps = rate.bps(now)
            dip = _clip(log(rate.typical_bps / bps))
            cues = (
                *(1.0, kind, worth, span, age, span * age, dip, kind * dip, crowded, span * crowded),
                2 * (crowding - link.crowding) - 0.5,  # of the other radio
                1.0 if link.others_until > now else 0.0,
                2 * exp(min(rate.sampled_at - now, 0.0) / 1.5) - 1,  # how fresh the rate is
                _clip(log((rate.recent_bps + 1) / bps)),
                _clip(log(rate.prior_bps / rate.sampled_prior_bps)),  # the signal's trend
                _clip(0.7 * log(rate.prior_bps / bps)),
                _clip(0.7 * log(bps / needed_bps / 5)),
                0.7 if task.plan & link.bit else -0.7,
                0.0 if task.plan else 1.0,
            )
            faster, dearer = self._link.dot(cues).tolist()
            rates[link.route], watts[link.route] = exp(_clip(strength * faster)), exp(_clip(strength * dearer))
            all_bps += bps * link.up
        running = local.running is task
        late_s = run_s + (0.0 if running else local.wait_s(task, now)) - (task.due_at - now)
        stake, margin = self._task.dot(
            (
                *(1.0, worth, span, age, float(running), span * running, crowding - 0.5),
                0.7 - 2 * (task.acked[1] + task.acked[2]) / (task.size + 1),
                _clip(2 * late_s / deadline_s),  # of a local run begun now
                _clip(0.7 * log(all_bps / needed_bps / 10)),
            )
        ).tolist()
        return Steer(rates, watts, exp(_clip(1.5 * strength * stake)), exp(_clip(2 * strength * margin)))


def _offloading_worth(task: "Task", links: Sequence["Link"], cost: Weights, now: float) -> float:
    """By the rates that the links usually have, so that it does not swing with each fade."""
    if not links:
        return 0.0
    by_radio, edge, at_edge = inf, None, 0.0
    for link in links:
        if link.edge is not edge:
            edge, at_edge = link.edge, cost.time * link.edge.run_s(task.times, task.deadline_s, now)
        upload = cost.of(1.0, link.watts) * task.size / max(link.rate.typical_bps, link.rate.prior_bps)
        if upload + at_edge < by_radio:
            by_radio = upload + at_edge
    return log((task.run_s * cost.of(1.0, task.times.local_w) + 1e-9) / (by_radio + 1e-9))


def _clip(value: float) -> float:
    return -1.5 if value < -1.5 else 1.5 if value > 1.5 else value
