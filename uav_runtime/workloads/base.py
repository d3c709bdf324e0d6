"""What every kind of workload has in common, inside a worker process."""

import contextlib
import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from uav_runtime.workloads.channel import WorkloadInfo

# Raise this when a change alters the output of every kind of workload, so that a drone and an edge notice.
REVISION = 1

T = TypeVar("T")


class Cancelled(Exception):
    """Nobody wants this call's result any more."""


class Unavailable(Exception):
    """This machine cannot run the call now, though another might."""


class Stop:
    """Lets another thread cancel one call of a workload."""

    def __init__(self) -> None:
        self.requested = False
        self._interrupt: Callable[[], object] | None = None

    def request(self) -> None:
        self.requested = True
        if interrupt := self._interrupt:
            interrupt()

    def check(self) -> None:
        if self.requested:
            raise Cancelled

    @contextlib.contextmanager
    def through(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Put this around something that blocks, and that `interrupt` can cut short."""
        self._interrupt = interrupt
        try:
            self.check()
            yield
        finally:
            self._interrupt = None
            self.check()

    def sleep(self, seconds: float) -> None:
        woken = threading.Event()
        with self.through(woken.set):
            woken.wait(seconds)


class HoldsPicture:
    """What a workload returns may hold the payload as it was decoded, so that checking it needs no second decoding."""

    picture: Any  # a `DecodedPicture`


@dataclass(frozen=True)
class Workload:
    run: Callable[[bytes, Stop], object]
    info: WorkloadInfo
    shrink: Callable[[bytes, Stop], bytes] | None = None  # gives a smaller payload with the same result, or b""


def hash_of(files: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file)
    return digest.hexdigest()


def identify(model_hash: str, settings: object, **shown: object) -> WorkloadInfo:
    """`model_hash` is of the files that define the computation; `settings` is all else that changes its output.

    Results spell out the settings in `shown`.
    """
    whole = msgspec.json.encode([REVISION, model_hash, settings])
    text = " ".join(f"{key}={str(value).lower().replace(' ', '')}" for key, value in shown.items())
    return WorkloadInfo(hashlib.sha256(whole).hexdigest(), model_hash, settings=text)


def default(value: T | None, fallback: T) -> T:
    return fallback if value is None else value
