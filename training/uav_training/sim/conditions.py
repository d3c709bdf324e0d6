"""Everything that chance decides about one run, drawn before any policy acts, so that all policies meet the same."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil, isnan

import numpy as np

from uav_runtime.common.errors import UserError
from uav_runtime.routing.routes import LTE, ROUTE_NAMES, WIFI
from uav_runtime.routing.senses import Senses
from uav_training.sim.channel import fly
from uav_training.sim.scenario import Scenario
from uav_training.sim.traces import Trace, draw_stretch

WARM_UP_S = 2.0  # the links are dialled this long before the camera starts
RUN_TIME_NOISE = 0.03
MAX_TASKS_PER_RUN = 2_000_000


@dataclass(frozen=True)
class World:
    scenario: Scenario
    traces: Mapping[int, Sequence[Trace]] = field(default_factory=dict)  # by route; others use the channel model
    missing_sensors: Collection[str] = ()
    channel: Callable[[float, np.random.Generator], tuple[Trace, Trace]] = fly


@dataclass(frozen=True)
class Conditions:
    """One drone's part of a run."""

    arrivals_s: list[float]
    local_s: list[float]  # by task
    edge_s: list[float]
    links: dict[int, Trace]
    senses: list[Senses]  # by second
    loss: dict[int, list[float | None]]  # by route and second


def check_size(scenario: Scenario, duration_s: float) -> None:
    if scenario.tasks_per_s * duration_s > MAX_TASKS_PER_RUN:
        raise UserError(f"a run of {duration_s:g} s would have over {MAX_TASKS_PER_RUN:,} tasks: shorten it")


def draw_flights(world: World, duration_s: float, seed: Sequence[int]) -> list[Conditions]:
    check_size(world.scenario, duration_s)
    return [_draw(world, duration_s, np.random.default_rng([*seed, drone])) for drone in range(world.scenario.drones)]


def _draw(world: World, duration_s: float, rng: np.random.Generator) -> Conditions:
    work = world.scenario.workload
    gaps_s = rng.uniform(*work.gap_s, ceil(3 * duration_s / sum(work.gap_s)) + 20)
    arrivals_s = np.cumsum(gaps_s) - gaps_s[0] * rng.random()
    arrivals_s = arrivals_s[arrivals_s < duration_s] + WARM_UP_S
    local_s, edge_s = rng.lognormal(0, RUN_TIME_NOISE, (2, len(arrivals_s))) * [[work.local_s], [work.edge_s]]

    span_s = ceil(WARM_UP_S + duration_s + work.deadline_s + 1)
    recorded = {route: draw_stretch(traces, span_s, rng) for route, traces in sorted(world.traces.items())}
    links = {
        route: recorded.get(route, modelled)
        for route, modelled in zip((WIFI, LTE), world.channel(span_s, rng), strict=True)
        if ROUTE_NAMES[route] in world.scenario.links
    }
    return Conditions(arrivals_s.tolist(), local_s.tolist(), edge_s.tolist(), links, *sensed(world, links, span_s))


def sensed(
    world: World, links: dict[int, Trace], span_s: int, *others: Trace
) -> tuple[list[Senses], dict[int, list[float | None]]]:
    """The sensors' readings and the links' loss, by second. `others` are traces of no link, such as the autopilot's."""
    columns = {
        name: _readings(trace, name, span_s)
        for trace in (*links.values(), *others)
        for name in Senses.__struct_fields__
        if name in trace.columns and name not in world.missing_sensors
    }
    senses = list(map(Senses, *(columns.get(name, [None] * span_s) for name in Senses.__struct_fields__)))
    loss = {
        route: _readings(trace, "loss_pct", span_s, 0.01)
        for route, trace in links.items()
        if "loss_pct" in trace.columns and "loss_pct" not in world.missing_sensors
    }
    return senses, loss


def _readings(trace: Trace, name: str, span_s: int, scale: float = 1.0) -> list[float | None]:
    """What the drone knows during each second: the last step that was over when that second began."""
    steps = trace.steps_at(np.arange(span_s, dtype=np.float64)) - 1
    values = np.where(steps < 0, np.nan, trace.columns[name][steps] * scale)
    return [None if isnan(value) else value for value in values.tolist()]
