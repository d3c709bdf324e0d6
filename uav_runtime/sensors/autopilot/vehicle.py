"""One vehicle's state, from its autopilot's messages and the times they arrived."""

import math

from uav_runtime.result import Position
from uav_runtime.sensors.autopilot.config import Base
from uav_runtime.sensors.autopilot.dialect import GPS, GPS2, HEARTBEAT, HOME, POSITION, SYS_STATUS, SYSTEM_TIME, mavlink
from uav_runtime.sensors.autopilot.readings import Flight, Origin
from uav_runtime.sensors.autopilot.track import Track, ground_distance_m
from uav_runtime.sensors.autopilot.wire import Message

STALE_AFTER_S = {POSITION: 3.0, GPS: 5.0, GPS2: 5.0, SYS_STATUS: 10.0}
_UNKNOWN = 65535
_REORDERING_S = 3.0  # the autopilot's clock going back by more than this is a reboot
_LONGEST_DELAY_S = 0.5  # a message that seems later than this means a slow clock, as in a simulator
_DRIFT = 0.01  # how fast the estimate of the clock offset may rise, in seconds a second
_GROUND_M = 10.0  # barometer drift stays below this


class Vehicle:
    """Pure: messages and time in, readings out."""

    def __init__(self) -> None:
        self.track = Track()
        self.heard_at_s: dict[int, float] = {}  # by message id
        self.needs_home = True
        self._latest: dict[int, Message] = {}
        self._position: Position | None = None
        self._home: tuple[float, float, Origin] | None = None
        self._armed: bool | None = None
        self._boot_at_s = math.inf  # when the autopilot booted, on our clock
        self._boot_unix_s: float | None = None

    def receive(self, message: Message, now_s: float) -> None:
        kind = message.get_msgId()
        if kind == POSITION and not self._receive_position(message, now_s):
            return
        self._latest[kind] = message
        self.heard_at_s[kind] = now_s
        if kind == HEARTBEAT:
            self._receive_arming(bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED), now_s)
        elif kind in (GPS, GPS2) and not self.has_fix(now_s):
            self._lose_position()
        elif kind == SYSTEM_TIME and self.has_fix(now_s):  # without a fix it is zero, or not the GPS's
            unix_s = message.time_unix_usec / 1e6
            self._boot_unix_s = unix_s - message.time_boot_ms / 1e3 if unix_s > 1e9 else None
        elif kind == HOME and _is_place(message.latitude, message.longitude):
            self._home = (message.latitude / 1e7, message.longitude / 1e7, "home")
            self.needs_home = False

    def has_fix(self, now_s: float) -> bool:
        """Positions go on by dead reckoning when the GPS is lost, so only the receivers can tell."""
        return any((gps := self.fresh(kind, now_s)) and gps.fix_type >= 3 for kind in (GPS, GPS2))

    def fresh(self, kind: int, now_s: float) -> Message | None:
        return self._latest[kind] if now_s - self.heard_at_s.get(kind, -math.inf) <= STALE_AFTER_S[kind] else None

    def flight(self, base: Base | None, now_s: float) -> Flight:
        motion, power = self.fresh(POSITION, now_s), self.fresh(SYS_STATUS, now_s)
        position = self._position if motion else None
        place: tuple[float, float, Origin] | None = (base.lat_deg, base.lon_deg, "base") if base else self._home
        distance_m = origin = None
        if motion and position and place:
            lat_deg, lon_deg, origin = place
            base_m = base.alt_msl_m if base else None
            up_m = motion.relative_alt / 1e3 if base_m is None else motion.alt / 1e3 - base_m
            distance_m = math.hypot(ground_distance_m(lat_deg, lon_deg, position.lat_deg, position.lon_deg), up_m)
        # Without a battery monitor ArduPilot sends 0 V, and older releases 0 or 100 % with it.
        if power and power.voltage_battery == 0:
            power = None
        return Flight(
            distance_m=distance_m,
            height_m=motion.relative_alt / 1e3 if motion else None,
            speed_mps=math.hypot(motion.vx, motion.vy) / 100 if motion and position else None,
            battery_pct=float(power.battery_remaining) if power and 0 <= power.battery_remaining <= 100 else None,
            battery_v=power.voltage_battery / 1e3 if power and power.voltage_battery != _UNKNOWN else None,
            origin=origin,
        )

    def _receive_arming(self, armed: bool, now_s: float) -> None:
        if armed and self._armed is False:  # home moves here, and its announcement may be lost
            self.needs_home = True
            if self._position and self.fresh(POSITION, now_s) and not (self._home and self._home[2] == "home"):
                self._home = (self._position.lat_deg, self._position.lon_deg, "takeoff")
        self._armed = armed

    def _receive_position(self, message: Message, now_s: float) -> bool:
        """False if a newer position overtook this one."""
        uptime_s = message.time_boot_ms / 1e3
        silence_s = now_s - self.heard_at_s.get(POSITION, now_s)
        if POSITION in self._latest and (back_s := self._latest[POSITION].time_boot_ms / 1e3 - uptime_s) > 0:
            if back_s <= _REORDERING_S and silence_s <= STALE_AFTER_S[POSITION]:
                return False
            self._forget_last_boot()
        if silence_s > STALE_AFTER_S[POSITION]:
            self.needs_home = True
        # The least delayed message gives the offset between the clocks, which takes out our polling and link jitter.
        latest_s = now_s - uptime_s
        self._boot_at_s = max(min(self._boot_at_s + _DRIFT * silence_s, latest_s), latest_s - _LONGEST_DELAY_S)
        if not (self.has_fix(now_s) and _is_place(message.lat, message.lon)):
            self._lose_position()
            return True
        position = self._position = Position(
            lat_deg=message.lat / 1e7,
            lon_deg=message.lon / 1e7,
            alt_msl_m=message.alt / 1e3,
            height_m=message.relative_alt / 1e3,
            heading_deg=message.hdg / 100 % 360 if message.hdg <= 36000 else None,
            gps_time_s=None if self._boot_unix_s is None else self._boot_unix_s + uptime_s,
        )
        self.track.add(self._boot_at_s + uptime_s, position, (message.vx / 100, message.vy / 100, message.vz / 100))
        if self._home is None and self._armed is False and abs(message.relative_alt / 1e3) < _GROUND_M:
            self._home = (position.lat_deg, position.lon_deg, "takeoff")
        return True

    def _lose_position(self) -> None:
        self._position = None
        self.track.interrupt()

    def _forget_last_boot(self) -> None:
        self._lose_position()
        self._home = self._boot_unix_s = None
        self._boot_at_s = math.inf
        self.needs_home = True
        for kind in (GPS, GPS2):
            self.heard_at_s.pop(kind, None)


def _is_place(lat_e7: int, lon_e7: int) -> bool:
    """0, 0 is what autopilots send before they know."""
    return bool(lat_e7 or lon_e7) and abs(lat_e7) <= 90e7 and abs(lon_e7) <= 180e7
