"""Tries a workload that the edge offers beside the one that is flying, and picks the moment to switch."""

import asyncio
import time

from uav_runtime.common.errors import UserError
from uav_runtime.config.workloads import AIRCRAFTS_OWN
from uav_runtime.drone.setup import Setup
from uav_runtime.protocol.offers import Expected
from uav_runtime.routing.router import Router
from uav_runtime.routing.task import Task
from uav_runtime.workloads.channel import WorkloadInfo
from uav_runtime.workloads.sketches import SAME_MODEL_ERROR, difference

# A switch starts each task again. It waits until none would lose more than this share of the time that it has left.
HARMLESS_SHARE = 0.1
LOOK_S, PATIENCE_S = 0.005, 30.0


def check(info: WorkloadInfo, expected: Expected) -> None:
    """Raises `UserError` unless a workload that has loaded is the edge's, and gives the edge's output."""
    if info.fingerprint != expected.fingerprint:
        raise UserError("this release would give other results with it than the edge's, so give both the same release")
    if (error := difference(info.sketch, expected.sketch)) > SAME_MODEL_ERROR:
        by = f"by {error:.0%}, where {SAME_MODEL_ERROR:.0%} is allowed" if error < 1 else "altogether"
        raise UserError(f"its output on the test picture differs from the edge's {by}")


def changes_nothing(flying: Setup, new: Setup, name: str) -> bool:
    """As when a drone first meets an edge whose config is like its own. `new` need not have been loaded."""
    old_table, table = flying.config.workloads.get(name), new.config.workloads.get(name)
    if not (old_table and table and (expected := new.adopted[name].offered.expected)):
        return old_table == table
    return (
        flying.workers.infos[name].fingerprint == expected.fingerprint
        and all(getattr(old_table, key) == getattr(table, key) for key in AIRCRAFTS_OWN)
        and (old_table == table or old_table == flying.own.workloads.get(name))  # or its files would be deleted
    )


async def quiet_moment(router: Router) -> None:
    """With tasks waiting for the board, that is just after one has finished."""

    def harmless(task: Task, now: float) -> bool:
        if task.picture or (task in router.local.queue and not any(task.acked)):
            return True
        began_at = router.local.since if task is router.local.running and not any(task.acked) else task.submitted_at
        return now - began_at < HARMLESS_SHARE * (task.due_at - now)

    give_up_at = time.monotonic() + PATIENCE_S
    while (now := time.monotonic()) < give_up_at and not all(harmless(task, now) for task in router.tasks.values()):
        await asyncio.sleep(LOOK_S)
