"""What the pool and a worker process say to each other.

On a socket, the pool sends a `WorkerSetup` and gets each workload's `WorkloadInfo`, or the reason why it did not load.
Each `REQUEST` then gets one answer. The worker's standard input carries the numbers of calls to cancel, and its end
says that the pool is gone.
"""

import struct
from enum import IntEnum
from typing import Literal

import msgspec

from uav_runtime.common.picture_check import Crops, Inspection
from uav_runtime.config.workloads import WorkloadConfig

LENGTH = struct.Struct("<I")
# The call's number, the workload's index, the payload's size, whether it is in shared memory, the `Action`,
# and whether to inspect it even if the workload does not decode it.
REQUEST = struct.Struct("<QII?B?")
CANCEL = struct.Struct("<Q")


class Action(IntEnum):
    RUN = 0
    SHRINK = 1
    LIGHTEN = 2  # make a light copy, or shrink if that gives fewer bytes


class WorkloadInfo(msgspec.Struct, frozen=True):
    """Two machines with equal fingerprints compute the same thing."""

    fingerprint: str  # of the model and every setting that changes the output
    model_hash: str  # SHA-256 of the model's bytes or the callable's source
    provider: str | None = None  # what runs a model, such as "CUDAExecutionProvider"; None for other workloads
    failed_provider: str | None = None  # a GPU provider that is installed but did not start
    settings: str = ""  # those that a reader should see, such as "threshold=0.5"
    sketch: dict[str, bytes] = {}  # of its answer to the test picture; a function has none

    def made_by(self, name: str) -> str:
        """What its results call it."""
        return f"{name} {self.fingerprint[:8]} {self.settings}".rstrip()


class WorkerResult(msgspec.Struct):
    """How a call ended. "failed" would fail on any route; "crashed" may succeed on another."""

    output: bytes | None  # the workload's output as msgpack, or the new payload if the `Action` was to make one
    error: str | None
    kind: Literal["ok", "failed", "crashed", "cancelled"]
    run_s: float = 0.0
    cpu_s: float = 0.0  # of the whole worker process; 0 if it died
    crops: Crops | None = None
    inspection: Inspection | None = None
    light: bool = False  # The new payload is a light copy.


class WorkerSetup(msgspec.Struct):
    workloads: dict[str, WorkloadConfig]
    threads: int
    slowdown: float
    gpu: bool
    expected: dict[str, WorkloadInfo]  # for a restarted worker: what the first ones loaded
    optional: list[str] = []  # The others carry on if one of these does not load.


def frame(message: msgspec.Struct | str) -> bytes:
    body = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(body)) + body
