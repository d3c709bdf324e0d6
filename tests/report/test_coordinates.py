"""The grid references were worked out with PROJ and with PyGeodesy, which agree."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mgrs import MGRS

from uav_runtime.ground.geodesy import ground_distance_m
from uav_runtime.report.handover.coordinates import NO_UTM, PositionTexts, position_texts


def test_each_form_ends_with_the_radius_rounded_up():
    assert position_texts(-22.95192, -43.21049, 8.2) == PositionTexts(
        "-22.95192, -43.21049 ±9 m",
        "22°57.115'S 43°12.629'W ±9 m",
        "23K 0683477E 7460685N ±9 m",
        "23K PQ 83477 60685 ±9 m",
    )


@pytest.mark.parametrize(
    ("lat_deg", "lon_deg", "utm", "mgrs"),
    [
        (-33.85678, 151.2153, "56H 0334900E 6252290N", "56H LH 34900 52290"),
        (38.88948, -77.03528, "18S 0323479E 4306480N", "18S UJ 23479 06480"),
        (21.3069, -157.8583, "04Q 0618417E 2356542N", "04Q FJ 18417 56542"),
        (45, 5.999999, "31T 0736445E 4987329N", "31T GK 36445 87329"),  # on either side of a zone's edge
        (45, 6.000001, "32T 0263554E 4987329N", "32T KQ 63554 87329"),
        (47.9999999, 8.9999999, "32T 0499999E 5316300N", "32T MU 99999 16300"),  # of a square's
        (-0.000001, -0.000001, "30M 0833978E 9999999N", "30M ZE 33978 99999"),
        (10, 180, "01P 0171071E 1106908N", "01P AM 71071 06908"),
        (60.39299, 5.32415, "32V 0297477E 6700830N", "32V KN 97477 00830"),  # Norway's wide zone
        (64.0001, 5, "31W 0597811E 7098559N", "31W EL 97811 98559"),
        (83.9999, 20, "33X 0558279E 9330613N", "33X WP 58279 30613"),  # Svalbard's
        (84.5, 20, NO_UTM, "Z CB 09002 25771"),
        (-80.5, -100, NO_UTM, "A KL 59007 16444"),
    ],
)
def test_the_grids(lat_deg, lon_deg, utm, mgrs):
    texts = position_texts(lat_deg, lon_deg)
    assert (texts.utm, texts.mgrs) == (utm, mgrs)


def test_rounding_leaves_no_60_minutes_and_no_negative_zero():
    assert position_texts(47.9999999, -8.9999999).minutes == "48°00.000'N 9°00.000'W"
    assert position_texts(-0.5, -0.05).minutes == "0°30.000'S 0°03.000'W"
    assert position_texts(-1e-7, -1e-7).degrees == "0.00000, 0.00000"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.floats(-90, 90), st.floats(-180, 180))
def test_every_place_has_a_reference_that_leads_back_to_it(lat_deg, lon_deg):
    back = MGRS().toLatLon(position_texts(lat_deg, lon_deg).mgrs.replace(" ", ""))
    assert ground_distance_m(lat_deg, lon_deg, *back) < 1.5


@pytest.mark.parametrize("values", [(91, 0), (0, 181), (math.nan, 0), (0, 0, -1), (0, 0, math.inf)])
def test_what_is_no_place_is_refused(values):
    with pytest.raises(ValueError, match="is not a"):
        position_texts(*values)
