import json
import os
import signal
import tomllib

import pytest
from click.testing import CliRunner

from tests.sitl.commands import descendants, namespaces_of, said, started, summary_of
from uav_runtime.cli import main as runtime_main
from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.system.shipped import shipped_model
from uav_sitl import namespaces
from uav_sitl.cli import main
from uav_sitl.flights.ardupilot import INSTALL_PAGE
from uav_sitl.flights.coverage import RadioCoverage
from uav_sitl.flights.scenes import scene
from uav_sitl.processes import wait_for


@pytest.fixture
def images(tmp_path):
    (folder := tmp_path / "images").mkdir()
    (folder / "A.JPG").write_bytes(scene(1, (320, 240)).jpeg)
    (folder / "notes.txt").write_text("not a picture")
    return folder


def test_ctrl_c_gives_a_summary_and_leaves_nothing(tmp_path, images):
    with started(tmp_path, "fly", "--tlog", "sample", "--images", images) as process:
        wait_for(lambda: said(tmp_path).count(" m  Wi-Fi") > 1, "the flight", 90)
        assert len(descendants(tmp_path)) >= 5  # itself, an edge, a daemon and their workers
        assert bool(namespaces_of(process)) == (not namespaces.unavailable())
        os.killpg(process.pid, signal.SIGINT)
        os.killpg(process.pid, signal.SIGINT)
        summary = json.loads(process.communicate()[0])
    assert process.returncode == 128 + signal.SIGINT
    assert summary["interrupted"] and summary["answered"] == summary["submitted"] > 0


def test_sigterm_ends_a_simulator_and_its_children(tmp_path, images):
    (program := tmp_path / "arducopter").write_text("#!/bin/sh\nsleep 100 &\ntouch began\nwait\n")
    program.chmod(0o755)
    with started(tmp_path, "fly", "--ardupilot", program, "--images", images, "--out", "out") as process:
        wait_for((tmp_path / "out/drone-1/ardupilot/began").exists, "the simulator")
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM


def test_traces_and_a_workload_of_ones_own(tmp_path, images):
    (tmp_path / "dead.csv").write_text("time_s,rate_mbps\n0,0\n1,0\n")
    (tmp_path / "vision.py").write_text("def size(picture):\n    return len(picture)\n")
    (tmp_path / "mine.toml").write_text('[workloads.size]\ncall = "vision:size"\ndeadline_s = 10\n')
    options = "--tlog sample --radios relays --wifi-traces dead.csv --config mine.toml --duration 1 --gap 0.2"
    summary = summary_of(tmp_path, "fly", "--images", images, *options.split())
    assert (summary["workload"], summary["submitted"], summary["ok"]) == ("size", 5, 5)
    assert summary["routes"]["wifi"] == 0 and summary["targets"] is None and summary["search"] is None
    assert "camera" not in tomllib.loads((tmp_path / summary["folder"] / "drone-1/config.toml").read_text())


def test_ones_own_pictures_go_through_the_backlog_and_the_fleet_flies_again_with_a_new_actor(tmp_path, images):
    options = "--tlog sample --radios relays --feed backlog --duration 1 --gap 0.25 --local-time 0.1"
    flight = tmp_path, "fly", "--images", images, *options.split()
    summary = summary_of(*flight, "--out", "first")
    assert (summary["feed"], summary["submitted"], summary["answered"], summary["ok"]) == ("backlog", 4, 4, 4)
    assert summary["sweep"]["late_pct"] is None and summary["sweep"]["waiting"] == 0

    actor = shipped_model("actor-0.1.0.onnx")
    install = ["model", "install", str(actor), "--config", str(tmp_path / "first/edge/config.toml")]
    assert CliRunner().invoke(runtime_main, install).exit_code == 0
    again = summary_of(*flight, "--fleet", "first", "--out", "second")
    assert (again["submitted"], again["ok"]) == (4, 4)
    assert again["drones"]["drone-1"]["status"]["routing"]["model_hash"] == load_actor(actor).hash
    assert json.loads((tmp_path / "first/summary.json").read_text()) == summary


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fly", INSTALL_PAGE),
        ("fly --ardupilot nowhere", "nowhere is not an executable"),
        ("fly --mission spiral", "neither a file nor built in"),
        ("fly --tlog sample --mission survey", "does not go with --tlog"),
        ("fly --tlog sample --wind 5 270", "--wind does not go with --tlog"),
        ("demo --images images --pose-error 2 3", "--pose-error does not go with --images"),
        ("fly --tlog images/notes.txt", "holds no MAVLink"),
        ("fly --tlog sample --actor images/notes.txt", "notes.txt"),
        ("fly --tlog sample --lte-traces images/notes.txt", "not a usable trace"),
        ("fly --attach /dev/null", "takes a simulator"),
        ("fly --attach tcp:127.0.0.1:1 --vehicles 2", "--vehicles is 2"),
        ("fly --tlog sample --fleet images", "not the --out of a finished"),
        ("demo --duration nan", "not a number"),
        ("demo --out images", "not empty"),
        ("demo --images .", "holds no pictures"),
        ("demo --workload cats", "no workload 'cats'"),
        ("demo --images images --model images/notes.txt", "workloads.model"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, images, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    result = CliRunner(env={"PATH": str(tmp_path)}).invoke(main, arguments.split())
    assert result.exit_code in (1, 2) and cause in result.output
    assert list(tmp_path.iterdir()) == [images]


def test_radios_follow_distance_and_repeat_under_a_seed():
    def mean_mbps(link, distance_m):
        coverage = RadioCoverage((0, 0), {}, lte_range_m=3000)
        return sum(coverage.at(second, distance_m, 60)[link].rate_mbps for second in range(300)) / 300

    assert mean_mbps("wifi", 50) > 3 * mean_mbps("wifi", 500) > 0 == mean_mbps("wifi", 2000)
    assert mean_mbps("lte", 50) == mean_mbps("lte", 50) > mean_mbps("lte", 2000) > 0 == mean_mbps("lte", 3100)


def test_in_namespaces_a_task_leaves_by_its_radio(tmp_path):
    if why := namespaces.unavailable():
        pytest.skip(f"needs network namespaces: {why}")
    picture = scene(1).jpeg
    with namespaces.NamespaceBench(tmp_path, edge={"workers": 1}) as bench:
        bench.start()
        own = bench.namespaces["drone-1"]
        with bench.drones[0].client() as client:
            for route, interface in namespaces.INTERFACES.items():
                before = {name: own.bytes_sent(name) for name in namespaces.INTERFACES.values()}
                assert client.run("anomaly", picture, 30, route).route == route
                sent = {name: own.bytes_sent(name) - count for name, count in before.items()}
                assert sent.pop(interface) > len(picture) > 4 * sent.popitem()[1]
    assert not own.path.exists()
