"""Detections put on the ground."""

import math

from pytest import approx

from uav_runtime.common.detections import Detection
from uav_runtime.common.limits import MAX_SIGHTINGS
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.common.result import Position, Result, Sighting
from uav_runtime.ground.sightings import ExaminedPicture, picture_size, sightings
from uav_runtime.ground.view import View
from uav_runtime.protocol.client_frames import Answered
from uav_runtime.protocol.framing import MAX_HEAD_BYTES, pack

DRONE = Position(60.0, 10.0, 150.0, 50.0)
DOWN = View(50.0, 0.0, -90.0, hfov_deg=90.0)  # It sees 100 m across, with north at the top.
SIZE = (1000, 800)


def at(x, y):
    return Detection("person", 0.9, [x - 5, y - 5, x + 5, y + 5])


def test_each_picture_gets_a_sighting_for_each_detection():
    ahead = View(50.0, 0.0, 0.0, hfov_deg=90.0)
    first, empty, level, unplaced = sightings(
        [
            ExaminedPicture(DRONE, DOWN, SIZE, [at(500, 400), at(900, 100)]),
            ExaminedPicture(DRONE, DOWN, SIZE, []),
            ExaminedPicture(DRONE, ahead, SIZE, [at(500, 400), at(500, 650)]),
            ExaminedPicture(None, DOWN, SIZE, [at(500, 400)]),
        ]
    )
    assert (first[0].lat_deg, first[0].lon_deg) == (60.0, 10.0)
    # At 60° a degree is 111,412 m northwards and 55,800 m eastwards.
    assert (first[1].lat_deg, first[1].lon_deg) == approx((60 + 30 / 111_412, 10 + 40 / 55_800), abs=1e-6)
    assert 5 < first[0].error_m < first[1].error_m < 15
    assert (empty, level[0], unplaced) == ([], None, [None])
    assert level[1].lat_deg == approx(60 + 100 / 111_412, abs=1e-6)


def test_what_cannot_be_placed_is_at_the_drone_with_a_radius_that_holds_the_whole_picture():
    vague = [
        ExaminedPicture(DRONE, DOWN, SIZE, [Detection("person")]),
        ExaminedPicture(DRONE, DOWN, SIZE, [at(4000, 100)]),
        ExaminedPicture(DRONE, DOWN, None, [at(900, 100)]),
        ExaminedPicture(DRONE, None, SIZE, [at(900, 100)]),
    ]
    for [sighting] in sightings(vague):
        assert (sighting.lat_deg, sighting.lon_deg) == (60.0, 10.0) and sighting.error_m > math.hypot(50, 40)


def test_a_sighting_crosses_the_date_line():
    [[sighting]] = sightings([ExaminedPicture(Position(0.0, 180.0, None, None), DOWN, SIZE, [at(900, 400)])])
    assert sighting.lon_deg == approx(-180 + 40 / 111_319, abs=1e-6)


def test_the_size_is_the_checks_or_else_the_outputs():
    output = {"width": 64, "height": 48}
    assert (picture_size(PictureCheck(640, 480), output), picture_size(None, output)) == ((640, 480), (64, 48))
    assert picture_size(None, {"width": "wide", "height": 48}) is picture_size(None, "text") is None


def test_the_most_sightings_fit_in_an_answer():
    result = Result(status="ok", position=DRONE, workload="😀" * 200, model_hash="0" * 64, blind="blown out")
    result.sightings = [Sighting(1.1, 2.2, 3.3)] * MAX_SIGHTINGS
    assert len(pack(Answered(2**40, result))) < MAX_HEAD_BYTES
