"""The whole MAVLink conversation without its sockets: bytes and time in, frames and readings out."""

import math
from collections.abc import Callable, Sequence

from pymavlink.dialects.v20 import common as mavlink

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.result import Position
from uav_runtime.config.autopilot import MavlinkConfig
from uav_runtime.drone.sensors.autopilot import outgoing
from uav_runtime.drone.sensors.autopilot.readings import Flight, GroundStatus, Pose, Shot
from uav_runtime.drone.sensors.autopilot.vehicle import VehicleState
from uav_runtime.drone.sensors.autopilot.vehicle_picker import GONE_AFTER_S, VehiclePicker
from uav_runtime.drone.sensors.autopilot.wire import GPS, HEARD, HEARTBEAT, INTERVAL, POSITION, Message, Reader, pack
from uav_runtime.ground.geodesy import Base
from uav_runtime.routing.link_map.course import Course

_BEAT_S = 1.0
_LISTEN_FIRST_S = 3.0  # how long the far end gets to speak first, or to answer empty datagrams


class Conversation:
    """One is kept across reconnections, and with it the track and the ids of ground stations."""

    def __init__(
        self, config: MavlinkConfig, status: Callable[[], GroundStatus | None], now_s: float, brief: bool = False
    ) -> None:
        """With `brief`, it never claims to be an onboard computer: PX4 raises an alarm when one falls silent."""
        self.picker = VehiclePicker(config.system_id)
        self._config = config
        self._status = status
        self._brief = brief
        self._calls_first = config.endpoint.kind not in ("udpin", "tcpin")
        self._calls_by_udp = config.endpoint.kind in ("udpout", "udpbcast")
        self._reader = Reader(HEARD)
        self._codec = mavlink.MAVLink(None, srcComponent=config.component_id)
        self._vehicle = VehicleState()
        self._requests = outgoing.Requests()
        self._announcements = outgoing.Announcements()
        self._started_at_s = now_s
        self._beat_at_s = self._bytes_at_s = self._mavlink_at_s = self._vehicle_at_s = -math.inf

    def receive(self, data: bytes, now_s: float) -> bool:
        """Call this regularly, with or without data. True if the vehicle being followed said something."""
        picker = self.picker
        heard = False
        if data:
            self._bytes_at_s = now_s
        for message in self._reader.feed(data, now_s):
            self._mavlink_at_s = now_s
            if message.get_msgId() == HEARTBEAT:
                followed = picker.source
                picker.heartbeat(message, now_s)
                if picker.source != followed:
                    self._vehicle, self._requests = VehicleState(), outgoing.Requests()
            if (message.get_srcSystem(), message.get_srcComponent()) == picker.source:
                if now_s - self._vehicle_at_s > GONE_AFTER_S:  # it may have rebooted: ask again without delay
                    self._requests = outgoing.Requests()
                self._vehicle.receive(message, now_s)
                if message.get_msgId() == INTERVAL:
                    self._requests.answer(message, self._vehicle.is_px4)
                self._vehicle_at_s, heard = now_s, True
            elif picker.source and message.get_srcSystem() == picker.source[0]:
                self._vehicle.receive_from_device(message, now_s)
        picker.update(now_s)
        return heard

    def to_send(self, now_s: float) -> list[bytes]:
        """The frames that are due. An empty one is a datagram that only tells a UDP server our address."""
        if beat := now_s >= self._beat_at_s:
            late = now_s - self._beat_at_s >= _BEAT_S / 2
            self._beat_at_s = (now_s if late else self._beat_at_s) + _BEAT_S
        system, target = self.picker.sender_id(now_s), self.picker.source
        if system is None or target is None:
            return self._wake_far_end(now_s) if beat else []
        messages = [outgoing.heartbeat()] if beat and not self._brief else []
        if now_s - self._vehicle_at_s <= GONE_AFTER_S:
            messages += self._requests.due(self._vehicle, target, now_s)
            if beat and (status := self._status()):
                messages += self._announcements.due(status, int((now_s - self._started_at_s) * 1e3) % 2**32, now_s)
        return [self._pack(message, system) for message in messages]

    def flight(self, base: Base | None, now_s: float) -> Flight:
        return self._vehicle.flight(base, now_s) if self.picker.trusted else Flight()

    def course(self, base: Base | None, now_s: float) -> Course | None:
        return self._vehicle.course(base, now_s) if self.picker.trusted else None

    def position_at(self, at_s: float) -> Position | None:
        return self._vehicle.track.position_at(at_s) if self.picker.trusted else None

    def armed(self, now_s: float) -> bool | None:
        return self._vehicle.armed(now_s) if self.picker.trusted else None

    def pose_at(self, at_s: float) -> Pose:
        return self._vehicle.pose_at(at_s) if self.picker.trusted else Pose()

    def shots(self) -> Sequence[Shot]:
        return self._vehicle.shots.recent if self.picker.trusted else ()

    def fault(self, flight: Flight, now_s: float) -> Diagnosis | None:
        """The root cause of whatever `flight` lacks."""
        if fault := self.picker.fault(now_s):
            return fault
        if now_s - self._vehicle_at_s > GONE_AFTER_S:
            return self._silence(now_s)
        if not self.picker.trusted:
            return Diagnosis("autopilot.waiting", "warn", "listening for other vehicles on the link")
        if flight.speed_mps is None:
            return self._no_position(now_s)
        if flight.distance_m is None:
            message = "the autopilot has not given its home, so distance is unknown"
            return Diagnosis("autopilot.home", "warn", message, "set the base station's place and altitude")
        if doubt := self._vehicle.clock.doubt:
            message = f"the autopilot's clock {doubt}, so GPS time is unknown"
            fix = "let only the GPS set it (BRD_RTC_TYPES or SYS_TIME_SRC), and update the receiver's firmware"
            return Diagnosis("autopilot.clock", "warn", message, fix)
        return None

    def _wake_far_end(self, now_s: float) -> list[bytes]:
        """Wake a far end that waits for us: a UDP server, or PX4 1.13 or 1.14 on USB."""
        if not self._calls_first or now_s - self._mavlink_at_s <= GONE_AFTER_S:
            return []
        system = self.picker.wake_up_id() if now_s - self._started_at_s >= _LISTEN_FIRST_S else None
        if system is None:
            return [b""] if self._calls_by_udp else []
        return [
            self._pack(outgoing.heartbeat(mavlink.MAV_TYPE_GENERIC) if self._brief else outgoing.heartbeat(), system)
        ]

    def _no_position(self, now_s: float) -> Diagnosis:
        has_fix = self._vehicle.has_fix(now_s)
        needed, name = (POSITION, "GLOBAL_POSITION_INT") if has_fix else (GPS, "GPS_RAW_INT")
        arrives = self._vehicle.fresh(needed, now_s)
        if not arrives and needed not in self._requests.switched_on:
            return Diagnosis(
                "autopilot.streams",
                "warn",
                f"the autopilot is not sending {name}",
                "check the wire to its RX pin; on a signed link or old firmware, set this port's stream rates "
                "(SRn_POSITION, SRn_EXT_STAT, SRn_EXTRA3); run MAVProxy with --streamrate=-1",
            )
        if has_fix:
            message = "the GPS has a fix, but the autopilot has no position estimate yet"
            return Diagnosis("autopilot.gps", "warn", message, "wait, and see its preflight messages")
        if not arrives:
            return Diagnosis("autopilot.gps", "warn", "the autopilot has no GPS receiver", "check the receiver's cable")
        return Diagnosis("autopilot.gps", "warn", "no 3-D GPS fix, so position is unknown", "wait under open sky")

    def _silence(self, now_s: float) -> Diagnosis:
        url = self._config.url
        if now_s - self._mavlink_at_s <= GONE_AFTER_S:
            message = f"MAVLink arrives on {url}, but no heartbeat from the autopilot"
            return Diagnosis("autopilot.silent", "fail", message, "check its power, and its link to the router")
        if now_s - self._bytes_at_s <= GONE_AFTER_S:
            fix = "match mavlink.baud to the port's (SERIALn_BAUD), and set its protocol to MAVLink"
            return Diagnosis("autopilot.garbled", "fail", f"what arrives on {url} is not MAVLink", fix)
        fix = "check the autopilot's power and wiring, and that it or the router sends here"
        if self._calls_first and self._config.system_id is None:
            fix += "; if it waits to hear MAVLink first, as PX4 1.13 and 1.14 do on USB, set mavlink.system_id"
        return Diagnosis("autopilot.silent", "fail", f"nothing arrives on {url}", fix)

    def _pack(self, message: Message, system: int) -> bytes:
        self._codec.srcSystem = system
        return pack(message, self._codec, self.picker.speaks_v1)
