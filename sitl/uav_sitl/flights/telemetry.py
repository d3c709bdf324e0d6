"""Prepares a vehicle's MAVLink for its daemon, so that the daemon and the bench's camera speak of the same instants.

A sped-up or overloaded simulator's clock does not keep pace with the daemon's, which could then time a message only by
when it got round to reading it. So each message is stamped with the bench's clock: the daemon sees a fast vehicle with
a true clock.
"""

from collections.abc import Sequence

from pymavlink.dialects.v20 import common as mavlink

from uav_runtime.drone.sensors.autopilot.wire import FEEDBACK, GIMBAL, MOUNT, RANGE, TERRAIN, Message, pack

_UNIX_FROM_US = 10**14  # A smaller time counts from boot.


class PassedOn:
    """The ids of the messages that a daemon is to have.

    The bench's camera is fixed and its ground is level, whatever a vehicle says of its own gimbal, camera and terrain.
    """

    def __contains__(self, message_id: object) -> bool:
        return message_id not in (GIMBAL, MOUNT, FEEDBACK, RANGE, TERRAIN)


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

    def frame(self, message: Message, clock_s: float) -> bytes:
        """The message as if it were sent at `clock_s`."""
        frame = frame_of(message)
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
        return pack(message, codec, frame[0] == mavlink.PROTOCOL_MARKER_V1)
