"""Gives a log's observations to a policy again."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.flightlog.files import read_log
from uav_runtime.flightlog.records import Header, TaskRecord
from uav_runtime.learning.acting import Acting
from uav_runtime.learning.actor import Actor
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION
from uav_runtime.routing.routes import plan_name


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


def replay(files: Iterable[Path], actor: Actor) -> Iterator[tuple[TaskRecord, str]]:
    """Each task that a policy decided, with what `actor` decides for it."""
    again = Replaying(actor)
    for path in files:
        columns: list[int | None] = []
        for record in read_log(path):
            if isinstance(record, Header):
                if record.observation_version != OBSERVATION_VERSION:
                    raise UserError(f"{path} has observation v{record.observation_version}, not v{OBSERVATION_VERSION}")
                columns = [record.features.index(name) if name in record.features else None for name in FEATURES]
            elif isinstance(record, TaskRecord) and record.decision and record.reason != "pinned":
                observation = [0.0 if column is None else record.observation[column] for column in columns]
                if plan := again.decide(record, observation):
                    yield record, plan_name(plan)
