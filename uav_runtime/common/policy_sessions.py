"""Loads a small policy model into onnxruntime, on one thread that never spins."""

import contextlib
from collections.abc import Iterator
from typing import Any

from uav_runtime.common.errors import UserError


def open_session(content: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # So small a graph runs no faster for them, and they take 0.6 MiB.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # fatal only: a bad model is reported through `refusing`
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


@contextlib.contextmanager
def refusing(name: str, kind: str) -> Iterator[None]:
    """Whatever goes wrong inside becomes a `UserError`: onnxruntime's errors share no base class."""
    try:
        yield
    except Exception as error:
        raise UserError(f"{name} is not a usable {kind} model: {error}") from error
