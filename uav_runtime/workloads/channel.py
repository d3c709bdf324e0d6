"""What the pool and a worker process say to each other.

On a socket: the pool sends a `Setup` and gets a `Loaded` per workload; then each `REQUEST` gets one `Outcome`.
On the worker's standard input: the number of a job to cancel. Its end tells the worker that the pool is gone.
"""

import struct
from typing import Literal

import msgspec

from uav_runtime.config.workloads import WorkloadConfig

LENGTH = struct.Struct("<I")
REQUEST = struct.Struct("<QII??")  # job number, workload index, payload bytes, in the shared mapping, only shrink it
CANCEL = struct.Struct("<Q")

Kind = Literal["ok", "failed", "crashed", "cancelled"]


class WorkloadInfo(msgspec.Struct, frozen=True):
    """Two machines with equal fingerprints compute the same thing."""

    fingerprint: str  # of the model and every setting that changes the output
    model_hash: str  # SHA-256 of the model's bytes or the callable's source
    provider: str | None = None  # what runs a model, such as "CUDAExecutionProvider"; None for other workloads
    failed_provider: str | None = None  # a GPU provider that is installed but did not start


class Outcome(msgspec.Struct):
    """How a job ended. "failed" would fail on any route; "crashed" may succeed on another."""

    output: bytes | None  # msgpack of JSON-like data; of a shrinking job, the new payload
    error: str | None
    kind: Kind
    run_s: float
    cpu_s: float  # of the whole worker process; 0 if it died
    crops: bytes | None = None  # of the output's detections


class Setup(msgspec.Struct):
    workloads: dict[str, WorkloadConfig]
    threads: int
    slowdown: float
    gpu: bool
    expected: dict[str, WorkloadInfo]  # for a restarted worker: what the first ones loaded


class Loaded(msgspec.Struct):
    info: WorkloadInfo | None
    error: str | None = None


def frame(message: msgspec.Struct) -> bytes:
    body = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(body)) + body
