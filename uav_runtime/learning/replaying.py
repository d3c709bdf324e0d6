"""Makes logged decisions again, on the weights that were flying at the time."""

from collections.abc import Sequence

from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.learning.acting import Acting
from uav_runtime.routing.actor import Actor


class Replaying:
    """Give it a log's records in order. An actor other than the one that flew decides on its own weights."""

    def __init__(self, actor: Actor) -> None:
        self._acting = Acting(actor)
        self._heads: dict[str | None, bytes | None] = {None: None}

    def decide(self, record: TaskRecord, observation: Sequence[float]) -> int | None:
        """None if the record that held its weights is gone."""
        acting, actor = self._acting, self._acting.installed
        if record.actor != actor.hash:
            return actor.choose(observation, record.mask)[0]
        if record.adapted_head and actor.network and len(record.adapted_head) == actor.network.head.nbytes:
            self._heads[record.adapted] = record.adapted_head
        if record.adapted not in self._heads:
            return None
        if record.adapted != acting.version:
            acting.adopt(self._heads[record.adapted])
        return acting.decide(observation, record.mask, record.reason)[0]
