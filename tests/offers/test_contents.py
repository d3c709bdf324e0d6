"""What is offered of a workload, what a drone makes of it, and the test picture."""

from pathlib import Path

import msgspec
import numpy as np
import onnx
import pytest

from tests.workloads.graphs import COLOURS, Graph, classifier, constant, detector, load
from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig, EdgeConfig, load_config
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.drone.offers import trial
from uav_runtime.protocol import notes
from uav_runtime.protocol.framing import FrameError
from uav_runtime.protocol.offers import Content, Edition, Expected, File, Offered, OfferList
from uav_runtime.workloads import anomaly, model, sketches
from uav_runtime.workloads.adopted import followed, with_offer
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.offered_files import OfferedFiles

SOME_FILE, EDITION = File("0" * 64, 1), Edition("0" * 12, ["1" * 12])


def config_of(folder, text, kind=DroneConfig):
    (folder / "config.toml").write_text(text)
    return load_config(folder / "config.toml", kind)


def expected_of(info):
    return Expected(info.fingerprint, info.model_hash, info.sketch)


def test_a_model_with_weights_and_labels_in_files_is_the_same_from_its_offer(tmp_path):
    (tmp_path / "data").mkdir()
    path = classifier(tmp_path / "m.onnx", save_as_external_data=True, location="data/m.bin", size_threshold=0)
    (tmp_path / "l.JSON").write_text('{"id2label": {"0": "a", "1": "b", "2": "c"}}')
    table = WorkloadConfig(model=path, labels=str(tmp_path / "l.JSON"), mean=(0.5,) * 3, threshold=0.1)
    files = OfferedFiles(str(tmp_path / "state"))
    served = msgspec.structs.replace(table, server="http://127.0.0.1:1/v2/models/m", server_timeout_s=1)
    sent = notes.encode(files.content_of(served))
    assert str(tmp_path).encode() not in sent and b"127.0.0.1" not in sent
    files.lay_out(content := notes.decode(sent, Content))
    original = model.load(table, threads=1, gpu=False).info
    (tmp_path / "data/m.bin").write_bytes(b"written over")
    assert model.load(files.table("detect", content), threads=1, gpu=False).info == original


@pytest.mark.parametrize(
    "content",
    [
        Content({"call": "json:loads"}),
        Content({"model": "other.onnx"}),
        Content({"path": "modules"}, SOME_FILE),
        Content({"labels": "names.txt"}, SOME_FILE),
        Content({"server": "http://127.0.0.1:1/v2/models/m"}, SOME_FILE),
        Content({"threshold": 7}, SOME_FILE),
        Content({"of a later release": 1}, SOME_FILE),
        Content({}),
        *(Content({}, SOME_FILE, {name: SOME_FILE}) for name in ("../w", "a/../../w", "/w", "C:w", "..\\w", "", ".")),
    ],
)
def test_an_offer_can_name_no_path_module_or_server(tmp_path, content):
    with pytest.raises(UserError):
        OfferedFiles(str(tmp_path)).table("detect", content)


@pytest.mark.parametrize("offers", [{"../x": Offered(EDITION)}, {"x": Offered(EDITION, Content({}, File("../x", 1)))}])
def test_a_name_or_a_hash_that_is_a_path_is_malformed(offers):
    with pytest.raises(FrameError):
        notes.decode(notes.encode(OfferList(offers)), OfferList)


