"""Writes a trained actor as the one ONNX file that the daemon loads."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from uav_runtime.common.errors import UserError
from uav_runtime.learning.actor import CARD_KEY, INPUTS, MEAN, MODEL_FORMAT, REWARD, VALUE, Actor, ModelCard, seal
from uav_runtime.learning.network import Floats, Network
from uav_runtime.learning.update import Critics
from uav_runtime.routing.observation import OBSERVATION_VERSION
from uav_runtime.system.storage import write_atomically

OPSET, IR_VERSION = 13, 8  # old enough for every supported onnxruntime
TOLERANCE = 1e-3


def export(
    layers: Mapping[str, Floats], provenance: dict[str, Any], path: Path, critics: Critics, inherits: Sequence[str]
) -> float:
    """Returns the largest difference from the scores in training. A model that differs is not written."""
    content = serialise(layers, INPUTS, provenance, critics, inherits)
    actor = Actor(content, str(path))
    rows = np.random.default_rng(0).uniform(-2, 2, (256, len(INPUTS))).astype(np.float32)
    difference = float(np.abs(np.array([actor.score(row.tolist()) for row in rows]) - Network(layers)(rows)).max())
    if not difference < TOLERANCE:
        raise UserError(f"{path} was not written: its scores differ from the trained ones by {difference:.2g}")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    return difference


def serialise(
    layers: Mapping[str, Floats],
    features: Sequence[str],
    provenance: dict[str, Any],
    critics: Critics | None = None,
    inherits: Sequence[str] = (),
) -> bytes:
    """`layers` are a `Network`'s, of any width, with or without the skip."""
    stored = dict(layers)
    if critics:
        stored[MEAN] = np.array([critics.mean], np.float32)
        for prefix, network in ((VALUE, critics.value), (REWARD, critics.reward)):
            stored |= {prefix + name: layer for name, layer in network.layers.items()}
    nodes = [helper.make_node("Gemm", ["observation", "w1", "b1"], ["summed"])]
    nodes.append(helper.make_node("Relu", ["summed"], ["hidden"]))
    if "skip" in layers:
        nodes.append(helper.make_node("Gemm", ["observation", "skip", "b2"], ["linear"]))
    nodes.append(helper.make_node("Gemm", ["hidden", "w2", "linear" if "skip" in layers else "b2"], ["scores"]))
    graph = helper.make_graph(
        nodes,
        "actor",
        # A weight that is an input keeps its stored value unless the caller feeds another.
        _declared("observation", len(features), layers),
        # One that is an output can be read with onnxruntime alone.
        _declared("scores", len(layers["b2"]), stored),
        [numpy_helper.from_array(weight, name) for name, weight in stored.items()],
    )
    model = helper.make_model(
        graph, producer_name="uav-train", ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
    )
    card = ModelCard(MODEL_FORMAT, OBSERVATION_VERSION, list(features), provenance, list(inherits))
    helper.set_model_props(model, {CARD_KEY: msgspec.json.encode(card).decode()})
    checker.check_model(model)
    return seal(model.SerializeToString())


def _declared(rows: str, width: int, weights: Mapping[str, Floats]) -> list[Any]:
    shapes: dict[str, Any] = {rows: ["N", width]} | {name: weight.shape for name, weight in weights.items()}
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
