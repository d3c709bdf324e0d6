"""The least that a run could cost: each task alone, knowing the rates to come, with no queue and no pacer."""

from collections.abc import Sequence

import numpy as np

from uav_runtime.routing.cost import missed_latency_s
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_training.sim.conditions import Conditions
from uav_training.sim.fleet import MISSED, TaskScores
from uav_training.sim.scenario import Scenario
from uav_training.sim.traces import Array
from uav_training.sim.true_link import round_trips_s

SPLITS = np.linspace(0, 1, 41)  # Wi-Fi's share of the payload; LTE sends the rest


def floor(scenario: Scenario, flights: Sequence[Conditions]) -> TaskScores:
    """Each task takes its cheapest way: on board, on one radio, split over both, or missing its deadline."""
    return TaskScores(*np.concatenate([_drone_floor(scenario, flight) for flight in flights], axis=1))


def _drone_floor(scenario: Scenario, flight: Conditions) -> Array:
    whole = _cheapest(scenario, flight, kept=1.0, shrink_s=0.0)
    if (shrink := scenario.workload.shrink) is None:
        return whole
    shrunk = _cheapest(scenario, flight, shrink.kept, shrink.run_s)
    return np.where(shrunk[0] < whole[0], shrunk, whole)


def _cheapest(scenario: Scenario, flight: Conditions, kept: float, shrink_s: float) -> Array:
    """By task, the fields of an `TaskScores`, if the board first takes `shrink_s` to leave `kept` of the bytes."""
    work, board, weights = scenario.workload, scenario.board, scenario.cost
    wifi_s = _upload_s(flight, WIFI, SPLITS * kept * work.payload_mb, shrink_s)
    lte_s = _upload_s(flight, LTE, (1 - SPLITS) * kept * work.payload_mb, shrink_s)
    local_s, ones = np.array(flight.local_s), np.ones(len(flight.local_s))
    latency_s = np.vstack(
        [np.maximum(wifi_s, lte_s) + flight.edge_s, local_s, missed_latency_s(work.deadline_s) * ones]
    )
    energy_j = np.vstack([board.wifi_w * wifi_s + board.lte_w * lte_s, board.local_w * local_s, 0 * ones])
    latency_s[:-1] += shrink_s
    energy_j[:-1] += board.local_w * shrink_s
    cost = np.where(latency_s <= work.deadline_s, weights.time * latency_s + weights.energy * energy_j, np.inf)
    cost[-1] = weights.of_miss(work.deadline_s, 0.0, scenario.local_j)
    best = cost.argmin(axis=0), np.arange(len(ones))
    routes = np.append(np.where(SPLITS < 0.5, LTE, WIFI), [LOCAL, MISSED])
    return np.array([cost[best], latency_s[best], energy_j[best], routes[best[0]]])


def _upload_s(flight: Conditions, route: int, sizes_mb: Array, delay_s: float) -> Array:
    """By size and task: until the last byte is acknowledged."""
    arrivals_s, sizes_mb, never_s = np.array(flight.arrivals_s) + delay_s, sizes_mb[:, None], 1e9
    if (trace := flight.links.get(route)) is None:
        return np.where(sizes_mb > 0, np.full(len(arrivals_s), never_s), 0.0)
    edges_s, carried = trace.carried()
    done_s = np.interp(np.interp(arrivals_s, edges_s, carried) + sizes_mb * 1e6, carried, edges_s, right=never_s)
    return np.where(sizes_mb > 0, done_s - arrivals_s + round_trips_s(route, trace)[trace.steps_at(arrivals_s)], 0.0)
