"""One vehicle's state, from its autopilot's messages and the times they arrived."""

import math

from pymavlink.dialects.v20 import common as mavlink

from uav_runtime.common.result import Position
from uav_runtime.drone.sensors.autopilot.attitudes import Attitudes
from uav_runtime.drone.sensors.autopilot.clock import GpsClock
from uav_runtime.drone.sensors.autopilot.gimbal import Gimbal
from uav_runtime.drone.sensors.autopilot.readings import Flight, Origin, Pose
from uav_runtime.drone.sensors.autopilot.shots import Shots
from uav_runtime.drone.sensors.autopilot.terrain import Terrain
from uav_runtime.drone.sensors.autopilot.track import Track
from uav_runtime.drone.sensors.autopilot.wire import (
    ATTITUDE,
    FEEDBACK,
    GIMBAL,
    GPS,
    GPS2,
    HEARTBEAT,
    HOME,
    MOUNT,
    POSITION,
    RANGE,
    SYS_STATUS,
    SYSTEM_TIME,
    TARGET,
    TERRAIN,
    Message,
)
from uav_runtime.ground.geodesy import Base, ground_distance_m
from uav_runtime.routing.link_map.course import Course

STALE_AFTER_S = {POSITION: 3.0, GPS: 5.0, GPS2: 5.0, SYS_STATUS: 10.0, TARGET: 3.0}
_FIX_3D = mavlink.GPS_FIX_TYPE_3D_FIX
_UNKNOWN = 65535  # in a 16-bit field
_REORDERING_S = 3.0  # the autopilot's clock going back by more than this is a reboot
_LONGEST_DELAY_S = 0.5  # if messages keep arriving later than this, the clock is slow, as a simulator's is
_CATCH_UP_S = 1.0  # a backlog that built up while we did not read is worked off within this
_LONGEST_BACKLOG_S = 10.0  # the service's watchdog ends a longer stall, so a later message is from another boot
_UNIX_FROM_S = 1e8  # a smaller timestamp counts from boot, or is the 0 that means "unknown"
_DRIFT = 0.01  # how fast the estimate of the clock offset may rise, in seconds a second
_NO_PLACE = mavlink.POSITION_TARGET_TYPEMASK_X_IGNORE | mavlink.POSITION_TARGET_TYPEMASK_Y_IGNORE
_ARMING_STALE_S = 5.0  # five missed heartbeats
_GROUND_M = 10.0  # barometer drift stays below this


