"""The trained policy: an ONNX file that scores local, Wi-Fi, LTE and waiting, for a task or a first look."""

import copy
import hashlib
from collections.abc import Callable, Mapping, Sequence
from math import inf
from operator import itemgetter
from struct import Struct
from typing import Any

import msgspec
import numpy as np

from uav_runtime.common.policy_sessions import open_session, refusing
from uav_runtime.learning.network import LAYERS, Floats, Network
from uav_runtime.learning.update import ROUTES, Critics
from uav_runtime.routing.backlog.choice import LOOK_FEATURES, Choice
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION, WAIT_ALLOWED
from uav_runtime.routing.routes import CHOICES, WAITING, best_choice

MODEL_FORMAT = 1
CARD_KEY = "uav_runtime"  # in the ONNX metadata
UNSEALED = "?" * 64
WORSE = "WORSE"  # begins the verdict on an actor that should not be installed
MEAN, VALUE, REWARD = "mean", "value.", "reward."  # the critics' outputs, and the prefixes of their layers'
# A task fills the first part, and a first look from the backlog the rest. The other part is zero.
INPUTS = (*FEATURES, "look", *LOOK_FEATURES)
_NO_TASK, _NO_LOOK = (0.0,) * len(FEATURES), (0.0,) * (1 + len(LOOK_FEATURES))


class ModelCard(msgspec.Struct):
    format: int
    observation_version: int
    features: list[str]  # the columns of the `observation` input
    provenance: dict[str, Any] = {}
    inherits: list[str] = []  # models with the same hidden layers, so that what drones learned under them still holds
    checksum: str = UNSEALED  # see `seal`

    @property
    def verdict(self) -> str | None:
        """How its training compared it with the shipped actor."""
        return str(verdict) if (verdict := self.provenance.get("verdict")) else None

    @property
    def judged_worse(self) -> bool:
        return (self.verdict or "").startswith(WORSE)


def seal(content: bytes) -> bytes:
    """Put the file's own SHA-256 in its card. ONNX has no checksum, so damaged weights would load without a word."""
    return content.replace(UNSEALED.encode(), hashlib.sha256(content).hexdigest().encode())


class Scorer:
    """A policy that takes the open choice with the highest score. `inputs` are in the order of `INPUTS`."""

    waits = True  # An actor of release 0.1.0 has no score for waiting, and so leaves the backlog to the rule.

    def score(self, inputs: Sequence[float]) -> list[float]:
        raise NotImplementedError

    def scores(self, observation: Sequence[float]) -> list[float]:
        return self.score([*observation, *_NO_LOOK])

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        return best_choice(self.scores(observation), mask, self.waits and observation[WAIT_ALLOWED] > 0), "actor"

    def choose_look(self, choice: Choice) -> tuple[int, str]:
        if not self.waits:
            return choice.cheapest(), "greedy"
        scores = self.score([*_NO_TASK, 1.0, *choice.features()])
        return best_choice(scores, choice.mask, choice.prices[WAITING] < inf), "actor"


