"""What the edge asks of each part that works beside its task loop."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from uav_runtime.edge.drones import DroneStream
from uav_runtime.protocol.radio_frames import Topic

Reader = Callable[[DroneStream, bytes], None]
# It takes the operator's arguments and returns the answer, both as JSON would hold them. It may be a coroutine
# function, and refuses by raising `UserError`.
Command = Callable[[dict[str, Any]], Any]


class EdgePart:
    """Every method is called on the event loop, so none may wait for the disk."""

    def readers(self) -> Mapping[Topic, Reader]:
        """Of the drones' notes."""
        return {}

    def commands(self) -> Mapping[str, Command]:
        """What the page and the command line may ask, by name."""
        return {}

    def keep_up(self, connections: Sequence[DroneStream], now: float) -> None:
        """Called twice a second with the connections that have greeted."""

    async def run(self) -> None:
        """Its own work, such as saving, until it is cancelled."""

    def notices(self) -> list[str]:
        """The edge's own faults, for the operator."""
        return []
