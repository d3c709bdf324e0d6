"""An emulated autopilot: replays a telemetry log or a scripted track as MAVLink, to a UDP port on loopback."""

import asyncio
import contextlib
import itertools
import math
import socket
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pymavlink.dialects.v20 import common as mavlink

from uav_runtime.errors import UserError
from uav_runtime.sensors.autopilot.config import Base
from uav_runtime.sensors.autopilot.track import moved
from uav_runtime.sensors.autopilot.wire import Message, Reader, frame_size, pack

Packet = tuple[float, bytes]  # seconds from the start of the flight, and one frame
Script = Callable[[float], tuple[float, float, float] | None]  # seconds -> metres north, east and up; None: no GPS

# ArduCopter 4.6.2 SITL, thinned: 1.5 km out at 100 m and back in 474 s, with 6 s of GPS loss from 121 s.
SAMPLE_FLIGHT = Path(__file__).parent / "data" / "out-and-back.tlog"
HOME = Base(-35.363261, 149.165230, 584.0)  # where ArduPilot's simulator starts, and that flight too
SCRIPT_EPOCH_S = 1_800_000_000  # the GPS time at which a scripted flight starts
_HOME_ID = mavlink.MAVLINK_MSG_ID_HOME_POSITION
_STEPS_PER_S = 4
_LONGEST_PAUSE_S = 86_400


def read_tlog(path: Path) -> list[Packet]:
    """Each record is a big-endian Unix time in µs and a frame. Damaged stretches are skipped."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    packets: list[Packet] = []
    at, before_s, time_s = 0, None, 0.0
    while at + 16 <= len(data):
        unix_s = int.from_bytes(data[at : at + 8]) / 1e6
        plausible = unix_s < 2**32 if before_s is None else abs(unix_s - before_s) < _LONGEST_PAUSE_S
        if data[at + 8] not in b"\xfd\xfe" or not plausible:
            at += 1
            continue
        time_s += 0.0 if before_s is None else max(0.0, unix_s - before_s)  # the recorder's clock can step back
        before_s = unix_s
        end = at + 8 + frame_size(data, at + 8)
        packets.append((time_s, data[at + 8 : end]))
        at = end
    if not packets:
        raise UserError(f"{path} holds no MAVLink; a .tlog from a ground station is expected")
    return packets


def scripted_flight(script: Script, system_id: int = 1, home: Base = HOME) -> Iterator[Packet]:
    """Endless telemetry of an armed copter. Without GPS it goes on reporting its last place, as autopilots do."""
    codec = mavlink.MAVLink(None, system_id, 1)
    home_mm = round((home.alt_msl_m or 0.0) * 1000)
    place = script(0.0) or (0.0, 0.0, 0.0)
    for step in itertools.count():
        time_s = step / _STEPS_PER_S
        boot_ms = round(time_s * 1000)
        fix = script(time_s)
        north_m, east_m, up_m = place = fix or place
        ahead = (fix and script(time_s + 0.01)) or place
        north_cms, east_cms, up_cms = (
            round(min(max((b - a) * 1e4, -32000), 32000)) for a, b in zip(place, ahead, strict=True)
        )
        lat, lon = (round(deg * 1e7) for deg in moved(home.lat_deg, home.lon_deg, north_m, east_m))
        up_mm = round(up_m * 1000)
        heading = round(math.degrees(math.atan2(east_cms, north_cms)) * 100) % 36000
        messages = [
            codec.gps_raw_int_encode(boot_ms * 1000, 3 if fix else 1, lat, lon, home_mm + up_mm, 100, 100, 0, 0, 12),
            codec.global_position_int_encode(
                boot_ms, lat, lon, home_mm + up_mm, up_mm, north_cms, east_cms, -up_cms, heading
            ),
        ]
        if step % _STEPS_PER_S == 0:
            left_pct = max(0, 100 - int(time_s / 18))  # half an hour's battery
            home_e7 = round(home.lat_deg * 1e7), round(home.lon_deg * 1e7)
            messages = [
                codec.heartbeat_encode(
                    mavlink.MAV_TYPE_QUADROTOR,
                    mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA,
                    mavlink.MAV_MODE_FLAG_SAFETY_ARMED,
                    0,
                    mavlink.MAV_STATE_ACTIVE,
                ),
                codec.home_position_encode(*home_e7, home_mm, 0, 0, 0, [1, 0, 0, 0], 0, 0, 0),
                *messages,
                codec.system_time_encode((SCRIPT_EPOCH_S * 1000 + boot_ms) * 1000, boot_ms),
                codec.sys_status_encode(0, 0, 0, 0, 14000 + 28 * left_pct, -1, left_pct, 0, 0, 0, 0, 0, 0),
            ]
        for message in messages:
            yield time_s, pack(message, codec)


class EmulatedAutopilot:
    """Sends `packets` to a daemon whose URL is `udpin:127.0.0.1:<port>`.

    The flight starts at `start_s`. Of the daemon's requests it answers only that for home, with the latest one passed.
    """

    def __init__(self, packets: Iterable[Packet], port: int, speedup: float = 1.0, start_s: float = 0.0) -> None:
        if not 0 < speedup < math.inf:
            raise UserError(f"the speed-up must be above 0, not {speedup}")
        self.time_s = start_s  # into the flight
        self.received = deque[Message](maxlen=10_000)  # what the daemon sent
        self._packets = packets
        self._address = ("127.0.0.1", port)
        self._speedup = speedup
        self._start_s = start_s

    async def run(self) -> None:
        """Until the packets run out."""
        replies, homes = Reader(mavlink.mavlink_map, mavlink), Reader({_HOME_ID})
        home_frame, began_at_s = b"", None
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
            sock.bind(("127.0.0.1", 0))
            sock.setblocking(False)
            for time_s, frame in self._packets:
                if homes.feed(frame, time_s):
                    home_frame = frame
                if time_s >= self._start_s:
                    began_at_s = began_at_s or time.monotonic()
                    await asyncio.sleep(began_at_s + (time_s - self._start_s) / self._speedup - time.monotonic())
                    self.time_s = time_s
                    with contextlib.suppress(BlockingIOError):
                        sock.sendto(frame, self._address)
                        while True:
                            messages = replies.feed(sock.recv(4096), time.monotonic())
                            self.received.extend(messages)
                            if home_frame and any(getattr(m, "param1", None) == _HOME_ID for m in messages):
                                sock.sendto(home_frame, self._address)
