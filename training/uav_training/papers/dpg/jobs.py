"""Random job sets: the paper's, and the wider range that the shipped scheduler is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uav_runtime.scheduling.state import BACKLOG, JOB_SLOTS, Floats

JobSet = Floats  # (4, jobs): arrival, upload, edge and local time in slots. Earlier columns get a job slot first.


@dataclass(frozen=True)
class Point:
    """One point of the paper's figures; the defaults are its table 1."""

    users: int = 30
    cpu_ratio: int = 3
    bandwidth_mhz: int = 20
    window: int = 50  # slots over which the jobs arrive; see `ArrivalReading`

    def __str__(self) -> str:
        return f"{self.users} users, ratio {self.cpu_ratio}, {self.bandwidth_mhz} MHz, over {self.window} slots"

    def draw(self, rng: np.random.Generator) -> JobSet:
        """One job per user. The paper's durations are taken to hold at table 1's bandwidth and server speed."""
        short = rng.random(self.users) < 0.2
        upload, edge = rng.integers(np.where(short, 1, 4), np.where(short, 4, 9), (2, self.users))
        local = edge * Point.cpu_ratio
        arrival = np.sort(rng.integers(self.window, size=self.users))
        upload = np.ceil(upload * Point.bandwidth_mhz / self.bandwidth_mhz)
        return np.array([arrival, upload, np.ceil(local / self.cpu_ratio), local], np.float32)


@dataclass(frozen=True)
class ArrivalReading:
    """The paper gives no arrival rate. Here the jobs arrive over `slots`, and `slots_per_user` more for each user."""

    slots: int = 0
    slots_per_user: float = 0.0

    def point(self, users: int = Point.users, **others: int) -> Point:
        return Point(users, window=round(self.slots + self.slots_per_user * users), **others)

    @property
    def sweeps(self) -> dict[str, list[Point]]:
        return {
            "users": [self.point(users) for users in (10, 20, 30, 40, 50)],
            "cpu_ratio": [self.point(cpu_ratio=ratio) for ratio in (1, 2, 3, 4, 5)],
            "bandwidth_mhz": [self.point(bandwidth_mhz=mhz) for mhz in (10, 15, 20, 25, 30)],
            # Not in the paper: it shows how much rests on the guess at the arrivals.
            "window": [Point(users=50, window=slots) for slots in (25, 50, 100, 200, 400)],
        }


# The steady rate is the one at which all-local is the paper's 30 % under random, at 50 users.
READINGS = {"burst": ArrivalReading(slots=50), "steady": ArrivalReading(slots_per_user=2.4)}


def draw_from(points: Sequence[Point], rng: np.random.Generator) -> JobSet:
    return points[int(rng.integers(len(points)))].draw(rng)


def draw_fleet(rng: np.random.Generator) -> JobSet:
    """A stretch of one fleet's work, with every time relative to a local run of 12 slots."""

    def spread(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    run = 12
    per_slot = spread(2, 50) / (run * spread(0.5, 3))  # drones, over the gap between one drone's tasks
    count = int(np.clip(per_slot * 5 * run, 4, JOB_SLOTS + BACKLOG))
    arrival = np.floor(rng.uniform(0, count / per_slot, count))
    upload = run * spread(0.02, 1) * rng.lognormal(0, rng.uniform(0.1, 1), count)  # each drone has its own rate
    size = rng.lognormal(0, rng.choice([0, 0.5]), count)  # one workload, or a mix
    edge = run * size / spread(1.5, 120)
    local = run * size * (1 + rng.choice([0, 2]) * rng.random(count) ** 2)  # half the fleets have queues on board
    jobs = np.array([arrival, upload, edge, local], np.float32)
    return jobs[:, np.argsort(upload + edge)]  # the live scheduler fills its job slots shortest first
