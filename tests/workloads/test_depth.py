"""Thermal frames, and other pictures of more than 8 bits a sample."""

import numpy as np
import pytest
import pyvips
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from tests.workloads.graphs import boxes, encoded, pixels
from uav_runtime.client.frame import as_bytes
from uav_runtime.common.errors import UserError

PERSON = [200, 100, 212, 116]
COLOUR = np.random.default_rng(0).integers(0, 256, (40, 64, 3), np.uint8)


def thermal(dtype=np.uint16, ground=6300, noise=8):
    frame = np.random.default_rng(0).normal(0, 1, (192, 256))
    frame[100:116, 200:212] += 30
    return (ground + noise * frame).astype(dtype)


def tiff(frame, **options):
    return encoded(Image.fromarray(frame), "TIFF", **options)


def deep(samples, suffix):
    if suffix == ".ppm":
        return b"P6\n# a comment\n%d %d\n65535\n" % samples.shape[1::-1] + samples.astype(">u2").tobytes()
    kind = "rgb16" if samples.shape[2] > 2 else "grey16"
    return pyvips.Image.new_from_array(samples, interpretation=kind).write_to_buffer(suffix)


@pytest.mark.parametrize("value", [0, 1200, 16_383, 65_535])
def test_a_dead_or_stuck_pixel_changes_nothing_else(value):
    frame = thermal()
    frame[5, 7] = value
    assert boxes(tiff(frame)) == [PERSON]
    assert (pixels(tiff(frame)) != pixels(tiff(thermal()))).any(axis=2).sum() <= 1


@pytest.mark.parametrize("area", [np.s_[:3, :3], np.s_[:, 40], np.s_[:, :180]], ids=["corner", "column", "most"])
@pytest.mark.parametrize("value", [-9999, 0, np.finfo(np.float32).min, np.nan, np.inf])
def test_an_area_without_data_hides_nobody_and_gets_no_box(area, value):
    frame = thermal(np.float32, ground=12, noise=0.3)
    frame[area] = value
    assert boxes(tiff(frame)) == [PERSON]


def test_a_declared_no_data_value_gets_no_box():
    frame = thermal()
    frame[:50, :50] = 65_535
    assert boxes(tiff(frame, tiffinfo={42113: "65535"})) == [PERSON]


def test_a_fire_does_not_squeeze_a_person_into_the_ground():
    frame = thermal()
    frame[20:26, 20:26] = np.linspace(20_000, 60_000, 36).reshape(6, 6)
    assert sorted(boxes(tiff(frame))) == [[20, 20, 26, 26], PERSON]


def test_a_person_who_saturates_the_sensor_is_kept():
    frame = thermal()
    frame[100:116, 200:212] = 16_383
    assert boxes(tiff(frame)) == [PERSON]


def test_a_frame_without_any_data_is_refused():
    with pytest.raises(UserError, match="no data"):
        pixels(tiff(np.full((8, 8), np.nan, np.float32)))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".tif[compression=lzw]", ".ppm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_colour_is_seen_as_the_8_bit_picture(suffix, bits):
    assert (pixels(deep(COLOUR.astype(np.uint16) << (bits - 8), suffix)) == COLOUR).all()


def test_a_stuck_pixel_does_not_darken_deep_colour():
    samples = COLOUR.astype(np.uint16) << 4
    samples[0, 0, 1] = 65_535
    assert (pixels(deep(samples, ".png"))[1:] == COLOUR[1:]).all()


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_a_thermal_frame_saved_with_more_channels_is_the_same_frame(channels):
    samples = np.dstack([thermal()] * channels)
    assert (pixels(deep(samples, ".png")) == pixels(tiff(thermal()))).all()


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_deep_colour_that_is_cut_short_fails(suffix):
    with pytest.raises(UserError, match="cut short"):
        pixels(deep(COLOUR.astype(np.uint16) << 4, suffix)[:-4000])


def test_deep_colour_is_turned_upright():
    image = pyvips.Image.new_from_array(COLOUR.astype(np.uint16) << 4, interpretation="rgb16").copy()
    image.set_type(pyvips.GValue.gint_type, "orientation", 6)
    assert (pixels(image.write_to_buffer(".tif")) == np.rot90(COLOUR, -1)).all()


@pytest.mark.parametrize(
    "array",
    [
        np.dstack([COLOUR, np.full((40, 64), 255, np.uint8)]),  # as picamera2 gives it
        np.dstack([COLOUR[..., ::-1], COLOUR])[..., 3:],
        np.dstack([COLOUR, COLOUR[..., 0]]).astype(np.uint16) << 4,
        COLOUR.astype(np.int64),
        (COLOUR / 255).astype(np.float32),
    ],
    ids=["four channels", "not contiguous", "12 bits", "integers", "floats"],
)
def test_a_colour_array_is_seen_as_it_is(array):
    assert (pixels(bytes(as_bytes(array))) == COLOUR).all()


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.float32, np.float64])
def test_a_thermal_array_is_examined(dtype):
    assert boxes(bytes(as_bytes(thermal(dtype)[..., None]))) == [PERSON]


@pytest.mark.parametrize("array", [COLOUR[..., 0], COLOUR[..., :2], COLOUR.transpose(2, 0, 1), COLOUR[None]])
def test_other_arrays_stay_bytes_and_a_detector_names_the_shapes_that_it_takes(array):
    assert as_bytes(array) == array.tobytes()
    with pytest.raises(UserError, match="1, 3 or 4 channels"):
        pixels(array.tobytes())


@given(arrays(np.float32, st.tuples(st.integers(1, 6), st.integers(1, 6), st.sampled_from([1, 3]))))
def test_any_floats_give_a_picture_unless_none_is_a_number(array):
    if np.isfinite(array).all(axis=2).any():
        assert pixels(bytes(as_bytes(array))).shape == (*array.shape[:2], 3)
