"""The actors that an operator has installed, kept in the state folder so that they outlast a restart."""

import contextlib
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig
from uav_runtime.learning.actor import Actor
from uav_runtime.learning.saved import Saved
from uav_runtime.system.policy_models import read_model
from uav_runtime.system.shipped import shipped_model
from uav_runtime.system.storage import StateFile, disk_fault, write_atomically

KEPT = 10  # models that rollbacks can reach


class _History(msgspec.Struct):
    over: str | None = None  # the model that the config named; if it comes to name another, these are set aside
    hashes: list[Annotated[str, msgspec.Meta(pattern="^[0-9a-f]+$")]] = []  # the oldest first
    from_edge: list[str] = []  # those of them that came from the edge


class InstalledActor(NamedTuple):
    path: Path
    actor: Actor

    def describe(self) -> dict[str, Any]:
        card = self.actor.card
        return {
            "path": str(self.path),
            "hash": self.actor.hash,
            "features": card.features,
            "critics": self.actor.critics is not None,
            "provenance": card.provenance,
        }


class InstalledActors:
    """Every method blocks on the disk."""

    def __init__(self, config: DroneConfig) -> None:
        configured = config.routing.model
        self.base = Path(configured) if configured else shipped_model("actor.onnx")
        self._over = self.base.name if configured else None
        self._folder = Path(config.state_dir) / "models"
        self._file = StateFile(self._folder / "installed.json", _History)

    def paths(self) -> list[Path]:
        """The one that should fly, then those that rollbacks would reach."""
        return [*map(self._path, reversed(self._history().hashes)), self.base]

    def install(self, name: str, content: bytes) -> InstalledActor:
        history = self._history()
        return self._install(Actor(content, name), content, history.hashes, history.from_edge)

    def follow(self, content: bytes | None) -> InstalledActor:
        """The edge's actor takes the place of its last one. With none, the drone goes back to what it flew before."""
        history = self._history()
        own = [each for each in history.hashes if each not in history.from_edge]
        if content is not None:
            actor = Actor(content, "the edge's file")
            return self._install(actor, content, own, [] if actor.hash in own else [actor.hash])
        model = first_usable([*map(self._path, reversed(own)), self.base])[0]
        self._keep(own, [])
        return model

    def roll_back(self) -> InstalledActor:
        history = self._history()
        if not history.hashes:
            raise UserError(f"there is nothing to roll back: no model was installed over {self.base}")
        paths = self.paths()[1:]
        model = first_usable(paths)[0]
        self._keep(history.hashes[: len(history.hashes) - 1 - paths.index(model.path)], history.from_edge)
        return model

    def _install(self, actor: Actor, content: bytes, hashes: list[str], from_edge: list[str]) -> InstalledActor:
        path = self._path(actor.hash)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)
        except OSError as error:
            raise UserError(disk_fault(path, error).message) from error
        self._keep(hashes if hashes[-1:] == [actor.hash] else [*hashes, actor.hash][-KEPT:], from_edge)
        return InstalledActor(path, actor)

    def _path(self, model_hash: str) -> Path:
        return self._folder / f"{model_hash}.onnx"

    def _history(self) -> _History:
        history = self._file.load()
        return history if history and history.over == self._over else _History()

    def _keep(self, hashes: list[str], from_edge: list[str]) -> None:
        self._file.save(_History(self._over, hashes, [each for each in from_edge if each in hashes]))
        if self._file.failed and self._file.fault:
            raise UserError(self._file.fault.message) from OSError()  # which may pass
        for path in set(self._folder.glob("*.onnx")) - {self.base, *map(self._path, hashes)}:
            with contextlib.suppress(OSError):
                path.unlink()


def load_actor(path: Path) -> Actor:
    return Actor(read_model(path, "routing"), str(path))


def first_usable(paths: list[Path]) -> tuple[InstalledActor, UserError | None]:
    """The first model that loads, and what was wrong with the first path if another had to stand in."""
    errors: list[UserError] = []
    for path in paths:
        try:
            return InstalledActor(path, load_actor(path)), next(iter(errors), None)
        except UserError as error:
            errors.append(error)
    raise errors[0]


def learning_file(state_dir: str) -> StateFile[Saved]:
    return StateFile(Path(state_dir) / "learning.json", Saved)
