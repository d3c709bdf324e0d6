import contextlib
import io
import struct

import numpy as np
import pytest
import pyvips
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFile, ImageOps

from tests.workloads.graphs import encoded, picture, pixels
from uav_runtime.common.errors import UserError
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


@given(st.sampled_from(["JPEG", "PNG", "BMP", "TIFF"]), st.integers(0, 700), st.integers(0, 255))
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


JPEGS = {
    "baseline": {},
    "full colour": {"subsampling": 0, "optimize": True},
    "restart markers": {"restart_marker_blocks": 2},
    "progressive": {"progressive": True},
}


@pytest.mark.parametrize("factor", [1, 4])
@pytest.mark.parametrize("kept", [0.4, 0.7, 0.95])
@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(5000)], ids=["end marker", "zeros"])
@pytest.mark.parametrize("kind", JPEGS)
def test_a_jpeg_that_is_cut_short_and_closed_fails(kind, ending, kept, factor):
    whole = encoded(NOISE, "JPEG", **JPEGS[kind])
    with pytest.raises(UserError, match="cut short"):
        decode(whole[: int(len(whole) * kept)] + ending, Stop(), lambda *size: factor)


def test_a_progressive_jpeg_that_lacks_whole_scans_fails():
    whole = encoded(NOISE, "JPEG", progressive=True)
    with pytest.raises(UserError, match="before its last scan"):
        pixels(whole[: whole.rindex(b"\xff\xc4")] + b"\xff\xd9")


def test_a_jpeg_that_lost_a_strip_fails():
    whole = encoded(NOISE, "JPEG", restart_marker_blocks=2)
    with pytest.raises(UserError, match="strips are missing"):
        pixels(whole[: whole.index(b"\xff\xd1")] + whole[whole.index(b"\xff\xd2") :])


@given(st.sampled_from(list(JPEGS)), st.sampled_from(["L", "RGB", "CMYK"]), st.integers(1, 70), st.booleans())
def test_a_sound_jpeg_is_decoded_as_ever_whatever_its_camera_adds(kind, mode, side, flat):
    image = Image.new("RGB", (side, 33)) if flat else NOISE.resize((side, 33))
    whole = encoded(image.convert(mode), "JPEG", **JPEGS[kind])
    thumbnail = encoded(NOISE.resize((8, 8)), "JPEG")
    for payload in [
        whole,
        whole + bytes(100),
        whole + thumbnail,
        whole[:-2] + b"\0\0\0\xff\xff\xd9",  # webcams pad their data
        whole[:2] + b"\xff\xe9" + struct.pack(">H", len(thumbnail) + 2) + thumbnail + whole[2:],
    ]:
        assert (pixels(payload) == Image.open(io.BytesIO(whole)).convert("RGB")).all()


def pages(kind, **options):
    return encoded(NOISE, kind, save_all=True, append_images=[NOISE.rotate(180)], **options)


@pytest.mark.parametrize(
    ("payload", "complaint"),
    [
        (encoded(NOISE, "TIFF", tiffinfo={254: 1, 50706: b"\1\4\0\0"}), "DNG raw file.*save JPEG"),
        (encoded(NOISE, "TIFF", tiffinfo={254: 1, 330: 8}), "raw file .such as NEF.*save JPEG"),
        (encoded(NOISE, "TIFF", tiffinfo={254: 1}), "begins with a preview"),
        (b"II*\0\x10\0\0\0CR\2\0" + bytes(99), "CR2.*save JPEG"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99), "HEIC.*save JPEG"),
        (pages("TIFF"), "several pages"),
        (pages("PNG"), "several pictures"),
        (pages("WEBP"), "several pictures"),
    ],
    ids=["DNG", "NEF", "preview", "CR2", "HEIC", "TIFF", "PNG", "WebP"],
)
def test_a_file_that_would_be_examined_in_part_or_not_at_all_is_refused_by_name(payload, complaint):
    with pytest.raises(UserError, match=complaint):
        pixels(payload)


def test_a_picture_with_a_preview_after_it_is_examined():
    assert (pixels(pages("MPO")) == pixels(encoded(NOISE, "JPEG"))).all()
    pyramid = pyvips.Image.new_from_array(np.asarray(NOISE)).tiffsave_buffer(
        pyramid=True, tile_width=16, tile_height=16
    )
    assert Image.open(io.BytesIO(pyramid)).n_frames > 1
    assert (pixels(pyramid) == NOISE).all()


def test_a_blank_transparent_margin_becomes_ground_but_alpha_never_hides_pixels():
    tile = Image.new("RGBA", (20, 20))
    tile.paste((90, 120, 60, 255), (0, 0, 12, 20))
    assert (pixels(encoded(tile)) == (90, 120, 60)).all()
    padded = NOISE.convert("RGBA")
    padded.putalpha(Image.linear_gradient("L").resize(NOISE.size).point(lambda level: level > 128))
    assert (pixels(encoded(padded)) == NOISE).all()


def test_a_jpeg_of_endless_frame_headers_is_refused_at_the_first():
    with pytest.raises(UserError, match="frame header"):
        pixels(b"\xff\xd8" + (b"\xff\xc0\xff\xff\x08" + b"\x11" * 65_532) * 10)


def test_an_mpo_whose_other_frames_show_other_ground_is_refused():
    payload = bytearray(pages("MPO"))
    first_entry = payload.index(struct.pack("<I", 0x030000), payload.index(b"MPF\0") + 50)
    struct.pack_into("<I", payload, first_entry + 16, 0x020001)  # the second frame is part of a panorama
    with pytest.raises(UserError, match="several pictures"):
        pixels(bytes(payload))