class Actor(Scorer):
    """`name` is what errors call the file.

    `network` is the part that learns in flight: the routes' scores, from the `columns` that the critics know.
    """

    def __init__(self, content: bytes, name: str) -> None:
        with refusing(name, "routing"):
            self._session = open_session(content)
            self.card = _read_card(self._session.get_modelmeta().custom_metadata_map)
            if seal(content.replace(self.card.checksum.encode(), UNSEALED.encode())) != content:
                raise ValueError("its checksum is wrong, so it was damaged or edited after export")
            self._inputs = [INPUTS.index(name) for name in self.card.features]
            names = [output.name for output in self._session.get_outputs()]
            rows = np.zeros((1, len(self._inputs)), np.float32)
            stored = dict(zip(names, self._session.run(names, {"observation": rows}), strict=True))
            self.waits = stored["scores"].shape == (1, len(CHOICES))
            if not (self.waits or stored["scores"].shape == (1, ROUTES)) or not np.isfinite(stored["scores"]).all():
                raise ValueError("it does not give three or four finite scores")
            self.layers: dict[str, Floats] = {name: stored[name] for name in LAYERS if name in stored}
            self.critics = _critics(stored)
            known = len(self.critics.reward.layers["w1"]) - ROUTES if self.critics else 0
            self.columns = np.array(self._inputs[:known], np.intp)
            if len(self.columns) != known or (self.columns >= len(FEATURES)).any():
                raise ValueError("its critics do not take a task's features")
            self.network = Network(_of_routes(self.layers, known)) if self.critics else None
            self._bind({})
        self.hash = hashlib.sha256(content).hexdigest()[:16]

    def with_head(self, head: Floats) -> "Actor":
        """The same session, with another output layer for `network` among its inputs."""
        assert self.network
        twin = copy.copy(self)
        twin.network = self.network.copy()
        twin.network.head[:] = head
        twin.layers = {name: layer.copy() for name, layer in self.layers.items()}
        for name, part in _of_routes(twin.layers, len(self.columns)).items():
            part[:] = twin.network.layers[name]
        twin._bind(twin.layers)
        return twin

    def score(self, inputs: Sequence[float]) -> list[float]:
        self._row[:] = self._pack(*self._pick(inputs))
        self._session.run_with_iobinding(self._binding)
        return self._scores.tolist()  # type: ignore[no-any-return]

    def _bind(self, weights: Mapping[str, Floats]) -> None:
        """The session reads and writes these arrays where they lie, which costs far less than feeding them."""
        row, scores = np.zeros((1, len(self._inputs)), np.float32), np.zeros((1, ROUTES + self.waits), np.float32)
        self._binding = binding = self._session.io_binding()
        for name, array in {"observation": row, **weights}.items():
            binding.bind_input(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
        binding.bind_output("scores", "cpu", 0, np.float32, scores.shape, scores.ctypes.data)
        self._row, self._scores = row.data.cast("B"), scores[0]
        self._pack, self._pick = Struct(f"{row.size}f").pack, _picker(self._inputs)


def _of_routes(layers: Mapping[str, Floats], features: int) -> dict[str, Floats]:
    """Views of the weights that lead from the first so many features to the routes' scores."""
    parts: dict[str, Any] = {
        "w1": np.s_[:features],
        "b1": np.s_[:],
        "w2": np.s_[:, :ROUTES],
        "b2": np.s_[:ROUTES],
        "skip": np.s_[:features, :ROUTES],
    }
    return {name: layer[parts[name]] for name, layer in layers.items()}


def _critics(stored: Mapping[str, Floats]) -> Critics | None:
    """None in a model that cannot learn in flight."""
    if MEAN not in stored:
        return None
    value, reward = (
        Network({name: stored[prefix + name] for name in LAYERS if prefix + name in stored})
        for prefix in (VALUE, REWARD)
    )
    critics, state = Critics(stored[MEAN].item(), value, reward), np.zeros(len(reward.layers["w1"]))
    if (value(state).size, reward(state).size) != (1, ROUTES) or not np.isfinite(critics.vector()).all():
        raise ValueError("its critics do not give one finite value and three finite rewards")
    return critics


def _picker(columns: list[int]) -> Callable[[Sequence[float]], Sequence[float]]:
    if columns == list(range(columns[0], columns[-1] + 1)):
        return itemgetter(slice(columns[0], columns[-1] + 1))
    return itemgetter(*columns)


def _read_card(metadata: dict[str, str]) -> ModelCard:
    if CARD_KEY not in metadata:
        raise ValueError("it was not written by `uav-train export`")
    card = msgspec.json.decode(metadata[CARD_KEY], type=ModelCard)
    if (card.format, card.observation_version) != (MODEL_FORMAT, OBSERVATION_VERSION):
        raise ValueError(
            f"it has format {card.format} and observation v{card.observation_version}, but this release reads "
            f"format {MODEL_FORMAT} and observation v{OBSERVATION_VERSION}"
        )
    if unknown := set(card.features) - set(INPUTS):
        raise ValueError(f"it needs features that this release does not have: {', '.join(sorted(unknown))}")
    return card
