"""Whether a task under way should change its plan.

Every plan that is open to the task is given a price. The task keeps its plan unless another is cheaper by a margin.
"""

from collections.abc import Sequence
from math import inf

from uav_runtime.routing import forecast
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.forecast import Outlook
from uav_runtime.routing.link import Link
from uav_runtime.routing.local import LocalQueue
from uav_runtime.routing.routes import ON_BOARD, ON_RADIOS, WAIT, route_of
from uav_runtime.routing.task import Task

# A new plan must be cheaper by these shares of the present one's price, or noise would toss tasks back and forth.
MARGIN = 0.12  # for a plan that adds a route; changing radios loses little, since the edge keeps what it has
DROP_MARGIN = 0.012  # for a plan that only stops something
# Starting or stopping a local run by mistake wastes its energy, so the plan must also win by a share of that.
START_LOCAL_MARGIN = 0.07
STOP_LOCAL_MARGIN = 0.9  # a stopped run is lost, and a link that has just come back often fails again
MAX_RACE_RISK = 0.9  # a local run that is more likely than this to be late is not worth racing against an upload
NEARLY_SENT_S = 0.06  # an upload with less than this left to send ends before another radio could help


def best_plan(task: Task, local: LocalQueue, links: Sequence[Link], mask: int, weights: Weights, now: float) -> int:
    """The set of routes within `mask` that the task should use from now on, or `WAIT` if none is worth its energy."""
    prices = _prices(task, local, links, mask, weights, now)
    # The present plan may have lost a route. Then what is left of it on the radios is the one to beat.
    present = task.plan if task.plan in prices else task.plan & ON_RADIOS
    if present == WAIT or present not in prices:
        return min((WAIT, *prices), key=prices.__getitem__)

    # Near a certain miss every price is mostly the miss, which no plan can change. So a margin is a share of no more
    # than a local run's cost.
    run_energy_cost = forecast.run_energy_cost(task, weights)
    route_stake = min(prices[present], weights.time * task.run_s + run_energy_cost)
    run_stake = min(prices[present], run_energy_cost)
    best, lowest = present, prices[present]
    for plan, price in prices.items():
        if price < lowest:
            price = price + _route_margin(task, present, plan, route_stake) + _run_margin(present, plan, run_stake)
            if price < lowest:
                best, lowest = plan, price
    return best


def _route_margin(task: Task, present: int, plan: int, stake: float) -> float:
    """If the policy knowingly paid more to avoid a route, that route must win the premium back to overrule it."""
    added = plan & ~present
    return stake * MARGIN + task.premium[route_of(added)] if added else stake * DROP_MARGIN


def _run_margin(present: int, plan: int, stake: float) -> float:
    if plan & ON_BOARD == present & ON_BOARD:
        return 0.0
    return stake * (START_LOCAL_MARGIN if plan & ON_BOARD else STOP_LOCAL_MARGIN)


def _prices(
    task: Task, local: LocalQueue, links: Sequence[Link], mask: int, weights: Weights, now: float
) -> dict[int, float]:
    """By plan: each radio, both radios, any of those racing the board, the board alone, and waiting."""
    uploads = {link.bit: forecast.on_radio(task, link, weights, now) for link in links if mask & link.bit}
    if len(uploads) == 2 and task.pooled and task.uploaded_to is None:
        uploads[ON_RADIOS] = forecast.on_both_radios(task, links[0], links[1], weights, now)
    on_board = forecast.on_board(task, local, now) if mask & ON_BOARD else None
    # A run under way is no fallback for an upload, because stopping it throws its progress away.
    stakes = forecast.stakes(task, None if local.running is task else on_board, links, weights, now)

    prices = {
        plan: forecast.price(task, upload, weights, stakes.of_upload(upload), now) for plan, upload in uploads.items()
    }
    if on_board:
        can_start_later = stakes.late_upload < stakes.miss and not task.plan & ON_BOARD
        if on_board.risk < MAX_RACE_RISK and not can_start_later:
            for plan, upload in uploads.items():
                race = forecast.raced(on_board, upload)
                prices[plan | ON_BOARD] = forecast.price(task, race, weights, stakes.miss, now)
        prices[ON_BOARD] = forecast.price(task, on_board, weights, stakes.miss, now)
    waiting = Outlook(time_s=task.due_at - now, energy_j=0.0, risk=1.0)
    prices[WAIT] = forecast.price(task, waiting, weights, stakes.miss, now)
    if on_board and task.plan == WAIT:  # If the policy knowingly paid more to wait, a route must win that back.
        for_wifi = forecast.price_of_waiting(task, on_board, links, weights, now) - max(task.premium)
        prices[WAIT] = min(prices[WAIT], for_wifi)
    return prices


def settled_s(task: Task, local: LocalQueue, links: Sequence[Link], now: float) -> float:
    """For how long no other plan could catch up with this one, unless its link fails. 0 if one might now."""
    if task.plan == ON_BOARD:
        left_s = local.left_s(now) if local.running is task else inf
        on_time = now < local.since + task.run_s
        return left_s if on_time and left_s < STOP_LOCAL_MARGIN * task.run_s else 0.0
    for link in links:
        if task.plan & link.bit and not link.up:
            return 0.0
    if task.uploaded_to:
        return task.edge_due_at - now if now < task.edge_due_at and not task.plan & ON_BOARD else 0.0
    for link in links:
        if task.plan == link.bit and (in_flight_s := link.flying_s(task, now)):
            left_s = task.unsent(link.route) / link.rate.bps(now)
            return left_s + link.rtt_s if left_s < in_flight_s + NEARLY_SENT_S else 0.0
    return 0.0
