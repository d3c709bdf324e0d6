"""Light copies."""

import asyncio
import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.workloads.graphs import classifier, detect, detector, encoded, load, picture, pixels
from tests.workloads.test_pool import Pool, synchronous
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.workloads import anomaly, light
from uav_runtime.workloads.base import Cancelled, Stop
from uav_runtime.workloads.pool import Action

BUILT_IN, FUNCTION = WorkloadConfig(), WorkloadConfig(call="builtins:len", light=True)
GROUND = Image.fromarray(np.random.default_rng(0).normal(110, 8, (480, 640, 3)).astype(np.uint8))
GROUND.paste("red", (96, 48, 128, 80))
PHOTO = encoded(GROUND, "JPEG", quality=97)


def tagged(orientation, image=GROUND):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = orientation, "Maker"
    return encoded(image, "JPEG", quality=97, exif=exif)


@pytest.mark.parametrize("photo", [tagged(1), tagged(6), encoded(GROUND), encoded(GROUND, "PPM")], ids=len)
def test_a_light_copy_is_smaller_and_its_boxes_mean_the_same(photo):
    copy = light.light_copy(photo, BUILT_IN, Stop())
    assert 0 < len(copy) < len(photo) / 2
    exact, provisional = detect(photo), detect(copy)
    assert (provisional["width"], provisional["height"]) == (exact["width"], exact["height"])
    assert provisional["detections"][0]["box"] == pytest.approx(exact["detections"][0]["box"], abs=2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_functions_copy_lies_as_the_file_does_and_has_its_exif(orientation):
    photo = tagged(orientation, GROUND.convert("L" if orientation == 1 else "RGB"))
    before, after = (Image.open(io.BytesIO(each)) for each in (photo, light.light_copy(photo, FUNCTION, Stop())))
    assert (after.size, after.mode, dict(after.getexif())) == (before.size, before.mode, dict(before.getexif()))
    assert after.getpixel((112, 64)) == pytest.approx(before.getpixel((112, 64)), abs=5)


@pytest.mark.parametrize(
    ("payload", "config"),
    [
        (encoded(GROUND, "JPEG", quality=70), BUILT_IN),
        (encoded(Image.fromarray(np.asarray(GROUND)[..., 0].astype(np.uint16) * 60)), BUILT_IN),
        (b"P6 640 480 65535\n" + (np.asarray(GROUND, int) * 60).astype(">u2").tobytes(), BUILT_IN),
        (encoded(GROUND), FUNCTION),
        (b"not a picture", FUNCTION),
    ],
    ids=["compressed already", "deep grey", "deep colour", "a function's PNG", "a function's bytes"],
)
def test_some_payloads_go_as_they_are(payload, config):
    assert light.light_copy(payload, config, Stop()) == b""


def test_a_picture_too_large_to_hold_goes_as_it_is(monkeypatch):
    monkeypatch.setattr(light, "FULL_DETAIL_PIXELS", 640 * 480 - 1)
    assert light.light_copy(PHOTO, BUILT_IN, Stop()) == b""


def test_a_workloads_own_quality_is_used_and_is_not_in_its_fingerprint():
    coarse = WorkloadConfig(light_quality=30)
    assert len(light.light_copy(PHOTO, coarse, Stop())) < len(light.light_copy(PHOTO, BUILT_IN, Stop())) / 2
    assert anomaly.load(coarse).info == anomaly.load(BUILT_IN).info


def test_only_a_function_has_to_ask_for_light_copies():
    tables = [{}, {"model": "m"}, {"call": "a:b", "light": True}, {"call": "a:b", "light_quality": 90}]
    assert all(WorkloadConfig(**table).allows_light for table in tables)
    assert not any(WorkloadConfig(**table).allows_light for table in [{"light": False}, {"call": "a:b"}])


def test_a_model_gets_its_exact_input_if_that_is_smaller(tmp_path):
    workload, config = load(classifier(tmp_path / "m.onnx")), WorkloadConfig(model="m")
    assert light.lightest(PHOTO, workload, config, Stop()) == (workload.shrink(PHOTO, Stop()), False)
    assert light.lightest(PHOTO, workload, WorkloadConfig(model="m", shrink=False), Stop())[1]
    for side in (640, 160):  # The first shrinks nothing, and the second needs tiles.
        copy, is_light = light.lightest(PHOTO, load(detector(tmp_path / "d.onnx", "yolo", side=side)), config, Stop())
        assert is_light and pixels(copy).shape == (480, 640, 3)


def test_the_encoding_can_be_cancelled(monkeypatch):
    stop, decode = Stop(), light.decode
    monkeypatch.setattr(light, "decode", lambda *given: (decode(*given), stop.request())[0])
    with pytest.raises(Cancelled):
        light.light_copy(PHOTO, BUILT_IN, stop)


@synchronous
async def test_a_worker_checks_the_picture_that_it_copies():
    async with Pool({"anomaly": BUILT_IN}) as workers:
        outcomes = asyncio.Queue()

        async def lighten(payload):
            workers.run("anomaly", payload, outcomes.put_nowait, Action.LIGHTEN)
            return await outcomes.get()

        made, cut, plain = await lighten(PHOTO), await lighten(PHOTO[:9000]), await lighten(picture((640, 480)))
    assert made.light and len(made.output) < len(PHOTO) and made.inspection.check == PictureCheck(640, 480)
    assert cut.kind == "failed" and "cut short" in cut.error
    assert (plain.kind, plain.output, plain.light) == ("ok", b"", False)
