"""The scheduler that the edge's config names."""

from uav_runtime.scheduling.base import Scheduler
from uav_runtime.scheduling.shortest import ShortestFirst
from uav_runtime.scheduling.turns import SchedulerName


def load_scheduler(name: SchedulerName) -> Scheduler | None:
    if name == "dpg":
        from uav_runtime.scheduling.dpg import DpgScheduler  # It brings numpy, which the rule does not need.

        return DpgScheduler()
    # The rule's margins keep the line short. They are not needed here, since a held drone leaves a long line by itself.
    return ShortestFirst(margins=False) if name == "shortest-first" else None
