"""The world's record of one task. It rides in `Task.context`."""

from collections.abc import Callable
from dataclasses import dataclass, field

from uav_runtime.routing.edge_queue import EdgeJob
from uav_runtime.routing.task import Task

Reply = Callable[[float, Task, "Transfer"], None]  # sends the verdict to the drone over one link


@dataclass(slots=True, eq=False)
class Transfer:
    """A payload on its way through the edge. A task that the edge is told to forget gets a new one."""

    held: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])  # by route: bytes that have left the drone
    whole: bool = False  # nothing of it is left to send
    received: bool = False  # by the edge, which stays so if the last bytes are sent again
    forgotten: bool = False
    job: EdgeJob | None = None  # while it waits for a worker
    verdict: float | str | None = None  # its run time, or why the edge refused it
    listeners: dict[int, Reply] = field(default_factory=dict)  # by route


@dataclass(slots=True, eq=False)
class Errand:
    drone: int
    local_s: float
    edge_s: float
    transfer: Transfer = field(default_factory=Transfer)
    # What it cost the others, for training: seconds for which it competed with another task, summed over those tasks.
    crowded_s: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])  # by route, for the air
    blocked_s: float = 0.0  # for the edge's workers
    yielded_s: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])  # by route: its radio on, the air another's
