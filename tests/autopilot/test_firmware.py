"""Against scripts of PX4 and ArduPilot, which behave as their source does."""

import pytest
from pymavlink.dialects.v20 import common as mav

from tests.autopilot.bench import (
    ScriptedConversation,
    attitude,
    battery,
    clock,
    frame,
    gps,
    heartbeat,
    home,
    of_type,
    position,
    silence,
)
from uav_runtime.ground.geodesy import Base

SYS_STATUS, SYSTEM_TIME, GPS, ATTITUDE, POSITION = 1, 2, 24, 30, 33
OPTIONAL = TARGET, RANGE, TERRAIN, GIMBAL = 87, 132, 136, 285
UNLIMITED = -1


class Firmware:
    """Streams what is switched on and has data, and answers requests for intervals."""

    def __init__(self, talk, px4, intervals_us):
        self.talk, self.px4, self.intervals_us = talk, px4, dict(intervals_us)
        self.has_receiver, self.fix, self.has_estimate = True, 3, True
        self._answered = 0

    def __call__(self, t):
        messages = [heartbeat(autopilot=mav.MAV_AUTOPILOT_PX4) if self.px4 else heartbeat()]
        requests, self._answered = self.talk.sent[self._answered :], len(self.talk.sent)
        for request in of_type([message for _, message in requests], "COMMAND_LONG"):
            kind = int(request.param1)
            if request.command == mav.MAV_CMD_GET_MESSAGE_INTERVAL:
                off = 0 if self.px4 else -1
                messages.append(mav.MAVLink_message_interval_message(kind, self.intervals_us.get(kind, off)))
            elif request.command == mav.MAV_CMD_SET_MESSAGE_INTERVAL:
                self.intervals_us[kind] = int(request.param2)
            else:
                messages.append(home())
        ready = {
            SYS_STATUS: battery(),
            GPS: self.has_receiver and gps(self.fix),
            SYSTEM_TIME: self.fix >= 3 and clock(t),
            POSITION: self.has_estimate and position(t, 300, 400),
            ATTITUDE: attitude(t),
        }
        messages += [message for kind, message in ready.items() if message and kind in self.intervals_us]
        return b"".join(map(frame, messages))


def test_px4_keeps_its_rates_and_its_wiring_is_not_blamed_while_it_has_no_position():
    onboard = {SYS_STATUS: 200_000, SYSTEM_TIME: 1_000_000, GPS: UNLIMITED, POSITION: 20_000, ATTITUDE: 10_000}
    talk = ScriptedConversation()
    px4 = Firmware(talk, True, onboard)
    px4.has_estimate = False
    for px4.has_receiver, px4.fix, cause in [(False, 0, "receiver"), (True, 1, "no 3-D"), (True, 3, "estimate")]:
        sent = talk.run(20, px4)
        fault = talk.conversation.fault(talk.flight(), talk.now_s)
        assert (fault.code, cause in fault.message) == ("autopilot.gps", True)
        assert px4.fix == 3 or POSITION not in {m.param1 for m in of_type(sent, "COMMAND_LONG")}
    px4.has_estimate = True
    talk.run(2, px4)
    assert (px4.intervals_us, talk.fault()) == (onboard | {TARGET: 1_000_000, RANGE: 250_000, GIMBAL: 200_000}, None)


@pytest.mark.parametrize("px4", [False, True])
def test_streams_that_are_off_are_switched_on(px4):
    talk = ScriptedConversation()
    firmware = Firmware(talk, px4, {})
    talk.run(4, firmware)
    assert firmware.intervals_us == {
        SYS_STATUS: 1_000_000,
        SYSTEM_TIME: 1_000_000,
        GPS: 500_000,
        POSITION: 250_000,
        ATTITUDE: 100_000,
        RANGE: 250_000,
        GIMBAL: 200_000,
        TARGET: 1_000_000,
    } | ({} if px4 else {TERRAIN: 1_000_000})
    assert talk.fault() is None


