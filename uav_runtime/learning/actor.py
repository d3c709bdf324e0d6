"""The trained policy: an ONNX file that turns an observation into one score per route."""

import copy
import hashlib
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from struct import Struct
from typing import Any

import msgspec
import numpy as np

from uav_runtime.common.policy_sessions import open_session, refusing
from uav_runtime.learning.network import LAYERS, Floats, Network
from uav_runtime.learning.update import ROUTES, Critics, critic_rows
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION
from uav_runtime.routing.routes import best_route
from uav_runtime.routing.steering import SHAPES, Steering

MODEL_FORMAT = 1
CARD_KEY = "uav_runtime"  # in the ONNX metadata
UNSEALED = "?" * 64
MEAN, VALUE, REWARD = "mean", "value.", "reward."  # the critics' outputs, and the prefixes of their layers'
STEERING = "steering."  # the prefix of its outputs


class ModelCard(msgspec.Struct):
    format: int
    observation_version: int
    features: list[str]  # the columns of the `observation` input
    provenance: dict[str, Any] = {}
    checksum: str = UNSEALED  # see `seal`


def seal(content: bytes) -> bytes:
    """Put the file's own SHA-256 in its card. ONNX has no checksum, so damaged weights would load without a word."""
    return content.replace(UNSEALED.encode(), hashlib.sha256(content).hexdigest().encode())


class Actor:
    """Takes the allowed route with the highest score. `name` is what errors call the file."""

    def __init__(self, content: bytes, name: str) -> None:
        with refusing(name, "routing"):
            self._session = open_session(content)
            self.card = _read_card(self._session.get_modelmeta().custom_metadata_map)
            if seal(content.replace(self.card.checksum.encode(), UNSEALED.encode())) != content:
                raise ValueError("its checksum is wrong, so it was damaged or edited after export")
            self.columns = np.array([FEATURES.index(name) for name in self.card.features])
            self._bind({})
            if not np.isfinite(self.scores([0.0] * len(FEATURES))).all():
                raise ValueError("it does not give three finite scores")
            names = [output.name for output in self._session.get_outputs()]
            rows = np.zeros((1, len(self.columns)), np.float32)
            stored = dict(zip(names, self._session.run(names, {"observation": rows}), strict=True))
            self.network, self.critics = _learners(stored, rows)
            steering = {name: stored[STEERING + name] for name in SHAPES if STEERING + name in stored}
            self.steering = Steering(steering) if steering else None
        self.hash = hashlib.sha256(content).hexdigest()[:16]

    def running_on(self, network: Network) -> "Actor":
        """The same session with other weights as its inputs. It follows changes made to them in place."""
        twin = copy.copy(self)
        twin.network = network
        twin._bind(network.layers)
        return twin

    def scores(self, observation: Sequence[float]) -> list[float]:
        self._row[:] = self._pack(*self._pick(observation))
        self._session.run_with_iobinding(self._binding)
        return self._scores.tolist()  # type: ignore[no-any-return]

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        return 1 << best_route(self.scores(observation), mask), "actor"

    def _bind(self, weights: Mapping[str, Floats]) -> None:
        """The session reads and writes these arrays where they lie, which costs far less than feeding them."""
        row, scores = np.zeros((1, len(self.columns)), np.float32), np.zeros((1, ROUTES), np.float32)
        self._binding = binding = self._session.io_binding()
        for name, array in {"observation": row, **weights}.items():
            binding.bind_input(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
        binding.bind_output("scores", "cpu", 0, np.float32, scores.shape, scores.ctypes.data)
        self._row, self._scores = row.data.cast("B"), scores[0]
        self._pack, self._pick = Struct(f"{row.size}f").pack, _picker(self.columns.tolist())


def _learners(stored: Mapping[str, Floats], rows: Floats) -> tuple[Network | None, Critics | None]:
    """None in a model that cannot learn in flight."""
    if MEAN not in stored:
        return None, None
    actor, value, reward = (
        Network({name: stored[prefix + name] for name in LAYERS if prefix + name in stored})
        for prefix in ("", VALUE, REWARD)
    )
    critics, state = Critics(stored[MEAN].item(), value, reward), critic_rows(rows, np.zeros(ROUTES))
    if (value(state).size, reward(state).size) != (1, ROUTES) or not np.isfinite(critics.vector()).all():
        raise ValueError("its critics do not give one finite value and three finite rewards")
    return actor, critics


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
    if unknown := set(card.features) - set(FEATURES):
        raise ValueError(f"it needs features that this release does not have: {', '.join(sorted(unknown))}")
    return card
