import json
from math import inf

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from uav_runtime.routing.cost import FIELD_WEIGHTS
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.system.shipped import shipped_model
from uav_training.cli import main
from uav_training.policies import POLICIES, PolicyInputs
from uav_training.sim.conditions import World
from uav_training.sim.heat import Board
from uav_training.sim.scenario import SWEEPS, Heat, Sweep, load_scenario
from uav_training.sim.sweep import ground
from uav_training.sim.sweep.conditions import draw_sweep
from uav_training.sim.sweep.links import Site, without_fade
from uav_training.sim.traces import Trace
from uav_training.sim.traffic import RECOVERY_S, SAMPLE_BYTES, UPLOAD_FACTOR, Outbox

LONE = replace(SWEEPS["sweep"], drones=1)


def steady(mbps):
    return [Trace(np.arange(1.0, 101), np.full(100, float(mbps)))]


def flown(policy, scenario, duration_s=240, ground_s=3000):
    flights = draw_sweep(World(scenario, {WIFI: steady(30), LTE: steady(30)}), duration_s, [1], ground_s=ground_s)
    return POLICIES[policy].sweep_fleet(scenario, flights, PolicyInputs(shipped_model("actor.onnx"), None, 0)).run()


@pytest.mark.parametrize(
    ("looked_at", "late_m2"),
    [((30, 32), 0), ((inf, 30), 800), ((inf, 31), 2400), ((30, inf), 800), ((inf, inf), 3200)],
)
def test_ground_is_due_from_its_first_photograph_whichever_picture_is_examined(looked_at, late_m2):
    boxes = np.array([(0.0, 0, 40, 60), (0, 20, 40, 80)])
    assert ground.late_and_photographed_m2(boxes, np.array([0, 2]), np.array(looked_at), 30) == (late_m2, 3200)


def test_each_look_finds_seven_targets_in_ten():
    boxes, rng = np.array([(0.0, 0, 40, 60)] * 3), np.random.default_rng(0)
    finding_s = ground.finding_s(boxes, np.array([1, 2, 3]), np.array([6, 101, inf]), rng)
    shares = [(finding_s == took_s).mean() for took_s in (5, 100, inf)]
    assert shares == pytest.approx([0.7, 0.21, 0.09], abs=0.04)


def test_the_fleet_flies_the_yardsticks_lanes_and_believes_itself_8_m_off():
    flights = draw_sweep(World(SWEEPS["sweep"]), 1200, [0], ground_s=0)
    boxes = np.vstack([flight.true_boxes for flight in flights])
    assert len(boxes) == 2400 and sorted(boxes[5, 2:] - boxes[5, :2]) == pytest.approx([60, 80])
    off_m = np.vstack([flight.believed_boxes for flight in flights])[:, :2] - boxes[:, :2]
    assert np.sqrt((off_m**2).sum(axis=1).mean()) == pytest.approx(8, rel=0.1)
    assert np.corrcoef(off_m[1:, 0], off_m[:-1, 0])[0, 1] == pytest.approx(0.5, abs=0.12)
    _, photographed_m2 = ground.late_and_photographed_m2(boxes, *np.zeros((2, 2400)), 30)
    assert photographed_m2 == pytest.approx(4 * 12_000 * 55, rel=0.05)
    for flight in flights:
        seconds = np.arange(flight.lanes.lands_at)
        far_m, wifi = np.hypot(*flight.lanes.places_m(seconds).T), flight.links[WIFI]
        assert 400 < far_m[wifi.rate_mbps[wifi.steps_at(seconds)] > 0].max() < 650 and far_m[-1] < 10


def test_patches_cover_their_share_and_stay_put_between_flights_of_one_seed():
    places_m = np.random.default_rng(0).uniform(-9000, 9000, (4000, 2))
    shares = Site(Sweep(dead_share=0.3), np.random.default_rng(1)).lte_share(places_m)
    assert (shares == 0).mean() == pytest.approx(0.3, abs=0.03)

    def rates(seed, flight):
        world = World(replace(SWEEPS["sweep-patchy"], drones=1), {LTE: steady(30)})
        return draw_sweep(world, 600, [seed], flight, ground_s=0)[0].links[LTE].rate_mbps.tolist()

    assert rates(0, 0) == rates(0, 1) != rates(1, 0) and set(rates(0, 0)) == {0, 10}


