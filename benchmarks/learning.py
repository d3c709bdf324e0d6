"""What in-flight learning earns when conditions differ from training, and what it costs when they do not.

python -m benchmarks.learning [RUNS] [CONDITION...]

Every learner meets the same flights as the frozen actor, and sees only what a daemon measures.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest import mock

import click
import numpy as np
from msgspec.structs import replace

from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.learning import agent
from uav_runtime.learning.actor import Actor
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.system.shipped import shipped_model
from uav_training.papers.claims import resamples
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.drone import SimulatedDrone
from uav_training.sim.fleet import Fleet
from uav_training.sim.fleet_learning import attach, neighbours
from uav_training.sim.mechanisms import PRODUCT
from uav_training.sim.scenario import SCENARIOS, Scenario
from uav_training.sim.traces import Array

SEARCH = SCENARIOS["search"]
# As many frames a second as `search` has, from 15 drones.
FIFTEEN = replace(SEARCH, drones=15, workload=replace(SEARCH.workload, gap_s=(1.0, 3.0)))
DURATION_S = 400
STREAM = 7  # of random flights
RESULT_DELAY_S = (0.3, 0.9)
STEP_TASKS = 5


def late_results(*routes: int) -> Callable[[Fleet], None]:
    """Results wait in a queue that probes and acknowledgements, being small, pass. No run time includes it."""

    def delay(drone: SimulatedDrone) -> None:
        deliver, rng = drone.router.edge_done, np.random.default_rng(drone.number)

        def arrive(now: float, route: int, task: int, run_s: float, wait_s: float) -> None:
            drone.catch_up(now)
            deliver(route, task, run_s, wait_s, now)
            drone.obey(now)

        def hold(route: int, task: int, run_s: float, wait_s: float, now: float, error: None = None) -> None:
            if route in routes:
                drone.clock.at(now + rng.uniform(*RESULT_DELAY_S), arrive, route, task, run_s, wait_s)
            else:
                deliver(route, task, run_s, wait_s, now)

        drone.router.edge_done = hold  # type: ignore[method-assign,assignment]

    def shift(fleet: Fleet) -> None:
        for drone in fleet.drones:
            delay(drone)

    return shift


def thrashing(fleet: Fleet) -> None:
    """The edge's workers compete: a run takes 0.1 s times the square of the number under way."""
    queue = fleet.drones[0].edge.queue
    start_next = queue.start_next

    def start(now: float) -> Any:
        if job := start_next(now):
            job.context.task.context.edge_s = 0.1 * len(queue.running) ** 2
        return job

    queue.start_next = start  # type: ignore[method-assign]


@dataclass(frozen=True)
class Condition:
    scenario: Scenario
    shift: Callable[[Fleet], None] | None = None


CONDITIONS = {
    "crowded-cell": Condition(FIFTEEN, late_results(LTE)),
    "late-edge": Condition(FIFTEEN, late_results(WIFI, LTE)),
    "loaded-edge": Condition(replace(FIFTEEN, edge_workers=8), thrashing),
    "fifteen": Condition(FIFTEEN),
    **{name: Condition(scenario) for name, scenario in SCENARIOS.items()},
}
# Whether it averages, and its step over the default: a hasty one takes, alone, the step of a drone in the fleet.
LEARNERS = {"consensus": (True, 1), "alone": (False, 1), "alone, hasty": (False, 1 + len(neighbours(15)[0]))}


def fly(condition: Condition, actor: Actor, run: int, learner: str | None) -> Array:
    """The fleet's cost, by each drone's first five tasks, its next five, and so on."""
    flights = draw_flights(World(condition.scenario), DURATION_S, (0, STREAM, run))
    fleet = Fleet(condition.scenario, flights, actor, PRODUCT)
    if condition.shift:
        condition.shift(fleet)
    consensus, haste = LEARNERS[learner] if learner else (False, 1)
    if learner:
        attach(fleet, actor, run, consensus)
    with mock.patch.object(agent, "CRITIC_GAIN", agent.CRITIC_GAIN * haste):
        cost = fleet.run().cost
    steps = np.concatenate([np.arange(len(drone.tasks)) // STEP_TASKS for drone in fleet.drones])
    count = int(DURATION_S * condition.scenario.tasks_per_s / len(flights)) // STEP_TASKS
    return np.bincount(np.minimum(steps, count - 1), cost, count).astype(np.float64)


def saving_pct(costs: Array, frozen: Array) -> str:
    """With a 95 % interval over runs."""
    picks = resamples(len(costs))
    low, high = np.percentile(100 - 100 * costs.sum(1)[picks].sum(1) / frozen.sum(1)[picks].sum(1), [2.5, 97.5])
    return f"{100 - 100 * costs.sum() / frozen.sum():+5.1f} % ({low:+.1f} to {high:+.1f})"


def tasks_to_reach(goal: float, costs: Array, frozen: Array) -> str:
    """For each drone: from when on the saving since take-off stays above `goal`."""
    short = np.flatnonzero(1 - costs.sum(0).cumsum() / frozen.sum(0).cumsum() < goal)
    steps = short[-1] + 1 if len(short) else 0
    return f"over {steps * STEP_TASKS}" if steps == costs.shape[1] else str((steps + 1) * STEP_TASKS)


@click.command(help=__doc__)
@click.argument("runs", default=12)
@click.argument("names", nargs=-1, type=click.Choice(list(CONDITIONS)))
def main(runs: int, names: tuple[str, ...]) -> None:
    actor = load_actor(shipped_model("actor.onnx"))
    print(f"Cost saved against the frozen actor, {runs} runs of {DURATION_S} s.")
    print("The goal is half of what consensus saves in the second half of a run.")
    for name in names or CONDITIONS:
        condition, began = CONDITIONS[name], time.process_time()
        frozen = np.array([fly(condition, actor, run, None) for run in range(runs)])
        late, goal = slice(frozen.shape[1] // 2, None), 0.0
        for learner in LEARNERS if condition.scenario.workload == FIFTEEN.workload else ["consensus"]:
            costs = np.array([fly(condition, actor, run, learner) for run in range(runs)])
            goal = goal or (1 - costs[:, late].sum() / frozen[:, late].sum()) / 2
            line = f"{name:<13} {learner:<13} all {saving_pct(costs, frozen)}"
            if condition.shift:
                line += f"  second half {saving_pct(costs[:, late], frozen[:, late])}"
                line += f"  goal after {tasks_to_reach(goal, costs, frozen)} tasks"
            print(line, flush=True)
        print(f"{'':<13} ({time.process_time() - began:.0f} s of CPU)")


if __name__ == "__main__":
    main()
