import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from tests.workloads.graphs import boxes, detect, encoded, picture
from uav_runtime.workloads import anomaly
from uav_sitl.flights.scenes import found, scene


@pytest.mark.parametrize(("seed", "size"), [(0, (1920, 1080)), (1, (1920, 1080)), (2, (640, 480)), (3, (4000, 3000))])
def test_planted_people_are_found_and_little_else(seed, size):
    made = scene(seed, size)
    output = detect(made.jpeg)
    assert (output["width"], output["height"]) == size
    assert 0 < len(made.targets) == found(made.targets, output) >= len(output["detections"]) / 2


def test_scenes_repeat_and_are_of_a_cameras_size():
    made = scene(5)
    assert made == scene(5) != scene(6)
    assert 250_000 < len(made.jpeg) < 350_000


def test_a_box_round_everything_finds_nobody():
    made = scene(5)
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
    assert sorted(boxes(encoded(image))) == sorted([*c.min(axis=0), *(c.max(axis=0) + 1)] for c in corners)


def test_a_30_pixel_target_is_found_in_real_stills(shared_data):
    for path in sorted((shared_data / "images" / "caliterra").glob("*.jpg"))[:2]:
        image = Image.open(path)
        image.paste((150, 40, 40), target := (2001, 1503, 2011, 1533))
        assert found([target], detect(encoded(image, "JPEG"))) == 1


@pytest.mark.parametrize("share", [0.01, 0.02, 0.05, 0.1, 0.2])
def test_a_large_target_gets_a_box_and_hides_nobody_of_its_colour(share):
    made = scene(1, (640, 480))
    image, side = Image.open(io.BytesIO(made.jpeg)), round((share * 640 * 480) ** 0.5)
    image.paste((255, 69, 0), tent := [20, 30, 20 + side, 30 + side])
    image.paste((255, 69, 0), person := [600, 440, 610, 470])
    seen = boxes(encoded(image))
    assert seen.count(tent) == seen.count(person) == 1


def test_a_person_on_a_large_patch_keeps_a_box_of_their_own():
    image = Image.merge("RGB", [Image.effect_noise((320, 240), 5)] * 3)
    image.paste("white", snow := [20, 20, 140, 120])
    image.paste("red", person := [60, 60, 66, 72])
    assert sorted(boxes(encoded(image))) == [snow, person]
