"""A baseline's settings and weights, and the file that keeps them."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
import numpy as np

from uav_runtime.common.errors import UserError
from uav_runtime.learning.network import LAYERS, Floats, Network
from uav_runtime.system.storage import write_atomically
from uav_training.sim.scenario import Scenario

FORMAT = 1

Arrays = dict[str, Floats]


class AgentSettings(msgspec.Struct, frozen=True):
    """The defaults are the papers' where they give one."""

    interval_s: float = 3.0  # between learning steps in flight
    hidden: int = 64
    tolerance: float | None = 0.5  # eq. 27's ε, in local costs. With None the reward is the utility itself
    ground_step: float = 0.01  # Adam's, before the flight
    # Actor-critic.
    actor_step: float = 0.001
    critic_step: float = 0.01
    heat: float = 0.3  # the temperature at which the actor follows R when training on the ground starts
    # DQN.
    discount: float = 0.5
    explore: float = 0.002  # the least share of random choices
    q_step: float = 0.0003
    # DROO.
    imitation_step: float = 0.01
    overlap: float = 0.0  # the chance that another drone's upload shares the air with this one
    trust: float = 1.0  # the share of an estimated rate that it counts on


@dataclass(frozen=True)
class Baseline:
    settings: AgentSettings
    arrays: Arrays

    def copy(self) -> "Baseline":
        return Baseline(self.settings, {name: array.copy() for name, array in self.arrays.items()})

    def network(self, name: str) -> Network:
        """Returns a copy, which the caller may train."""
        return Network({layer: self.arrays[key] for layer in LAYERS if (key := f"{name}.{layer}") in self.arrays})


def arrays_of(**networks: Network) -> Arrays:
    return {f"{name}.{layer}": array for name, network in networks.items() for layer, array in network.layers.items()}


class BaselineCard(msgspec.Struct):
    settings: AgentSettings
    trained_for: dict[str, Any]  # see `essentials`
    provenance: dict[str, Any]
    format: int = FORMAT


def essentials(scenario: Scenario) -> dict[str, Any]:
    """The parts of a scenario that a baseline meets, as JSON would give them back."""
    parts = {name: getattr(scenario, name) for name in ("drones", "workload", "board", "cost", "edge_workers")}
    parts["links"] = sorted(scenario.links)
    parts["cell_capacity"] = min(scenario.cell_capacity, scenario.drones)  # JSON has no infinity
    return msgspec.json.decode(msgspec.json.encode(parts), type=dict[str, Any])


def save(path: Path, baseline: Baseline, scenario: Scenario, provenance: dict[str, Any]) -> None:
    card = msgspec.json.encode(BaselineCard(baseline.settings, essentials(scenario), provenance), order="deterministic")
    arrays: dict[str, Any] = {name: array.astype(np.float16) for name, array in baseline.arrays.items()}
    content = io.BytesIO()
    np.savez_compressed(content, card=np.frombuffer(card, np.uint8), **arrays)
    write_atomically(path, content.getvalue())


def load(path: Path) -> tuple[Baseline, BaselineCard]:
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file))
        fields = msgspec.json.decode(arrays.pop("card").tobytes())
        if fields["format"] != FORMAT:
            raise ValueError(f"it has format {fields['format']}, but this release reads format {FORMAT}")
        card = msgspec.convert(fields, BaselineCard)
        card.trained_for.setdefault("cell_capacity", 1)  # the only capacity that release 0.1.0 simulated
        card.trained_for.get("cost", {}).setdefault("data", 0.0)  # and its only price of data
    except (OSError, ValueError, KeyError, BadZipFile, msgspec.MsgspecError) as error:
        raise UserError(f"{path} is not a usable baseline: {error}. `uav-train train-baselines` makes one.") from error
    return Baseline(card.settings, {name: array.astype(np.float32) for name, array in arrays.items()}), card
