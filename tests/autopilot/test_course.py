"""The path ahead, as the link map is told it."""

import pytest
from pymavlink.dialects.v20 import common as mav

from tests.autopilot.bench import LAT, LON, ScriptedConversation, frame, place, telemetry


def flying_to(point, mask=0xFDF8):
    target = mav.MAVLink_position_target_global_int_message(0, mav.MAV_FRAME_GLOBAL, mask, *point, *[0] * 9)
    return lambda t: telemetry(t, north_mps=10) + frame(target)


def course_after(talk, link):
    talk.run(5, link)
    return talk.conversation.course(None, talk.now_s)


def test_the_course_has_the_autopilots_target_while_it_gives_one():
    talk = ScriptedConversation()
    course = course_after(talk, flying_to(place(900)))
    assert course.offset_m(course.target) == pytest.approx((600, 0), abs=0.1)
    assert (course.north_mps, course.east_mps, course.height_m, course.base) == (10, 0, 400, (LAT, LON))
    assert course_after(talk, telemetry).target is None
    assert course_after(talk, flying_to((0, 0))).target is None
    assert course_after(talk, flying_to(place(900), mask=0b111)).target is None
    assert course_after(talk, lambda t: telemetry(t, fix=1)) is None
