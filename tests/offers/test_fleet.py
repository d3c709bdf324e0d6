"""One real drone follows a real edge, through the operator's commands. Each test goes on from the one before."""

import json
import shutil
import signal

import pytest
from click.testing import CliRunner

from tests.daemon.fleets import fleet
from tests.learning.made import small_model
from tests.workloads.graphs import COLOURS, detector, picture
from uav_runtime.cli import main
from uav_runtime.routing.routes import LTE
from uav_sitl.processes import amend_config, wait_for

PICTURE = picture((64, 64), {"red": (4, 6, 20, 30)})
PATIENCE_S = 90


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with fleet(tmp_path_factory.mktemp("followed"), radios=False, start=False) as bench:
        amend_config(bench.edge.config, {"workers": 1})
        bench.start()
        yield bench


def operate(service, *arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--config", str(service.config), "--json"])
    return json.loads(result.stdout) if result.exit_code == 0 else result.stderr


def made_by(drone, route, workload="detect"):
    with drone.client() as client:
        result = client.run(workload, PICTURE, PATIENCE_S, route)
    return result.made_by if result.status == "ok" else ""


def codes(drone):
    return [fault["code"] for fault in drone.status()["faults"]]


def reload_with(edge, table):
    amend_config(edge.config, {"workloads": {"detect": table}})
    edge.signal(signal.SIGHUP)


def test_a_model_from_the_edge_has_one_name_on_every_route(bench):
    [drone] = bench.drones
    reload_with(bench.edge, {"model": detector(bench.edge.folder / "m.onnx", "yolo"), "labels": COLOURS})
    name = wait_for(lambda: made_by(drone, "local"), "the model", PATIENCE_S)
    assert name == made_by(drone, "wifi") == made_by(drone, "lte")
    assert name == operate(bench.edge, "offer", "show")["workloads"]["detect"]["made_by"]


def test_a_new_threshold_loses_no_task_and_never_stops_the_offloading(bench):
    [drone], results = bench.drones, []
    reload_with(bench.edge, {"threshold": 0.7})
    with drone.client() as client:

        def switched():
            futures = [client.submit("detect", PICTURE, PATIENCE_S, route) for route in ("local", "wifi")]
            results.extend(future.result() for future in futures)
            return "threshold=0.7" in results[-1].made_by

        wait_for(switched, "the threshold", PATIENCE_S)
    assert {(each.status, each.output["detections"][0]["label"]) for each in results} == {("ok", "red")}


def test_an_actor_that_was_judged_worse_is_installed_only_by_force_and_can_be_rolled_back(bench, tmp_path):
    [drone], worse = bench.drones, tmp_path / "worse.onnx"
    worse.write_bytes(small_model(LTE, hidden=6000, verdict="WORSE than the shipped actor."))

    def flown():
        return drone.status()["routing"]["model_hash"]

    shipped = flown()
    for service in (bench.edge, drone):
        assert "WORSE than the shipped actor. Use --force" in operate(service, "model", "install", worse)
    installed = operate(bench.edge, "model", "install", worse, "--force")["actor"]["hash"]
    wait_for(lambda: flown() == installed != shipped, "the actor", PATIENCE_S)
    assert operate(bench.edge, "model", "rollback")["actor"] is None
    wait_for(lambda: flown() == shipped, "the rollback", PATIENCE_S)


def test_it_holds_after_a_restart_with_no_edge(bench):
    [drone] = bench.drones
    bench.edge.stop()
    drone.kill()
    drone.start()
    assert "threshold=0.7" in made_by(drone, "local")


def test_a_spare_with_older_files_turns_it_back_only_when_the_operator_insists(bench, tmp_path):
    [drone] = bench.drones
    shutil.rmtree(bench.edge.folder / "state")
    amend_config(bench.edge.config, {"workloads": {"detect": {"threshold": None}}})
    (tmp_path / "a.onnx").write_bytes(small_model(LTE))
    installed = operate(bench.edge, "model", "install", tmp_path / "a.onnx")["actor"]["hash"]
    bench.edge.start()
    wait_for(lambda: "fleet.kept" in codes(drone), "the drone to tell", PATIENCE_S)
    assert "threshold=0.7" in made_by(drone, "local")
    assert "detect" in operate(bench.edge, "offer", "show")["kept"]["drone-1"]
    operate(bench.edge, "offer", "insist")
    wait_for(lambda: "threshold=0.25" in made_by(drone, "local"), "the older threshold", PATIENCE_S)
    wait_for(lambda: drone.status()["routing"]["model_hash"] == installed, "the spare's actor", PATIENCE_S)
    wait_for(lambda: not {"fleet.kept", "workload.mismatch"} & set(codes(drone)), "the faults to go", PATIENCE_S)
