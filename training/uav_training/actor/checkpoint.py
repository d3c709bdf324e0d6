"""A training run's saved state."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import torch

from uav_runtime.common.errors import UserError
from uav_runtime.learning.actor import INPUTS
from uav_runtime.learning.network import Floats, Network
from uav_runtime.learning.update import Critics
from uav_runtime.routing.observation import OBSERVATION_VERSION
from uav_runtime.system.storage import write_atomically

FILE_NAME = "checkpoint.pt"
FORMAT = [2, OBSERVATION_VERSION, *INPUTS]


def tensors(weights: Mapping[str, Floats]) -> dict[str, Any]:
    return {name: torch.tensor(each, dtype=torch.float32) for name, each in weights.items()}


def arrays(weights: Mapping[str, Any]) -> dict[str, Floats]:
    return {name: each.numpy() for name, each in weights.items()}


class Checkpoint(msgspec.Struct):
    command: str
    seed: int
    layers: dict[str, Any]  # the actor's
    updates: int = 0
    started_from: str | None = None  # the hash of the shipped actor, if not from the greedy rule
    kin: list[str] = []  # the hashes of models whose hidden layers it shares
    # Once training has ended.
    ratios: dict[str, float] = {}  # by kind of episode: its cost on held-out flights, over the greedy rule's
    kept: list[str] = []  # the kinds in which it beat that rule; in the others it is the rule again
    critics: dict[str, Any] = {}
    verdict: str | None = None  # against the shipped actor

    def save(self, folder: Path) -> None:
        content = io.BytesIO()
        torch.save({"format": FORMAT, **msgspec.structs.asdict(self)}, content)
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / FILE_NAME, content.getvalue())

    def keep_critics(self, critics: Critics) -> None:
        self.critics = {"mean": critics.mean} | {
            part: tensors(network.layers) for part, network in (("value", critics.value), ("reward", critics.reward))
        }

    def kept_critics(self) -> Critics:
        value, reward = (Network(arrays(self.critics[part])) for part in ("value", "reward"))
        return Critics(self.critics["mean"], value, reward)

    def provenance(self) -> dict[str, Any]:
        return {
            "command": self.command,
            "seed": self.seed,
            "held_out_cost_over_greedy": self.ratios,
            "learned_for": self.kept,
            "torch": str(torch.__version__),
            **{name: value for name in ("started_from", "verdict") if (value := getattr(self, name))},
        }


def load_checkpoint(folder: Path) -> Checkpoint:
    path = folder / FILE_NAME
    if not path.is_file():
        raise UserError(f"there is no {path}: give the folder that `uav-train train --out` wrote")
    try:
        state = torch.load(path, weights_only=True)
        if state.pop("format") == FORMAT:
            return Checkpoint(**state)
    except Exception as error:  # torch's errors share no base class
        raise UserError(f"{path} is damaged, or was not written by `uav-train train`") from error
    raise UserError(f"{path} was written by a release with another format or other features: train again")
