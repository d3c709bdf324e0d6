"""Tiny ONNX models that really look at their input, and pictures for them."""

import io

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw

from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.workloads import anomaly, model
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.pictures import decode

COLOURS = ["red", "lime", "blue"]  # one pure colour per channel, and so per class


class Graph:
    def __init__(self, shape, dtype=TensorProto.FLOAT):
        self.inputs = [helper.make_tensor_value_info("images", dtype, shape)]
        self.nodes, self.weights = [], []

    def op(self, kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [name := f"n{len(self.nodes)}"], **attributes))
        return name

    def _constant(self, value):
        value = np.asarray(value)
        value = value.astype(np.float32 if value.dtype.kind == "f" else np.int64)
        self.weights.append(numpy_helper.from_array(value, name := f"w{len(self.weights)}"))
        return name

    def save(self, path, outputs, metadata=None, **options):
        self.nodes += [helper.make_node("Identity", [source], [name]) for name, source in outputs.items()]
        infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "tiny", self.inputs, infos, self.weights)
        built = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        helper.set_model_props(built, metadata or {})
        onnx.save(built, path, **options)
        return str(path)


def classifier(path, gain=1.0, softmax=False, shape=(1, 3, 32, 32), dtype=TensorProto.FLOAT, **options):
    """Its logits are the means of its input's channels."""
    g = Graph(shape, dtype)
    pixels = g.op("Cast", "images", to=TensorProto.FLOAT)
    means = g.op("ReduceMean", pixels, axes=[2, 3] if shape[1] == 3 else [1, 2], keepdims=0)
    logits = g.op("Add", g.op("MatMul", means, gain * np.eye(3)), -2.0)
    return g.save(path, {"scores": g.op("Softmax", logits) if softmax else logits}, **options)


def detector(path, layout, side=64, metadata=None, dynamic=False):
    """For each of COLOURS it boxes the pixels of that colour, and only of nearly full strength."""
    g = Graph([1, 3, *(["height", "width"] if dynamic else [side, side])])
    others = g.op("Sub", g.op("ReduceSum", "images", [1]), "images")
    lit = g.op("Greater", g.op("Sub", "images", others), 4.5 if layout == "detr" else 0.85)
    lit = g.op("Cast", lit, to=TensorProto.FLOAT)
    spans = []
    for across in (2, 3):  # x, then y
        profile = g.op("ReduceMax", lit, axes=[across], keepdims=0)
        length = g.op("Cast", g.op("Gather", g.op("Shape", profile), 2), to=TensorProto.FLOAT)
        first, last = (g.op("ArgMax", profile, axis=2, select_last_index=end) for end in (0, 1))
        ends = [g.op("Cast", each, to=TensorProto.FLOAT) for each in (first, g.op("Add", last, 1))]
        spans.append([g.op("Div", end, length) for end in ends] if layout == "detr" else ends)
    corners = g.op("Concat", spans[0][0], spans[1][0], spans[0][1], spans[1][1], axis=2)  # [1, 3, 4]
    centred = g.op("MatMul", corners, [[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
    present = g.op("ReduceMax", profile, axes=[2])  # [1, 3, 1]
    scores = g.op("Mul", present, 0.9 * np.eye(3))
    if layout == "detr":
        logits = g.op("Concat", g.op("Mul", scores, 10.0), g.op("Mul", g.op("Sub", 1.0, present), 9.0), axis=2)
        return g.save(path, {"logits": logits, "pred_boxes": centred}, metadata)
    if layout == "yolo-end2end":
        rows = g.op("Concat", corners, g.op("Mul", present, 0.9), [[[0.0], [1.0], [2.0]]], axis=2)
        return g.save(path, {"output0": rows}, metadata)
    cells = sum((side // stride) ** 2 for stride in (8, 16, 32))  # each box is repeated, for suppression to remove
    if layout == "yolov5":
        rows = g.op("Tile", g.op("Concat", centred, present, scores, axis=2), [1, cells, 1])
    else:
        rows = g.op(
            "Transpose", g.op("Tile", g.op("Concat", centred, scores, axis=2), [1, cells // 3, 1]), perm=[0, 2, 1]
        )
    return g.save(path, {"output0": rows}, metadata)


def constant(path, **outputs):
    g = Graph([1, 3, 64, 64])
    return g.save(path, {name: g.op("Identity", value) for name, value in outputs.items()})


def endless(path):
    """A classifier that loops for hours on a white picture, and not at all on the start-up probe."""
    g = Graph([1, 3, 8, 8])
    white = g.op("Greater", g.op("ReduceMin", "images", keepdims=0), 2.0)
    turns = g.op("Mul", g.op("Cast", white, to=TensorProto.INT64), 10**12)
    body = onnx.parser.parse_graph(
        "body (int64 i, bool go, float[1,3] x) => (bool on, float[1,3] y) { on = Identity(go) y = Neg(x) }"
    )
    return g.save(path, {"scores": g.op("Loop", turns, white, [[-1.0, 2.0, 3.0]], body=body)})


def picture(size, boxes=None, ground="grey", format="PNG", **options):
    image = Image.new("RGB", size, ground)
    for colour, (x0, y0, x1, y1) in (boxes or {}).items():
        ImageDraw.Draw(image).rectangle((x0, y0, x1 - 1, y1 - 1), colour)
    return encoded(image, format, **options)


def encoded(image, format="PNG", **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def load(path, **settings):
    return model.load(WorkloadConfig(model=str(path), **settings), threads=1, gpu=False)


def run(path, payload, **settings):
    return load(path, **settings).run(payload, Stop())


def pixels(payload):
    return np.asarray(decode(payload, Stop()).image)


def detect(payload, **settings):
    return anomaly.load(WorkloadConfig(**settings)).run(payload, Stop())


def boxes(payload):
    return [each["box"] for each in detect(payload)["detections"]]
