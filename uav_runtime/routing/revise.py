"""Whether a task under way should change its plan."""

from collections.abc import Sequence
from math import inf

from uav_runtime.routing import forecast
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.forecast import Outlook
from uav_runtime.routing.link import Link
from uav_runtime.routing.local import LocalQueue
from uav_runtime.routing.routes import ON_BOARD, ON_RADIOS
from uav_runtime.routing.steering import STRAIGHT
from uav_runtime.routing.task import Task

# A new plan must be cheaper by these shares, or noise would toss tasks back and forth.
MARGIN = 0.12  # changing radios loses little, since the edge keeps what it has
DROP_MARGIN = 0.012  # for a plan that only stops something
# Starting or stopping a local run by mistake wastes its energy, so these are shares of that.
START_LOCAL_MARGIN = 0.07
STOP_LOCAL_MARGIN = 0.9  # a stopped run is lost, and a link that has just come back often goes again
NEARLY_S = 0.06


def settled_s(task: Task, local: LocalQueue, links: Sequence[Link], now: float) -> float:
    """For how long no other plan could catch up with this one, unless its link fails. 0 if one might now."""
    if task.plan == ON_BOARD:
        left_s = local.left_s(now) if local.running is task else inf
        return left_s if left_s < STOP_LOCAL_MARGIN * task.run_s and now < local.since + task.run_s else 0.0
    for link in links:
        if task.plan & link.bit and not link.up:
            return 0.0
    if task.uploaded_to:
        return task.edge_due_at - now if now < task.edge_due_at and not task.plan & ON_BOARD else 0.0
    for link in links:
        if task.plan == link.bit and (flying_s := link.flying_s(task, now)):
            left_s = task.unsent(link.route) / link.rate.bps(now)
            return left_s + link.rtt_s if left_s < flying_s + NEARLY_S else 0.0
    return 0.0


def best_plan(task: Task, local: LocalQueue, links: Sequence[Link], mask: int, weights: Weights, now: float) -> int:
    """The cheapest set of routes within `mask`; 0 is to wait, when nothing is worth its energy.

    Where the policy knowingly paid more than another route was predicted to cost, that route must now win by
    more than this premium: only news overrules the policy.
    """
    steer = task.steering(task, local, links, weights, now) if task.steering else STRAIGHT
    outlooks: dict[int, Outlook] = {
        link.bit: forecast.on_radio(task, link, steer, now) for link in links if mask & link.bit
    }
    if len(outlooks) == 2 and task.pooled and task.uploaded_to is None:
        outlooks[ON_RADIOS] = forecast.on_both_radios(task, links[0], links[1], steer, now)
    on_board = forecast.on_board(task, local, now) if mask & ON_BOARD else None
    # A run under way is no fallback: stopping it throws its progress away.
    miss, late = forecast.stakes(task, None if local.running is task else on_board, weights, steer, now)
    prices = {plan: forecast.price(task, outlook, weights, late, now) for plan, outlook in outlooks.items()}
    if on_board:
        if on_board[2] < 0.9 and (late == miss or task.plan & ON_BOARD):
            for plan, outlook in outlooks.items():
                prices[plan | ON_BOARD] = forecast.price(task, forecast.raced(on_board, outlook), weights, miss, now)
        prices[ON_BOARD] = forecast.price(task, on_board, weights, miss, now)
    prices[0] = forecast.price(task, (task.due_at - now, 0.0, 1.0), weights, miss, now)

    held = task.plan if task.plan in prices else task.plan & ON_RADIOS if task.plan & ON_RADIOS in prices else 0
    best, lowest = held, prices[held]
    # Near a certain miss every price is mostly the miss, so the margin is on the part that can be changed.
    burn = weights.energy * task.run_s * task.times.local_w
    scale, burn = min(lowest, weights.time * task.run_s + burn), min(lowest, burn) * steer.local_margin
    for plan, price in prices.items():
        if held and price < lowest:
            added = plan & ~held
            price += scale * MARGIN + task.premium[added.bit_length() - 1] if added else scale * DROP_MARGIN
            if (held ^ plan) & ON_BOARD:
                price += burn * (START_LOCAL_MARGIN if added & ON_BOARD else STOP_LOCAL_MARGIN)
        if price < lowest:
            best, lowest = plan, price
    return best
