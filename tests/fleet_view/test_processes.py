"""A real edge, its page's process and one real daemon."""

import json
import signal
import socket

import psutil
import pytest
from click.testing import CliRunner

from benchmarks.served import request
from uav_runtime.cli import main
from uav_runtime.cli.running_edge import ask_edge
from uav_runtime.config.files import EdgeConfig, load_config
from uav_runtime.protocol.framing import pack
from uav_runtime.protocol.radio_frames import PROTOCOL, Hello
from uav_runtime.system import tls
from uav_runtime.system.page_link import read_link
from uav_sitl.bench import Bench
from uav_sitl.processes import amend_config, free_port, wait_for

PATIENCE_S = 90


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    edge = {"workers": 1, "page": f"127.0.0.1:{free_port()}"}
    with Bench(tmp_path_factory.mktemp("fleet"), 3, edge=edge, drone={"learning": {"enabled": False}}) as bench:
        bench.drones[0].launch()
        bench.edge.start()
        bench.drones[0].wait_until_ready()
        bench.config = load_config(bench.edge.config, EdgeConfig)
        yield bench
        assert "Traceback" not in bench.edge.log.read_text() + bench.drones[0].log.read_text()


def until(bench, condition, what, number=0):
    def drone_if_so():
        drone = ask_edge(bench.config, "/fleet")["drones"][number]
        return condition(drone) and drone

    return wait_for(drone_if_so, what, PATIENCE_S)


def page_process(bench):
    def is_page(child):
        return child.status() != "zombie" and "uav_runtime.report.web" in child.cmdline()

    def find():
        children = psutil.Process(bench.edge.pid).children()
        return next((each for each in children if is_page(each)), None)

    return wait_for(find, "the page's process", PATIENCE_S)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_status_lists_the_whole_fleet(bench):
    until(bench, lambda drone: drone["ready"]["answer"] == drone["safe_to_switch_off"]["answer"] == "yes", "all well")
    state = json.loads(run("status", "--json", "--config", bench.edge.config).stdout)
    drone, own = state["drones"][0], bench.drones[0].status()
    assert (drone["actor"], drone["workloads"]) == (own["routing"]["model_hash"], state["workloads"])
    text = run("status", "--config", bench.edge.config).stdout
    assert "drone-2, enrolled but never heard" in text and f"http://{bench.config.page}/" in text


def test_a_drone_on_another_protocol_is_named(bench):
    context = tls.context(str(bench.drones[2].folder / "credentials"), server=False)
    plain = socket.create_connection(("127.0.0.1", bench.edge_port), PATIENCE_S)
    with context.wrap_socket(plain, server_hostname=tls.EDGE_ROLE) as sock:
        sock.sendall(pack(Hello(PROTOCOL + 1, 1, "wifi", {}, release="9.0.0")))
        drone = until(bench, lambda drone: drone["release"] == "9.0.0", "its name", number=2)
    assert "install release 9.0.0 on the edge" in drone["faults"][-1]["fix"]


def test_radios_that_fade_are_reported_by_the_drone_and_then_by_its_silence(bench):
    bench.set_link(bench.drones[0], "wifi", 0)
    until(bench, lambda drone: [link["up"] for link in drone["links"].values()] == [False, True], "Wi-Fi to be down")
    bench.set_link(bench.drones[0], "lte", 0)
    drone = until(bench, lambda drone: drone["state"] == "silent", "silence")
    assert drone["faults"][0]["code"] == "drone.silent"


def test_open_pages_keep_their_place_through_a_reload_even_to_an_address_that_is_taken(bench):
    def reload(words):
        before = bench.edge.log.read_text().count(words)
        bench.edge.signal(signal.SIGHUP)
        wait_for(lambda: bench.edge.log.read_text().count(words) > before, words, PATIENCE_S)

    url = read_link(bench.edge.folder / "state").url
    epoch = request(url, "/updates").json()["epoch"]
    reload("edge listening")
    assert request(url, "/updates").json()["epoch"] == epoch
    amend_config(bench.edge.config, {"page": f"127.0.0.1:{bench.edge_port}"})
    reload("the page stays where it was")
    amend_config(bench.edge.config, {"page": bench.config.page})
    wait_for(lambda: bench.edge.log.read_text().count("edge listening") == 3, "the edge", PATIENCE_S)
    assert b"uav_edge_workers 1.0" in request(url, "/metrics").body


def test_the_pages_process_is_restarted_and_ends_with_an_edge_that_is_killed(bench):
    first = page_process(bench)
    first.kill()
    wait_for(lambda: "is started again" in bench.edge.log.read_text(), "the restart", PATIENCE_S)
    assert ask_edge(bench.config, "/fleet")["drones"]
    second = page_process(bench)
    bench.edge.kill()

    def ended():
        try:
            return second.status() == "zombie" and second.num_threads() <= 1
        except psutil.NoSuchProcess:
            return True

    assert second.pid != first.pid and wait_for(ended, "the page's process to end", PATIENCE_S)


def test_doctor_checks_an_edge_that_is_not_running(bench):
    bench.edge.stop()
    with socket.create_server(("127.0.0.1", bench.edge_port)):
        result = run("doctor", "--json", "--config", bench.edge.config)
    report = json.loads(result.stdout)
    levels = {check["code"]: check["level"] for check in report["checks"]}
    expected = {"edge": "warn", "credentials": "ok", "workload.load": "ok", "edge.listen": "fail"}
    assert result.exit_code == 1 and expected.items() <= levels.items()
    assert [drone["ready"]["answer"] for drone in report["drones"]] == ["unknown"] * 3
    assert "not running" in run("status", "--config", bench.edge.config).output
