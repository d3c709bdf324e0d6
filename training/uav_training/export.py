"""Writes a trained actor as the one ONNX file that the daemon loads."""

import tempfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from onnx import TensorProto, checker, helper, numpy_helper

from uav_runtime.errors import UserError
from uav_runtime.routing.actor import CARD_KEY, MODEL_FORMAT, Actor, ModelCard, seal
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION
from uav_runtime.storage import write_atomically
from uav_training.network import ActorNetwork

OPSET, IR_VERSION = 13, 8  # old enough for every supported onnxruntime
TOLERANCE = 1e-3


def export(network: ActorNetwork, provenance: dict[str, Any], path: Path) -> float:
    """Returns the largest difference from torch's scores. A model that differs is not written."""
    content = _serialise(network, provenance)
    with tempfile.TemporaryDirectory() as folder:
        trial = Path(folder) / path.name
        trial.write_bytes(content)
        actor = Actor(trial)
    rows = np.random.default_rng(0).uniform(-2, 2, (256, len(FEATURES))).astype(np.float32)
    expected = network(torch.from_numpy(rows)).detach().numpy()
    difference = float(np.abs(np.array([actor.scores(row.tolist()) for row in rows]) - expected).max())
    if not difference < TOLERANCE:
        raise UserError(f"{path} was not written: its scores differ from torch's by {difference:.2g}")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    return difference


def _serialise(network: ActorNetwork, provenance: dict[str, Any]) -> bytes:
    weights = network.arrays()
    # A weight that is listed as an input too keeps its stored value unless the caller feeds another.
    inputs: dict[str, Any] = {"observation": ["N", len(FEATURES)]} | {name: w.shape for name, w in weights.items()}
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["observation", "w1", "b1"], ["summed"]),
            helper.make_node("Relu", ["summed"], ["hidden"]),
            helper.make_node("Gemm", ["observation", "skip", "b2"], ["linear"]),
            helper.make_node("Gemm", ["hidden", "w2", "linear"], ["scores"]),
        ],
        "actor",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["N", 3])],
        [numpy_helper.from_array(weight, name) for name, weight in weights.items()],
    )
    model = helper.make_model(
        graph, producer_name="uav-train", ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
    )
    card = ModelCard(MODEL_FORMAT, OBSERVATION_VERSION, list(FEATURES), provenance)
    helper.set_model_props(model, {CARD_KEY: msgspec.json.encode(card).decode()})
    checker.check_model(model)
    return seal(model.SerializeToString())
