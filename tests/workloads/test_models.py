import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto

from tests.workloads.graphs import COLOURS, classifier, constant, detector, load, picture, run
from uav_runtime.common.errors import UserError
from uav_runtime.workloads import tiles
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.session import OnnxSession, read_model

LAYOUTS = ["yolo", "yolov5", "yolo-end2end", "detr"]


def assert_boxes(output, expected, within):
    assert sorted(each["label"] for each in output["detections"]) == sorted(expected)
    for each in output["detections"]:
        assert each["box"] == pytest.approx(expected[each["label"]], abs=within)


@pytest.mark.parametrize("softmax", [False, True])
@pytest.mark.parametrize("shape", [(1, 3, 32, 32), ("batch", 32, 32, 3)])
def test_a_classifier_sees_normalised_pixels_and_gives_probabilities(tmp_path, softmax, shape):
    path = classifier(tmp_path / "m.onnx", softmax=softmax, shape=shape)
    output = run(path, picture((90, 50), {"blue": (0, 0, 15, 50)}, ground=(200, 90, 30)), labels=COLOURS)
    powers = np.exp((np.array([200, 90, 30]) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
    scores = [pytest.approx(score, abs=1e-3) for score in powers / powers.sum()]  # the blue edge is cropped away
    classes = [{"label": label, "score": score} for label, score in zip(COLOURS, scores, strict=True)]
    assert output == {"width": 90, "height": 50, "classes": classes}


@pytest.mark.parametrize("dtype", [TensorProto.UINT8, TensorProto.FLOAT16])
def test_input_types_channel_order_and_threshold(tmp_path, dtype):
    path = classifier(tmp_path / "m.onnx", dtype=dtype)
    output = run(path, picture((40, 40), ground="red"), channels="bgr", threshold=0.5)
    assert [each["label"] for each in output["classes"]] == ["2"]


@pytest.mark.parametrize("size", [(120, 70), (50, 100), (40, 40)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_recognised_and_boxes_are_in_the_pictures_pixels(tmp_path, layout, size):
    boxes = {"red": (4, 6, 20, 30), "blue": (22, 10, 38, 40)}
    output = run(detector(tmp_path / "m.onnx", layout), picture(size, boxes), labels=COLOURS)
    assert (output["width"], output["height"]) == size
    assert_boxes(output, boxes, within=2.5)


def test_a_detr_of_any_size_keeps_the_pictures_shape(tmp_path):
    path = detector(tmp_path / "m.onnx", "detr", dynamic=True)
    assert_boxes(run(path, picture((300, 500), {"lime": (9, 400, 70, 480)})), {"1": (9, 400, 70, 480)}, within=1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_small_object_in_a_large_picture_is_seen_only_with_tiles(tmp_path, layout):
    path, boxes = detector(tmp_path / "m.onnx", layout), {"red": (301, 203, 304, 208)}
    assert_boxes(run(path, picture((400, 300), boxes), labels=COLOURS), boxes, within=0.1)
    assert run(path, picture((400, 300), boxes), tiles=False)["detections"] == []


@pytest.fixture(scope="module")
def yolo(tmp_path_factory):
    return load(detector(tmp_path_factory.mktemp("yolo") / "m.onnx", "yolo"), labels=COLOURS)


@given(st.integers(0, 250), st.integers(0, 150), st.integers(2, 260), st.integers(2, 160))
def test_an_object_of_any_size_and_place_comes_out_once(yolo, x, y, width, height):
    boxes = {"lime": (x, y, min(x + width, 260), min(y + height, 160))}
    assert_boxes(yolo.run(picture((260, 160), boxes), Stop()), boxes, within=6)


def test_a_long_thin_object_that_no_view_sees_whole_is_joined(yolo):
    boxes = {"red": (10, 100, 380, 102), "blue": (200, 110, 202, 290)}
    assert_boxes(yolo.run(picture((400, 300), boxes), Stop()), boxes, within=0.1)


def test_neighbours_on_a_seam_stay_apart():
    people = np.array([(x, 10, x + 8, 40) for x in range(40, 150, 9)], float)
    seen = [
        ((max(x0, view[0]), y0, min(x1, view[2]), y1), 0.8, 0, view)
        for view in tiles.plan((180, 100), (100, 100), 0.2)
        for x0, y0, x1, y1 in people
        if x0 < view[2] and x1 > view[0]
    ]
    blur = np.array([((40, 8, 58, 42), 0.9, 0, (0, 0, 180, 100))], tiles.CANDIDATE)  # two as one, from afar
    merged = tiles.merge(blur, np.array(seen, tiles.CANDIDATE), (180, 100), 40, 0.2, 300, Stop())
    assert sorted(merged["box"].tolist()) == people.tolist()


@given(st.integers(1, 5000), st.integers(32, 700), st.floats(0.05, 0.5))
def test_tiles_cover_the_picture_and_overlap(length, side, overlap):
    x0, _, x1, _ = np.array(tiles.plan((length, 1), (side, side), overlap)).T
    assert (x0[0], x1[-1]) == (0, length)
    assert (x1[:-1] - x0[1:] > side * overlap - 1).all()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "\ufeffred\r\nlime \r\n\r\nblue\r\n\r\n"),
        ("l.json", '["red", "lime", "blue"]'),
        ("config.JSON", '{"id2label": {"2": "blue", "0": "red", "1": "lime"}, "other": 1}'),
    ],
)
def test_labels_are_the_same_from_a_file_a_list_or_metadata(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    path = detector(tmp_path / "m.onnx", "yolo", metadata={"names": str(dict(enumerate(COLOURS)))})
    assert load(path, labels=str(tmp_path / name)).info == load(path, labels=COLOURS).info == load(path).info


def test_the_fingerprint_covers_what_changes_the_output_and_nothing_else(tmp_path):
    path = detector(tmp_path / "m.onnx", "yolo")
    info = load(path).info
    assert info.model_hash == hashlib.sha256(Path(path).read_bytes()).hexdigest()
    assert load(shutil.copy(path, tmp_path / "copy.onnx"), deadline_s=3, threshold=0.25, layout="yolo").info == info
    changes = {"threshold": 0.3, "iou": 0.5, "labels": COLOURS, "tiles": False, "tile_px": 64, "overlap": 0.3}
    changes |= {"mean": (0.5,) * 3, "std": (0.5,) * 3, "channels": "bgr", "resize": "stretch", "max_results": 9}
    prints = {load(path, **{key: value}).info.fingerprint for key, value in changes.items()}
    assert len(prints - {info.fingerprint}) == len(changes)


def test_results_name_the_threshold_and_each_setting_that_is_not_the_default(tmp_path):
    path = detector(tmp_path / "m.onnx", "yolo")
    info = load(path, iou=0.7, deadline_s=3).info
    assert info.made_by("detect") == f"detect {info.fingerprint[:8]} threshold=0.25"
    assert load(path, threshold=0.4, tiles=False, mean=(0.5,) * 3).info.settings == (
        "threshold=0.4 mean=(0.5,0.5,0.5) tiles=false"
    )


def test_a_model_that_changes_as_it_is_loaded_is_refused(tmp_path):
    files = read_model(path := Path(classifier(tmp_path / "m.onnx")))
    classifier(path, gain=-1.0)
    with pytest.raises(UserError, match="changed while it was being loaded"):
        OnnxSession(path, files, threads=1, gpu=False)


def test_weights_in_a_second_file_are_loaded_and_hashed(tmp_path):
    answers = []
    for gain in (1.0, -1.0):
        (folder := tmp_path / str(gain)).mkdir()
        path = classifier(folder / "m.onnx", gain, save_as_external_data=True, location="m.data", size_threshold=0)
        workload = load(path)
        answers.append((workload.info.model_hash, workload.run(picture((9, 9), ground="red"), Stop())["classes"][0]))
    assert answers[0][0] != answers[1][0]
    assert [best["label"] for _, best in answers] == ["0", "1"]
    (folder / "m.data").unlink()
    with pytest.raises(UserError, match="incomplete"):
        load(path)


@pytest.mark.parametrize(
    ("build", "settings", "complaint"),
    [
        ({}, {"labels": ["a", "b"]}, "names 2 classes, but the model has 3"),
        ({}, {"labels": "missing.txt"}, "cannot read missing.txt"),
        ({}, {"layout": "detr"}, "needs logits"),
        ({}, {"size": 32}, "takes only"),
        ({}, {"resize": "crop"}, "would hide"),
        ({}, {"activation": "softmax"}, "`activation` does not apply"),
        ({"dynamic": True}, {}, "set `size`"),
        ({"metadata": {"task": "pose"}}, {}, "Ultralytics pose model"),
    ],
)
def test_settings_that_do_not_suit_the_model_are_refused(tmp_path, build, settings, complaint):
    with pytest.raises(UserError, match=complaint):
        load(detector(tmp_path / "m.onnx", "yolo", **build), **settings)


def test_an_ambiguous_layout_is_not_guessed_at(tmp_path):
    with pytest.raises(UserError, match="set `layout`"):
        load(constant(tmp_path / "m.onnx", output=np.zeros((1, 84, 12))))


def test_an_ambiguous_activation_is_not_guessed_at(tmp_path):
    path = constant(tmp_path / "m.onnx", logits=[[[2.0, -5.0], [-5.0, -5.0]]], pred_boxes=np.full((1, 2, 4), 0.5))
    with pytest.raises(UserError, match="set `activation`"):
        load(path)
    output = run(path, picture((100, 40)), activation="sigmoid")
    assert output["detections"] == [{"label": "0", "score": 0.8808, "box": [25, 10, 75, 30]}]
