import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from tests.workloads.graphs import encoded, picture
from uav_runtime.workloads import anomaly
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.config import WorkloadConfig
from uav_sitl.scenes import found, scene


def detect(payload, **settings):
    return anomaly.load(WorkloadConfig(**settings)).run(payload, Stop())


@pytest.mark.parametrize(("seed", "size"), [(0, (1920, 1080)), (1, (1920, 1080)), (2, (640, 480)), (3, (4000, 3000))])
def test_planted_people_are_found_and_little_else(seed, size):
    made = scene(seed, size)
    output = detect(made.jpeg)
    assert (output["width"], output["height"]) == size
    assert 0 < len(made.targets) == found(made.targets, output) >= len(output["detections"]) / 2


def test_scenes_repeat_and_a_box_round_everything_finds_nobody():
    made = scene(5)
    assert made == scene(5) != scene(6)
    assert 250_000 < len(made.jpeg) < 350_000
    x0, y0, x1, y1 = made.targets[0]
    assert found(made.targets, {"detections": [{"box": [x0 - 200, y0 - 200, x1 + 200, y1 + 200]}]}) == 0


def test_the_score_is_the_mahalanobis_distance():
    rng = np.random.default_rng(0)
    pixels = (120 + rng.normal(0, 25, (200, 200, 1)) + rng.normal(0, 3, (200, 200, 3))).clip(0, 255).astype(np.uint8)
    pixels[50:53, 70:74] = (150, 100, 120)  # ordinary in each channel, but not together
    flat = pixels.reshape(-1, 3).astype(float)
    offset = pixels[50, 70] - flat.mean(axis=0)
    d2 = offset @ np.linalg.inv(np.cov(flat.T) + 4 * np.eye(3)) @ offset
    payload = encoded(Image.fromarray(pixels))
    score = pytest.approx(d2 / (d2 + 64), abs=1e-3)
    assert detect(payload)["detections"] == [{"label": "anomaly", "score": score, "box": [70, 50, 74, 53]}]
    assert detect(payload, threshold=0.9)["detections"] == []


@pytest.mark.parametrize("size", [(1, 1), (3, 3000), (1001, 701)])
@pytest.mark.parametrize("ground", ["black", "grey", "green"])
def test_a_flat_picture_has_no_anomaly(size, ground):
    assert detect(picture(size, ground=ground, format="JPEG"))["detections"] == []


def test_a_warm_spot_in_a_grey_picture_is_found():
    image = Image.new("L", (320, 240), 60)
    image.paste(220, (100, 80, 106, 92))
    assert [each["box"] for each in detect(encoded(image))["detections"]] == [[100, 80, 106, 92]]


@given(st.sets(st.tuples(st.integers(0, 23), st.integers(0, 23)), max_size=25))
def test_nearby_pixels_share_a_box(points):
    clusters = []
    for x, y in points:
        near = [c for c in clusters if any(max(abs(x - a), abs(y - b)) <= anomaly.GAP + 1 for a, b in c)]
        clusters = [c for c in clusters if c not in near] + [{(x, y)}.union(*near)]
    corners = [np.array(list(c)) for c in clusters if len(c) > 1]
    image = Image.new("RGB", (24, 300))
    ImageDraw.Draw(image).point(list(points), "red")
    boxes = [each["box"] for each in detect(encoded(image))["detections"]]
    assert sorted(boxes) == sorted([*c.min(axis=0), *(c.max(axis=0) + 1)] for c in corners)


def test_a_30_pixel_target_is_found_in_real_stills(shared_data):
    for path in sorted((shared_data / "images" / "caliterra").glob("*.jpg"))[:2]:
        image = Image.open(path)
        image.paste((150, 40, 40), target := (2001, 1503, 2011, 1533))
        assert found([target], detect(encoded(image, "JPEG"))) == 1
