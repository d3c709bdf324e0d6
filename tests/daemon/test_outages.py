"""Links, the edge and the daemon fail and return."""

import shutil
import signal
import time
from collections import Counter

import pytest

from tests.daemon.fleets import command, fleet, payload
from tests.daemon.sample_workloads import checksum
from uav_runtime import Client, DaemonError
from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.flightlog.files import log_files, read_log
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.flightlog.replay import replay
from uav_runtime.system.shipped import shipped_model
from uav_sitl.bench import Bench
from uav_sitl.processes import Service, amend_config, free_port, wait_for

# "slow" then takes 0.6 s on board, so both radios are worth using.
SLOW_BOARD = {"board": {"slowdown": 6.0}, "cost": {"data": 0}}
PICTURE = payload(300_000)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with fleet(tmp_path_factory.mktemp("fleet"), drone=SLOW_BOARD) as bench:
        yield bench


@pytest.fixture
def bench(running):
    drone = running.drones[0]
    running.set_link(drone, "wifi", 40)
    running.set_link(drone, "lte", 15)
    drone.wait_for_links()
    return running


def until_routed(client, route):
    def routed():
        result = client.run("slow", PICTURE, 10)
        assert result.output == checksum(PICTURE), result
        return result.route == route

    wait_for(routed, f"a task to go by {route}", 60)


def begin_upload(bench, client):
    """A task that is on its way over Wi-Fi, and will be for a while."""
    drone = bench.drones[0]
    until_routed(client, "wifi")
    radio = drone.relays["wifi"].radio
    before = radio.bytes_up
    bench.set_link(drone, "wifi", 10)
    future = client.submit("slow", PICTURE, 10)
    wait_for(lambda: radio.bytes_up > before or future.done(), "the upload to begin")
    return future


def test_a_black_holed_link_loses_no_task_and_traffic_returns_to_it(bench):
    drone = bench.drones[0]
    with drone.client() as client:
        future = begin_upload(bench, client)
        bench.set_link(drone, "wifi", 0)
        assert future.result().output == checksum(PICTURE)
        until_routed(client, "lte")
        wait_for(lambda: not client.status()["links"]["wifi"]["up"], "Wi-Fi to be missed")
        bench.set_link(drone, "lte", 0)
        until_routed(client, "local")
        bench.set_link(drone, "wifi", 40)
        until_routed(client, "wifi")


def test_a_rescued_upload_resumes_where_it_stopped(bench):
    drone, data = bench.drones[0], payload(4_000_000)
    wifi, lte = (drone.relays[name].radio for name in ("wifi", "lte"))
    with drone.client() as client:
        client.run("slow", data, 30, "local")
        amounts = wifi.bytes_up, lte.bytes_up
        bench.set_link(drone, "lte", 0)
        wait_for(lambda: not client.status()["links"]["lte"]["up"], "LTE to be missed")
        future = client.submit("slow", data, 30, "wifi")
        assert future.result().output == checksum(data)
        future = client.submit("slow", data, 30, "wifi")
        wait_for(lambda: wifi.bytes_up > amounts[0] + 6_500_000, "most of the second upload")
        bench.call(drone.relays["wifi"].cut)
        assert future.result().output == checksum(data)
        assert wifi.bytes_up - amounts[0] < 9_500_000


def test_a_frozen_edge_loses_no_task(bench):
    with bench.drones[0].client() as client:
        future = begin_upload(bench, client)
        bench.edge.signal(signal.SIGSTOP)
        try:
            assert future.result().output == checksum(PICTURE)
            until_routed(client, "local")
        finally:
            bench.edge.signal(signal.SIGCONT)
        bench.set_link(bench.drones[0], "wifi", 40)
        until_routed(client, "wifi")


def test_a_killed_edge_loses_no_task_and_is_found_again(bench):
    with bench.drones[0].client() as client:
        future = begin_upload(bench, client)
        bench.edge.kill()
        assert future.result().output == checksum(PICTURE)
        until_routed(client, "local")
        pinned = client.submit("slow", PICTURE, 60, "lte")
        bench.edge.start()
        assert (pinned.result().route, pinned.result().output) == ("lte", checksum(PICTURE))


