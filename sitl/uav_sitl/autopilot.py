"""An emulated autopilot: replays a telemetry log or a scripted track as MAVLink, to a UDP port on loopback."""

import asyncio
import contextlib
import itertools
import math
import socket
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from pymavlink.dialects.v20 import common as mavlink

from uav_runtime.common.errors import UserError
from uav_runtime.drone.sensors.autopilot.wire import Message, Reader, frame_size, pack
from uav_runtime.ground.geodesy import Base, moved

Packet = tuple[float, bytes]  # seconds from the start of the flight, and one frame
Script = Callable[[float], tuple[float, float, float] | None]  # seconds -> metres north, east and up; None: no GPS
Attitude = Callable[[float], tuple[float, float, float]]  # seconds -> degrees of yaw, pitch and roll

# ArduCopter 4.6.2 SITL, thinned: 1.5 km out at 100 m and back in 474 s, with 6 s of GPS loss from 121 s.
SAMPLE_FLIGHT = Path(__file__).parent / "data" / "out-and-back.tlog"
HOME = Base(-35.363261, 149.165230, 584.0)  # where ArduPilot's simulator starts, and that flight too
SCRIPT_EPOCH_S = 1_800_000_000  # the GPS time at which a scripted flight starts
_HOME_ID = mavlink.MAVLINK_MSG_ID_HOME_POSITION
_STEPS_PER_S = 4
_NEAR_S = 86_400  # stray bytes, read as a time, hardly ever fall this near to a true one
# Radios' buffers and busy simulators hold frames back for a few seconds. A longer pause is believed only if the
# autopilot's uptime shows it too.
_JITTER_S = 5.0


def read_tlog(path: Path) -> list[Packet]:
    try:
        records = list(_records(path.read_bytes()))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    if not records:
        raise UserError(f"{path} holds no MAVLink; a .tlog from a ground station is expected")
    stamps_s, frames = zip(*records, strict=True)
    return list(zip(itertools.accumulate(_pauses_s(stamps_s, frames), initial=0.0), frames, strict=True))


def tlog_record(unix_s: float, frame: bytes) -> bytes:
    return round(unix_s * 1e6).to_bytes(8) + frame


def _records(data: bytes) -> Iterator[tuple[float, bytes]]:
    """Each is a big-endian Unix time in µs and a frame. Damaged stretches are skipped."""

    def stamp_s(at: int) -> float:
        """NaN where no record can start."""
        starts = at + 16 <= len(data) and data[at + 8] in b"\xfd\xfe"
        return int.from_bytes(data[at : at + 8]) / 1e6 if starts else math.nan

    at, before_s = 0, None
    while at < len(data):
        if (unix_s := stamp_s(at)) < 2**32:
            end = at + 8 + frame_size(data, at + 8)
            # When the recorder's clock is set, a time is far from the one before it, but near to the next.
            if before_s is None or abs(unix_s - before_s) < _NEAR_S or abs(stamp_s(end) - unix_s) < _NEAR_S:
                yield unix_s, data[at + 8 : end]
                at, before_s = end, unix_s
                continue
        at += 1


def _pauses_s(stamps_s: Sequence[float], frames: Sequence[bytes]) -> list[float]:
    """Between the records. The autopilot's uptime tells a loss of telemetry from a step of the recorder's clock."""
    pauses_s = [max(0.0, after - before) for before, after in itertools.pairwise(stamps_s)]
    uptimes = [(0, math.nan), *_uptimes_s(frames), (len(pauses_s), math.nan)]
    for (first, from_s), (last, until_s) in itertools.pairwise(uptimes):
        if not until_s >= from_s:  # it restarted, or has not been heard on both sides
            pauses_s[first:last] = [min(pause_s, _JITTER_S) for pause_s in pauses_s[first:last]]
        elif (excess_s := sum(pauses_s[first:last]) - (until_s - from_s)) > _JITTER_S:
            longest = max(range(first, last), key=pauses_s.__getitem__)
            pauses_s[longest] = max(0.0, pauses_s[longest] - excess_s)
    return pauses_s


def _uptimes_s(frames: Sequence[bytes]) -> list[tuple[int, float]]:
    """By frame number, from the positions of the first vehicle heard. Others count from their own starts."""
    reader = Reader({mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT})
    heard = [
        (number, message.get_srcSystem(), message.time_boot_ms / 1e3)
        for number, frame in enumerate(frames)
        for message in reader.feed(frame, number)
    ]
    return [(number, uptime_s) for number, system, uptime_s in heard if system == heard[0][1]]


def scripted_flight(
    script: Script, system_id: int = 1, home: Base = HOME, attitude: Attitude | None = None
) -> Iterator[Packet]:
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
        yaw, pitch, roll = map(math.radians, attitude(time_s)) if attitude else (math.atan2(east_cms, north_cms), 0, 0)
        heading = round(math.degrees(yaw) * 100) % 36000
        messages = [
            codec.gps_raw_int_encode(boot_ms * 1000, 3 if fix else 1, lat, lon, home_mm + up_mm, 100, 100, 0, 0, 12),
            codec.global_position_int_encode(
                boot_ms, lat, lon, home_mm + up_mm, up_mm, north_cms, east_cms, -up_cms, heading
            ),
        ]
        if attitude:
            messages.append(codec.attitude_encode(boot_ms, roll, pitch, math.remainder(yaw, math.tau), 0, 0, 0))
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

    async def run(self, began_at_s: float | None = None) -> None:
        """Until the packets run out. The flight starts now, or at that time of the monotonic clock."""
        replies, homes = Reader(mavlink.mavlink_map), Reader({_HOME_ID})
        home_frame = b""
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
