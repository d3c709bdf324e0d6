"""Where the link map lasts between flights. It has a file to itself, since it outlives any model."""

from pathlib import Path

import msgspec

from uav_runtime.system.storage import StateFile


class SavedMap(msgspec.Struct):
    readings: bytes = b""  # as `routing/link_map/packing.py` packs them


def map_file(state_dir: str) -> StateFile[SavedMap]:
    return StateFile(Path(state_dir) / "link_map.json", SavedMap)