def test_a_recording_that_left_wifis_range_does_not_fade_twice():
    far_m = np.arange(0.0, 1000, 10)
    trace = without_fade(Trace(np.arange(1.0, 101), 20 * (1 - far_m / 500).clip(0), {"distance_m": far_m}), 500)
    assert trace.duration_s == 26 and trace.rate_mbps == pytest.approx(20)


def test_a_board_slows_only_under_lasting_work_and_recovers():
    board, now = Board(Heat(), 4.6), 0.0
    runs_s = []
    for _ in range(150):
        runs_s.append(board.start(6.0, now))
        board.stop(now := now + runs_s[-1])
    assert runs_s[10] == 6 and 6.8 < runs_s[-1] < 7.6 and 80 < board.temperature_c < 85
    assert board.start(6.0, now + 60) == 6


def test_records_take_lte_only_without_wifi_and_wait_out_an_outage():
    ends_s = np.array([10.0, 20, 30, 40])
    outbox = Outbox({WIFI: Trace(ends_s, np.array([9.0, 0, 0, 0])), LTE: Trace(ends_s, np.array([9.0, 9, 0, 9]))}, 40)
    assert outbox.lte_bytes(np.empty(0), np.empty(0), 40) == 30 * SAMPLE_BYTES
    arrives_at = outbox.find_arrives_at(np.array([5, 22, inf]))
    assert arrives_at == pytest.approx([5, 30 + RECOVERY_S, inf], abs=0.1)


def test_with_lte_alone_every_picture_pays_for_all_its_bytes():
    scores = flown("every-picture", replace(LONE, links=frozenset(["lte"])))
    assert scores.lte_mb == pytest.approx(120 * 3.5 * UPLOAD_FACTOR, rel=0.03)
    assert scores.late_pct == scores.unexamined == 0


def test_the_product_is_punctual_on_far_less_data_and_examines_every_still():
    ours, thinned, on_board = (flown(policy, LONE) for policy in ("greedy", "thinned", "on-board"))
    assert ours.late_pct < 3 and thinned.late_pct < 3 and on_board.late_pct > thinned.late_pct
    assert ours.lte_mb < 0.4 * thinned.lte_mb and on_board.lte_mb < 1
    assert ours.unexamined == thinned.unexamined == on_board.unexamined == 0
    assert 0 < ours.after_landing_s[0] < on_board.after_landing_s[0]


def test_a_wobbling_camera_costs_data_and_not_ground():
    steady, wobbly = (flown("greedy", replace(SWEEPS[name], drones=1), 500, 0) for name in ("sweep", "sweep-wobbly"))
    assert wobbly.late_pct < 1.5 and steady.lte_mb < wobbly.lte_mb < 3.5 * steady.lte_mb


def test_eval_scores_a_teams_own_sweep(tmp_path):
    workload = "workload = { payload_mb = 2, gap_s = [2, 2], deadline_s = 20, local_s = 4, edge_s = 0.2 }"
    (file := tmp_path / "team.toml").write_text(f"drones = 5\n{workload}\n[sweep]\nlane_m = 300\nwobble_m = 2\n")
    assert load_scenario(str(file)).cost == FIELD_WEIGHTS
    words = [
        "eval",
        "--scenario",
        str(file),
        "--runs",
        "1",
        "--duration",
        "30",
        "--policies",
        "actor,actor-again,droo+rescue",
    ]
    actor = json.loads(CliRunner().invoke(main, [*words, "--json"]).stdout)["policies"]["actor"]
    assert 0 <= actor["late_pct"] < 50 and actor["ratio"]["lte_mb_per_h"] == 1
    assert "Late" in CliRunner().invoke(main, [*words, "--plots", str(tmp_path)]).output
    assert (tmp_path / "yardstick.png").exists()


@pytest.mark.parametrize(
    ("scenario", "policy", "cause"), [("search", "thinned", "only a sweep"), ("sweep", "foresight", "no sweep")]
)
def test_a_policy_that_does_not_suit_the_scenario_is_refused(scenario, policy, cause):
    assert cause in CliRunner().invoke(main, ["eval", "--scenario", scenario, "--policies", policy]).output
