"""The simulated world's record of one task. It rides in `Task.context`."""

from dataclasses import dataclass, field

from uav_runtime.protocol.radio_frames import Refused
from uav_runtime.protocol.receiver import ReceivedTask


@dataclass(slots=True, eq=False)
class Transfer:
    """A payload on its way to the edge. A task that the edge is told to forget gets a new one."""

    held: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])  # by route: bytes that have left the drone
    whole: bool = False  # nothing of it is left to send
    at_edge: ReceivedTask | None = None  # from its first offer on
    refusal: Refused | None = None


@dataclass(slots=True, eq=False)
class TaskFacts:
    local_s: float  # how long it truly runs on board
    edge_s: float  # and at the edge
    transfer: Transfer = field(default_factory=Transfer)
    # By route: seconds for which its radio was on while another drone had the air.
    yielded_s: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
