"""A browser is shown the picture that the workload saw."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from uav_runtime.client.frame import as_bytes
from uav_runtime.common.errors import UserError
from uav_runtime.report.web.viewable import viewable
from uav_runtime.workloads.pictures import DecodedPicture, encode


def as_a_browser_shows(data):
    body, kind = viewable(data)
    image = Image.open(io.BytesIO(body))
    assert Image.MIME[image.format] == kind in ("image/jpeg", "image/png")
    return np.asarray(ImageOps.exif_transpose(image).convert("L"))


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_it_is_turned_upright_once(kind, orientation):
    stored, exif, file = Image.new("RGB", (64, 32)), Image.Exif(), io.BytesIO()
    stored.paste("white", (0, 0, 16, 16))
    exif[0x112] = orientation
    stored.save(file, kind, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(file)).convert("L"))
    assert np.array_equal(as_a_browser_shows(file.getvalue()) > 128, upright > 128)


@pytest.mark.parametrize("number", [np.uint16, np.float32])
def test_a_thermal_frame_keeps_its_warm_spot(number):
    frame = np.random.default_rng(1).integers(29_000, 29_050, (48, 64, 1)).astype(number)
    frame[10:13, 20:23] = 30_000
    shown = as_a_browser_shows(bytes(as_bytes(frame)))
    assert shown[11, 21] > np.median(shown) + 100


def test_a_picture_that_was_shrunk_for_a_model_gets_its_shape_back():
    shrunk = encode(DecodedPicture(Image.new("RGB", (64, 64)), 4000, 2000, fitted=True), None)
    assert as_a_browser_shows(shrunk).shape == (32, 64)


def test_what_is_no_picture_is_named():
    with pytest.raises(UserError, match="not a picture"):
        viewable(b"<svg onload='x'/>")