@pytest.mark.parametrize(("every_s", "interval_us"), [(1.0, 100_000), (0.25, 250_000)])
def test_only_an_attitude_stream_that_is_too_slow_is_raised(every_s, interval_us):
    talk = ScriptedConversation()
    ardupilot = Firmware(talk, False, {ATTITUDE: round(every_s * 1e6)})
    talk.run(20, lambda t: ardupilot(t) if t % every_s == 0 else b"")
    assert ardupilot.intervals_us[ATTITUDE] == interval_us


@pytest.mark.parametrize("answers_us", [{}, dict.fromkeys(OPTIONAL, 0)], ids=["not fitted", "not in this release"])
def test_devices_that_the_vehicle_lacks_are_not_asked_about_for_ever(answers_us):
    talk = ScriptedConversation()
    ardupilot = Firmware(talk, False, answers_us)
    talk.run(20, ardupilot)
    assert of_type(talk.run(100, ardupilot), "COMMAND_LONG") == []
    assert ardupilot.intervals_us.items() >= answers_us.items()


def test_a_link_that_drops_out_lowers_no_rate():
    fast = dict.fromkeys((SYS_STATUS, SYSTEM_TIME, GPS, POSITION, ATTITUDE, *OPTIONAL), 20_000)
    talk = ScriptedConversation()
    ardupilot = Firmware(talk, False, fast)
    for link in (ardupilot, silence, ardupilot):
        talk.run(4.5, link)
    assert ardupilot.intervals_us == fast


@pytest.mark.parametrize("url", ["/dev/ttyACM0", "tcp:127.0.0.1:5760"])
def test_px4_on_usb_is_woken_by_a_heartbeat_if_the_id_is_known(url):
    talk = ScriptedConversation(url, system_id=1)
    px4 = Firmware(talk, True, {})
    talk.run(10, lambda t: px4(t) if talk.sent else b"")
    assert (talk.sent[0][1].get_type(), talk.fault()) == ("HEARTBEAT", None)
    talk = ScriptedConversation(url)
    assert (talk.run(10, silence), talk.empty_datagrams) == ([], 0)
    assert "system_id" in talk.conversation.fault(talk.flight(), talk.now_s).fix


def test_a_brief_conversation_wakes_px4_without_ever_being_its_mission_computer():
    talk = ScriptedConversation("/dev/ttyACM0", brief=True, system_id=1)
    px4 = Firmware(talk, True, {})
    sent = talk.run(10, lambda t: px4(t) if talk.sent else b"")
    assert ([m.type for m in of_type(sent, "HEARTBEAT")], talk.fault()) == ([mav.MAV_TYPE_GENERIC], None)


def px4_at(t, alt_m, relative_m, *more):
    motion = position(t)
    motion.alt, motion.relative_alt = alt_m * 1000, relative_m * 1000
    return b"".join(map(frame, [heartbeat(autopilot=mav.MAV_AUTOPILOT_PX4, armed=False), gps(3), *more, motion]))


def test_px4s_height_is_unknown_until_it_has_a_home():
    talk = ScriptedConversation()
    talk.run(3, lambda t: px4_at(t, 488, 488))
    found = talk.conversation.position_at(2.1)
    assert (found.alt_msl_m, found.height_m, talk.flight().height_m) == (488, None, None)
    assert talk.flight(Base(found.lat_deg, found.lon_deg)).distance_m is None
    assert talk.flight(Base(found.lat_deg, found.lon_deg, 480)).distance_m == pytest.approx(8)
    talk.run(1, lambda t: px4_at(t, 488, 0))
    assert [talk.conversation.position_at(at_s).height_m for at_s in (3.1, 3.6)] == [None, 0]


def test_px4s_height_is_known_over_a_home_at_sea_level():
    beach = home()
    beach.altitude = 0
    talk = ScriptedConversation()
    talk.run(3, lambda t: px4_at(t, 40, 40, beach))
    assert talk.flight().height_m == 40
