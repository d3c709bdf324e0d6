"""MAVLink frames, in and out."""

import re
import struct
from collections.abc import Container
from typing import Any, NamedTuple, TypeAlias

from pymavlink.dialects.v20 import common as mavlink

Message: TypeAlias = Any  # pymavlink generates a class per message
HEARTBEAT, SYS_STATUS = mavlink.MAVLINK_MSG_ID_HEARTBEAT, mavlink.MAVLINK_MSG_ID_SYS_STATUS
GPS, GPS2 = mavlink.MAVLINK_MSG_ID_GPS_RAW_INT, mavlink.MAVLINK_MSG_ID_GPS2_RAW
POSITION, HOME = mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT, mavlink.MAVLINK_MSG_ID_HOME_POSITION
SYSTEM_TIME, INTERVAL = mavlink.MAVLINK_MSG_ID_SYSTEM_TIME, mavlink.MAVLINK_MSG_ID_MESSAGE_INTERVAL
ATTITUDE, GIMBAL = mavlink.MAVLINK_MSG_ID_ATTITUDE, mavlink.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS
MOUNT, FEEDBACK = mavlink.MAVLINK_MSG_ID_MOUNT_ORIENTATION, 180
RANGE, TERRAIN = mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR, mavlink.MAVLINK_MSG_ID_TERRAIN_REPORT
TARGET = mavlink.MAVLINK_MSG_ID_POSITION_TARGET_GLOBAL_INT
# All that the daemon listens to.
HEARD = {HEARTBEAT, SYS_STATUS, SYSTEM_TIME, GPS, GPS2, POSITION, HOME, INTERVAL}
HEARD |= {ATTITUDE, GIMBAL, MOUNT, FEEDBACK, RANGE, TERRAIN, TARGET}

_V1, _V2 = mavlink.PROTOCOL_MARKER_V1, mavlink.PROTOCOL_MARKER_V2
_V1_OVERHEAD, _V2_OVERHEAD = 8, 12  # bytes of header and checksum
_START = re.compile(rb"\xfe|\xfd(?!.[^\0\1])", re.S)  # signing is the only flag that version 2 defines
_PATIENCE_S = 0.5  # the longest frame takes 0.3 s at 9600 baud
_FEEDBACK_LAYOUT, _FEEDBACK_CRC_EXTRA = struct.Struct("<QiiffffffHBBBH"), 52


class CameraFeedback(NamedTuple):
    """The one message that we need of ArduPilot's own dialect, which would take 1.7 MiB more to load."""

    system: int
    component: int
    time_usec: int
    lat: int
    lng: int
    alt_msl: float
    alt_rel: float
    roll: float  # These three are the vehicle's, in degrees, whatever a gimbal does.
    pitch: float
    yaw: float
    foc_len: float
    img_idx: int  # counts the triggers
    target_system: int
    cam_idx: int
    flags: int
    completed_captures: int  # counts the exposures that a pin saw

    @property
    def number(self) -> int:
        return self.completed_captures or self.img_idx

    @classmethod
    def decode(cls, frame: bytes) -> "CameraFeedback":
        start, system_at = (6, 3) if frame[0] == _V1 else (10, 5)
        end = start + frame[1]
        if (
            mavlink.x25crc(frame[1:end] + bytes([_FEEDBACK_CRC_EXTRA])).crc.to_bytes(2, "little")
            != frame[end : end + 2]
        ):
            raise mavlink.MAVError("invalid checksum")
        payload = frame[start:end].ljust(_FEEDBACK_LAYOUT.size, b"\0")
        return cls(frame[system_at], frame[system_at + 1], *_FEEDBACK_LAYOUT.unpack_from(payload))

    def get_msgId(self) -> int:
        return FEEDBACK

    def get_srcSystem(self) -> int:
        return self.system

    def get_srcComponent(self) -> int:
        return self.component


def frame_size(data: bytes, at: int) -> int:
    """The length claimed by the frame that starts at `at`, of which three bytes must be there."""
    if data[at] == _V1:
        return data[at + 1] + _V1_OVERHEAD
    signature = mavlink.MAVLINK_SIGNATURE_BLOCK_LEN if data[at + 2] & mavlink.MAVLINK_IFLAG_SIGNED else 0
    return data[at + 1] + _V2_OVERHEAD + int(signature)


def pack(message: Message, codec: Any, v1: bool = False) -> bytes:
    """The next frame of the sender that `codec` stands for."""
    frame = bytes(message.pack(codec, force_mavlink1=v1))
    codec.seq = (codec.seq + 1) % 256
    return frame


class Reader:
    """Finds frames in a byte stream and has pymavlink check and decode them.

    pymavlink's own stream parser is not used: after a damaged length byte it discards the good frames that follow.
    """

    def __init__(self, wanted: Container[int]) -> None:
        self._wanted = wanted
        self._codec = mavlink.MAVLink(None)
        self._held = b""  # an unfinished frame
        self._held_at_s = 0.0

    def feed(self, data: bytes, now_s: float) -> list[Message]:
        """The wanted messages that `data` completes."""
        held = len(self._held)
        overdue = now_s - self._held_at_s > _PATIENCE_S
        data, self._held = self._held + data, b""
        messages = []
        at = 0
        while match := _START.search(data, at):
            start = match.start()
            end = start + (frame_size(data, start) if start + 3 <= len(data) else _V1_OVERHEAD)
            at = start + 1  # where to look next if this is noise
            if end > len(data):
                if start < held and overdue:
                    continue
                self._held = data[start:]
                if start >= held:
                    self._held_at_s = now_s
                break
            try:
                message = self._codec.decode(bytearray(data[start:end]))
                if message.get_type() == f"UNKNOWN_{FEEDBACK}":
                    message = CameraFeedback.decode(data[start:end])
            except mavlink.MAVError:
                continue
            # The checksum of another dialect's message cannot be checked, only that a frame follows it.
            if not isinstance(message, mavlink.MAVLink_unknown) or end == len(data) or data[end] in (_V1, _V2):
                at = end
                if message.get_msgId() in self._wanted:
                    messages.append(message)
        return messages