@pytest.mark.parametrize("location", ["../m.data", "a/" * 70 + "../" * 71 + "m.data"])
def test_a_model_may_read_no_weights_outside_its_folder(tmp_path, location):
    path = classifier(tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    built = onnx.load(path, load_external_data=False)
    built.graph.initializer[0].external_data[0].value = location
    (inner := tmp_path / "inner").mkdir()
    (inner / "m.onnx").write_bytes(built.SerializeToString())
    with pytest.raises(UserError, match="outside its own folder"):
        load(inner / "m.onnx")


def test_only_the_wanted_files_and_their_parts_stay_and_a_damaged_one_is_not_held(tmp_path):
    files = OfferedFiles(str(tmp_path / "state"))
    old, new = (files.content_of(WorkloadConfig(model=classifier(tmp_path / "m.onnx", gain))) for gain in (1.0, 2.0))
    for content in (old, new):
        files.lay_out(content)
        files.path(f".{content.model.sha256}.0123.partial").touch()
    files.keep_only([new])
    left = {path for path in files.folder.rglob("*") if path.is_file()}
    stored = files.path(new.model.sha256)
    assert left == {stored, files.path(f".{stored.name}.0123.partial"), Path(files.table("detect", new).model)}
    stored.write_bytes(b"damaged")
    assert not files.holds(new.model) and not stored.exists()


def test_the_aircrafts_own_settings_outrank_the_edges_and_no_others_do(tmp_path):
    own = config_of(
        tmp_path, "follow_edge = true\n[workloads.anomaly]\nthreshold = 0.3\nmax_results = 5\nlight = false"
    )
    offered = Offered(EDITION, Content({"threshold": 0.7, "light": True, "deadline_s": 3.0}))
    table = followed(own, with_offer(own, {}, "anomaly", offered)).workloads["anomaly"]
    assert table == WorkloadConfig(threshold=0.7, light=False, deadline_s=3.0)
    assert own.workloads["anomaly"].threshold == 0.3


def test_only_a_drone_that_follows_may_await_a_workload_and_its_camera_keeps_a_withdrawn_one(tmp_path):
    text = '[watch]\nfolder = "photos"\nworkload = "detect"\n[workloads.detect]\ndeadline_s = 2'
    for refused, kind in (text, DroneConfig), ('listen = "127.0.0.1:1"\n[workloads.detect]', EdgeConfig):
        with pytest.raises(UserError, match="exactly one of model"):
            config_of(tmp_path, refused, kind)
    own, taken = config_of(tmp_path, "follow_edge = true\n" + text), {}
    assert list(followed(own, taken).workloads) == ["anomaly"]
    for content in (Content({}, SOME_FILE), None):
        for name in ("detect", "other"):
            taken = with_offer(own, taken, name, Offered(EDITION, content))
    assert followed(own, taken).deadlines_s() == {"anomaly": 10, "detect": 2}


def test_the_files_before_the_last_change_of_model_are_kept_through_changes_of_settings(tmp_path):
    own, taken = config_of(tmp_path, "follow_edge = true"), {}
    first, second = Content({}, SOME_FILE), Content({}, File("1" * 64, 1))
    for content in (first, second, Content({"threshold": 0.5}, second.model)):
        taken = with_offer(own, taken, "detect", Offered(EDITION, content))
    assert taken["detect"].before == first


def faint_detector(path, gain):
    """Its scores depend on the picture, and are all far under any threshold."""
    g = Graph([1, 3, 64, 64])
    scores = g.op("Mul", g.op("ReduceMean", "images", axes=[2], keepdims=0), gain * 1e-4)
    rows = g.op("Concat", np.full((1, 4, 84), 20.0), g.op("Concat", scores, np.zeros((1, 3, 20)), axis=2), axis=1)
    return g.save(path, {"output0": rows})


def test_finding_nothing_on_both_sides_is_not_enough_and_rounding_is_no_fault(tmp_path):
    edge, rounded, wrong = (load(faint_detector(tmp_path / "m.onnx", gain)) for gain in (1.0, 1.01, 0.5))
    assert [each.run(sketches.trial_picture(), Stop())["detections"] for each in (edge, wrong)] == [[], []]

    def check(workload):
        trial.check(msgspec.structs.replace(edge.info, sketch=workload.info.sketch), expected_of(edge.info))

    check(rounded)
    with pytest.raises(UserError, match="test picture differs from the edge's by"):
        check(wrong)
    with pytest.raises(UserError, match="same release"):
        trial.check(wrong.info, expected_of(edge.info))


@pytest.mark.parametrize("layout", ["yolo", "yolov5", "yolo-end2end", "detr"])
def test_each_layout_has_a_small_sketch_that_shows_how_the_picture_was_prepared(tmp_path, layout):
    path = detector(tmp_path / "m.onnx", layout)
    sketch, swapped = (load(path, labels=COLOURS, channels=order).info.sketch for order in ("rgb", "bgr"))
    assert not sketches.is_blank(sketch) and sum(map(len, sketch.values())) < 2000
    assert sketches.difference(sketch, sketch) == 0 and sketches.difference(sketch, swapped) > 0.05


def test_anomaly_is_tried_on_objects_that_it_finds_whatever_its_threshold():
    usual, strict = (anomaly.load(WorkloadConfig(threshold=threshold)) for threshold in (0.5, 0.999))
    found = [len(each.run(sketches.trial_picture(), Stop())["detections"]) for each in (usual, strict)]
    assert found == [3, 0]
    assert strict.info.sketch == usual.info.sketch and not sketches.is_blank(usual.info.sketch)


def test_a_missing_or_undefined_sketch_never_agrees_and_one_of_zeros_is_known(tmp_path):
    sound, undefined = (sketches.sketch({"out": np.full((1, 9), value)}) for value in (1.0, np.nan))
    for ours, theirs in ({}, {}), (sound, {}), (sound, {"out": b"short"}), (undefined, undefined), (undefined, sound):
        assert sketches.difference(ours, theirs) > 1
    assert sketches.is_blank(load(constant(tmp_path / "m.onnx", output0=np.zeros((1, 300, 6)))).info.sketch)
