"""A fleet and its work: the built-in scenarios, and a team's own as a TOML file."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from uav_runtime.common.errors import UserError
from uav_runtime.routing.cost import FIELD_WEIGHTS, Weights
from uav_runtime.routing.routes import LTE
from uav_runtime.scheduling.turns import DEFAULT_SCHEDULER, SchedulerName
from uav_runtime.system.tomlfile import convert, read_toml

Seconds = Annotated[float, Meta(ge=0.001, le=3600)]
Metres = Annotated[float, Meta(ge=5, le=1000)]
Watts = Annotated[float, Meta(ge=0, le=1000)]


class Shrinking(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the board can do to a picture before an upload. The router decides whether it does."""

    kept: Annotated[float, Meta(ge=0.001, le=1)]  # the share of the bytes that is left
    run_s: Seconds


class ScenarioWorkload(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    payload_mb: Annotated[float, Meta(ge=0.001, le=64)]
    gap_s: tuple[Seconds, Seconds]  # between one drone's tasks: uniform from the first to the second
    deadline_s: Seconds
    local_s: Seconds
    edge_s: Seconds
    shrink: Shrinking | None = None

    def __post_init__(self) -> None:
        if self.gap_s[0] > self.gap_s[1]:
            raise ValueError("gap_s must be [shortest, longest]")


class Heat(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How the board warms. These are assumed, for a Pi 5 with a heat sink in a closed case."""

    air_c: Annotated[float, Meta(ge=-60, le=70)] = 25.0
    idle_w: Watts = 3.3
    c_per_w: Annotated[float, Meta(ge=0, le=100)] = 8.0  # above the air, once settled
    settle_s: Seconds = 120.0  # the time constant


class ScenarioBoard(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    local_w: Watts = 4.6
    wifi_w: Watts = 1.0
    lte_w: Watts = 2.5


class Sweep(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Lanes over the ground. The workload's pictures go to the backlog, and its deadline is that of a first look."""

    lane_m: Annotated[float, Meta(ge=10, le=10_000)] = 1200.0
    spacing_m: Metres = 55.0
    height_m: Metres = 60.0
    speed_mps: Annotated[float, Meta(ge=0.5, le=50)] = 10.0
    footprint_m: tuple[Metres, Metres] = (80.0, 60.0)  # across the lane, and along it
    pose_error_m: Annotated[float, Meta(ge=0, le=100)] = 8.0  # from the true footprint to the believed one, as an RMS
    wobble_m: Annotated[float, Meta(ge=0, le=100)] = 0.0  # from the lane to the true footprint, likewise
    launch_gap_s: Annotated[float, Meta(ge=0, le=600)] = 60.0  # one crew launches the drones in turn
    targets_per_km2: Annotated[float, Meta(ge=0, le=1000)] = 10.0  # whatever makes a find, false alarms included
    light: Shrinking = Shrinking(0.4, 0.43)
    wifi_range_m: Annotated[float, Meta(ge=1, le=100_000)] = 500.0
    lte_factor: Annotated[float, Meta(gt=0, le=100)] = 1.0
    dead_share: Annotated[float, Meta(ge=0, lt=1)] = 0.0  # of the ground, where LTE is dead
    # `benchmarks.patches` fits 80 m to two flights over a small site, and 385 m to drives. This lies midway.
    patch_reach_m: Annotated[float, Meta(ge=1, le=100_000)] = 175.0


class Scenario(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    drones: Annotated[int, Meta(ge=1, le=500)]
    workload: ScenarioWorkload
    board: ScenarioBoard = ScenarioBoard()
    cost: Weights = Weights()
    edge_workers: Annotated[int, Meta(ge=1)] = 1
    links: frozenset[Literal["wifi", "lte"]] = frozenset(("wifi", "lte"))
    scheduler: SchedulerName = DEFAULT_SCHEDULER
    # How many drones the LTE cell carries at their full rates; `inf` if they never slow each other. Two is an
    # assumption: a recorded rate is one modem's, which its power or its plan may limit before the cell does.
    cell_capacity: Annotated[float, Meta(ge=1)] = 2.0
    version: Literal[1] = 1
    sweep: Sweep | None = None  # None: each picture is a task
    heat: Heat | None = None  # None: the board never slows

    def capacity(self, route: int) -> float:
        """How many drones can send on this radio before they slow each other. Wi-Fi is one channel."""
        return self.cell_capacity if route == LTE else 1.0

    @property
    def usual_duration_s(self) -> int:
        return 1200 if self.sweep else 600

    @property
    def local_j(self) -> float:
        return self.workload.local_s * self.board.local_w

    @property
    def tasks_per_s(self) -> float:
        return self.drones * 2 / sum(self.workload.gap_s)


_PAPER_CYCLES = 25e9
SCENARIOS = {
    "search": Scenario(4, ScenarioWorkload(0.3, (0.25, 0.75), deadline_s=1.0, local_s=0.45, edge_s=0.025)),
    "survey": Scenario(4, ScenarioWorkload(3.5, (2.0, 6.0), deadline_s=10.0, local_s=6.0, edge_s=0.3)),
    "paper": Scenario(
        15,
        ScenarioWorkload(
            7.0, (10.0, 30.0), deadline_s=60.0, local_s=_PAPER_CYCLES / 2.3e9, edge_s=_PAPER_CYCLES / 3.4e9
        ),
        ScenarioBoard(local_w=1.32 / (_PAPER_CYCLES / 2.3e9)),
        edge_workers=1000,  # no queue
        cell_capacity=1.0,  # one band for all, as in the paper
    ),
}
_STILLS = ScenarioWorkload(3.5, (2.0, 2.0), deadline_s=30.0, local_s=6.0, edge_s=0.3)
SWEEPS = {
    name: Scenario(4, _STILLS, cost=FIELD_WEIGHTS, sweep=sweep, heat=Heat())
    for name, sweep in {
        "sweep": Sweep(),
        "sweep-wobbly": Sweep(wobble_m=4.0, speed_mps=10.5),  # no gimbal, and no whole number of stills to a footprint
        "sweep-weak": Sweep(lte_factor=1 / 5),
        "sweep-patchy": Sweep(lte_factor=1 / 3, dead_share=0.3),
    }.items()
}
BUILT_IN = SCENARIOS | SWEEPS


def load_scenario(name_or_file: str) -> Scenario:
    if name_or_file.lower() in BUILT_IN:
        return BUILT_IN[name_or_file.lower()]
    path = Path(name_or_file)
    if not path.exists():
        raise UserError(f"no scenario {name_or_file!r}: give {', '.join(BUILT_IN)} or a TOML file")
    table = read_toml(path)
    if "sweep" in table and isinstance(cost := table.get("cost", {}), dict):
        table["cost"] = msgspec.structs.asdict(FIELD_WEIGHTS) | cost
    return convert(table, Scenario, path)
