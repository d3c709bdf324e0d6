"""What the edge last knew of each drone. It is kept on the disk, so one that is switched off outlasts a restart."""

from pathlib import Path

import msgspec

from uav_runtime.common.result import Position
from uav_runtime.protocol.condition import Condition
from uav_runtime.system.storage import StateFile


class KnownDrone(msgspec.Struct, kw_only=True):
    """Times are by the edge's wall clock."""

    heard_s: float
    release: str
    run: str | None = None
    beats: bool = True  # Release 0.1.0 sends neither beats nor its condition.
    condition: Condition | None = None  # of that run
    position: Position | None = None  # of any run
    position_s: float = 0.0
    backlog_growth: int = 0  # in the last minute, if it is still growing
    twin: bool = False
    unserved: str | None = None  # why the edge hung up on it


def known_file(state_dir: str) -> StateFile[dict[str, KnownDrone]]:
    return StateFile(Path(state_dir) / "fleet.json", dict[str, KnownDrone])
