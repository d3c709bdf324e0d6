"""The fleets that an actor trains on, varied so that one model serves any team."""

from math import ceil, inf

from numpy.random import Generator

from uav_runtime.routing.cost import Weights
from uav_training.sim.channel import log_uniform
from uav_training.sim.scenario import Scenario, ScenarioBoard, ScenarioWorkload

TYPICAL_MBPS = 15.0
CELL_CAPACITIES = (1.0, 2.0, 2.0, inf)  # half the fleets get the default, and the rest either extreme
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
    links = rng.random()
    return Scenario(
        drones,
        ScenarioWorkload(payload_mb, (gap_s * (1 - jitter), gap_s * (1 + jitter)), deadline_s, local_s, edge_s),
        ScenarioBoard(log_uniform(rng, 3 if usual else 0.1, 10), log_uniform(rng, 0.6, 1.6), log_uniform(rng, 1.5, 4)),
        Weights(time_weight, 1 - time_weight),
        edge_workers=ceil(drones * edge_s / gap_s / log_uniform(rng, 0.2, 1.2)),
        links=frozenset(("wifi",) if links < 0.05 else ("lte",) if links < 0.1 else ("wifi", "lte")),
        cell_capacity=float(rng.choice(CELL_CAPACITIES)),
    )


def missing_sensors(rng: Generator) -> list[str]:
    chance = rng.choice([0.0, 0.3, 0.7, 1.0])
    return [name for group in SENSOR_GROUPS if rng.random() < chance for name in group]
