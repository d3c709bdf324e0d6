"""What a scheduler is asked and what it answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Job:
    upload_s: float  # with the uplink to itself
    edge_s: float
    local_s: float  # from a hand-back now to the result, the drone's queue included; inf if it cannot run on board

    def __post_init__(self) -> None:
        if not (0 <= self.upload_s < math.inf and 0 <= self.edge_s < math.inf and self.local_s >= 0):
            raise ValueError(f"{self}: times must be 0 or more, and only local_s may be infinite")


@dataclass(frozen=True, slots=True)
class Grant:
    index: int  # this job starts its upload now


@dataclass(frozen=True, slots=True)
class HandBack:
    index: int  # this job runs on board


Decision = Grant | HandBack | None  # None: wait


class Scheduler(Protocol):
    def decide(self, jobs: Sequence[Job], uplink_busy_s: float, server_busy_s: float) -> Decision:
        """The next thing to do with the waiting `jobs`.

        Apply it and ask again until the answer is None; then ask when a job arrives or the uplink comes free.
        `uplink_busy_s` is 0 only if the uplink is free: nothing is granted on a busy one, and no job waits for a
        free one. `server_busy_s` runs until every granted job is done, those still uploading included.
        A long job can be overtaken again and again, so the caller bounds how long one may wait.
        """


def shortest_first(jobs: Sequence[Job]) -> list[int]:
    """Indices by time spent on the shared uplink and server; equal jobs keep their order."""
    return sorted(range(len(jobs)), key=lambda index: jobs[index].upload_s + jobs[index].edge_s)


def book(job: Job, uplink_busy_s: float, server_busy_s: float) -> tuple[float, float]:
    """How long both stay busy with `job` next in line. The second is also when its result is ready."""
    uploaded_s = uplink_busy_s + job.upload_s
    return uploaded_s, max(uploaded_s, server_busy_s) + job.edge_s
