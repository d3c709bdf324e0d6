"""What the DPG policy sees and may do, for the trainer and the live edge alike.

After Cheng, Zhang and Liu, "Dynamic Computation Offloading Based on Deep Reinforcement Learning", section 4.1.
Action 0 waits, 1 + k offloads the job in slot k, and 1 + JOB_SLOTS + k sends it back to run locally.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]

STATE_VERSION = 1
JOB_SLOTS = 5
BACKLOG = 60
HORIZON = 48  # time slots that can be booked ahead
WAIT, OFFLOAD, LOCAL, ACTIONS = 0, 1, 1 + JOB_SLOTS, 1 + 2 * JOB_SLOTS
FEATURES = ("present", "upload", "edge", "local", "queueing", "saving", "uplink", "server", "backlog")
LONGEST_LOCAL = 24  # time slots, as in the paper's job sets
UNIT = 8  # time slots; keeps the network's inputs near 1


@dataclass(frozen=True)
class State:
    """A batch of queues, with times in slots.

    The paper draws the uplink's and the server's bookings as columns of cells. Jobs are served in the order booked,
    so no later job can use a gap, and the height of each column says it all.
    """

    jobs: Floats  # (3, batch, JOB_SLOTS): upload, edge and local time; 0 in an empty slot
    waiting: Ints  # (batch,): jobs in the slots and the backlog
    uplink: Floats  # (batch,): how long it stays busy
    server: Floats

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        return np.arange(JOB_SLOTS) < self.waiting[:, None]

    @cached_property
    def finish(self) -> Floats:
        """When each job would be done if it were offloaded next."""
        finish: Floats = np.maximum(self.uplink[:, None] + self.jobs[0], self.server[:, None]) + self.jobs[1]
        return finish

    def rescaled(self) -> "State":
        """From any unit of time to slots whose length is set by the longest local run in view."""
        slot = np.maximum(self.jobs[2].max(axis=1), 1e-9) / LONGEST_LOCAL
        return State(self.jobs / slot[:, None], self.waiting, self.uplink / slot, self.server / slot)

    def features(self) -> Floats:
        """(batch, JOB_SLOTS, FEATURES), with zeros for an empty slot."""
        upload, edge, local = self.jobs
        times = upload, edge, local, self.finish - upload - edge, local - self.finish
        columns = np.ones((len(FEATURES), *upload.shape), np.float32)
        for column, time in enumerate((*times, self.uplink[:, None], self.server[:, None]), start=1):
            columns[column] = time / UNIT
        columns[-1] = np.log1p(np.clip(self.waiting - JOB_SLOTS, 0, BACKLOG))[:, None]
        columns = np.clip(columns, -HORIZON / UNIT, HORIZON / UNIT) * self.present
        return np.ascontiguousarray(columns.transpose(1, 2, 0))

    def allowed(self) -> NDArray[np.bool_]:
        """(batch, ACTIONS). No job waits beside a free uplink, so no policy can stall."""
        wait = (self.uplink > 0) | (self.waiting == 0)
        return np.hstack([wait[:, None], self.present & (self.finish <= HORIZON), self.present])
