"""A classifier of any size, whose answer depends on every weight."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_classifier(path, megabytes, seed):
    rng, width = np.random.default_rng(seed), round((megabytes * 1e6 / 4) ** 0.5)
    shapes = {"first": (3, width), "second": (width, width), "third": (width, 4)}
    weights = [
        numpy_helper.from_array(rng.standard_normal(shape, np.float32) / shape[0] ** 0.5, name)
        for name, shape in shapes.items()
    ]
    nodes = [helper.make_node("ReduceMean", ["images"], ["before first"], axes=[2, 3], keepdims=0)]
    for name, result in zip(shapes, ["before second", "before third", "logits"], strict=True):
        nodes.append(helper.make_node("MatMul", [f"before {name}", name], [result]))
    nodes.append(helper.make_node("Softmax", ["logits"], ["scores"]))
    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, 64, 64])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "made", [images], [scores], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
