"""Drives the MAVLink conversation with frames and simulated time, and keeps all that it sends."""

import math

from pymavlink.dialects.v20 import common as mav

from uav_runtime.config.autopilot import MavlinkConfig
from uav_runtime.drone.sensors.autopilot.conversation import Conversation
from uav_runtime.drone.sensors.autopilot.readings import GroundStatus
from uav_runtime.ground.geodesy import moved

LAT, LON = 47.0, 8.0


def frame(message, system=1, component=1, v1=False):
    return bytes(message.pack(mav.MAVLink(None, system, component), force_mavlink1=v1))


def decode(data):
    return mav.MAVLink(None).parse_buffer(data) or []


def heartbeat(kind=mav.MAV_TYPE_QUADROTOR, autopilot=mav.MAV_AUTOPILOT_ARDUPILOTMEGA, armed=True):
    return mav.MAVLink_heartbeat_message(kind, autopilot, 128 * armed, 0, 4, 3)


def gcs_heartbeat(system):
    return frame(heartbeat(mav.MAV_TYPE_GCS, mav.MAV_AUTOPILOT_INVALID), system, 190)


def gps(fix, unix_s=0):
    return mav.MAVLink_gps_raw_int_message(round(unix_s * 1e6), fix, 0, 0, 0, 0, 0, 0, 0, 0)


def place(north_m):
    return [round(deg * 1e7) for deg in moved(LAT, LON, north_m, 0)]


def position(uptime_s, north_m=0.0, up_m=0.0, north_mps=0.0, heading=9000):
    return mav.MAVLink_global_position_int_message(
        round(uptime_s * 1000),
        *place(north_m),
        round((500 + up_m) * 1000),
        round(up_m * 1000),
        round(north_mps * 100),
        0,
        0,
        heading,
    )


def home(north_m=0.0):
    return mav.MAVLink_home_position_message(*place(north_m), 500_000, 0, 0, 0, [1, 0, 0, 0], 0, 0, 0)


def battery(millivolts=16000, percent=80):
    return mav.MAVLink_sys_status_message(0, 0, 0, 0, millivolts, -1, percent, 0, 0, 0, 0, 0, 0)


def clock(uptime_s, boot_unix_s=1_800_000_000):
    return mav.MAVLink_system_time_message(round((boot_unix_s + uptime_s) * 1e6), round(uptime_s * 1000))


def attitude(uptime_s, yaw_deg=90.0, pitch_deg=0.0, roll_deg=0.0):
    return mav.MAVLink_attitude_message(
        round(uptime_s * 1000), *map(math.radians, (roll_deg, pitch_deg, yaw_deg)), 0, 0, 0
    )


def telemetry(uptime_s, north_m=300.0, up_m=400.0, *, fix=3, armed=True, with_home=True, north_mps=0.0, **source):
    """One of everything; by default 500 m from home."""
    messages = [heartbeat(armed=armed), gps(fix), clock(uptime_s), battery(), *[home()] * with_home]
    return b"".join(
        frame(m, **source) for m in [*messages, position(uptime_s, north_m, up_m, north_mps), attitude(uptime_s)]
    )


class ScriptedConversation:
    def __init__(self, url="udpin:127.0.0.1:14551", brief=False, **config):
        self.status = GroundStatus()
        self.conversation = Conversation(MavlinkConfig(url, **config), lambda: self.status, 0.0, brief)
        self.now_s = 0.0
        self.sent = []  # time and message
        self.empty_datagrams = 0

    def step(self, data, now_s):
        self.now_s = now_s
        news = self.conversation.receive(data, now_s)
        for out in self.conversation.to_send(now_s):
            self.empty_datagrams += not out
            self.sent += [(now_s, message) for message in decode(out)]
        return news

    def run(self, seconds, link=telemetry):
        """`link` gives the bytes that arrive at each quarter second. Returns what was sent meanwhile."""
        before = len(self.sent)
        for _ in range(round(seconds * 4)):
            self.step(link(self.now_s + 0.25), self.now_s + 0.25)
        return [message for _, message in self.sent[before:]]

    def flight(self, base=None):
        return self.conversation.flight(base, self.now_s)

    def fault(self):
        fault = self.conversation.fault(self.flight(), self.now_s)
        return fault and fault.code


def silence(_):
    return b""


def of_type(messages, name):
    return [message for message in messages if message.get_type() == name]


def assert_harmless(messages, system):
    """Only our heartbeat, message requests and status, as the vehicle's onboard computer."""
    for message in messages:
        assert (message.get_srcSystem(), message.get_srcComponent()) == (system, 191)
        assert message.get_type() in ("HEARTBEAT", "COMMAND_LONG", "NAMED_VALUE_FLOAT", "STATUSTEXT")
    assert all((m.type, m.autopilot) == (18, 8) for m in of_type(messages, "HEARTBEAT"))
    assert all(m.command in (510, 511, 512) and m.target_system == system for m in of_type(messages, "COMMAND_LONG"))
