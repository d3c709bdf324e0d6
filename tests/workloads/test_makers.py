"""Real models against their makers' own code. Set UAV_TEST_MODELS to a folder that export_makers.py wrote."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from tests.workloads.graphs import load
from uav_runtime.workloads.base import Stop

pytestmark = pytest.mark.skipif("UAV_TEST_MODELS" not in os.environ, reason="set UAV_TEST_MODELS to exported models")
FOLDER = Path(os.environ.get("UAV_TEST_MODELS", ""))


def compare(maker, workload, key):
    answers = json.loads((FOLDER / f"{maker}-answers.json").read_text())
    assert any(answers.values())
    for name, theirs in answers.items():
        yield workload.run((FOLDER / name).read_bytes(), Stop())[key], theirs


def assert_same_detections(ours, theirs, least_score, score_error, box_error):
    """Each clear detection of either has its like in the other."""
    for these, those in [(ours, theirs), (theirs, ours)]:
        for this in (each for each in these if each["score"] > least_score):
            like = [each for each in those if each["label"] == this["label"]]
            that = min(like, key=lambda each: np.abs(np.subtract(each["box"], this["box"])).max())
            assert this["box"] == pytest.approx(that["box"], abs=box_error)
            assert this["score"] == pytest.approx(that["score"], abs=score_error)


def test_resnet_agrees_with_timm():
    labels = str(FOLDER / "imagenet.txt")
    settings = {"labels": labels, "interpolation": "bicubic", "crop_fraction": 0.95}
    for ours, theirs in compare("resnet", load(FOLDER / "resnet18.onnx", **settings), "classes"):
        assert ours[0]["score"] == pytest.approx(theirs[0]["score"], abs=0.05)  # decoded at a fraction of its size
    for ours, theirs in compare("resnet", load(FOLDER / "resnet18.onnx", **settings, scaled_decode=False), "classes"):
        assert [each["label"] for each in ours] == [each["label"] for each in theirs]
        assert [each["score"] for each in ours] == pytest.approx([each["score"] for each in theirs], abs=0.001)


def test_detr_agrees_with_transformers():
    workload = load(FOLDER / "detr.onnx", labels=str(FOLDER / "detr.json"), tiles=False, scaled_decode=False)
    for ours, theirs in compare("detr", workload, "detections"):
        assert_same_detections(ours, theirs, least_score=0.52, score_error=0.02, box_error=1)


def test_yolo_agrees_with_ultralytics():
    for ours, theirs in compare("yolo", load(FOLDER / "yolo11n.onnx", tiles=False), "detections"):
        assert_same_detections(ours, theirs, least_score=0.26, score_error=0.001, box_error=0.1)
