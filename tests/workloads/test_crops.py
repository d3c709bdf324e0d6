"""The sheet of crops that goes with a picture's detections."""

import io

import pytest
from PIL import Image

from tests.workloads.graphs import picture
from uav_runtime.common.detections import Detection, detections_in
from uav_runtime.workloads import inspection
from uav_runtime.workloads.base import Stop

BOXES = {"red": [300, 200, 700, 500], "blue": [900, 600, 1400, 1000]}
PHOTO = picture((1600, 1200), BOXES, format="JPEG", quality=95)
DETECTIONS = [Detection(colour, 0.9, box) for colour, box in BOXES.items()]


def sheet_of(payload, detections):
    _, crops = inspection.inspect(payload, None, detections, Stop())
    return crops and crops.sheet


def test_each_cell_of_the_sheet_shows_its_detection():
    sheet = Image.open(io.BytesIO(sheet_of(PHOTO, DETECTIONS * 5)))
    assert sheet.size == (512, 128)
    assert sheet.getpixel((32, 96)) == pytest.approx((255, 0, 0), abs=12)
    assert sheet.getpixel((96, 96)) == pytest.approx((0, 0, 255), abs=12)


@pytest.mark.parametrize("entry", ["a", {}, {"box": [1, 2]}, {"box": [0, 0, float("nan"), 1]}, 3])
def test_a_callables_own_kind_of_detections_gets_no_crops(entry):
    assert sheet_of(PHOTO, DETECTIONS + detections_in({"detections": [entry]})) is None


def test_a_payload_that_is_not_a_picture_gets_no_crops():
    assert sheet_of(b"not a picture", DETECTIONS) is None
