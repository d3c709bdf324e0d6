"""MAVLink frames, in and out. Importing this loads the dialect, so do it on use."""

import re
from collections.abc import Container
from typing import Any, TypeAlias

from uav_runtime.drone.sensors.autopilot.dialect import CRC_EXTRA, mavlink

Message: TypeAlias = Any  # pymavlink generates a class per message
_V1, _V2 = 0xFE, 0xFD
_START = re.compile(rb"\xfe|\xfd(?!.[^\0\1])", re.S)  # signing is the only flag that version 2 defines
_PATIENCE_S = 0.5  # the longest frame takes 0.3 s at 9600 baud


def frame_size(data: bytes, at: int) -> int:
    """The length claimed by the frame that starts at `at`, of which three bytes must be there."""
    if data[at] == _V1:
        return data[at + 1] + 8
    return data[at + 1] + (25 if data[at + 2] & 1 else 12)


def pack(message: Message, codec: Any, v1: bool = False) -> bytes:
    """The next frame of the sender that `codec` stands for."""
    frame = bytes(message.pack(codec, force_mavlink1=v1))
    codec.seq = (codec.seq + 1) % 256
    return frame


class Reader:
    """Finds frames in a byte stream and has pymavlink decode the wanted ones.

    pymavlink's own parser decodes everything, and after a damaged length byte it discards the good frames behind it.
    """

    def __init__(self, wanted: Container[int], dialect: Any = mavlink) -> None:
        """Messages that the daemon has no use for need pymavlink's whole `common` as the `dialect`."""
        self._wanted = wanted
        self._codec = dialect.MAVLink(None)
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
            end = start + (frame_size(data, start) if start + 3 <= len(data) else 8)
            at = start + 1  # where to look next if this is noise
            if end > len(data):
                if start < held and overdue:
                    continue
                self._held = data[start:]
                if start >= held:
                    self._held_at_s = now_s
                break
            if data[start] == _V1:
                kind, checksum_at = data[start + 5], end - 2
            else:
                kind, checksum_at = int.from_bytes(data[start + 7 : start + 10], "little"), start + 10 + data[at]
            if kind not in CRC_EXTRA:  # another dialect's: its checksum cannot be checked, only that a frame follows
                if end == len(data) or data[end] in (_V1, _V2):
                    at = end
                continue
            checksum = mavlink.x25crc(data[at:checksum_at] + bytes((CRC_EXTRA[kind],))).crc
            if checksum == data[checksum_at] | data[checksum_at + 1] << 8:
                at = end
                if kind in self._wanted:
                    messages.append(self._codec.decode(bytearray(data[start:end])))
        return messages
