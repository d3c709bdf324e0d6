"""What a drone has adopted from the edge, and the workloads that it runs as a result."""

import copy
from collections.abc import Mapping
from pathlib import Path

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig
from uav_runtime.config.workloads import AIRCRAFTS_OWN, WorkloadConfig, is_awaited
from uav_runtime.protocol.offers import ACTOR, Content, Offered
from uav_runtime.system.storage import StateFile
from uav_runtime.workloads.offered_files import FOLDER, OfferedFiles
from uav_runtime.workloads.pool import WorkloadError


class AdoptedItem(msgspec.Struct):
    offered: Offered
    before: Content | None = None  # Its files are kept, so that going back to them needs no Wi-Fi.


Adopted = dict[str, AdoptedItem]


def _file(config: DroneConfig) -> StateFile[Adopted]:
    return StateFile(Path(config.state_dir, FOLDER, "taken.json"), Adopted)


def read_adopted(config: DroneConfig) -> Adopted:
    return (_file(config).load() or {}) if config.follow_edge else {}


def save_adopted(config: DroneConfig, adopted: Adopted) -> None:
    """This is the one step by which a drone changes from an old workload to a new one. Raises `OSError`."""
    file = _file(config)
    file.path.parent.mkdir(parents=True, exist_ok=True)
    file.save(adopted)
    if file.fault:
        raise OSError(file.fault.message)


def with_offer(config: DroneConfig, adopted: Adopted, name: str, offered: Offered) -> Adopted:
    """A withdrawn workload stays while the drone's camera needs it, if the drone has none of its own by that name."""
    if not (old := adopted.get(name)):
        return adopted | {name: AdoptedItem(offered)}
    content = old.offered.content
    if not offered.content and name in _for_cameras(config) and name not in _own_workloads(config):
        offered = msgspec.structs.replace(offered, content=content, expected=old.offered.expected)
    same_files = content and offered.content and content.files == offered.content.files
    return adopted | {name: AdoptedItem(offered, old.before if same_files else content)}


def followed(config: DroneConfig, adopted: Mapping[str, AdoptedItem]) -> DroneConfig:
    """The config with the edge's workloads in it."""
    if not config.follow_edge:
        return config
    files, workloads = OfferedFiles(config.state_dir), _own_workloads(config)
    for name, item in adopted.items():
        if name != ACTOR and (content := item.offered.content):
            try:
                table = files.table(name, content)
            except UserError as error:
                raise WorkloadError(name, str(error)) from None
            own = config.workloads.get(name, WorkloadConfig())
            kept = {key: value for key in AIRCRAFTS_OWN if (value := getattr(own, key)) is not None}
            workloads[name] = msgspec.structs.replace(table, **kept)
    config = copy.copy(config)
    config.workloads = workloads
    return config


def _own_workloads(config: DroneConfig) -> dict[str, WorkloadConfig]:
    return {name: table for name, table in config.workloads.items() if not is_awaited(name, table)}


def _for_cameras(config: DroneConfig) -> set[str]:
    camera = config.camera if config.stream_source else None
    return {source.workload for source in (config.watch, camera) if source}
