"""What a plan is predicted to take and cost from now on. First decisions and rescues use the same figures."""

from uav_runtime.routing.cost import Weights
from uav_runtime.routing.link import Link
from uav_runtime.routing.local import LocalQueue
from uav_runtime.routing.remote_edge import RemoteEdge
from uav_runtime.routing.steering import Steer
from uav_runtime.routing.task import Task

MISS_AVERSION = 1.9  # a missed picture is unexamined ground, so plans weigh it above its yardstick cost
UPLOAD_SHARPNESS = 5.0  # upload times scatter widely around their forecast (log-logistic)
LOCAL_SHARPNESS = 30.0  # local times hardly do
FALLBACK_FACTOR = 1.2  # a local run after a failed upload costs this much more than one begun at once
SPARE_SHARE = 0.08  # of the deadline: a local run with less to spare than this cannot be put off until the next review
# A silent link is expected back after this long, plus a multiple of its silence so far: outages are heavy-tailed.
OUTAGE_S, OUTAGE_GROWTH = 0.4, 10.0
OVERTAKING = 0.3  # on a radio that others always claim, shorter uploads may stretch this one by this share

# Seconds to the result, joules, and the chance of missing the deadline.
Outlook = tuple[float, float, float]


def _risk(available_s: float, needed_s: float, sharpness: float) -> float:
    if available_s <= 0:
        return 1.0
    if available_s > 100 * needed_s:
        return 0.0
    return 1.0 / (1.0 + (available_s / needed_s) ** sharpness)  # type: ignore[no-any-return]


def on_board(task: Task, local: LocalQueue, now: float) -> Outlook:
    if local.running is task and not local.stopping:
        time_s = run_s = local.left_s(now)
    else:
        run_s = task.run_s
        time_s = local.wait_s(task, now) + run_s
    return time_s, run_s * task.times.local_w, _risk(task.due_at - now, time_s, LOCAL_SHARPNESS)


def _before_sending_s(task: Task, link: Link, bps: float, now: float) -> tuple[float, float]:
    """The wait behind other tasks and drones, and for the link to return: a long silence tends to last longer."""
    outage_s = 0.0 if link.up else OUTAGE_S + OUTAGE_GROWTH * (now - max(link.heard_at, task.submitted_at))
    if link.held or link.go_at > now:  # leaving the line and coming back does not shorten it
        turn_s = max(link.go_at - now, 0.0)
    elif link.others_until > now and not link.queue:  # only a shorter upload would go first
        turn_s = min(link.others_until - now, task.unsent(link.route) / bps)
    else:
        turn_s = 0.0
    return turn_s + link.bytes_ahead(task) / bps if link.queue else turn_s, outage_s


def _after_sending(
    task: Task, sending_s: float, rtt_s: float, joules: float, edge: RemoteEdge, crowding: float, now: float
) -> Outlook:
    if task.uploaded_to is not edge:
        edge_s = edge.wait_s + edge.run_s(task.times, task.deadline_s, now) + rtt_s
    else:
        edge_s = max(task.edge_due_at - now, 0.0)
        sending_s += 2 * max(now - task.edge_due_at, 0.0)  # an overdue result may never come
    risk = _risk(
        task.due_at - now - 0.8 * edge_s, sending_s * (1 + OVERTAKING * crowding) + 0.2 * edge_s, UPLOAD_SHARPNESS
    )
    return sending_s + edge_s, joules, risk


def on_radio(task: Task, link: Link, steer: Steer, now: float) -> Outlook:
    bps = link.rate.bps(now) * steer.rate[link.route]
    queue_s, outage_s = _before_sending_s(task, link, bps, now)
    unsent = task.unsent(link.route)
    flying_s = link.flying_s(task, now)
    air_s = outage_s + (unsent / bps - flying_s if unsent > bps * flying_s else 0.0)
    joules = link.watts * steer.watts[link.route] * (air_s + link.rtt_s - flying_s) if unsent else 0.0
    return _after_sending(task, queue_s + air_s, link.rtt_s, joules, link.edge, link.crowding, now)


def on_both_radios(task: Task, one: Link, other: Link, steer: Steer, now: float) -> Outlook:
    """Each radio starts when its queue has drained, and they meet in the middle of the payload."""
    one_bps, other_bps = one.rate.bps(now) * steer.rate[one.route], other.rate.bps(now) * steer.rate[other.route]
    one_s = sum(_before_sending_s(task, one, one_bps, now))
    other_s = sum(_before_sending_s(task, other, other_bps, now))
    one_flying_s, other_flying_s = one.flying_s(task, now), other.flying_s(task, now)
    work = task.unsent(one.route) + (one_s - one_flying_s) * one_bps + (other_s - other_flying_s) * other_bps
    done_s = max(work / (one_bps + other_bps), one_s, other_s)
    joules = one.watts * steer.watts[one.route] * (done_s - one_s + one.rtt_s - one_flying_s)
    joules += other.watts * steer.watts[other.route] * (done_s - other_s + other.rtt_s - other_flying_s)
    crowding = (one.crowding + other.crowding) / 2
    return _after_sending(task, done_s, max(one.rtt_s, other.rtt_s), joules, one.edge, crowding, now)


def raced(one: Outlook, other: Outlook) -> Outlook:
    """Two attempts at once: the first result stops the other."""
    time_s = min(one[0], other[0]) + 1e-9
    return time_s, one[1] * time_s / (one[0] + 1e-9) + other[1] * time_s / (other[0] + 1e-9), one[2] * other[2]


def stakes(task: Task, local: Outlook | None, weights: Weights, steer: Steer, now: float) -> tuple[float, float]:
    """What it costs if a plan runs late: on board, and on the radios alone.

    While there is still time to start a local run later, a late upload costs that run, not a miss.
    """
    miss = MISS_AVERSION * (weights.time * task.deadline_s + weights.energy * task.run_s * task.times.local_w)
    if local and task.due_at - now - local[0] > SPARE_SHARE * task.deadline_s:
        return miss, min(FALLBACK_FACTOR * steer.stake * weights.of(local[0], local[1]), miss)
    return miss * steer.stake, miss * steer.stake


def price(task: Task, outlook: Outlook, weights: Weights, stake: float, now: float) -> float:
    """`stake` is what running late would cost."""
    time_s, joules, risk = outlook
    slack_s = task.due_at - now
    if time_s > slack_s > 0:  # everything stops at the deadline
        time_s, joules = slack_s, joules * slack_s / time_s
    return weights.time * time_s + weights.energy * joules + risk * stake + 1e-9
