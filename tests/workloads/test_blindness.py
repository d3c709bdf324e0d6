"""Which pictures show their ground."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from benchmarks import made_pictures as made
from tests.workloads.graphs import encoded, picture
from uav_runtime.client.frame import as_bytes
from uav_runtime.common.detections import Detection
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.inspection import inspect
from uav_sitl.flights.scenes import scene

SIZE = (640, 480)
GROUND = Image.open(io.BytesIO(scene(1).jpeg)).resize((640, 360))


def check(payload):
    return inspect(payload, None, [], Stop())[0].check


def shore(rng):
    return made.covered(Image.new("RGB", SIZE, (30, 65, 90)), 0.4, (200, 190, 160))


CASES = {
    "as it is": (lambda rng: GROUND, None),
    "dusk": (lambda rng: made.exposed(GROUND, 18), None),
    "a little soft": (lambda rng: made.defocused(GROUND, 0.001), None),
    "a leg in view": (lambda rng: made.covered(GROUND, 0.3, 0), None),
    "snow": (lambda rng: made.snow(rng, SIZE), None),
    "water": (lambda rng: made.water(rng, SIZE), None),
    "a shore": (shore, None),
    "plain": (lambda rng: made.plain_ground(rng, SIZE), None),
    "a lens cap": (lambda rng: made.lens_cap(rng, SIZE), "black"),
    "a lens cap and a caption": (lambda rng: made.stamped(made.lens_cap(rng, SIZE)), "black"),
    "a grey camera's lens cap": (
        lambda rng: made.stamped(made.lens_cap(rng, SIZE)).convert("L").convert("RGB"),
        "black",
    ),
    "mostly covered": (lambda rng: made.covered(GROUND, 0.7, 15), "black"),
    "glare": (lambda rng: made.covered(GROUND, 0.7, 255), "blown out"),
    "overexposed": (lambda rng: made.exposed(GROUND, 600), "blown out"),
    "defocused": (lambda rng: made.stamped(made.defocused(GROUND, 0.006)), "blurred"),
    "smeared": (lambda rng: made.smeared(GROUND, 0.05, rng.uniform(0, 180)), "blurred"),
    "a thumbnail": (lambda rng: GROUND.resize((96, 54)), "tiny"),
}


@pytest.mark.parametrize("case", CASES)
def test_verdicts(case):
    make, verdict = CASES[case]
    for rng in map(np.random.default_rng, range(3)):
        assert check(made.photographed(make(rng), rng)).blind == verdict


@pytest.mark.parametrize(
    ("colour", "verdict"),
    [
        *[(colour, None) for colour in [(70, 110, 55), (10, 30, 60), (100, 100, 100), (245, 245, 248)]],
        *[(colour, "blank") for colour in [(128, 128, 128), (130, 130, 130), (0, 135, 0)]],
        ((0, 0, 0), "black"),
        ((16, 16, 16), "black"),
        ((255, 255, 255), "blown out"),
    ],
)
def test_one_colour_is_bare_ground_unless_a_fault_gives_it(colour, verdict):
    assert check(picture(SIZE, ground=colour, format="JPEG")).blind == verdict


@pytest.mark.parametrize("grain", [0, 10])
def test_a_thermal_frame_is_not_black_for_having_a_warm_person_in_it(grain):
    frame = np.random.default_rng(0).normal(29_000, grain, (512, 640, 1)).astype(np.uint16)
    frame[200:210, 300:305] = 31_000
    assert check(bytes(as_bytes(frame))) == PictureCheck(640, 512)


def test_the_size_and_the_overview_are_of_the_upright_picture():
    turned = Image.Exif()
    turned[0x0112] = 6
    photo = picture((4000, 1000), {"white": (0, 0, 400, 400)}, "olive", "JPEG", exif=turned)
    inspection, crops = inspect(photo, None, [Detection("thing", 1.0, [0, 0, 9, 9])], Stop())
    overview = Image.open(io.BytesIO(crops.overview))
    assert inspection.check == check(photo) == PictureCheck(1000, 4000)
    assert overview.size == (120, 480) and overview.getpixel((110, 10)) > 250


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from([1, 2, 95, 96, 97, 481]),
    st.sampled_from([1, 96, 130, 2500, 40_000]),
    st.integers(1, 256),
    st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_any_shape_of_picture_gets_a_check(width, height, brightest, on_its_side):
    shape = (width, height) if on_its_side else (height, width)
    levels = np.random.default_rng(0).integers(0, brightest, shape, np.uint8)
    found = check(encoded(Image.fromarray(levels), "PPM"))
    assert (found.height, found.width) == shape
    assert (found.blind == "tiny") == (min(shape) < 96)
