"""The trained policy: an ONNX file that turns an observation into one score per route."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from uav_runtime.errors import UserError
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION
from uav_runtime.routing.routes import LOCAL, LTE, WIFI

MODEL_FORMAT = 1
CARD_KEY = "uav_runtime"  # in the ONNX metadata
MAX_MODEL_BYTES = 16_000_000
UNSEALED = "?" * 64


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
    """Takes the allowed route with the highest score."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        try:
            if path.stat().st_size > MAX_MODEL_BYTES:
                raise ValueError(f"it is larger than {MAX_MODEL_BYTES // 10**6} MB")
            content = path.read_bytes()
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
            self.card = _read_card(self._session.get_modelmeta().custom_metadata_map)
            if seal(content.replace(self.card.checksum.encode(), UNSEALED.encode())) != content:
                raise ValueError("its checksum is wrong, so it was damaged or edited after export")
            self._columns = np.array([FEATURES.index(name) for name in self.card.features])
            scores = self.scores([0.0] * len(FEATURES))
            if len(scores) != 3 or not np.isfinite(scores).all():
                raise ValueError("it does not give three finite scores")
        except Exception as error:  # onnxruntime's errors share no base class
            raise UserError(f"{path} is not a usable routing model: {error}") from error
        self.hash = hashlib.sha256(content).hexdigest()[:16]

    def scores(self, observation: Sequence[float]) -> list[float]:
        row = np.array(observation, np.float32)[None, self._columns]
        return self._session.run(["scores"], {"observation": row})[0][0].tolist()  # type: ignore[no-any-return]

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        scores = self.scores(observation)
        return 1 << max((route for route in (LOCAL, WIFI, LTE) if mask >> route & 1), key=scores.__getitem__), "actor"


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
