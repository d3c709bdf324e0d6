"""Whether a task under way should change its plan."""

from collections.abc import Sequence

from uav_runtime.routing import forecast
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.forecast import Outlook
from uav_runtime.routing.link import Link
from uav_runtime.routing.local import LocalQueue
from uav_runtime.routing.routes import ON_BOARD, ON_RADIOS
from uav_runtime.routing.task import Task

MARGIN = 0.8  # a new plan must be this much cheaper, or noise would toss tasks back and forth


def best_plan(
    task: Task, local: LocalQueue, links: Sequence[Link], mask: int, weights: Weights, edge_wait_s: float, now: float
) -> int:
    """The cheapest set of routes within `mask`; 0 is to wait, when nothing is worth its energy.

    Where the policy knowingly paid more than another route was predicted to cost, that route must now win by
    more than this premium: only news overrules the policy.
    """
    outlooks: dict[int, Outlook] = {
        link.bit: forecast.on_radio(task, link, edge_wait_s, now) for link in links if mask & link.bit
    }
    if len(outlooks) == 2 and task.pooled and task.uploaded_at is None:
        outlooks[ON_RADIOS] = forecast.on_both_radios(task, links[0], links[1], edge_wait_s, now)
    if mask & ON_BOARD:
        on_board = forecast.on_board(task, local, now)
        if on_board[2] < 0.9:
            for plan, outlook in list(outlooks.items()):
                outlooks[plan | ON_BOARD] = forecast.raced(on_board, outlook)
        outlooks[ON_BOARD] = on_board
    outlooks[0] = (task.due_at - now, 0.0, 1.0)

    best = task.plan if task.plan in outlooks else task.plan & ON_RADIOS if task.plan & ON_RADIOS in outlooks else 0
    current = forecast.price(task, outlooks[best], weights, now)
    # Near a certain miss every price is mostly the miss, so the margin is on the part that can be changed.
    lowest = current - (1 - MARGIN) * min(current, weights.of(task.run_s, task.run_s * task.times.local_w))
    if not best:
        lowest = current
    for plan, outlook in outlooks.items():
        price = forecast.price(task, outlook, weights, now)
        if price < lowest:
            added = plan & ~task.plan
            if added and best:
                price += task.premium[added.bit_length() - 1]
            if price < lowest:
                best, lowest = plan, price
    return best