def test_a_client_gets_an_error_when_its_daemon_dies_and_then_reconnects(bench):
    drone = bench.drones[0]
    with drone.client() as client:
        assert client.run("checksum", b"1").status == "ok"
        future = client.submit("moody", b"hang", 60, "local")
        wait_for(lambda: client.status()["tasks"]["pending"], "the task to be taken")
        drone.kill()
        assert (future.result().status, "daemon" in future.result().error) == ("failed", True)
        with pytest.raises(DaemonError, match="no daemon is listening"):
            Client(drone.socket, wait_s=0)
        drone.start()
        assert client.run("checksum", b"2").output == checksum(b"2")
        assert client.submit("checksum", b"3").result().output == checksum(b"3")


def test_a_frozen_daemon_gives_an_error_not_a_hang(bench):
    drone = bench.drones[0]
    with drone.client() as client:
        client.submit("checksum", b"1").result()
        drone.signal(signal.SIGSTOP)
        try:
            future = client.submit("checksum", b"2", 0.1)
            results = [client.run("checksum", b"3", 0.1), future.result()]
        finally:
            drone.signal(signal.SIGCONT)
        assert all("not responding" in result.error for result in results)
        assert client.run("checksum", b"4").output == checksum(b"4")


def test_logged_observations_replay_to_the_same_decisions(tmp_path):
    with fleet(tmp_path, drone=SLOW_BOARD) as bench:
        drone = bench.drones[0]
        with drone.client() as client:
            for route, cut in (("wifi", "wifi"), ("lte", "lte"), ("local", None)):
                until_routed(client, route)
                if cut:
                    bench.set_link(drone, cut, 0)
                    until_routed(client, "lte" if cut == "wifi" else "local")
            unanswered = client.submit("moody", b"hang", 60)
            submitted = wait_for(lambda: (tasks := client.status()["tasks"])["pending"] and tasks, "the last")[
                "submitted"
            ]
            assert drone.stop() == 0
            assert (unanswered.result().status, unanswered.result().error) == ("dropped", "the daemon is stopping")
    replayed = list(replay(log_files(drone.folder), load_actor(shipped_model("actor.onnx"))))
    assert len(replayed) == submitted
    assert [now for _, now in replayed] == [record.decision for record, _ in replayed]
    assert {now for _, now in replayed} == {"local", "wifi", "lte"}
    assert replayed[0][0].result.output == checksum(PICTURE)
    assert f"{submitted} of {submitted} decisions are the same" in command("replay", drone.folder).stdout


def test_with_no_edge_and_three_times_the_work_stale_frames_go_first(tmp_path):
    with fleet(tmp_path, start=False) as bench:
        drone = bench.drones[0]
        drone.start()
        with drone.client() as client:
            assert client.run("slow", PICTURE, 5).route == "local"
            futures = []
            for _ in range(90):
                futures.append(client.submit("slow", PICTURE, 1.0))
                time.sleep(0.1 / 3)
            results = [future.result() for future in futures]
            counts, tasks = Counter(result.status for result in results), client.status()["tasks"]
    assert counts["ok"] >= 5
    assert counts["dropped"] >= 30
    assert "ok" in [result.status for result in results[-5:]]  # the newest were not the ones to go
    assert (tasks["ok"], tasks["dropped"], tasks["expired"]) == (counts["ok"] + 1, counts["dropped"], counts["expired"])


def test_a_different_workload_at_the_edge_is_reported_and_not_used(tmp_path):
    with fleet(tmp_path, drone=SLOW_BOARD, radios=False, start=False) as bench:
        amend_config(bench.edge.config, {"workloads": {"slow": {"call": "sample_workloads:moody"}, "checksum": None}})
        bench.start()
        with bench.drones[0].client() as client:
            assert [client.run("slow", b"x").output for _ in range(2)] == [checksum(b"x")] * 2
            assert "does not hold the same" in client.run("slow", b"x", route="wifi").error
            status = client.status()
        doctor = command("doctor", "--config", bench.drones[0].config)
    verdicts = {name: workload["edge"] for name, workload in status["workloads"].items()}
    assert (verdicts.pop("slow"), verdicts.pop("checksum"), set(verdicts.values())) == (
        "different",
        "missing",
        {"same"},
    )
    assert [fault["code"] for fault in status["faults"]] == ["workload.mismatch"] * 2
    assert (doctor.returncode, "'slow' differs" in doctor.stdout) == (1, True)


