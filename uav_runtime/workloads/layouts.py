"""Recognises how a model lays out its outputs, and reads scores and boxes from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from uav_runtime.errors import UserError
from uav_runtime.workloads.config import Activation, Layout, WorkloadConfig
from uav_runtime.workloads.detections import Array, Tensors
from uav_runtime.workloads.inputs import Size

_SHAPES: dict[Layout, str] = {
    "classifier": "[1, classes]",
    "yolo": "[1, 4 + classes, boxes]",
    "yolov5": "[1, boxes, 5 + classes]",
    "yolo-end2end": "[1, boxes, 6]",
    "detr": "logits [1, boxes, classes] and boxes [1, boxes, 4]",
}
_YOLO_STRIDES = [(8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (16, 32)]  # the usual heads, P2, P6 and tiny
_MOST_END_TO_END_BOXES = 1000  # such heads keep 300; one that keeps every anchor has thousands


@dataclass(frozen=True)
class Head:
    """How to read a model's outputs."""

    layout: Layout
    activation: Activation
    outputs: list[str]  # for DETR, the logits and then the boxes
    classes: int | None  # an end-to-end head does not show how many it knows

    @classmethod
    def of(cls, config: WorkloadConfig, probe: Tensors, size: Size, metadata: dict[str, str]) -> Self:
        """`probe` is the model's output for a meaningless picture of `size`."""
        task = "RT-DETR" if metadata.get("head") == "RTDETRDecoder" else metadata.get("task")
        if task in ("segment", "pose", "obb", "RT-DETR"):
            raise UserError(f"this is an Ultralytics {task} model; only YOLO detect and classify models are understood")
        shapes = {name: np.shape(tensor) for name, tensor in probe.items()}
        layout = config.layout or _recognise(shapes, size, metadata)
        if layout is None:
            known = "; ".join(f'"{name}" is {shape}' for name, shape in _SHAPES.items())
            raise UserError(f"cannot tell the layout from the outputs {shapes}, so set `layout`: {known}")
        if not (outputs := _outputs(layout, shapes)):
            raise UserError(f'layout "{layout}" needs {_SHAPES[layout]}, but the outputs are {shapes}')
        scores = probe[outputs[0]]
        activation = config.activation or _activation(layout, scores)
        classes = {
            "classifier": scores.size,
            "yolo": scores.shape[1] - 4,
            "yolov5": scores.shape[-1] - 5,
            "detr": scores.shape[-1] - (activation == "softmax"),
        }
        return cls(layout, activation, outputs, classes.get(layout))

    def scores(self, logits: Array) -> Array:
        logits = logits.astype(np.float32)
        if self.activation == "softmax":
            powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
            return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
        return logits if self.activation == "none" else 0.5 + 0.5 * np.tanh(logits / 2)

    def detections(self, outputs: Tensors, size: Size, threshold: float) -> tuple[Array, Array, Array]:
        """Boxes in the input's pixels, with their scores and classes."""
        rows = np.asarray(outputs[self.outputs[0]][0], np.float32)
        if self.layout == "yolo-end2end":
            rows = rows[rows[:, 4] > threshold]
            return rows[:, :4], rows[:, 4], rows[:, 5].astype(int)
        if self.layout == "detr":  # a softmax has a last class that means "no object"
            centred, scores = outputs[self.outputs[1]][0] * np.array(size * 2), self.scores(rows)[:, : self.classes]
        elif self.layout == "yolov5":
            centred, scores = rows[:, :4], rows[:, 5:] * rows[:, 4:5]
        else:
            centred, scores = rows[:4].T, rows[4:].T
        likely = scores.max(axis=1) > threshold
        centres, halves, scores = centred[likely, :2], centred[likely, 2:] / 2, scores[likely]
        return np.hstack([centres - halves, centres + halves]), scores.max(axis=1), scores.argmax(axis=1)


def _outputs(layout: Layout, shapes: dict[str, tuple[int, ...]]) -> list[str]:
    """The outputs that `layout` reads; none if the model's do not suit it."""
    first, shape = next(iter(shapes.items()))
    if layout == "detr":
        # With four logits only the names tell the two apart; failing that, the boxes come second.
        tables = [name for name, each in shapes.items() if len(each) == 3]
        fours = sorted((name for name in tables if shapes[name][2] == 4), key=lambda name: "box" in name)
        logits = sorted((name for name in tables if [name] != fours[-1:]), key=lambda name: "logit" not in name)
        return [logits[0], fours[-1]] if fours and logits and shapes[logits[0]][1] == shapes[fours[-1]][1] else []
    if layout == "classifier":
        suits = len(shape) >= 2 and shape[1] == np.prod(shape)
    else:
        suits = len(shape) == 3 and {"yolo": shape[1] > 4, "yolov5": shape[2] > 5}.get(layout, shape[2] == 6)
    return [first] if suits else []


def _recognise(shapes: dict[str, tuple[int, ...]], size: Size, metadata: dict[str, str]) -> Layout | None:
    if len(shapes) > 1:
        return "detr" if _outputs("detr", shapes) and _outputs("detr", shapes)[0] == "logits" else None
    (shape,) = shapes.values()
    if _outputs("classifier", shapes):
        return "classifier"
    if len(shape) != 3:
        return None
    cells = [sum(-(-size[0] // s) * -(-size[1] // s) for s in strides) for strides in _YOLO_STRIDES]
    if shape[2] in cells:
        return "yolo"
    if shape[1] in [3 * count for count in cells]:
        return "yolov5"
    if shape[2] == 6 and (shape[1] <= _MOST_END_TO_END_BOXES or metadata.get("end2end") == "True"):
        return "yolo-end2end"
    return None


def _activation(layout: Layout, scores: Array) -> Activation:
    if layout == "detr":
        # In a meaningless picture, a softmax DETR is sure of its last class, "no object".
        if np.mean((scores.argmax(axis=-1) == scores.shape[-1] - 1) & (scores[..., -1] > 0)) > 0.5:
            return "softmax"
    elif layout != "classifier":
        return "none"
    elif scores.min() < 0 or scores.max() > 1:
        return "softmax" if scores.size > 1 else "sigmoid"
    elif scores.size > 1 and abs(scores.sum(dtype=float) - 1) < 0.01:
        return "none"
    raise UserError('cannot tell how the outputs become scores, so set `activation` to "softmax", "sigmoid" or "none"')
