import contextlib
import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFile, ImageOps

from tests.workloads.graphs import encoded, picture
from uav_runtime.errors import UserError
from uav_runtime.workloads.base import Cancelled, Stop
from uav_runtime.workloads.pictures import FORMATS, decode

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 64, 3), np.uint8))


def claiming(width, height):
    jpeg = encoded(NOISE, "JPEG")
    at = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:at] + struct.pack(">HH", height, width) + jpeg[at + 4 :]


@pytest.mark.parametrize(
    ("payload", "complaint"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(b"hello", "not a picture", id="text"),
        pytest.param(claiming(20_000, 10_001), "20000×10001, over the limit of 200 megapixels", id="huge"),
        *(pytest.param(encoded(NOISE, kind)[:-400], "damaged", id=f"cut {kind}") for kind in FORMATS),
    ],
)
def test_bad_pictures_are_named(payload, complaint, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)  # as many vision libraries do on import
    with pytest.raises(UserError, match=complaint):
        decode(payload, Stop())


@given(st.sampled_from(["JPEG", "PNG", "BMP"]), st.integers(0, 700), st.integers(0, 255))
def test_damage_gives_a_picture_or_a_clear_error(kind, at, byte):
    payload = bytearray(encoded(NOISE, kind))
    payload[at] = byte
    with contextlib.suppress(UserError):
        assert decode(bytes(payload), Stop()).image.mode == "RGB"


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright(kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    payload = encoded(NOISE, kind, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(payload)))
    assert decode(payload, Stop()).image.tobytes() == upright.tobytes()
    half = decode(payload, Stop(), lambda *size: 2)
    assert (half.width, half.height) == upright.size == (half.image.width * 2, half.image.height * 2)


@pytest.mark.parametrize(("mode", "kind"), [("L", "JPEG"), ("CMYK", "JPEG"), ("P", "PNG"), ("RGBA", "PNG")])
def test_other_colour_modes_become_rgb(mode, kind):
    payload = encoded(Image.new("RGB", (9, 9), (102, 102, 102)).convert(mode), kind)
    assert decode(payload, Stop()).image.getpixel((4, 4)) == (102, 102, 102)


def test_a_thermal_frame_is_stretched_not_clipped():
    image = decode(encoded(Image.fromarray(np.array([[29_000, 29_200, 30_000]], np.uint16))), Stop()).image
    assert np.asarray(image)[0, :, 0].tolist() == [0, 51, 255]


def test_decoding_can_be_cancelled():
    stop = Stop()
    with pytest.raises(Cancelled):
        decode(picture((64, 64), format="JPEG"), stop, lambda *size: stop.request() or 1)
