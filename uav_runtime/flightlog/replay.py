"""Gives a log's observations to a policy again."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.flightlog.files import read_log
from uav_runtime.flightlog.records import Header, TaskRecord
from uav_runtime.learning.acting import Acting
from uav_runtime.learning.actor import Actor
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION
from uav_runtime.routing.routes import plan_name


def replay(files: Iterable[Path], actor: Actor, *earlier: Actor) -> Iterator[tuple[TaskRecord, str]]:
    """Each task that a policy decided, with what `actor` decides for it, or the one of `earlier` that flew it."""
    actings = {each.hash: Acting(each) for each in (actor, *earlier)}
    heads: dict[str | None, bytes | None] = {None: None}  # the weights learned in flight, by name
    for record, observation in _decided_tasks(files):
        if (acting := actings.get(record.actor or "")) is None:  # Another actor decides on its own weights.
            yield record, plan_name(actor.choose(observation, record.mask)[0])
            continue
        network = acting.installed.network
        if record.adapted_head and network and len(record.adapted_head) == network.head.nbytes:
            heads[record.adapted] = record.adapted_head
        if record.adapted in heads:  # If not, the record that held its weights is gone.
            if record.adapted != acting.version:
                acting.adopt(heads[record.adapted])
            yield record, plan_name(acting.decide(observation, record.mask, record.reason)[0])


def _decided_tasks(files: Iterable[Path]) -> Iterator[tuple[TaskRecord, list[float]]]:
    """Each with its observation, in the order of this release's features."""
    for path in files:
        columns: list[int | None] = []
        for record in read_log(path):
            if isinstance(record, Header):
                if record.observation_version != OBSERVATION_VERSION:
                    raise UserError(f"{path} has observation v{record.observation_version}, not v{OBSERVATION_VERSION}")
                columns = [record.features.index(name) if name in record.features else None for name in FEATURES]
            elif isinstance(record, TaskRecord) and record.decision and record.reason not in ("pinned", "backlog"):
                yield record, [0.0 if column is None else record.observation[column] for column in columns]
