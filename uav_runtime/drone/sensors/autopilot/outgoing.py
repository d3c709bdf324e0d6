"""Everything that the daemon ever says on the link, and when: its heartbeat, message requests and status."""

import math

from pymavlink.dialects.v20 import common as mavlink

from uav_runtime.drone.sensors.autopilot.readings import GroundStatus
from uav_runtime.drone.sensors.autopilot.vehicle import VehicleState
from uav_runtime.drone.sensors.autopilot.wire import (
    ATTITUDE,
    GIMBAL,
    GPS,
    HOME,
    POSITION,
    RANGE,
    SYS_STATUS,
    SYSTEM_TIME,
    TARGET,
    TERRAIN,
    Message,
)

# Message id -> the interval that we ask for, and the silence after which we ask.
_STREAMS_S = {
    POSITION: (0.25, 3.0),
    GPS: (0.5, 5.0),
    SYS_STATUS: (1.0, 10.0),
    SYSTEM_TIME: (1.0, 30.0),
    ATTITUDE: (0.1, 3.0),  # 400 bytes a second, of the 5,760 that 57600 baud carries
    GIMBAL: (0.2, 3.0),
    RANGE: (0.25, 3.0),
    TERRAIN: (1.0, 5.0),
    TARGET: (1.0, 5.0),
}
# Most vehicles lack these, and have a target only in some modes. So each is asked about only a few times.
_OPTIONAL = (GIMBAL, RANGE, TERRAIN, TARGET)
_OPTIONAL_TRIES = 4
_BEFORE_FIX = (GPS, SYS_STATUS)  # The others are of no use before a fix, and PX4 does not send them all.
_SLOWEST_ATTITUDE_S = 0.3  # Ground stations set 4 Hz, which is left alone. A slower stream misses gusts.
_FIRST_RETRY_S, _LAST_RETRY_S = 2.0, 30.0
_ROUTES: dict[str | None, float] = {"local": 0, "wifi": 1, "lte": 2}
_NO_VALUE = -1.0  # a ground station would go on showing a value that is no longer sent
_REFRESH_S = 5.0  # how often a value that has not changed is sent again
_TEXT_GAP_S = 10.0  # texts are spoken aloud, and push the autopilot's own off the screen
_TEXT_REPEAT_S = 300.0  # a warning that comes and goes is told once in this time
_TEXT_BYTES = 50  # all that a STATUSTEXT holds


def heartbeat(kind: int = mavlink.MAV_TYPE_ONBOARD_CONTROLLER) -> Message:
    return mavlink.MAVLink_heartbeat_message(kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE, 3)


