"""What a finished task teaches."""

from uav_runtime.routing.cost import Weights
from uav_runtime.routing.task import Task

WORST_REWARD = -6.0  # one miss of a very light task must not outweigh a whole flight


def teaches(task: Task) -> bool:
    """A task that failed, or timed a new workload, says nothing about its route's cost."""
    return bool(task.choice) and task.status != "failed" and not task.measuring


def reward_of(task: Task, weights: Weights) -> float:
    """Minus its cost in local runs, which means the same on every drone and for every workload."""
    run_s = task.run_s
    return max(-task.cost / (weights.of(run_s, run_s * task.times.local_w) + 1e-9), WORST_REWARD)
