import re

import numpy as np
import pytest
from click.testing import CliRunner

from tests.daemon.fleets import fleet
from tests.learning.test_daemons import model
from uav_runtime.common.errors import UserError
from uav_runtime.common.result import Result
from uav_runtime.flightlog.records import LOG_FORMAT, Header, LinkSample, Sample, TaskRecord
from uav_runtime.flightlog.writer import LogWriter
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.senses import Senses
from uav_sitl.processes import wait_for
from uav_training.actor.episodes import draw_episodes
from uav_training.cli import main
from uav_training.recordings.flight_logs import read_runs, scenario_of
from uav_training.recordings.trace_files import load_traces
from uav_training.sim.scenario import SCENARIOS, ScenarioBoard, ScenarioWorkload, load_scenario
from uav_training.sim.traces import Trace

pytest.importorskip("torch", reason="needs the train extra")

from uav_training.actor import retrain


def write_log(folder, drone, tasks=40):
    header = Header(
        format=LOG_FORMAT,
        drone=drone,
        run=drone,
        observation_version=1,
        features=[],
        weights=Weights(0.8, 0.2),
        radio_w={"lte": 3.0},
    )
    writer = LogWriter(folder, header, 10**7)
    times = {"deadline_s": 3.0, "local_s": 1.5, "edge_s": 0.1, "local_w": 6.0}
    for number in range(tasks):
        at_s = 2.0 * number + 500 * (number >= 20)  # with a battery change
        result = Result(status="ok", workload="detect")
        writer.write(
            TaskRecord(id=number, at_s=at_s, time_s=0, size=10**6, decision="lte", reason="", result=result, **times)
        )
    for at_s, up, mbps in (
        (0, 1, None),
        (30, 1, 99),
        (31, 1, None),
        (32, 1, 8),
        (33, 0, None),
        (35, 1, None),
        (36, 1, 4),
    ):
        links = {"lte": LinkSample(bool(up), 0, mbps)}
        writer.write(Sample(at_s=at_s, time_s=0, links=links, senses=Senses(rsrq_db=-9.0, rssi_dbm=-50.0)))
    writer.close()


def test_logs_give_the_fleet_and_its_links_and_the_edges_copy_counts_once(tmp_path):
    for folder, drone in (("one", "drone-1"), ("two", "drone-2"), ("edge/one", "drone-1")):
        write_log(tmp_path / folder, drone)
    scenario, _ = scenario_of(read_runs(tmp_path))
    assert (scenario.drones, scenario.links, scenario.cost) == (2, {"lte"}, Weights(0.8, 0.2))
    assert (scenario.workload, scenario.board) == (
        ScenarioWorkload(1.0, (2.0, 2.0), 3.0, 1.5, 0.1),
        ScenarioBoard(6.0, lte_w=3.0),
    )
    (tmp_path / "team.toml").write_text(retrain.scenario_toml(scenario))
    assert load_scenario(str(tmp_path / "team.toml")) == scenario

    trace, _ = load_traces(tmp_path, "lte")
    assert (trace.ends_s.tolist(), trace.rate_mbps.tolist()) == ([1, 2, 3, 5, 6], [8, 8, 0, 8, 4])
    assert list(trace.columns) == ["rsrq_db"]
    with pytest.raises(UserError, match="never measured the rate of wifi"):
        load_traces(tmp_path, "wifi")


def test_too_little_to_learn_from_is_said_at_once(tmp_path):
    words = ["train", "--logs", str(tmp_path), "--out", str(tmp_path / "run")]
    assert "there is no flight log" in CliRunner().invoke(main, words).output
    write_log(tmp_path / "log", "drone-1", tasks=3)
    assert "the logs hold 3 tasks" in CliRunner().invoke(main, words).output


@pytest.mark.parametrize("count", [1, 5])
def test_held_out_links_are_not_trained_on(count):
    traces = [Trace(np.arange(1.0, 41), np.arange(40.0) + 100 * number) for number in range(count)]
    kept, held = ({rate for trace in part[1] for rate in trace.rate_mbps} for part in retrain.hold_out({1: traces}))
    assert not kept & held and len(kept | held) == 40 * count and len(kept) > 2 * len(held) > 0


def test_a_worse_actor_is_called_worse(actor):
    episodes = list(draw_episodes(SCENARIOS["search"], {}, 1100, (0,)))
    verdict = retrain.verdict(RULES["local"], episodes)
    ours_mb, theirs_mb = (int(each.replace(",", "")) for each in re.findall(r"on (\S+) MB.* (\S+)\)\.$", verdict)[0])
    assert verdict.startswith("WORSE") and "deadlines were missed" in verdict and 0 < ours_mb != theirs_mb
    assert retrain.verdict(actor, episodes).startswith("No better")


def test_fly_retrain_export_install_and_roll_back(tmp_path, actor):
    run, out = CliRunner().invoke, tmp_path / "run"
    with fleet(tmp_path / "fleet") as bench, bench.drones[0].client() as client:
        drone = bench.drones[0]

        def flown():
            client.run("slow", bytes(60_000), 2)
            return sum(len(each.tasks) for each in read_runs(drone.folder)) > 30

        wait_for(lambda: list(drone.folder.rglob("*.jsonl")) or not client.run("slow", bytes(60_000), 2), "a log")
        wait_for(flown, "thirty tasks")
        trained = run(
            main, ["train", "--logs", str(bench.folder), "--updates", "1", "--batch", "100", "--out", str(out)]
        )
        assert "payload_mb = 0.06" in trained.output and "the shipped actor: it costs" in trained.output, trained.output
        assert "Wrote" in run(main, ["export", str(out)]).output

        installed = model(drone, "install", out / "actor.onnx")
        assert (installed["learning"], installed["updates"]) == ("learning", 0)
        assert "--logs" in installed["provenance"]["command"]
        assert client.run("slow", bytes(60_000), 20).status == "ok"
        assert client.status()["routing"]["model_hash"] == installed["hash"] != actor.hash
        assert model(drone, "rollback")["hash"] == actor.hash
