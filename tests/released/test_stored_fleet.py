"""All that release 0.1.0 stored must open whole with the current code.

`0.1.0/` is a fleet as commit 8cd83d6 left it, less its credentials. Never write it again with later code. Two drones
flew twice. Between the flights, drone-1 was given an actor retrained from their logs. Then the edge was stopped, and
drone-1 examined three more pictures with finds in them, which are still in its outbox. `report.csv` is that release's
report of the whole folder.
"""

import base64
import contextlib
import csv
import json
import shutil
from pathlib import Path

import pytest

from tests.daemon.fleets import command, records_at, wait_until_delivered
from uav_runtime.flightlog.records import Sample
from uav_runtime.install.fleet.setup import create_fleet
from uav_runtime.report.sources import find_sources
from uav_sitl.bench import Drone
from uav_sitl.processes import Service, free_port, wait_for

STORED = Path(__file__).parent / "0.1.0"
RETRAINED_ACTOR = "c8abfb7a84d92878"


def unpack(folder):
    """The stored fleet with new credentials, on ports that are free."""
    create_fleet(folder, 2)
    shutil.copytree(STORED, folder, dirs_exist_ok=True)
    ports = {stored: str(free_port()) for stored in ("7447", "7448", "7449", "14551")}
    for config in folder.glob("*/config.toml"):
        text = config.read_text()
        for stored, free in ports.items():
            text = text.replace(f":{stored}", f":{free}")
        config.write_text(text)
    return folder


def stored_state(drone, name):
    return json.loads((STORED / drone / "state" / name).read_text())["state"]


def rows(path, kind):
    with path.open(encoding="utf-8-sig") as file:
        return [row for row in csv.DictReader(file) if row["kind"] == kind]


def report(source, folder):
    done = command("report", source, "--out", folder / "report.html", "--csv", folder / "now.csv")
    assert done.returncode == 0, done.stderr
    return folder / "now.csv"


def detections(path):
    columns = ("drone", "run", "task", "time", "drone_lat", "drone_lon", "label", "score", "box", "picture")
    return sorted([row[column] for column in columns] for row in rows(path, "detection"))


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """Both daemons, each with its first status, and then the edge."""
    folder = unpack(tmp_path_factory.mktemp("fleet"))
    edge, drones = Service("edge", folder / "edge"), [Drone(folder / f"drone-{number}") for number in (1, 2)]
    with contextlib.ExitStack() as cleanup:
        for drone in drones:
            cleanup.callback(drone.stop)
            drone.start()
        wait_for(lambda: drones[0].status()["delivery"]["pending_finds"], "the outbox to be read")
        first = {drone.name: drone.status() for drone in drones}
        cleanup.callback(edge.stop)
        edge.start()
        for drone in drones:
            wait_until_delivered(drone)
        yield folder, drones, first


def test_nothing_is_called_damaged_or_set_aside(started):
    folder, drones, _ = started
    faults = [fault["code"] for drone in drones for fault in drone.status()["faults"]]
    assert not [code for code in faults if code.startswith(("state", "disk", "model", "config", "workload", "watch"))]
    assert not [path for path in folder.rglob("*") if "unreadable" in path.name or "damaged" in path.name]


def test_unsent_finds_join_those_in_the_store_with_their_crops(started, tmp_path):
    folder, _, first = started
    store = folder / "edge" / "state" / "results.sqlite"
    assert first["drone-1"]["delivery"]["pending_finds"] == 3
    assert detections(report(store, tmp_path)) == detections(STORED / "report.csv")
    assert sum(len(dict(source.sheets())) for source in find_sources([store], [])) == 7


def test_watched_pictures_are_not_examined_again(started):
    status = started[1][0].status()
    assert (status["watch"]["done"], status["watch"]["failed"], status["watch"]["pending"]) == (4, 1, 0)
    assert status["tasks"]["submitted"] == 0


def test_the_installed_actor_flies(started):
    assert started[2]["drone-1"]["routing"]["policy"] == "actor"
    assert started[2]["drone-1"]["routing"]["model_hash"] == RETRAINED_ACTOR


@pytest.mark.parametrize("index", [0, 1], ids=["retrained actor", "shipped actor"])
def test_what_was_learned_carries_over(started, index):
    drone = started[1][index]
    stored = stored_state(drone.name, "learning.json")["learned"]
    with drone.client() as client:
        learned = client.request("learned")
    assert (learned["updates"], learned["head"]) == (stored["updates"], stored["head"])
    assert base64.b64decode(learned["drift"]) == base64.b64decode(stored["drift"])


def test_run_times_carry_over(started):
    assert started[2]["drone-2"]["workloads"]["count"]["edge_s"] == pytest.approx(0.02, abs=0.01)


def test_the_data_count_carries_over(tmp_path):
    config = unpack(tmp_path) / "drone-2" / "config.toml"
    config.write_text(config.read_text().replace('"month"', '"never"'))  # The stored month has passed.
    drone = Drone(config.parent)
    drone.start()
    try:
        assert drone.status()["links"]["lte"]["budget"]["used_mb"] == 0.342
    finally:
        drone.stop()


def test_the_report_shows_every_detection_and_miss_in_the_flight_logs(tmp_path):
    now = report(unpack(tmp_path / "fleet"), tmp_path)
    assert detections(now) == detections(STORED / "report.csv")
    for kind in ("missed", "no_position", "no_record"):
        assert {row["run"] for row in rows(now, kind)} >= {row["run"] for row in rows(STORED / "report.csv", kind)}


@pytest.mark.parametrize("drone", ["drone-1", "drone-2"])
def test_every_line_of_the_flight_logs_is_read(drone):
    logs = STORED / drone / "state" / "log"
    lines = [json.loads(line)["kind"] for path in logs.glob("*.jsonl") for line in path.read_text().splitlines()]
    assert (len(records_at(logs)), len(records_at(logs, Sample))) == (lines.count("task"), lines.count("sample"))


def test_logged_decisions_replay():
    assert "18 of 18 decisions are the same" in command("replay", STORED / "drone-2").stdout
