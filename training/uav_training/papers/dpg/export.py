"""Writes a trained policy as the ONNX file that the edge loads."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import onnx
import torch

from uav_runtime.scheduling.dpg import CARD_KEY, DpgScheduler, SchedulerCard
from uav_runtime.scheduling.state import ACTIONS, FEATURES, JOB_SLOTS, STATE_VERSION
from uav_runtime.system.storage import write_atomically
from uav_training.papers.dpg.reinforce import DpgNetwork

# `DpgNetwork.forward`, spelt out: torch's exporter needs other packages and options from one release to the next.
GRAPH = f"""
<ir_version: 8, opset_import: ["" : 17]>
scheduler (float[batch, {JOB_SLOTS}, {len(FEATURES)}] features) => (float[batch, {ACTIONS}] scores)
<int64[1] first = {{0}}>
{{
    present = Gather<axis = 2>(features, first)
    a = MatMul(features, embed_weight)
    b = Add(a, embed_bias)
    c = Relu(b)
    jobs = Mul(c, present)
    d = ReduceMean<axes = [1]>(jobs)
    e = MatMul(d, others_weight)
    summary = Add(e, others_bias)
    f = MatMul(jobs, own_weight)
    g = Sum(f, own_bias, summary)
    h = Relu(g)
    i = MatMul(h, place_weight)
    j = Add(i, place_bias)
    k = Transpose<perm = [0, 2, 1]>(j)
    place = Flatten(k)
    l = Relu(summary)
    m = MatMul(l, wait_weight)
    n = Add(m, wait_bias)
    wait = Flatten(n)
    scores = Concat<axis = 1>(wait, place)
}}
"""


def export(policy: DpgNetwork, path: Path, provenance: dict[str, Any]) -> None:
    """`path` is replaced only once the edge's loader has read the model and scored as torch does."""
    model = onnx.parser.parse_model(GRAPH)
    for name, weights in policy.state_dict().items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.numpy().T, name.replace(".", "_")))
    card = SchedulerCard(STATE_VERSION, provenance)
    onnx.helper.set_model_props(model, {CARD_KEY: msgspec.json.encode(card).decode()})
    content = model.SerializeToString()

    features = np.random.default_rng(0).normal(size=(256, JOB_SLOTS, len(FEATURES))).astype(np.float32)
    with TemporaryDirectory() as folder:
        trial = Path(folder, path.name)
        trial.write_bytes(content)
        scores = DpgScheduler(trial).scores(features)
    np.testing.assert_allclose(scores, policy(torch.from_numpy(features)).detach().numpy(), rtol=1e-3, atol=1e-3)
    write_atomically(path, content)
