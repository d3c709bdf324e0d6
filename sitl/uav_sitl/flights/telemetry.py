"""Prepares a vehicle's MAVLink for its daemon, so that the daemon and the bench's camera speak of the same instants.

A sped-up or overloaded simulator's clock does not keep pace with the daemon's, which could then time a message only by
when it got round to reading it. So each message is stamped with the bench's clock: the daemon sees a fast vehicle with
a true clock.
"""

from collections.abc import Sequence

from pymavlink.dialects.v20 import common as mavlink

from uav_runtime.drone.sensors.autopilot.wire import Message, pack

ALL_MESSAGES = range(-2, 2**24)  # pymavlink gives those of other dialects a negative id
# The bench's camera is fixed and its ground is level, whatever a vehicle says of its own gimbal, camera and terrain.
_WITHHELD = {
    mavlink.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS,
    mavlink.MAVLINK_MSG_ID_MOUNT_ORIENTATION,
    mavlink.MAVLINK_MSG_ID_CAMERA_IMAGE_CAPTURED,
    mavlink.MAVLINK_MSG_ID_TERRAIN_REPORT,
    mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR,
    mavlink.MAVLINK_MSG_ID_ALTITUDE,
    *(158, 173, 180),  # ArduPilot's MOUNT_STATUS, RANGEFINDER and CAMERA_FEEDBACK
}
_UNIX_FROM_US = 10**14  # A smaller time counts from boot.


def frame_of(message: Message) -> bytes:
    return bytes(message.data if isinstance(message, mavlink.MAVLink_unknown) else message.get_msgbuf())


def uptimes_s(messages: Sequence[Message], before_s: float) -> list[float]:
    """The autopilot's clock at each message. One that does not give it was sent with the one before."""
    times_s = []
    for message in messages:
        if message.get_type() in ("ATTITUDE", "GLOBAL_POSITION_INT"):
            before_s = message.time_boot_ms / 1e3
        times_s.append(before_s)
    return times_s


class Restamper:
    def __init__(self) -> None:
        self._codec = mavlink.MAVLink(None)
        self._boot_unix_us = 0  # GPS time runs on from the autopilot's boot, at the pace of the bench's clock.

    def frame(self, message: Message, clock_s: float) -> bytes | None:
        """The message as if it were sent at `clock_s`, or None if the daemon is not to have it."""
        frame = frame_of(message)
        is_v1 = frame[0] == mavlink.PROTOCOL_MARKER_V1
        if (frame[5] if is_v1 else int.from_bytes(frame[7:10], "little")) in _WITHHELD:
            return None
        clock_ms = round(clock_s * 1e3)
        if getattr(message, "time_unix_usec", 0) >= _UNIX_FROM_US:
            self._boot_unix_us = message.time_unix_usec - message.time_boot_ms * 1000
            message.time_unix_usec = self._boot_unix_us + clock_ms * 1000
        if hasattr(message, "time_boot_ms"):
            message.time_boot_ms = clock_ms
        elif self._boot_unix_us and getattr(message, "time_usec", 0) >= _UNIX_FROM_US:
            message.time_usec = self._boot_unix_us + clock_ms * 1000
        else:
            return frame
        codec = self._codec
        codec.srcSystem, codec.srcComponent, codec.seq = (
            message.get_srcSystem(),
            message.get_srcComponent(),
            message.get_seq(),
        )
        return pack(message, codec, is_v1)
