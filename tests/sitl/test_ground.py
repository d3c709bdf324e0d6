"""The ground station against a mock autopilot, with no socket between them."""

import asyncio

import pytest
from pymavlink.dialects.v20 import common as mavlink

from uav_runtime.common.errors import UserError
from uav_runtime.missions.items import DELAY, TAKEOFF, WAYPOINT, Item, Mission
from uav_sitl.autopilot import HOME
from uav_sitl.flights import ground_station
from uav_sitl.flights.missions import built_in


class Mock:
    def __init__(self, simulated=True, board=0, autopilot=3, armed=False, systems=(1,), unknown=()):
        self.simulated, self.board, self.autopilot, self.armed = simulated, board, autopilot, armed
        self.systems, self.unknown = systems, unknown
        self.heard, self.items, self.count, self.mode = [], [], 0, 0
        self.codec = mavlink.MAVLink(None, 1, 1)
        self.outbox = []
        self.station = ground_station.GroundStation(self.receive, "the mock")

    def receive(self, frame):
        codec = self.codec
        self.heard.append(message := codec.decode(bytearray(frame)))
        match message.get_type(), getattr(message, "command", None):
            case "COMMAND_LONG", mavlink.MAV_CMD_REQUEST_MESSAGE:
                self.outbox.append(
                    codec.autopilot_version_encode(0, 0, 0, 0, self.board << 16, *[[0] * 8] * 3, 0, 0, 0)
                )
                if self.simulated:
                    self.outbox.append(codec.sim_state_encode(*[0] * 21))
            case "COMMAND_LONG", mavlink.MAV_CMD_DO_SET_MODE:
                self.mode = int(message.param2)
            case "COMMAND_LONG", mavlink.MAV_CMD_COMPONENT_ARM_DISARM:
                self.armed = True
            case "COMMAND_LONG", mavlink.MAV_CMD_MISSION_START:
                self.mode = 3
            case "MISSION_COUNT", _:
                self.count, self.items = message.count, []
                self.outbox.append(codec.mission_request_encode(255, 0, 0))
            case "MISSION_ITEM_INT", command if command in self.unknown:
                self.outbox.append(codec.mission_ack_encode(255, 0, mavlink.MAV_MISSION_UNSUPPORTED))
            case "MISSION_ITEM_INT", _:
                self.items.append(message)
                done = len(self.items) == self.count
                reply = codec.mission_ack_encode if done else codec.mission_request_encode
                self.outbox.append(reply(255, 0, 0 if done else len(self.items)))

    def fly(self, mission, prove=True):
        async def pilot():
            if prove:
                await self.station.prove_simulated()
            left_out = await self.station.upload(mission)
            await self.station.start()
            return left_out

        async def talk():
            flight = asyncio.create_task(pilot())
            while not flight.done():
                beat = self.codec.heartbeat_encode(2, self.autopilot, 128 * self.armed, self.mode, 3)
                for system in self.systems:
                    self.station.receive(beat.pack(mavlink.MAVLink(None, system, 1)))
                while self.outbox:
                    self.station.receive(self.outbox.pop(0).pack(self.codec))
                await asyncio.sleep(0.001)
            return flight.result()

        return asyncio.run(talk())


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    for name in ("_LISTEN_S", "_RESEND_S"):
        monkeypatch.setattr(ground_station, name, 0.05)


@pytest.mark.parametrize(
    ("vehicle", "cause"),
    [
        ({"simulated": False, "board": 140}, r"flight controller \(board 140\)"),
        ({"simulated": True, "board": 140}, "flight controller"),
        ({"simulated": False}, "sends no SIM_STATE"),  # an autopilot that runs on Linux
        ({"autopilot": 12}, "not ArduPilot"),
        ({"systems": (1, 2)}, "several vehicles"),
        ({"armed": True}, "already armed"),
    ],
)
def test_a_vehicle_that_may_be_real_is_only_asked_for_messages(vehicle, cause, monkeypatch):
    if "SIM_STATE" in cause:
        monkeypatch.setattr(ground_station, "PROOF_S", 0.2)
    mock = Mock(**vehicle)
    with pytest.raises(UserError, match=cause):
        mock.fly(built_in("survey", HOME))
    assert all(getattr(message, "command", None) == mavlink.MAV_CMD_REQUEST_MESSAGE for message in mock.heard)


def test_the_proof_cannot_be_skipped():
    mock = Mock()
    with pytest.raises(UserError, match="has not been checked"):
        mock.fly(built_in("survey", HOME), prove=False)
    assert not mock.heard


def test_a_simulated_vehicle_flies_without_the_camera_commands_it_does_not_know():
    mock = Mock(unknown=[530])
    assert mock.fly(Mission(HOME, [Item(530), Item(TAKEOFF), Item(WAYPOINT, lat_deg=-35.5, lon_deg=149.25)])) == [530]
    assert [item.command for item in mock.items] == [WAYPOINT, DELAY, TAKEOFF, WAYPOINT]
    assert (mock.items[-1].x, mock.items[-1].y, mock.armed, mock.mode) == (-355_000_000, 1_492_500_000, True, 3)


def test_a_manoeuvre_that_it_does_not_know_is_named():
    mock = Mock(unknown=[84])
    with pytest.raises(UserError, match=r"item 1 \(command 84\): MAV_MISSION_UNSUPPORTED"):
        mock.fly(Mission(HOME, [Item(84)]))
    assert not mock.armed
