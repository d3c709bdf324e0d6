"""A mount, a trigger, a rangefinder and terrain on real ArduCopter SITL. Set UAV_ARDUCOPTER to the binary.

The vehicle flies north, up a slope, 45 m above home. The conversation is run on the vehicle's own clock.
"""

import asyncio
import contextlib
import os
import time
from pathlib import Path

import pytest
from pymavlink.dialects.v20 import common as mav
from pytest import approx

from tests.autopilot.bench import ScriptedConversation, assert_harmless, frame
from uav_runtime.config.autopilot import Endpoint
from uav_runtime.config.camera import CameraConfig
from uav_runtime.drone.capture.placing import Clues, Placer
from uav_runtime.drone.capture.tags import Tags
from uav_runtime.drone.sensors.autopilot.ports import open_port
from uav_runtime.drone.sensors.autopilot.wire import POSITION, Reader
from uav_runtime.ground.geodesy import METRES_PER_DEG, Base, moved
from uav_runtime.missions.items import NO_PLACE, WAYPOINT, Item, Mission
from uav_sitl.flights.ardupilot import Simulator
from uav_sitl.flights.ground_station import GroundStation
from uav_sitl.processes import free_port

PROGRAM = os.environ.get("UAV_ARDUCOPTER")
pytestmark = [pytest.mark.skipif(not PROGRAM, reason="set UAV_ARDUCOPTER to an arducopter"), pytest.mark.timeout(400)]

HOME, SLOPE, HEIGHT_M, LENGTH_M, SHOT_EVERY_M, PITCH_DEG = Base(47.0, 8.0, 500), 0.05, 45, 400, 30, -50
PARAMETERS = {"CAM1_TYPE": 1, "SERVO9_FUNCTION": 10, "RNGFND1_TYPE": 100, "RNGFND1_MAX_CM": 3500}
PARAMETERS |= {"SERVO5_FUNCTION": 8, "SERVO6_FUNCTION": 7, "SERVO7_FUNCTION": 6, "SIM_WIND_SPD": 6, "SIM_WIND_DIR": 60}
MISSION = [
    Item(mav.MAV_CMD_NAV_TAKEOFF, mav.MAV_FRAME_GLOBAL_RELATIVE_ALT, alt_m=HEIGHT_M),
    Item(mav.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW, NO_PLACE, (PITCH_DEG, 0, 0, 0)),
    Item(mav.MAV_CMD_DO_SET_CAM_TRIGG_DIST, NO_PLACE, (SHOT_EVERY_M, 0, 0, 0)),
    Item(WAYPOINT, mav.MAV_FRAME_GLOBAL_RELATIVE_ALT, (0, 0, 0, 0), *moved(47.0, 8.0, LENGTH_M + 50, 0), HEIGHT_M),
]


def north_m(lat_deg):
    return (lat_deg - HOME.lat_deg) * METRES_PER_DEG


def terrain_for(request):
    """A ground station's answer: blocks of 4 by 4 points, eight blocks to a row from west to east."""
    for bit in (bit for bit in range(56) if request.mask >> bit & 1):
        rows_m = [
            north_m(request.lat / 1e7) + (bit // 8 * 4 + point // 4) * request.grid_spacing for point in range(16)
        ]
        heights_m = [round(HOME.alt_msl_m + SLOPE * each) for each in rows_m]
        yield frame(
            mav.MAVLink_terrain_data_message(request.lat, request.lon, request.grid_spacing, bit, heights_m), 255, 190
        )


async def fly(folder, talk):
    link = await open_port(endpoint := Endpoint("udpin", "127.0.0.1", free_port()))
    station, reader = GroundStation(link.write, "the test"), Reader({POSITION, mav.MAVLINK_MSG_ID_TERRAIN_REQUEST, 30})

    async def pilot():
        await station.prove_simulated()
        await station.upload(Mission(await station.find_home(), MISSION))
        link.write(
            frame(
                mav.MAVLink_command_long_message(1, 1, 511, 0, mav.MAVLINK_MSG_ID_TERRAIN_REQUEST, 5e5, 0, 0, 0, 0, 0),
                255,
                190,
            )
        )
        await station.start()
        while north_m(station.latest["GLOBAL_POSITION_INT"].lat / 1e7) < LENGTH_M:
            await asyncio.sleep(0.05)

    simulator = Simulator(Path(PROGRAM), HOME, 1, 5, folder / "devices.parm")
    with contextlib.closing(link), simulator.running(folder, endpoint.number):
        flight, uptime_s = asyncio.create_task(pilot()), 0.0
        while not flight.done():
            station.receive(data := link.read(time.monotonic()))
            for message in reader.feed(data, time.monotonic()):
                if message.get_type() == "TERRAIN_REQUEST":
                    for answer in terrain_for(message):
                        link.write(answer)
                else:
                    uptime_s = message.time_boot_ms / 1e3
            before = len(talk.sent)
            talk.step(data, uptime_s)
            for _, message in talk.sent[before:]:
                link.write(message.get_msgbuf())
            await asyncio.sleep(0 if data else 0.005)
        flight.result()


@pytest.mark.parametrize("mount_type", [1, 7], ids=["servos", "brushless"])
def test_the_view_of_a_flight(tmp_path, mount_type):
    parameters = PARAMETERS | {"MNT1_TYPE": mount_type}
    (tmp_path / "devices.parm").write_text("".join(f"{name} {value}\n" for name, value in parameters.items()))
    talk, placer = ScriptedConversation(), Placer()
    asyncio.run(fly(tmp_path, talk))
    assert_harmless([message for _, message in talk.sent], system=1)
    course = talk.conversation.course(None, talk.now_s)
    assert (north_m(course.target[0]), north_m(course.base[0])) == approx((LENGTH_M + 50, 0), abs=1)
    assert course.north_mps > 3
    placer.follow(CameraConfig(hfov_deg=66), talk.conversation)
    shots = [each for each in talk.conversation.shots() if 20 < north_m(each.position.lat_deg) < LENGTH_M - 20]
    assert len(shots) >= 10
    for shot in shots:
        _, position, view = placer.place(Clues(Tags(), shot.at + 1.5, written_at=shot.at + 1.5, is_file=True))
        on_track, pose = talk.conversation.position_at(shot.at), talk.conversation.pose_at(shot.at)
        true_height_m = HEIGHT_M - SLOPE * north_m(position.lat_deg)
        assert position.lat_deg == shot.position.lat_deg
        assert north_m(on_track.lat_deg) == approx(north_m(position.lat_deg), abs=0.5)
        assert pose.attitude[1:] == approx(shot.attitude[1:], abs=1)
        assert max(map(abs, shot.attitude[1:])) > 5  # It leans, so a fixed mount would show.
        # Servos only subtract the vehicle's angles, which leaves some roll in a steep lean.
        assert (view.pitch_deg, view.roll_deg) == (approx(PITCH_DEG, abs=1.5), approx(0, abs=5))
        assert view.above_ground_m == approx(true_height_m, abs=1.5)
        if abs(true_height_m - 32) > 4:  # The rangefinder reaches 35 m along its beam.
            assert view.errors.height_m == approx(2 if true_height_m < 32 else 3, abs=0.15)
