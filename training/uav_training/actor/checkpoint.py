"""A training run's saved state."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import torch

from uav_runtime.common.errors import UserError
from uav_runtime.learning.network import Floats, Network
from uav_runtime.learning.update import Critics
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION
from uav_runtime.system.storage import write_atomically
from uav_training.actor.evolve import no_steering
from uav_training.actor.network import ActorNetwork
from uav_training.actor.rollout import ArrayPolicy

FILE_NAME = "checkpoint.pt"
FORMAT = [1, OBSERVATION_VERSION, *FEATURES]


def tensors(weights: Mapping[str, Floats]) -> dict[str, Any]:
    return {name: torch.tensor(each, dtype=torch.float32) for name, each in weights.items()}


def arrays(weights: Mapping[str, Any]) -> dict[str, Floats]:
    return {name: each.numpy() for name, each in weights.items()}


class Checkpoint(msgspec.Struct):
    command: str
    seed: int
    best: dict[str, Any]  # the actor that did best on the held-out flights
    best_steering: dict[str, Any] = msgspec.field(default_factory=lambda: tensors(no_steering()))
    best_update: int = 0
    best_ratio: float = 1.0  # its cost there, over the greedy rule's
    updates: int = 0
    greedy_costs: list[float] = []  # by held-out episode
    learner: dict[str, Any] = {}
    optimiser: dict[str, Any] = {}
    steering: dict[str, Any] = msgspec.field(default_factory=lambda: tensors(no_steering()))
    critics: dict[str, Any] = {}  # fitted under `best` once training has ended
    started_from: str | None = None  # the hash of the shipped actor, if not from the greedy rule
    verdict: str | None = None  # on `best` against the shipped actor

    def save(self, folder: Path) -> None:
        content = io.BytesIO()
        torch.save({"format": FORMAT, **msgspec.structs.asdict(self)}, content)
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / FILE_NAME, content.getvalue())

    def best_actor(self) -> ActorNetwork:
        network = ActorNetwork()
        network.load_state_dict(self.best)
        return network

    def best_policy(self) -> ArrayPolicy:
        return ArrayPolicy(arrays(self.best), arrays(self.best_steering))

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
            "update": self.best_update,
            "held_out_cost_over_greedy": round(self.best_ratio, 4),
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
