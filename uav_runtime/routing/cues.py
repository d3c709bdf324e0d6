"""Measures the cues for a task's steering, anew at every look at it, and turns them into factors."""

from collections.abc import Sequence
from math import exp, inf, log

from msgspec.structs import astuple

from uav_runtime.routing.cost import TINY, Weights
from uav_runtime.routing.link import Link
from uav_runtime.routing.local import LocalQueue
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.steering import STRAIGHT, LinkCues, Steer, TaskCues
from uav_runtime.routing.task import Task

# Steering fades in between these worths of offloading. Where the board is about as cheap as the radios, corrections
# that suit other fleets do harm.
LEAST_WORTH, FULL_WORTH = 0.5, 1.7
LIMIT = 1.5  # of a cue, and of the log of a factor, so no factor is over 4.5 either way
STAKE_GAIN, MARGIN_GAIN = 1.5, 2  # these two factors range more widely than a radio's

# These only centre each cue and bring it to about -1..1. Models are trained on them, so none can change.
SCALE = 0.7  # of a yes or no, and of the log of a ratio of rates
USUAL_WORTH = 2.2
USUAL_DEADLINE_S, DEADLINE_SPAN = 3, 1.2
AGE_GAIN, USUAL_AGE = 3, 0.4
SHARE_GAIN, USUAL_CROWDING = 2, 0.5  # the gain is for cues that are shares of 1
FRESHNESS_S = 1.5
USUAL_HEADROOM = 5  # of each of the two radios


def steer(task: Task, local: LocalQueue, links: Sequence[Link], weights: Weights, now: float) -> Steer:
    if task.steering is None or not links or (worth := _offloading_worth(task, links, weights, now)) <= LEAST_WORTH:
        return STRAIGHT
    strength = min((worth - LEAST_WORTH) / (FULL_WORTH - LEAST_WORTH), 1.0)
    needed_bps = (task.size + 1) / task.deadline_s
    crowding = sum([link.crowding for link in links])
    cues = _task_cues(task, local, worth, crowding, now)
    rates, watts, all_bps = [1.0, 1.0, 1.0], [1.0, 1.0, 1.0], 1.0
    for link in links:
        bps = link.rate.bps(now)
        link_cues = _link_cues(task, cues, link, bps, needed_bps, crowding - link.crowding, now)
        faster, dearer = task.steering.link.dot(astuple(link_cues)).tolist()
        rates[link.route], watts[link.route] = exp(_clip(strength * faster)), exp(_clip(strength * dearer))
        all_bps += bps * link.up
    cues.headroom = _clip(SCALE * log(all_bps / needed_bps / (2 * USUAL_HEADROOM)))
    stake, margin = task.steering.task.dot(astuple(cues)).tolist()
    return Steer(rates, watts, exp(_clip(STAKE_GAIN * strength * stake)), exp(_clip(MARGIN_GAIN * strength * margin)))


def _task_cues(task: Task, local: LocalQueue, worth: float, crowding: float, now: float) -> TaskCues:
    deadline = _clip(log(task.deadline_s / USUAL_DEADLINE_S) / DEADLINE_SPAN)
    running = local.running is task
    late_s = task.run_s + (0.0 if running else local.wait_s(task, now)) - (task.due_at - now)
    return TaskCues(
        bias=1.0,
        worth=_clip(worth - USUAL_WORTH),
        deadline=deadline,
        age=_clip(AGE_GAIN * (now - task.submitted_at) / task.deadline_s - USUAL_AGE),
        running=float(running),
        deadline_by_running=deadline * running,
        crowding=crowding - USUAL_CROWDING,
        unsent=SCALE - SHARE_GAIN * (task.acked[WIFI] + task.acked[LTE]) / (task.size + 1),
        local_lateness=_clip(SHARE_GAIN * late_s / task.deadline_s),
        headroom=0.0,  # set by `steer`, once it has each radio's rate
    )


def _link_cues(
    task: Task, task_cues: TaskCues, link: Link, bps: float, needed_bps: float, other_crowding: float, now: float
) -> LinkCues:
    rate = link.rate
    metered = SCALE if link.metered else -SCALE
    dip = _clip(log(rate.typical_bps / bps))
    crowding = SHARE_GAIN * link.crowding - USUAL_CROWDING
    return LinkCues(
        bias=1.0,
        metered=metered,
        worth=task_cues.worth,
        deadline=task_cues.deadline,
        age=task_cues.age,
        deadline_by_age=task_cues.deadline * task_cues.age,
        dip=dip,
        metered_by_dip=metered * dip,
        crowding=crowding,
        deadline_by_crowding=task_cues.deadline * crowding,
        other_crowding=SHARE_GAIN * other_crowding - USUAL_CROWDING,
        claimed=1.0 if link.others_until > now else 0.0,
        freshness=SHARE_GAIN * exp(min(rate.sampled_at - now, 0.0) / FRESHNESS_S) - 1,
        last_rate=_clip(log((rate.recent_bps + 1) / bps)),
        signal_trend=_clip(log(rate.prior_bps / rate.sampled_prior_bps)),
        signal_promise=_clip(SCALE * log(rate.prior_bps / bps)),
        headroom=_clip(SCALE * log(bps / needed_bps / USUAL_HEADROOM)),
        in_use=SCALE if task.plan & link.bit else -SCALE,
        no_plan=0.0 if task.plan else 1.0,
    )


def _offloading_worth(task: Task, links: Sequence[Link], weights: Weights, now: float) -> float:
    """The log of a local run's cost over the cheapest upload's. Usual rates keep it from swinging with each fade."""
    cheapest, edge, at_edge = inf, None, 0.0
    for link in links:
        if link.edge is not edge:
            edge, at_edge = link.edge, weights.time * link.edge.run_s(task.times, task.deadline_s, now)
        upload = weights.of(1.0, link.watts) * task.size / max(link.rate.typical_bps, link.rate.prior_bps)
        if upload + at_edge < cheapest:
            cheapest = upload + at_edge
    return log((task.run_s * weights.of(1.0, task.times.local_w) + TINY) / (cheapest + TINY))


def _clip(value: float) -> float:
    return -LIMIT if value < -LIMIT else LIMIT if value > LIMIT else value
