"""The fleets that an actor trains on, varied so that one model serves any team."""

from math import ceil, inf

from msgspec.structs import replace
from numpy.random import Generator

from uav_runtime.routing.cost import FIELD_WEIGHTS, Weights
from uav_training.sim.channel import log_uniform
from uav_training.sim.scenario import SWEEPS, Scenario, ScenarioBoard, ScenarioWorkload, Sweep

TYPICAL_MBPS = 15.0
CELL_CAPACITIES = (1.0, 2.0, 2.0, inf)  # half the fleets get the default, and the rest either extreme
FIELD_SHARE = 0.5  # of fleets, which have a drone's default weights
WOBBLY_SHARE = 0.3  # of sweeps, whose cameras have no gimbal
DATA_FACTORS = (0.0, 1.0, 1.0, 3.0)  # unlimited data, a whole budget, and one that is running down
SENSOR_GROUPS = (
    ("distance_m",),
    ("height_m", "speed_mps"),
    ("rssi_dbm",),
    ("rsrq_db", "rsrp_dbm"),
    ("sinr_db",),
    ("loss_pct",),
)


def random_scenario(rng: Generator) -> Scenario:
    """Times are drawn relative to a typical upload, so that most fleets have a real choice to make."""
    usual = rng.random() < 0.7  # the others range far wider
    payload_mb = log_uniform(rng, 0.15, 6) if usual else log_uniform(rng, 0.03, 20)
    upload_s = payload_mb * 8 / TYPICAL_MBPS
    local_s = upload_s * (log_uniform(rng, 1.5, 6) if usual else log_uniform(rng, 0.4, 15))
    edge_s = local_s / (log_uniform(rng, 8, 40) if usual else log_uniform(rng, 1.2, 30))
    deadline_s = max(local_s, upload_s, 0.2) * (log_uniform(rng, 1.3, 3.5) if usual else log_uniform(rng, 0.8, 8))
    gap_s = max(upload_s * (log_uniform(rng, 1.6, 6) if usual else log_uniform(rng, 1, 15)), 0.1)
    jitter = rng.uniform(0.05, 0.7)
    drones = int(rng.integers(2, 7) if usual else log_uniform(rng, 1, 16))
    time_weight = rng.uniform(0.25, 0.75) if usual else min(max(rng.uniform(-0.1, 1.2), 0.0), 1.0)
    links, weights = rng.random(), Weights(time_weight, 1 - time_weight)
    if rng.random() < FIELD_SHARE:
        weights = replace(FIELD_WEIGHTS, data=FIELD_WEIGHTS.data * float(rng.choice(DATA_FACTORS)))
    return Scenario(
        drones,
        ScenarioWorkload(payload_mb, (gap_s * (1 - jitter), gap_s * (1 + jitter)), deadline_s, local_s, edge_s),
        ScenarioBoard(log_uniform(rng, 3 if usual else 0.1, 10), log_uniform(rng, 0.6, 1.6), log_uniform(rng, 1.5, 4)),
        weights,
        edge_workers=ceil(drones * edge_s / gap_s / log_uniform(rng, 0.2, 1.2)),
        links=frozenset(("wifi",) if links < 0.05 else ("lte",) if links < 0.1 else ("wifi", "lte")),
        cell_capacity=float(rng.choice(CELL_CAPACITIES)),
    )


def random_sweep(rng: Generator) -> Scenario:
    """Two drones on a cell that carries one are as crowded as the yardstick's four, and twice as quick to fly."""
    usual = SWEEPS["sweep"]
    sweep = Sweep(
        lane_m=rng.uniform(800, 1500),
        speed_mps=rng.uniform(8.5, 11.5),
        wobble_m=rng.uniform(2, 6) * (rng.random() < WOBBLY_SHARE),
        wifi_range_m=rng.uniform(300, 700),
        lte_factor=log_uniform(rng, 0.15, 1.2),
        dead_share=rng.uniform(0.1, 0.4) * (rng.random() < 0.5),
    )
    workload = replace(usual.workload, payload_mb=log_uniform(rng, 2, 6), local_s=log_uniform(rng, 4.5, 8))
    return replace(usual, drones=2, cell_capacity=1.0, workload=workload, sweep=sweep)


def missing_sensors(rng: Generator) -> list[str]:
    chance = rng.choice([0.0, 0.3, 0.7, 1.0])
    return [name for group in SENSOR_GROUPS if rng.random() < chance for name in group]
