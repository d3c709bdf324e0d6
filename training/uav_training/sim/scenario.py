"""A fleet and its work: the three built-in scenarios, and a team's own as a TOML file."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from uav_runtime.common.errors import UserError
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.routes import LTE
from uav_runtime.scheduling.turns import DEFAULT_SCHEDULER, SchedulerName
from uav_runtime.system.tomlfile import convert, read_toml

Seconds = Annotated[float, Meta(ge=0.001, le=3600)]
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


class ScenarioBoard(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    local_w: Watts = 4.6
    wifi_w: Watts = 1.0
    lte_w: Watts = 2.5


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

    def capacity(self, route: int) -> float:
        """How many drones can send on this radio before they slow each other. Wi-Fi is one channel."""
        return self.cell_capacity if route == LTE else 1.0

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


def load_scenario(name_or_file: str) -> Scenario:
    if name_or_file.lower() in SCENARIOS:
        return SCENARIOS[name_or_file.lower()]
    path = Path(name_or_file)
    if not path.exists():
        raise UserError(f"no scenario {name_or_file!r}: give {', '.join(SCENARIOS)} or a TOML file")
    return convert(read_toml(path), Scenario, path)
