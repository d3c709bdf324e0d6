"""The bench's ground station: the only part of this project that commands a vehicle, and only a simulated one."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from pymavlink.dialects.v20 import common as mavlink

from uav_runtime.common.errors import UserError
from uav_runtime.config.autopilot import GCS_SYSTEM_ID
from uav_runtime.drone.sensors.autopilot.wire import Message, Reader, pack
from uav_runtime.ground.geodesy import Base
from uav_runtime.missions.items import ABOVE_SEA, DELAY, LAST_NAVIGATION, NO_PLACE, WAYPOINT, Item, Mission

T = TypeVar("T")
ANSWER_S, PROOF_S, READY_S = 60.0, 10.0, 240.0  # backstops; at normal speed the EKF settles in about 45 s
_LISTEN_S = 2.5  # two heartbeats of any other vehicle on the link
_RESEND_S, _POLL_S = 0.5, 0.005
_GUIDED = {mavlink.MAV_TYPE_FIXED_WING: 15}  # ArduPlane's number for it
_COPTER_GUIDED = 4
_STREAMS_HZ = {"GLOBAL_POSITION_INT": 4, "GPS_RAW_INT": 2, "SYS_STATUS": 1, "HOME_POSITION": 1}
_STREAMS_HZ |= {"ATTITUDE": 10, "SIM_STATE": 10}  # The true state has no time, so it goes with a message that has.
_WANTED = (*_STREAMS_HZ, "HEARTBEAT", "AUTOPILOT_VERSION", "STATUSTEXT", "COMMAND_ACK", "MISSION_ACK")


def _id(name: str) -> int:
    return int(getattr(mavlink, f"MAVLINK_MSG_ID_{name}"))


class GroundStation:
    """Until `prove_simulated` returns it only asks for messages; every other command is refused here."""

    def __init__(self, write: Callable[[bytes], None], name: str) -> None:
        self.latest: dict[str, Message] = {}
        self.said = deque[str](maxlen=200)  # the autopilot's warnings
        self.simulated = False
        self._write, self._name = write, name
        self._codec = mavlink.MAVLink(None, GCS_SYSTEM_ID, mavlink.MAV_COMP_ID_MISSIONPLANNER)
        self._reader = Reader({_id(name) for name in (*_WANTED, "MISSION_REQUEST", "MISSION_REQUEST_INT")})
        self._target: tuple[int, int] | None = None

    @property
    def armed(self) -> bool:
        return bool(self.latest["HEARTBEAT"].base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)

    def receive(self, data: bytes) -> None:
        for message in self._reader.feed(data, time.monotonic()):
            kind, source = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
            if kind == "HEARTBEAT" and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID and source[1] == 1:
                self._target = self._target or source
                if source != self._target:
                    raise UserError(f"several vehicles are on {self._name}: give each an --attach of its own")
            if source != self._target:
                continue
            if kind == "AUTOPILOT_VERSION" and message.board_version:  # simulation on hardware can turn real motors
                raise self._not_simulated(f"it runs on a flight controller (board {message.board_version >> 16})")
            if kind == "STATUSTEXT" and message.severity <= mavlink.MAV_SEVERITY_WARNING:
                self.said.append(message.text)
            self.latest[kind.removesuffix("_INT") if kind.startswith("MISSION") else kind] = message

    def beat(self) -> None:
        self._send(self._codec.heartbeat_encode(mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, 0))

    async def prove_simulated(self) -> None:
        """The proof is SIM_STATE, which only a simulator sends, and a version without a flight controller's id."""
        await self._until(lambda: self._target, "a vehicle's heartbeat")
        if self.latest["HEARTBEAT"].autopilot != mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA:
            raise self._not_simulated("it is not ArduPilot")
        proofs, heard_at_s = ("SIM_STATE", "AUTOPILOT_VERSION"), time.monotonic()

        def ask() -> None:
            for name in proofs:
                self._command(mavlink.MAV_CMD_REQUEST_MESSAGE, _id(name))

        def proved() -> bool:
            waited_s, missing = time.monotonic() - heard_at_s, [name for name in proofs if name not in self.latest]
            if missing and waited_s > PROOF_S:
                raise self._not_simulated(f"it sends no {missing[0]}")
            return not missing and waited_s > _LISTEN_S

        await self._until(proved, "proof of simulation", ask)
        if self.armed:
            raise UserError(f"the vehicle on {self._name} is already armed: land it first")
        self.simulated = True

    async def find_home(self) -> Base:
        def ask() -> None:
            for name, rate_hz in _STREAMS_HZ.items():
                self._command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, _id(name), 1e6 / rate_hz)

        home = await self._until(lambda: self.latest.get("HOME_POSITION"), "a GPS fix", ask, READY_S)
        return Base(home.latitude / 1e7, home.longitude / 1e7, home.altitude / 1e3)

    async def upload(self, mission: Mission) -> list[int]:
        """Returns the commands left out: those that steer nothing and that this autopilot does not know."""
        home = mission.home
        items = [Item(WAYPOINT, ABOVE_SEA, lat_deg=home.lat_deg, lon_deg=home.lon_deg), *mission.items]
        left_out: list[int] = []
        while refusal := await self._offer(items):
            result, number = refusal
            command = items[number].command if number else 0
            if result != mavlink.MAV_MISSION_UNSUPPORTED or command <= LAST_NAVIGATION or command == DELAY:
                what = f"item {number} (command {command})" if number else f"a mission of {len(items)} items"
                known = mavlink.enums["MAV_MISSION_RESULT"].get(result)
                raise UserError(f"the vehicle on {self._name} refuses {what}: {known.name if known else result}")
            left_out.append(command)
            items = [Item(DELAY, NO_PLACE) if i.command == command else i for i in items]  # jumps keep their targets
        return left_out

    async def start(self) -> None:
        """Arm, with the autopilot's own checks in force, and begin the mission."""
        guided = _GUIDED.get(self.latest["HEARTBEAT"].type, _COPTER_GUIDED)

        def step() -> None:
            if self.armed:
                self._command(mavlink.MAV_CMD_MISSION_START)
            elif self.latest["HEARTBEAT"].custom_mode == guided:
                self._command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
            else:
                self._command(mavlink.MAV_CMD_DO_SET_MODE, mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED, guided)

        def started() -> bool:
            ack = self.latest.pop("COMMAND_ACK", None)
            if ack and (ack.command, ack.result) == (mavlink.MAV_CMD_COMPONENT_ARM_DISARM, mavlink.MAV_RESULT_ACCEPTED):
                self._command(mavlink.MAV_CMD_MISSION_START)  # at once: an idle copter soon disarms itself
            return self.armed and self.latest["HEARTBEAT"].custom_mode != guided

        await self._until(started, "the vehicle to arm and start", step, READY_S)

    async def _offer(self, items: list[Item]) -> tuple[int, int] | None:
        """Returns None if the items are accepted, else the MAV_MISSION_RESULT and the number of the item last sent."""
        assert self._target
        latest, number = self.latest, 0
        latest.pop("MISSION_ACK", None)
        latest.pop("MISSION_REQUEST", None)
        count = self._codec.mission_count_encode(*self._target, len(items))
        resend: Callable[[], None] | None = lambda: self._send(count)  # noqa: E731
        while True:
            await self._until(lambda: latest.get("MISSION_ACK") or latest.get("MISSION_REQUEST"), "the upload", resend)
            ack = latest.pop("MISSION_ACK", None)
            if ack and ack.type != mavlink.MAV_MISSION_INVALID_SEQUENCE:  # that only says an item came twice
                return (ack.type, number) if ack.type else None
            if (request := latest.pop("MISSION_REQUEST", None)) and request.seq < len(items):
                number, item, resend = request.seq, items[request.seq], None  # from here on the vehicle asks again
                scale = 1 if item.frame == NO_PLACE and item.command > LAST_NAVIGATION else 1e7
                place = round(item.lat_deg * scale), round(item.lon_deg * scale), item.alt_m
                head = number, item.frame, item.command, 0, 1
                self._send(self._codec.mission_item_int_encode(*self._target, *head, *item.params, *place))

    async def _until(
        self,
        condition: Callable[[], T | None],
        what: str,
        resend: Callable[[], None] | None = None,
        timeout_s: float = ANSWER_S,
    ) -> T:
        began_s = resend_at_s = time.monotonic()
        while not (value := condition()):
            if (now_s := time.monotonic()) > began_s + timeout_s:
                said = f"; it last said: {self.said[-1]}" if self.said else ""
                raise UserError(f"waited {timeout_s:g} s for {what} on {self._name}{said}")
            if resend and now_s >= resend_at_s:
                resend()
                resend_at_s = now_s + _RESEND_S
            await asyncio.sleep(_POLL_S)
        return value

    def _command(self, command: int, first: float = 0, second: float = 0) -> None:
        assert self._target
        message = self._codec.command_long_encode(*self._target, command, 0, first, second, 0, 0, 0, 0, 0)
        self._send(message, harmless=command == mavlink.MAV_CMD_REQUEST_MESSAGE)

    def _send(self, message: Message, harmless: bool = False) -> None:
        if not (harmless or self.simulated):
            raise self._not_simulated("it has not been checked")
        self._write(pack(message, self._codec))

    def _not_simulated(self, why: str) -> UserError:
        return UserError(f"the vehicle on {self._name} does not prove to be simulated ({why}), so it is not armed")