class Requests:
    """Asks for what is not arriving, and never lowers a rate that others have set.

    Silence does not show that a stream is off: the link may have dropped out, and PX4 sends nothing until it has
    something to say. So the autopilot is first asked for the stream's interval.
    """

    def __init__(self) -> None:
        self.switched_on: set[int] = set()  # the message ids of streams that the autopilot says are on
        self._asked: dict[int, tuple[float, float]] = {}  # message id -> when, and how long to wait for it
        self._too_slow: set[int] = set()
        self._tries_left = dict.fromkeys(_OPTIONAL, _OPTIONAL_TRIES)

    def answer(self, message: Message, from_px4: bool) -> None:
        """Take a MESSAGE_INTERVAL. A negative one means "off" in MAVLink, and "as fast as possible" in PX4."""
        kind, interval_s = message.message_id, message.interval_us / 1e6
        if kind not in self._asked or kind not in _STREAMS_S:
            return
        if 0 < interval_s <= _STREAMS_S[kind][0] or (from_px4 and interval_s < 0):
            self.switched_on.add(kind)
        elif kind in _OPTIONAL and interval_s == 0 and not from_px4:  # This release of ArduPilot has no such message.
            self._tries_left[kind] = 0
        else:
            self.switched_on.discard(kind)
            self._too_slow.add(kind)

    def due(self, vehicle: VehicleState, target: tuple[int, int], now_s: float) -> list[Message]:
        has_fix = vehicle.has_fix(now_s)
        commands: list[tuple[int, int, float]] = []
        for kind, (interval_s, silence_s) in _STREAMS_S.items():
            expected = (has_fix or kind in _BEFORE_FIX) and not (kind == TERRAIN and vehicle.is_px4)
            sparse = kind == ATTITUDE and vehicle.attitudes.interval_s > _SLOWEST_ATTITUDE_S
            missing = expected and (sparse or now_s - vehicle.heard_at_s.get(kind, -math.inf) > silence_s)
            if missing and kind in self._too_slow:
                commands.append((mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, kind, interval_s * 1e6))
            elif self._worth_asking(kind) and self._ask(kind, missing, now_s):
                commands.append((mavlink.MAV_CMD_GET_MESSAGE_INTERVAL, kind, 0))
                if kind in _OPTIONAL:
                    self._tries_left[kind] -= 1
        self._too_slow.clear()
        if self._ask(HOME, vehicle.needs_home and has_fix, now_s):
            commands.append((mavlink.MAV_CMD_REQUEST_MESSAGE, HOME, 0))
        return [
            mavlink.MAVLink_command_long_message(*target, command, 0, kind, interval_us, 0, 0, 0, 0, 0)
            for command, kind, interval_us in commands
        ]

    def _worth_asking(self, kind: int) -> bool:
        return kind not in _OPTIONAL or (self._tries_left[kind] > 0 and kind not in self.switched_on)

    def _ask(self, kind: int, missing: bool, now_s: float) -> bool:
        if not missing:
            self._asked.pop(kind, None)
            return False
        asked_at_s, wait_s = self._asked.get(kind, (-math.inf, _FIRST_RETRY_S / 2))
        if now_s - asked_at_s < wait_s:
            return False
        self._asked[kind] = (now_s, min(2 * wait_s, _LAST_RETRY_S))
        return True


class Announcements:
    """Named values and status texts, sent seldom so as to burden neither the telemetry radio nor the pilot."""

    def __init__(self) -> None:
        self._values: dict[bytes, tuple[float, float]] = {}  # name -> value, and when it was sent
        self._told: set[str] = set()  # warnings that were sent and still stand
        self._told_at_s: dict[str, float] = {}

    def due(self, status: GroundStatus, uptime_ms: int, now_s: float) -> list[Message]:
        messages = []
        for name, reading in (
            (b"ROUTE", _ROUTES.get(status.route)),
            (b"WIFI_MBPS", status.wifi_mbps),
            (b"LTE_MBPS", status.lte_mbps),
            (b"LTE_LEFT", status.lte_left_pct),
        ):
            value = round(reading, 1) if reading is not None and 0 <= reading < 1e9 else _NO_VALUE
            sent, sent_at_s = self._values.get(name, (None, -math.inf))
            if value != sent or now_s - sent_at_s >= _REFRESH_S:
                self._values[name] = (value, now_s)
                messages.append(mavlink.MAVLink_named_value_float_message(uptime_ms, name, value))
        if (text := self._next_text(status.warnings, now_s)) is not None:
            line = " ".join(text.split()).encode("ascii", "replace")[:_TEXT_BYTES]
            messages.append(mavlink.MAVLink_statustext_message(mavlink.MAV_SEVERITY_WARNING, line))
        return messages

    def _next_text(self, warnings: dict[str, str], now_s: float) -> str | None:
        self._told &= warnings.keys()
        self._told_at_s = {code: at_s for code, at_s in self._told_at_s.items() if now_s - at_s < _TEXT_REPEAT_S}
        if now_s - max(self._told_at_s.values(), default=-math.inf) >= _TEXT_GAP_S:
            for code, text in warnings.items():
                if code not in self._told and code not in self._told_at_s:
                    self._told.add(code)
                    self._told_at_s[code] = now_s
                    return text
        return None
