"""Frozen repeats, and the fault of a run of blind pictures."""

import functools
import io

import numpy as np
import pytest
from PIL import Image

from benchmarks import made_pictures as made
from uav_runtime.common.picture_check import Inspection, PictureCheck
from uav_runtime.common.result import Position
from uav_runtime.drone.capture.capture import Origin
from uav_runtime.drone.checking import Checker
from uav_runtime.ground.geodesy import METRES_PER_DEG
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.inspection import inspect
from uav_sitl.scenery.camera import Camera, Pose
from uav_sitl.scenery.chart import Place
from uav_sitl.scenery.ground import Ground

GROUND = Ground(1, Place(0.0, 0.0))
FROZEN = "frozen"


def inspected(payload):
    return inspect(payload, None, [], Stop())[0]


@functools.cache
def view(north_m, quality=90, pitch_deg=-90.0):
    rgb = Camera((480, 360), pitch_deg=pitch_deg).picture(GROUND, Pose(GROUND.chart.place(0, north_m), 60.0)).rgb
    image = made.stamped(Image.fromarray(rgb), f"12:00:{quality}")
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return inspected(file.getvalue())


def blind(kind):
    return Inspection(PictureCheck(480, 360, kind))


def give(checker, inspection, time_s, north_m=None, workload="a", picture_id=None, height_m=60.0):
    """The drone flies north at 10 m/s, unless a place is given."""
    position = Position((10 * time_s if north_m is None else north_m) / METRES_PER_DEG, 0.0, None, height_m)
    return checker.check(workload, inspection, Origin(None, time_s, position, picture_id)).blind


def flight(*pictures):
    checker = Checker()
    return [give(checker, *each) for each in pictures]


def test_a_repeat_is_frozen_once_the_drone_has_moved_however_it_was_encoded():
    verdicts = flight((view(0), 0), (view(0, 30), 0.5), (view(0, 20), 2), (view(0), 4), (view(60), 6))
    assert verdicts == [None, None, FROZEN, FROZEN, None]


@pytest.mark.parametrize("pitch_deg", [-90.0, -20.0, 0.0])
def test_a_working_camera_is_not_frozen_wherever_it_looks(pitch_deg):
    assert not any(flight(*((view(11 * step, pitch_deg=pitch_deg), 1.1 * step) for step in range(3))))


def test_a_hover_is_not_frozen_but_a_camera_that_froze_before_it_is():
    assert not any(flight(*((view(0), time_s, time_s % 3) for time_s in range(40))))
    assert flight((view(0), 0, 0), (view(0), 5, 50), (view(0), 10, 0)) == [None, FROZEN, FROZEN]


def test_featureless_ground_only_looks_alike():
    rng = np.random.default_rng(0)
    vignette = 200 - 60 * (np.linspace(-1, 1, 360)[:, None, None] ** 2 + np.linspace(-1, 1, 480)[:, None] ** 2) / 2
    snow = made.stamped(Image.fromarray(vignette.repeat(3, axis=2).astype(np.uint8)))
    grainy = [inspected(made.photographed(snow, rng, noise=3)) for _ in range(4)]
    flat = [inspected(made.photographed(Image.new("RGB", (480, 360), "olive"), rng, noise=0))] * 4
    for pictures in grainy, flat:
        assert not any(flight(*zip(pictures, range(0, 8, 2), strict=True)))
    assert flight((grainy[0], 0), (grainy[0], 2)) == [None, FROZEN]


def test_a_camera_may_take_turns_among_stuck_buffers():
    assert flight(*((view(60 * (step % 3)), 2 * step) for step in range(7))) == [None] * 3 + [FROZEN] * 4


def test_answers_out_of_order():
    assert flight(*((view(0), time_s) for time_s in (2, 0, 6, 4))) == [None, None, FROZEN, FROZEN]
    assert flight(*((view(0), time_s) for time_s in (8, 6, 4, 2))) == [None, None, FROZEN, FROZEN]


def test_a_retry_a_copy_and_a_second_workload_are_no_repeats():
    assert flight((view(0), 0), (view(0), 2), (view(0), 0), (view(0), 2)) == [None, FROZEN, None, FROZEN]
    assert not any(flight((view(0), 0, 0, "a", "one"), (view(0), 9, 90, "a", "one"), (view(0), 3, 30, "b")))


def test_a_picture_with_no_place_or_no_signature_is_not_judged():
    checker = Checker()
    assert not any(checker.check("a", view(0), Origin(None, time_s, None)).blind for time_s in range(3))
    assert not any(give(checker, Inspection(PictureCheck(480, 360), b"short"), 2 * step) for step in range(3))


def test_a_run_is_a_fault_until_a_later_picture_is_seen():
    checker, faults = Checker(), []
    for time_s, kind in [(1, "black"), (2, "black"), (3, "blown out"), (0, None), (4, None)]:
        give(checker, blind(kind), time_s)
        faults.append(checker.fault and checker.fault.message)
    assert faults == [None, None, *["Camera blind: pictures are blown out"] * 2, None]


def test_one_camera_that_sees_does_not_hide_another_until_that_is_out_of_use():
    checker = Checker()
    for time_s in range(3):
        give(checker, blind("black"), time_s, workload="colour")
        give(checker, blind(None), time_s, workload="thermal")
    assert checker.fault
    for time_s in range(3, 40):
        give(checker, blind(None), time_s, workload="thermal")
    assert not checker.fault


@pytest.mark.parametrize(("kind", "told"), [("black", True), ("blurred", False)])
def test_on_the_ground_a_lens_cap_is_a_fault_but_a_blur_is_not(kind, told):
    checker = Checker()
    assert [give(checker, blind(kind), time_s, 0, height_m=0.1) for time_s in range(3)] == [kind] * 3
    assert bool(checker.fault) == told
