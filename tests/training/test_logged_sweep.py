import pytest

from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.common.result import Position, Result
from uav_runtime.flightlog.records import LOG_FORMAT, Header, LinkSample, Sample, TaskRecord
from uav_runtime.flightlog.writer import LogWriter
from uav_runtime.ground.view import View
from uav_runtime.routing.cost import FIELD_WEIGHTS
from uav_runtime.routing.senses import Senses
from uav_training.recordings.flight_logs import read_runs, scenario_of
from uav_training.sim.conditions import World
from uav_training.sim.scenario import Scenario, ScenarioWorkload, Sweep
from uav_training.sim.sweep.conditions import draw_sweep

FLOWN = Sweep(lane_m=700, spacing_m=40, speed_mps=8)


def logged(folder, placed):
    scenario = Scenario(1, ScenarioWorkload(2, (3, 3), 20, 5, 0.2), sweep=FLOWN)
    (flight,) = draw_sweep(World(scenario), 400, [0], ground_s=0)
    about = {"observation_version": 1, "features": [], "weights": FIELD_WEIGHTS, "radio_w": {"wifi": 1.0}}
    writer = LogWriter(folder, Header(format=LOG_FORMAT, drone="a", run="a", within_s=20.0, **about), 10**7)
    for second, (course, senses) in enumerate(zip(flight.courses, flight.senses, strict=False)):
        links = {"wifi": LinkSample((senses.distance_m or 0) < 300, 0)}
        where = {"senses": senses, "position": Position(course.lat_deg, course.lon_deg, None, 50.0)}
        writer.write(Sample(at_s=second, time_s=0, links=links, **(where if placed else {"senses": Senses()})))
    common = {"time_s": 0, "decision": "wifi", "reason": "backlog", "result": Result(status="ok", workload="detect")}
    common |= {"deadline_s": 120.0, "local_s": 5.0, "edge_s": 0.2, "local_w": 4.0}
    common |= {"view": View(50, 0, -90, 0, 90), "check": PictureCheck(4000, 3000)} if placed else {}
    for number, at_s in enumerate(flight.arrivals_s):
        writer.write(TaskRecord(id=2 * number, at_s=at_s, size=2_000_000, purpose="backlog", **common))
        if number % 2:
            writer.write(
                TaskRecord(id=2 * number + 1, at_s=at_s, size=500_000, purpose="first_look", light=True, **common)
            )
    writer.close()
    return scenario_of(read_runs(folder))


def test_a_fleet_that_flew_a_backlog_gives_the_sweep_that_it_flew(tmp_path):
    scenario, _ = logged(tmp_path, placed=True)
    sweep = scenario.sweep
    assert (scenario.workload, scenario.cost) == (ScenarioWorkload(2, (3, 3), 20, 5, 0.2), FIELD_WEIGHTS)
    assert [sweep.lane_m, sweep.spacing_m, sweep.speed_mps, sweep.wifi_range_m] == pytest.approx(
        [700, 40, 8, 300], 0.06
    )
    assert (sweep.footprint_m, sweep.height_m, sweep.light.kept) == ((100, 75), 50, 0.25)


def test_without_places_the_defaults_stand_in_and_a_note_says_so(tmp_path):
    scenario, notes = logged(tmp_path, placed=False)
    assert scenario.sweep.lane_m == Sweep().lane_m and "the lanes, the footprint, Wi-Fi's range" in notes[-1]
