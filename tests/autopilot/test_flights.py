"""Recorded flights, replayed through the conversation that flies."""

import math

import pytest

from tests.autopilot.bench import ScriptedConversation, assert_harmless
from uav_runtime.common.errors import UserError
from uav_runtime.drone.sensors.autopilot.wire import Reader
from uav_runtime.ground.geodesy import Base
from uav_sitl.autopilot import SAMPLE_FLIGHT, read_tlog

# Range over the ground from the first position, height and system id, as published with the logs.
FLIGHTS = {
    "olivieri-copter/20211202-132614": (308, 31, 10),
    "olivieri-copter/20211202-132613": (304, 25, 10),
    "olivieri-copter/20211202-133659": (2, 0, 10),
    "olivieri-copter/20211125-124019": (None, None, 20),
    "cuav-plane/flight": (491, 105, 2),
    "sitl-vtol/vtol": (250, 63, 1),
    "dronekit-copter/flight": (40, 13, 1),
    "veys-copter/2013-10-13_16-58-51": (130, 101, 1),
    "veys-copter/2013-10-13_18-50-10": (136, 101, 1),
    "sitl-copter/survey": (716, 60, 1),
    "sitl-copter/out-and-back-gps-loss": (1501, 100, 7),
}


def replay(packets, base=None):
    talk = ScriptedConversation()
    return talk, [(at_s, talk.flight(base)) for at_s, frame in packets if talk.step(frame, at_s)]


def first_position(packets):
    reader = Reader({33})
    positions = (message for at_s, frame in packets for message in reader.feed(frame, at_s))
    return next((Base(m.lat / 1e7, m.lon / 1e7) for m in positions if m.lat), None)


@pytest.mark.parametrize("name", FLIGHTS)
def test_each_log_replays_to_its_published_range(shared_data, name):
    range_m, height_m, system = FLIGHTS[name]
    packets = read_tlog(shared_data / "flights" / f"{name}.tlog")
    talk, flights = replay(packets, first_position(packets))
    placed = [flight for _, flight in flights if flight.distance_m is not None]
    assert talk.sent
    assert_harmless([message for _, message in talk.sent], system)
    if range_m is None:
        assert (placed, talk.fault()) == ([], "autopilot.gps")
    else:
        assert round(max(math.sqrt(f.distance_m**2 - f.height_m**2) for f in placed)) == range_m
        assert round(max(f.height_m for f in placed)) == height_m


def test_no_log_is_left_out(shared_data):
    assert {f"{path.parent.name}/{path.stem}" for path in shared_data.glob("flights/*/*.tlog")} == set(FLIGHTS)


def test_the_sample_flight_loses_gps_on_its_way_out():
    _, flights = replay(read_tlog(SAMPLE_FLIGHT))
    assert max(flight.distance_m or 0 for _, flight in flights) == pytest.approx(math.hypot(1501, 100), abs=1)
    blind_s = [at_s for at_s, flight in flights if at_s > 60 and flight.distance_m is None]
    assert (blind_s[0], blind_s[-1]) == pytest.approx((121, 127), abs=1.5)


def test_a_file_that_is_no_log_is_refused(tmp_path):
    (tmp_path / "notes.tlog").write_text("not a log\n" * 10)
    with pytest.raises(UserError, match="no MAVLink"):
        read_tlog(tmp_path / "notes.tlog")
