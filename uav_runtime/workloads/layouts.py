"""Recognises how a model lays out its outputs, and reads scores and boxes from them.

Models of different families give outputs of the same shape, so their values are checked too: at start-up, and again
for each picture, since some models give only zeros until they see something.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from uav_runtime.common.errors import UserError
from uav_runtime.config.workloads import Activation, Layout, WorkloadConfig
from uav_runtime.workloads import plausible
from uav_runtime.workloads.base import Unavailable
from uav_runtime.workloads.boxes import Array, Tensors
from uav_runtime.workloads.inputs import Size

_SHAPES: dict[Layout, str] = {
    "classifier": "[1, classes]",
    "yolo": "[1, 4 + classes, boxes]",
    "yolov5": "[1, boxes, 5 + classes]",
    "yolo-end2end": "[1, boxes, 6]",
    "detr": "logits [1, boxes, classes] and boxes [1, boxes, 4]",
}
_YOLO_STRIDES = [(8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (16, 32)]  # the usual heads, P2, P6 and tiny
_MOST_END_TO_END_BOXES = 1000  # an end-to-end head keeps 300 boxes, where any other has thousands


@dataclass(frozen=True)
class OutputHead:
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
        if unknown := [name for name in config.outputs or [] if name not in probe]:
            raise UserError(f"the model has no output `{unknown[0]}`, only {', '.join(probe)}")
        probe = {name: probe[name] for name in config.outputs or probe}
        shapes = {name: np.shape(tensor) for name, tensor in probe.items()}
        layout = config.layout or _recognise(shapes, size, metadata)
        if layout is None:
            known = "; ".join(f'"{name}" is {shape}' for name, shape in _SHAPES.items())
            raise UserError(f"cannot tell the layout from the outputs {shapes}, so set `layout`: {known}")
        outputs = _detr_outputs(probe) if layout == "detr" else _single_output(layout, probe, size)
        if not outputs:
            raise UserError(f'layout "{layout}" needs {_SHAPES[layout]}, but the outputs are {shapes}')
        scores = probe[outputs[0]]
        activation = config.activation or _activation(layout, scores)
        classes = {
            "classifier": scores.size,
            "yolo": scores.shape[1] - 4,
            "yolov5": scores.shape[-1] - 5,
            "detr": scores.shape[-1] - (activation == "softmax"),
        }
        head = cls(layout, activation, outputs, classes.get(layout))
        head.check(probe, size)
        return head

    def check(self, outputs: Tensors, size: Size) -> None:
        """Raise an error if the values cannot mean what this layout takes them to."""
        first = outputs[self.outputs[0]]
        if any(np.isnan(outputs[name]).any() for name in self.outputs):  # half precision may overflow on one machine
            raise Unavailable("the model's output holds NaN: export it in float32, and check `mean` and `std`")
        fault = plausible.detr_boxes(outputs[self.outputs[1]][0]) if self.layout == "detr" else None
        if self.layout not in ("classifier", "detr"):
            fault = plausible.yolo_rows(self.layout, first[0], size)
        elif self.activation == "none":
            fault = fault or plausible.probabilities(first)
        if fault:
            raise _misread(self.layout, fault)

    def scores(self, logits: Array) -> Array:
        logits = logits.astype(np.float32)
        if self.activation == "softmax":
            powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
            return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
        return logits if self.activation == "none" else 0.5 + 0.5 * np.tanh(logits / 2)

    def detections(self, outputs: Tensors, size: Size, threshold: float) -> tuple[Array, Array, Array]:
        """Boxes in the input's pixels, with their scores and classes."""
        self.check(outputs, size)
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


def _misread(layout: Layout, fault: str | None) -> UserError:
    return UserError(f'the model\'s values do not suit layout "{layout}": {fault}')


def _only(names: list[str], role: str) -> str:
    if len(names) > 1:
        raise UserError(f"each of {', '.join(names)} could be {role}, so list the outputs to read in `outputs`")
    return names[0]


def _suits(layout: Layout, shape: tuple[int, ...]) -> bool:
    if layout == "classifier":
        return len(shape) >= 2 and bool(shape[1] == np.prod(shape))
    return len(shape) == 3 and {"yolo": shape[1] > 4, "yolov5": shape[2] > 5}.get(layout, shape[2] == 6)


def _single_output(layout: Layout, probe: Tensors, size: Size) -> list[str]:
    """The output that a classifier or a YOLO is read from; none if no shape suits."""
    shaped = [name for name, tensor in probe.items() if _suits(layout, np.shape(tensor))]
    sound = [name for name in shaped if layout == "classifier" or not plausible.yolo_rows(layout, probe[name][0], size)]
    return [_only(sound, "the result")] if sound else shaped[:1]  # `check` then says what is wrong with it


def _detr_outputs(probe: Tensors) -> list[str]:
    """The logits and the boxes; none if no shapes suit."""
    tables = {name: tensor[0] for name, tensor in probe.items() if np.ndim(tensor) == 3}
    fours = [name for name, table in tables.items() if table.shape[1] == 4]
    if not fours:
        return []
    sound = [name for name in fours if not plausible.detr_boxes(tables[name])]
    if not sound:
        raise _misread("detr", plausible.detr_boxes(tables[fours[-1]]))
    boxes = _only(sound, "the boxes")
    others = [name for name, table in tables.items() if name != boxes and len(table) == len(tables[boxes])]
    # No value tells logits from hidden states, which exports from transformers also give. Only the name does.
    return [_only([name for name in others if name == "logits"] or others, "the logits"), boxes] if others else []


def _cells(size: Size) -> list[int]:
    """How many grid cells each kind of YOLO head has."""
    return [sum(-(-size[0] // s) * -(-size[1] // s) for s in strides) for strides in _YOLO_STRIDES]


def is_yolox(head: OutputHead, probe: Tensors, size: Size) -> bool:
    """YOLOX has one row a cell where YOLOv5 has three. So has YOLOv6, but its objectness is always 1."""
    rows = probe[head.outputs[0]][0]
    return head.layout == "yolov5" and len(rows) in _cells(size) and bool((rows[:, 4] != 1).any())


def _recognise(shapes: dict[str, tuple[int, ...]], size: Size, metadata: dict[str, str]) -> Layout | None:
    if len(shapes) > 1:
        tables = {name: shape for name, shape in shapes.items() if len(shape) == 3}
        boxes = [name for name, shape in tables.items() if shape[2] == 4]
        return "detr" if "logits" in tables and set(boxes) - {"logits"} else None
    (shape,) = shapes.values()
    if _suits("classifier", shape):
        return "classifier"
    if len(shape) != 3:
        return None
    if shape[2] in _cells(size):
        return "yolo"
    if shape[1] in [3 * count for count in _cells(size)]:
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
