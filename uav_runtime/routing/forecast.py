"""What a plan is predicted to take and cost from now on. First decisions and revisions use the same figures."""

from collections.abc import Sequence
from math import inf

import msgspec

from uav_runtime.routing.corrections import corrected
from uav_runtime.routing.cost import TINY, Weights
from uav_runtime.routing.link import Link
from uav_runtime.routing.local import OVERDUE_FACTOR, LocalQueue
from uav_runtime.routing.remote_edge import RemoteEdge
from uav_runtime.routing.task import Task

MISS_AVERSION = 1.9  # a missed picture is unexamined ground, so plans weigh it above the cost that it is scored at
# A miss also weighs this many times the price of sending the whole picture over LTE. However dear data is, then, it
# is saved only at a risk of under 1 in 50.
DATA_AVERSION = 50.0
UPLOAD_SHARPNESS = 5.0  # of the log-logistic scatter of real times around a forecast, which is wide for uploads
LOCAL_SHARPNESS = 30.0  # and narrow for local runs
SAFE_RATIO = 100  # with this many times the time that it needs, a plan has no risk; the power could overflow beyond it
EDGE_SURE_SHARE, EDGE_UNSURE_SHARE = 0.8, 0.2  # of the time at the edge: only the second scatters as an upload does
FALLBACK_FACTOR = 1.2  # a local run after a failed upload costs this much more than one begun at once
SPARE_SHARE = 0.08  # of the deadline: a local run with less to spare than this cannot be put off until the next review
# A silent link is expected back after this long, plus a multiple of its silence so far: long outages tend to go on.
OUTAGE_S, OUTAGE_GROWTH = 0.4, 10.0
OVERTAKING = 0.3  # on a radio that others always claim, shorter uploads may stretch this one by this share


class Outlook(msgspec.Struct, frozen=True, gc=False):
    time_s: float  # until the result
    energy_j: float
    risk: float  # the chance of missing the deadline
    charged_mb: float = 0.0  # see `Link.charged_mb`
    delay_s: float = 0.0  # the part of `time_s` for which the result is expected to be held up


class Stakes(msgspec.Struct, frozen=True, gc=False):
    """What it costs if a plan runs late."""

    miss: float  # for a plan with nothing to fall back on
    late_upload: float  # for a plan of radios alone: less than a miss while a local run could still follow it

    def of_upload(self, upload: Outlook) -> float:
        """A result that is held up shows that it is late only when a local run can no longer follow."""
        return self.miss if upload.delay_s else self.late_upload


def on_board(task: Task, local: LocalQueue, now: float) -> Outlook:
    if local.running is task and not local.stopping:
        time_s = run_s = local.left_s(now)
    else:
        run_s = task.run_s
        time_s = local.wait_s(task, now) + run_s
    return Outlook(time_s, run_s * task.times.local_w, _risk(task.due_at - now, time_s, LOCAL_SHARPNESS))


def on_radio(task: Task, link: Link, weights: Weights, now: float) -> Outlook:
    bps, watts = corrected(task, link, weights, now)
    unsent, flying_s = task.unsent(link.route), link.flying_s(task, now)
    air_s = _outage_s(task, link, now) + (unsent / bps - flying_s if unsent > bps * flying_s else 0.0)
    energy_j = watts * (air_s + link.rtt_s - flying_s) if unsent else 0.0
    sending_s = _queue_s(task, link, bps, now) + air_s
    # The delay scatters as widely as an upload does. Once the picture is up, `edge_due_at` includes it.
    delay_s = 0.0 if task.uploaded_to is link.edge else link.edge.delay_s(link.route, now)
    time_s, risk = _through_edge(task, sending_s + delay_s, link.rtt_s, link.edge, link.crowding, now)
    return Outlook(time_s, energy_j, risk, link.charged_mb(max(unsent - bps * flying_s, 0.0)), delay_s)


def on_both_radios(task: Task, one: Link, other: Link, weights: Weights, now: float) -> Outlook:
    """Each radio starts when it is free, and they meet in the middle of the payload. `other` is LTE."""
    one_bps, one_watts = corrected(task, one, weights, now)
    other_bps, other_watts = corrected(task, other, weights, now)
    one_wait_s = _queue_s(task, one, one_bps, now) + _outage_s(task, one, now)
    other_wait_s = _queue_s(task, other, other_bps, now) + _outage_s(task, other, now)
    one_flying_s, other_flying_s = one.flying_s(task, now), other.flying_s(task, now)
    # A radio's wait counts as the bytes that it could have sent meanwhile.
    size = task.unsent(one.route) + (one_wait_s - one_flying_s) * one_bps + (other_wait_s - other_flying_s) * other_bps
    sending_s = max(size / (one_bps + other_bps), one_wait_s, other_wait_s)
    energy_j = one_watts * (sending_s - one_wait_s + one.rtt_s - one_flying_s)
    energy_j += other_watts * (sending_s - other_wait_s + other.rtt_s - other_flying_s)
    crowding = (one.crowding + other.crowding) / 2
    delay_s = min(one.edge.delay_s(one.route, now), one.edge.delay_s(other.route, now))  # Both bring the result.
    time_s, risk = _through_edge(task, sending_s + delay_s, max(one.rtt_s, other.rtt_s), one.edge, crowding, now)
    return Outlook(time_s, energy_j, risk, other.charged_mb((sending_s - other_wait_s) * other_bps), delay_s)


