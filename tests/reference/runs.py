"""Seeded runs of the simulator, whose decisions and costs change only when someone means them to.

After such a change, write them again with `python -m tests.reference.runs`, and read the difference. The links are
drawn here, so that refitting the channel model changes nothing.
"""

import math
import random
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from uav_runtime.routing.routes import ROUTE_NAMES, plan_name
from uav_runtime.system.shipped import shipped_model
from uav_training.policies import POLICIES, PolicyInputs
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.scenario import SCENARIOS
from uav_training.sim.traces import Trace

FOLDER = Path(__file__).parent
SEARCH, SURVEY = SCENARIOS["search"], SCENARIOS["survey"]
# The scenario, the policy and the seconds flown.
RUNS = {
    "search-actor": (SEARCH, "actor", 40),
    "search-greedy": (SEARCH, "greedy", 40),
    "search-wifi-first": (SEARCH, "wifi-first", 15),
    "search-overloaded": (replace(SEARCH, workload=replace(SEARCH.workload, gap_s=(0.04, 0.12))), "greedy", 6),
    "survey-actor": (SURVEY, "actor", 240),
    "survey-greedy": (SURVEY, "greedy", 240),
    "survey-duplicate": (SURVEY, "duplicate+rescue", 80),
    "survey-crowded-dpg": (replace(SURVEY, drones=8, cell_capacity=1.0, scheduler="dpg"), "greedy", 60),
    "paper-greedy": (SCENARIOS["paper"], "greedy", 120),
}


def link(draw, seconds, usual_mbps, rtt_ms, signal, usual_dbm):
    """A rate that wanders about `usual_mbps` in half-second steps, with an outage every half minute or so."""
    level, outage_steps, rates = 0.0, 0, []
    for _ in range(2 * math.ceil(seconds)):
        level = 0.9 * level + draw.gauss(0, 0.45)
        outage_steps = draw.choice((1, 2, 4, 16)) if draw.random() < 0.015 else max(outage_steps - 1, 0)
        rates.append(0.0 if outage_steps else round(usual_mbps * math.exp(level), 2))
    rates = np.array(rates)
    columns = {
        "rtt_ms": np.full(len(rates), rtt_ms),
        signal: np.round(usual_dbm + 6 * np.log((rates + 1) / usual_mbps)),
    }
    return Trace(np.arange(1, len(rates) + 1) / 2, rates, columns)


def channel(seconds, rng):
    draw = random.Random(int(rng.integers(2**32)))
    return link(draw, seconds, 12, 10.0, "rssi_dbm", -68), link(draw, seconds, 10, 60.0, "rsrp_dbm", -95)


def fly(name):
    """A line for each task: its drone, first plan, later plans, how it ended, and its cost."""
    scenario, policy, seconds = RUNS[name]
    flights = draw_flights(World(scenario, channel=channel), seconds, (13,))
    fleet = POLICIES[policy].fleet(scenario, flights, PolicyInputs(shipped_model("actor.onnx"), FOLDER, 0))
    costs = iter(fleet.run().cost)
    return [
        " ".join(
            [
                str(number),
                ">".join(plan_name(plan) for plan in (task.choice, *(move.plan for move in task.moves))),
                ROUTE_NAMES[task.route] if task.status == "ok" else task.status,
                f"{next(costs):.4f}",
            ]
        )
        for number, drone in enumerate(fleet.drones)
        for task in drone.tasks
    ]


if __name__ == "__main__":
    for name in RUNS:
        (FOLDER / f"{name}.txt").write_text("\n".join(fly(name)) + "\n")
