"""Models whose outputs have a known shape but another meaning, and the provider that runs a model."""

import logging

import numpy as np
import onnxruntime
import pytest

from tests.workloads.graphs import Graph, classifier, constant, load, picture, run
from tests.workloads.test_pool import Pool, synchronous
from uav_runtime.common.errors import UserError
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.workloads import model
from uav_runtime.workloads.base import Stop, Unavailable

CELLS = 84  # of a 64-pixel input
LOGITS, BOXES = [[[-4.0, 5.0, -3.0, -2.0]]], [[[0.5, 0.5, 0.2, 0.4]]]
CORNERS = np.linspace((0, 0, 0.05, 0.05), (0.95, 0.95, 1, 1), 30)[None]


def rows(count, *row):
    return np.tile(np.array(row, float), (1, count, 1))


@pytest.mark.parametrize(
    ("outputs", "layout", "complaint"),
    [
        ({"output0": rows(300, 0.5, 0.34, 0.06, 0.12, 0.9, 0.02)}, None, "shares of the picture.*RT-DETR"),
        ({"output": rows(CELLS, 0, 0.75, 0.92, 1.61, 0.95, 0.95)}, "yolov5", "--decode_in_inference"),
        ({"output": rows(CELLS, 30, 30, 9, 9, 0.95, 0.95)}, "yolov5", "looks like YOLOX"),
        ({"output": rows(CELLS, 0.5, 0.5, 0.1, 0.1, 0.9).transpose(0, 2, 1)}, None, "shares of the picture"),
        ({"output": rows(CELLS, 30, 30, 9, 9, -6).transpose(0, 2, 1)}, None, "not probabilities"),
        ({"output": rows(CELLS, 30, 30, 9, 9, 0.9, 0.9)}, "yolo", "not probabilities"),
        ({"output": rows(300, 30, 30, 9, 9, 0.9, 1)}, None, "not corners"),
        ({"output": rows(300, 9, 9, 30, 30, 0.9, 0.02)}, None, "class numbers"),
        ({"logits": LOGITS, "pred_boxes": rows(1, 9, 9, 30, 30)}, None, "not shares of the picture"),
        ({"logits": rows(30, -4, 5), "pred_boxes": CORNERS}, None, "are corners"),
        ({"logits": LOGITS, "pred_boxes": BOXES, "anchors": BOXES}, None, "pred_boxes, anchors could be the boxes"),
        ({"features": [[3.0, -1.0]], "scores": [[-2.0, 2.0]]}, "classifier", "could be the result"),
    ],
)
def test_a_model_whose_values_mean_something_else_is_refused(tmp_path, outputs, layout, complaint):
    with pytest.raises(UserError, match=complaint):
        load(constant(tmp_path / "m.onnx", **outputs), layout=layout)


@pytest.mark.parametrize(
    ("outputs", "settings"),
    [
        ({"first": BOXES, "second": LOGITS}, {"layout": "detr", "activation": "sigmoid"}),
        ({"box_logits": LOGITS, "places": BOXES}, {"layout": "detr", "activation": "sigmoid"}),
        (
            {"logits": LOGITS, "pred_boxes": BOXES, "anchor_boxes": rows(1, 0.1, 0.1, 0.1, 0.1)},
            {"outputs": ["logits", "pred_boxes"], "activation": "sigmoid"},
        ),
        (
            {"raw": rows(CELLS, 0, 1, 2, 2, 0.9, 0, 1), "decoded": rows(CELLS, 32, 32, 12.8, 25.6, 0.9, 0, 1)},
            {"layout": "yolov5", "std": (0.003922,) * 3},
        ),
    ],
)
def test_the_boxes_are_chosen_by_their_values_not_by_name_or_order(tmp_path, outputs, settings):
    (found,) = run(constant(tmp_path / "m.onnx", **outputs), picture((100, 100)), **settings)["detections"]
    assert (found["label"], found["box"]) == ("1", [40, 30, 60, 70])


@pytest.mark.parametrize(
    ("row", "error"), [((0.4, 0.4, 0.6, 0.6, 0.9, 0), UserError), ((9, 9, 30, 30, np.nan, 0), Unavailable)]
)
def test_values_that_show_only_on_a_real_picture_fail_the_task(tmp_path, row, error):
    g = Graph([1, 3, 64, 64])
    white = g.op("Greater", g.op("ReduceMin", "images", keepdims=0), 0.9)
    workload = load(g.save(tmp_path / "m.onnx", {"output": g.op("Where", white, rows(9, *row), 0.0)}))
    assert workload.run(picture((64, 64)), Stop())["detections"] == []
    with pytest.raises(error):
        workload.run(picture((64, 64), ground="white"), Stop())


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_gpu_provider_that_does_not_start_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["MIGraphXExecutionProvider"])
    path = classifier(tmp_path / "m.onnx")
    info = model.load(WorkloadConfig(model=path), threads=1, gpu=True).info
    assert (info.provider, info.failed_provider) == ("CPUExecutionProvider", "MIGraphXExecutionProvider")
    assert info.fingerprint == load(path).info.fingerprint


@synchronous
async def test_the_provider_in_use_is_logged_once_and_kept(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    async with Pool({"sort": WorkloadConfig(model=classifier(tmp_path / "m.onnx"))}, count=2) as workers:
        assert workers.infos["sort"].provider == "CPUExecutionProvider"
    assert caplog.messages == ["[workloads.sort]: runs on CPUExecutionProvider"]