def raced(one: Outlook, other: Outlook) -> Outlook:
    """Two attempts at once: the first result stops the other."""
    time_s = min(one.time_s, other.time_s) + TINY
    one_share, other_share = time_s / (one.time_s + TINY), time_s / (other.time_s + TINY)
    energy_j = one.energy_j * one_share + other.energy_j * other_share
    return Outlook(time_s, energy_j, one.risk * other.risk, one.charged_mb * one_share + other.charged_mb * other_share)


def run_energy_cost(task: Task, weights: Weights) -> float:
    """Of the joules of a whole local run."""
    return weights.energy * task.run_s * task.times.local_w


def stakes(task: Task, fallback: Outlook | None, links: Sequence[Link], weights: Weights, now: float) -> Stakes:
    """`fallback` is of a local run that has not begun, if one is possible."""
    miss = MISS_AVERSION * (weights.time * task.deadline_s + run_energy_cost(task, weights))
    if weights.data and links:
        miss += DATA_AVERSION * weights.data * links[-1].charged_mb(task.size)
    if fallback and task.due_at - now - fallback.time_s > SPARE_SHARE * task.deadline_s:
        return Stakes(miss, min(FALLBACK_FACTOR * weights.of(fallback.time_s, fallback.energy_j), miss))
    return Stakes(miss, miss)


def price(task: Task, outlook: Outlook, weights: Weights, stake: float, now: float) -> float:
    """The expected cost of a plan. `stake` is what running late would cost."""
    time_s, slack_s = outlook.time_s, task.due_at - now
    cost = weights.time * time_s + weights.energy * outlook.energy_j + weights.data * outlook.charged_mb
    if time_s > slack_s > 0:  # Everything stops at the deadline.
        cost *= slack_s / time_s
    return cost + outlook.risk * stake + TINY


def price_of_waiting(task: Task, fallback: Outlook, links: Sequence[Link], weights: Weights, now: float) -> float:
    """For Wi-Fi that the link map expects back. It is infinite unless the board could still follow a vain wait."""
    wifi = links[0] if links else None
    if wifi is None or wifi.ahead is None or wifi.up or wifi.metered or task.times.local_s is None:
        return inf
    if task.barred or task.workload not in wifi.workloads or wifi.allowance <= task.size:
        return inf
    sent_at = wifi.ahead.done_at(task.unsent(wifi.route), now)
    time_s = sent_at - now + wifi.edge.run_s(task.times, task.deadline_s, now)
    if task.due_at - now - time_s - FALLBACK_FACTOR * fallback.time_s < SPARE_SHARE * task.deadline_s:
        return inf
    doubt = 1 - wifi.ahead.up_at(sent_at) * wifi.ahead.sure_at(sent_at)
    return weights.time * time_s + doubt * weights.of(fallback.time_s, fallback.energy_j) + TINY


def _risk(available_s: float, needed_s: float, sharpness: float) -> float:
    if available_s <= 0:
        return 1.0
    if available_s > SAFE_RATIO * needed_s:
        return 0.0
    return 1.0 / (1.0 + (available_s / needed_s) ** sharpness)  # type: ignore[no-any-return]


def _outage_s(task: Task, link: Link, now: float) -> float:
    """Until a link that is not answering comes back."""
    if link.connected and not link.silent:
        return 0.0
    return OUTAGE_S + OUTAGE_GROWTH * (now - max(link.heard_at, task.submitted_at))


def _queue_s(task: Task, link: Link, bps: float, now: float) -> float:
    """The wait behind other drones' turns and this drone's other tasks."""
    if link.held or link.go_at > now:  # Leaving the line and coming back does not shorten the wait.
        turn_s = max(link.go_at - now, 0.0)
    elif link.others_until > now and not link.queue:  # Only an upload that is shorter than this one would go first.
        turn_s = min(link.others_until - now, task.unsent(link.route) / bps)
    else:
        turn_s = 0.0
    return turn_s + link.bytes_ahead(task) / bps if link.queue else turn_s


def _through_edge(
    task: Task, sending_s: float, rtt_s: float, edge: RemoteEdge, crowding: float, now: float
) -> tuple[float, float]:
    """Adds the edge's queue, its run and the result's way back to an upload, and returns the time and the risk."""
    if task.uploaded_to is not edge:
        edge_s = edge.wait_s + edge.run_s(task.times, task.deadline_s, now) + rtt_s
    else:
        edge_s = max(task.edge_due_at - now, 0.0)
        sending_s += OVERDUE_FACTOR * max(now - task.edge_due_at, 0.0)  # An overdue result may never come.
    available_s = task.due_at - now - EDGE_SURE_SHARE * edge_s
    unsure_s = sending_s * (1 + OVERTAKING * crowding) + EDGE_UNSURE_SHARE * edge_s
    return sending_s + edge_s, _risk(available_s, unsure_s, UPLOAD_SHARPNESS)
