"""Reads the file of a routing or scheduler model."""

from pathlib import Path

from uav_runtime.common.policy_sessions import refusing

MAX_MODEL_BYTES = 16_000_000


def read_model(path: Path, kind: str) -> bytes:
    with refusing(str(path), kind), path.open("rb") as file:
        content = file.read(MAX_MODEL_BYTES + 1)
        if len(content) > MAX_MODEL_BYTES:
            raise ValueError(f"it is larger than {MAX_MODEL_BYTES // 10**6} MB")
    return content