class VehicleState:
    def __init__(self) -> None:
        self.track = Track()
        self.attitudes = Attitudes()
        self.shots = Shots()
        self._gimbal = Gimbal()
        self._terrain = Terrain()
        self.heard_at_s: dict[int, float] = {}  # by message id
        self.needs_home = True
        self.clock = GpsClock()
        self.is_px4 = False
        self._latest: dict[int, Message] = {}
        self._position: Position | None = None
        self._home: tuple[float, float, Origin] | None = None
        self._armed: bool | None = None
        self._boot_at_s = math.inf  # when the autopilot booted, on our clock
        self._late_since_s = math.inf

    def receive(self, message: Message, now_s: float) -> None:
        kind = message.get_msgId()
        if kind == POSITION and not self._receive_position(message, now_s):
            return
        self._latest[kind] = message
        self.heard_at_s[kind] = now_s
        if kind == HEARTBEAT:
            self.is_px4 = message.autopilot == mavlink.MAV_AUTOPILOT_PX4
            self._receive_arming(bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED), now_s)
        elif kind in (GPS, GPS2) and not self.has_fix(now_s):
            self._lose_position()
        elif kind == SYSTEM_TIME:
            self._receive_time(message.time_unix_usec / 1e6, message.time_boot_ms / 1e3, now_s)
        elif kind == HOME and _is_place(message.latitude, message.longitude):
            self._home = (message.latitude / 1e7, message.longitude / 1e7, "home")
            self.needs_home = False
        else:
            self._receive_pose(message, now_s)

    def receive_from_device(self, message: Message, now_s: float) -> None:
        """From another component of the vehicle. A gimbal has its own clock, so its reports are timed on arrival."""
        if message.get_msgId() in (GIMBAL, MOUNT):
            self.heard_at_s[GIMBAL] = now_s
            self._receive_gimbal(message, now_s, from_ardupilot=False)

    def pose_at(self, at_s: float) -> Pose:
        from_home_m = self._from_home_m(self.track.position_at(at_s)) or 0.0
        (attitude, unseen_s), (gimbal, gimbal_unseen_s) = self.attitudes.at(at_s), self._gimbal.at(at_s)
        ground, has_gimbal = self._terrain.at(at_s), self._gimbal.reported_by(at_s)
        return Pose(attitude, max(unseen_s, gimbal_unseen_s), from_home_m, ground, gimbal, has_gimbal)

    def armed(self, now_s: float) -> bool | None:
        return self._armed if now_s - self.heard_at_s.get(HEARTBEAT, -math.inf) <= _ARMING_STALE_S else None

    def has_fix(self, now_s: float) -> bool:
        """Positions go on by dead reckoning when the GPS is lost, so only the receivers can tell."""
        return any((gps := self.fresh(kind, now_s)) and gps.fix_type >= _FIX_3D for kind in (GPS, GPS2))

    def fresh(self, kind: int, now_s: float) -> Message | None:
        return self._latest[kind] if now_s - self.heard_at_s.get(kind, -math.inf) <= STALE_AFTER_S[kind] else None

    def flight(self, base: Base | None, now_s: float) -> Flight:
        motion, power = self.fresh(POSITION, now_s), self.fresh(SYS_STATUS, now_s)
        position = self._position if motion else None
        place: tuple[float, float, Origin] | None = (base.lat_deg, base.lon_deg, "base") if base else self._home
        height_m = self._height_m(motion) if motion else None
        distance_m = origin = None
        if motion and position and place:
            base_m = base.alt_msl_m if base else None
            up_m = height_m if base_m is None else motion.alt / 1e3 - base_m
            if up_m is not None:
                lat_deg, lon_deg, origin = place
                distance_m = math.hypot(ground_distance_m(lat_deg, lon_deg, position.lat_deg, position.lon_deg), up_m)
        # Without a battery monitor ArduPilot sends 0 V, and older releases 0 or 100 % with it.
        if power and power.voltage_battery == 0:
            power = None
        return Flight(
            distance_m=distance_m,
            height_m=height_m,
            speed_mps=math.hypot(motion.vx, motion.vy) / 100 if motion and position else None,
            battery_pct=float(power.battery_remaining) if power and 0 <= power.battery_remaining <= 100 else None,
            battery_v=power.voltage_battery / 1e3 if power and power.voltage_battery != _UNKNOWN else None,
            origin=origin,
            gimbal_pitch_deg=self._gimbal.pitch_deg(now_s),
        )

    def course(self, base: Base | None, now_s: float) -> Course | None:
        motion, here, aim = self.fresh(POSITION, now_s), self._position, self.fresh(TARGET, now_s)
        if not (motion and here and here.height_m is not None):
            return None
        target = None
        if aim and not aim.type_mask & _NO_PLACE and _is_place(aim.lat_int, aim.lon_int):
            target = aim.lat_int / 1e7, aim.lon_int / 1e7
        antenna = (base.lat_deg, base.lon_deg) if base else self._home and self._home[:2]
        return Course(here.lat_deg, here.lon_deg, here.height_m, motion.vx / 100, motion.vy / 100, target, antenna)

    def _receive_pose(self, message: Message, now_s: float) -> None:
        kind = message.get_msgId()
        if kind == TERRAIN:
            self._terrain.receive_report(message, now_s, self._position, self._is_taking_off())
        elif kind == FEEDBACK:
            self.shots.receive(message, now_s, self._boot_at_s, self.clock.unix_s(0.0))
        elif kind in (GIMBAL, MOUNT):
            # PX4 passes on the time by the gimbal's own clock.
            at_s = (None if self.is_px4 else self._on_our_clock(message.time_boot_ms / 1e3, now_s)) or now_s
            self._receive_gimbal(message, at_s, from_ardupilot=not self.is_px4)
        elif kind in (ATTITUDE, RANGE) and (read_at_s := self._on_our_clock(message.time_boot_ms / 1e3, now_s)):
            if kind == ATTITUDE:
                self.attitudes.receive(message, read_at_s)
            else:
                here, attitude = self.track.position_at(read_at_s), self.attitudes.at(read_at_s)[0]
                self._terrain.receive_range(message, read_at_s, here, attitude)

    def _from_home_m(self, here: Position | None) -> float | None:
        return ground_distance_m(*self._home[:2], here.lat_deg, here.lon_deg) if here and self._home else None

    def _is_taking_off(self) -> bool:
        height_m = self._position.height_m if self._position else None
        offsets_m = (height_m, self._from_home_m(self._position))
        return bool(self._armed) and all(each is not None and abs(each) < _GROUND_M for each in offsets_m)

    def _receive_gimbal(self, message: Message, at_s: float, from_ardupilot: bool) -> None:
        heading_deg = self._position.heading_deg if self._position else None
        attitude = self.attitudes.at(at_s)[0] or (None if heading_deg is None else (heading_deg, 0.0, 0.0))
        self._gimbal.receive(message, at_s, attitude, from_ardupilot)

    def _on_our_clock(self, uptime_s: float, now_s: float) -> float | None:
        """None for a time of another boot than the positions', which alone tell how the two clocks stand."""
        at_s = self._boot_at_s + uptime_s
        return min(at_s, now_s) if -_LONGEST_DELAY_S <= now_s - at_s <= _LONGEST_BACKLOG_S else None

    def _height_m(self, motion: Message) -> float | None:
        """Until PX4 has a home, it repeats the altitude above sea level as the height."""
        home_at_sea_level = HOME in self._latest and self._latest[HOME].altitude == 0
        if self.is_px4 and motion.relative_alt == motion.alt and not home_at_sea_level:
            return None
        return float(motion.relative_alt) / 1e3

    def _receive_time(self, unix_s: float, uptime_s: float, now_s: float) -> None:
        if uptime_s < self.clock.uptime_s - _REORDERING_S:  # PX4 gives the time long before a position shows a reboot
            self.clock = GpsClock()
        if not self.has_fix(now_s) or unix_s < _UNIX_FROM_S:  # without a fix the time is not the GPS's
            return
        receiver_unix_s = None
        gps = self.fresh(GPS, now_s)
        if gps and gps.fix_type >= _FIX_3D and gps.time_usec / 1e6 >= _UNIX_FROM_S:  # recent PX4 passes it on
            receiver_unix_s = gps.time_usec / 1e6 + now_s - self.heard_at_s[GPS]
        if self.clock.read(unix_s, uptime_s, receiver_unix_s):
            self.track.forget_gps_time()

    def _receive_arming(self, armed: bool, now_s: float) -> None:
        if armed and self._armed is False:  # arming moves home, and the message that says so may be lost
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
        self._follow_uptime(uptime_s, silence_s, now_s)
        if not (self.has_fix(now_s) and _is_place(message.lat, message.lon)):
            self._lose_position()
            return True
        position = self._position = Position(
            lat_deg=message.lat / 1e7,
            lon_deg=message.lon / 1e7,
            alt_msl_m=message.alt / 1e3,
            height_m=self._height_m(message),
            heading_deg=message.hdg / 100 % 360 if message.hdg <= 36000 else None,
            gps_time_s=self.clock.unix_s(uptime_s),
        )
        self.track.add(self._boot_at_s + uptime_s, position, (message.vx / 100, message.vy / 100, message.vz / 100))
        on_ground = self._armed is False and position.height_m is not None and abs(position.height_m) < _GROUND_M
        if self._home is None and on_ground:
            self._home = (position.lat_deg, position.lon_deg, "takeoff")
        return True

    def _follow_uptime(self, uptime_s: float, silence_s: float, now_s: float) -> None:
        """The least delayed message gives the offset between the clocks, which takes out polling and link jitter."""
        latest_s = now_s - uptime_s
        self._boot_at_s = min(self._boot_at_s + _DRIFT * silence_s, latest_s)
        delay_s = latest_s - self._boot_at_s
        self._late_since_s = min(self._late_since_s, now_s) if delay_s > _LONGEST_DELAY_S else math.inf
        if now_s - self._late_since_s > _CATCH_UP_S or delay_s > _LONGEST_BACKLOG_S:
            self._boot_at_s = latest_s - _LONGEST_DELAY_S

    def _lose_position(self) -> None:
        self._position = None
        self.track.interrupt()

    def _forget_last_boot(self) -> None:
        self._lose_position()
        self._home = None
        self._latest.pop(HOME, None)
        self.clock = GpsClock()
        self._boot_at_s = math.inf
        self.needs_home = True
        for kind in (GPS, GPS2):
            self.heard_at_s.pop(kind, None)


def _is_place(lat_e7: int, lon_e7: int) -> bool:
    """0, 0 is what autopilots send before they know."""
    return bool(lat_e7 or lon_e7) and abs(lat_e7) <= 90e7 and abs(lon_e7) <= 180e7