def test_a_damaged_actor_leaves_the_greedy_rule_flying_visibly(tmp_path):
    (tmp_path / "actor.onnx").write_bytes(shipped_model("actor.onnx").read_bytes()[:500])
    settings = {"routing": {"model": tmp_path / "actor.onnx"}}
    with fleet(tmp_path / "fleet", drone=settings, radios=False) as bench, bench.drones[0].client() as client:
        assert client.run("checksum", b"x").status == "ok"
        status = client.status()
    assert status["routing"]["policy"] == "greedy"
    assert "actor.onnx is not a usable routing model" in status["faults"][0]["message"]


def test_a_fixed_rule_flies_and_logs_the_actors_advice(tmp_path):
    with fleet(tmp_path, drone=SLOW_BOARD | {"routing": {"policy": "local"}}, radios=False) as bench:
        with bench.drones[0].client() as client:
            assert [client.run("slow", PICTURE, 10).route for _ in range(2)] == ["local"] * 2
        bench.drones[0].stop()
    last = [
        record
        for file in log_files(tmp_path / "drone-1")
        for record in read_log(file)
        if isinstance(record, TaskRecord)
    ][-1]
    assert (last.decision, last.reason) == ("local", "local")
    assert last.advice in ("wifi", "lte")


def test_the_lte_budget_stops_uploads_and_survives_a_power_cut(tmp_path):
    with fleet(tmp_path, drone={"links": {"lte": {"budget_mb": 1.0}}}, radios=False) as bench:
        drone = bench.drones[0]
        with drone.client() as client:
            results = [client.run("checksum", PICTURE, route="lte") for _ in range(4)]
            assert [result.status for result in results] == ["ok", "ok", "ok", "failed"]
            assert "budget is used up" in results[-1].error
            status = client.status()
            assert 0.9 < status["links"]["lte"]["budget"]["used_mb"] < 1.0
            assert [fault["code"] for fault in status["faults"]] == ["lte.budget_low"]
            saved = drone.folder / "state" / "lte-usage.json.copy"
            wait_for(lambda: saved.exists() and b":9" in saved.read_bytes(), "the usage to be saved")
            drone.kill()
            (drone.folder / "state" / "lte-usage.json").write_bytes(bytes(50))
            drone.start()
            assert client.status()["links"]["lte"]["budget"]["used_mb"] > 0.9


FUSSY = """
import os, pathlib, time

def run(payload):
    if "DIED" in os.environ:
        pathlib.Path(os.environ["DIED"]).touch()
        os._exit(3)
    time.sleep(0.1)
    return len(payload)
"""


def test_a_task_that_one_links_edge_gives_back_is_run_by_the_others(tmp_path):
    (tmp_path / "fussy.py").write_text(FUSSY)
    common, died = {"workloads": {"fussy": {"call": "fussy:run", "path": tmp_path}}}, tmp_path / "died"
    with Bench(tmp_path / "fleet", common=common, drone={"board": {"slowdown": 10.0}}, edge={"workers": 1}) as bench:
        drone, address = bench.drones[0], f"127.0.0.1:{free_port()}"
        second = Service("edge", shutil.copytree(bench.edge.folder, tmp_path / "second"))
        amend_config(second.config, {"listen": address})
        amend_config(drone.config, {"links": {"lte": {"edge": address}}})
        try:
            second.start()
            bench.edge.start({"DIED": str(died)})
            drone.start()
            drone.wait_for_links()
            with drone.client() as client:
                client.run("fussy", PICTURE, 30, "local")
                for _ in range(20):  # until one is sent to the edge on Wi-Fi
                    result = client.run("fussy", PICTURE, 30)
                    if died.exists():
                        break
        finally:
            second.stop()
    assert died.exists()
    assert (result.output, result.route) == (len(PICTURE), "lte")
