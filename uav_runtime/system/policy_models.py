"""Loads a small policy model into onnxruntime, on one thread that never spins."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uav_runtime.common.errors import UserError

MAX_MODEL_BYTES = 16_000_000


def read_model(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_MODEL_BYTES + 1)
    if len(content) > MAX_MODEL_BYTES:
        raise ValueError(f"it is larger than {MAX_MODEL_BYTES // 10**6} MB")
    return content


def open_session(content: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


@contextlib.contextmanager
def refusing(path: Path, kind: str) -> Iterator[None]:
    """Whatever goes wrong inside becomes a `UserError`: onnxruntime's errors share no base class."""
    try:
        yield
    except Exception as error:
        raise UserError(f"{path} is not a usable {kind} model: {error}") from error
