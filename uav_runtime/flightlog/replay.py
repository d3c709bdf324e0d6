"""Gives a log's observations to a policy again."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from uav_runtime.errors import UserError
from uav_runtime.flightlog.files import read_log
from uav_runtime.flightlog.records import Header, TaskRecord
from uav_runtime.learning.replaying import Replaying
from uav_runtime.routing.actor import Actor
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION
from uav_runtime.routing.routes import plan_name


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
