"""Tasks through a real daemon and edge, good and bad."""

import io
import json
import socket
import ssl
import stat
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image

from tests.daemon.fleets import command, fleet, payload
from tests.daemon.sample_workloads import checksum
from uav_runtime import Frame
from uav_runtime.install.fleet.setup import create_fleet
from uav_runtime.protocol import client_frames
from uav_runtime.protocol.framing import pack
from uav_runtime.system import tls
from uav_sitl.flights.scenes import found, scene
from uav_sitl.processes import wait_for

ROUTES = ["local", "wifi", "lte"]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with fleet(tmp_path_factory.mktemp("fleet"), radios=False) as bench:
        yield bench


@pytest.fixture
def client(bench):
    with bench.drones[0].client() as client:
        yield client
        assert client.run("checksum", b"after", route="wifi").output == checksum(b"after")  # no harm was done


def test_every_route_finds_the_planted_targets_alike(client):
    picture = scene(1)
    results = [client.run("anomaly", picture.jpeg, route=route) for route in ROUTES]
    assert [result.route for result in results] == ROUTES
    assert results[0].output == results[1].output == results[2].output
    assert found(picture.targets, results[0].output) == len(picture.targets) > 0
    assert len({result.model_hash for result in results}) == 1
    assert [result.energy_source for result in results][1:] == ["modelled", "modelled"]
    assert all(result.energy_j > 0 and result.position is None for result in results)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("size", [1, 1_301, 131_072, 3_000_001, 40_000_000])
def test_a_payload_arrives_whole(client, route, size):
    data = payload(size)
    assert client.run("checksum", data, 60, route).output == checksum(data)


def test_pipelined_and_threaded_tasks_get_their_own_answers(client):
    payloads = [payload(1000 + 997 * index, index) for index in range(120)]
    futures = [client.submit("checksum", data, 60, ROUTES[index % 3]) for index, data in enumerate(payloads[:100])]
    outputs = {}
    threads = [
        threading.Thread(target=lambda d=data: outputs.update({d: client.run("checksum", d, 60).output}))
        for data in payloads[100:]
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    answers = [future.result().output for future in futures] + [outputs[data] for data in payloads[100:]]
    assert answers == [checksum(data) for data in payloads]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("anomaly", b""), "empty"),
        (("anomaly", b"just some text"), "not a picture"),
        (("anomaly", b"just some text", 10, "wifi"), "not a picture"),
        (("nothing", b"x"), "unknown workload 'nothing'"),
        (("checksum", b"x", 1, "pigeon"), "unknown route 'pigeon'"),
        (("checksum", b"x", -1), "deadline must be above 0"),
        (("checksum", b"x", float("nan")), "deadline must be above 0"),
        (("checksum", bytes(64_000_001)), "over the limit of 64 MB"),
        (("moody", b"raise", 10, "local"), "no such target"),
        (("moody", b"raise", 10, "lte"), "no such target"),
        (("moody", b"die", 10, "local"), "worker died"),
        (("moody", b"die", 10, "wifi"), "worker died"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_answered_with_its_cause(client, arguments, cause):
    for result in (client.run(*arguments), client.submit(*arguments).result()):
        assert (result.status, result.output) == ("failed", None)
        assert cause in result.error
    assert client.run("moody", b"", route="local").status == "failed"
    assert client.run("moody", b"ok", route="local").output == "fine"


@pytest.mark.parametrize("route", ["local", "wifi", None])
def test_a_workload_that_hangs_expires_and_its_worker_is_replaced(client, route):
    result = client.run("moody", b"hang", 0.4, route)
    assert result.status in ("expired", "dropped")
    assert "deadline" in result.error
    assert client.run("moody", b"ok", 30, route).output == "fine"


def test_a_malformed_frame_closes_only_its_connection(bench, client):
    with socket.socket(socket.AF_UNIX) as sock:
        sock.connect(str(bench.drones[0].socket))
        sock.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert b"malformed frame" in b"".join(iter(lambda: sock.recv(4096), b""))


def test_an_oversized_payload_is_refused_before_it_is_sent(bench, client):
    with socket.socket(socket.AF_UNIX) as sock, sock.makefile("rb", buffering=0) as answers:
        sock.connect(str(bench.drones[0].socket))
        answers.read(4096)
        sock.sendall(pack(client_frames.Submit(1, "checksum", None, None, 0, 0), 4_000_000_000))
        assert b"over the limit" in answers.read(4096)


def test_the_task_socket_is_closed_to_other_users(bench):
    assert stat.S_IMODE(bench.drones[0].socket.stat().st_mode) == 0o600


def edge_answers(bench, context, data):
    with socket.create_connection(("127.0.0.1", bench.edge_port), timeout=20) as plain:
        try:
            with context.wrap_socket(plain, server_hostname=tls.EDGE_ROLE) as sock:
                sock.sendall(data)
                return bool(sock.recv(100))
        except (ssl.SSLError, ConnectionError):
            return False


def test_the_edge_admits_only_this_fleets_drones(bench, client, tmp_path):
    from uav_runtime.protocol.radio_frames import PROTOCOL, Hello

    hello = pack(Hello(PROTOCOL, 1, "wifi", {}))
    own = tls.context(str(bench.drones[0].folder / "credentials"), server=False)
    assert edge_answers(bench, own, hello)
    assert not edge_answers(bench, own, b"\0\0\0\3\0\0\0\0abc")

    authority = bench.edge.folder / "credentials" / tls.AUTHORITY_FILE
    assert not edge_answers(bench, ssl.create_default_context(cafile=authority), hello)
    create_fleet(tmp_path, 1)
    stranger = tls.context(str(tmp_path / "drone-1" / "credentials"), server=False)
    stranger.load_verify_locations(authority)
    assert not edge_answers(bench, stranger, hello)
    assert not edge_answers(bench, tls.context(str(bench.edge.folder / "credentials"), server=False), hello)
    wait_for(lambda: "certificate of this fleet" in bench.edge.log.read_text(), "the edge to say why")


def test_submit_prints_a_line_for_each_image_in_order(bench, tmp_path):
    (tmp_path / "a.jpg").write_bytes(scene(2).jpeg)
    with (tmp_path / "huge.jpg").open("wb") as huge:
        huge.truncate(70_000_000)
    images = [tmp_path / name for name in ("a.jpg", "missing.jpg", "huge.jpg", "a.jpg")]
    done = command("submit", "--config", bench.drones[0].config, "--workload", "anomaly", "--parallel", 3, *images)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["status"] for line in lines] == ["ok", "failed", "failed", "ok"]
    assert "No such file" in lines[1]["error"]
    assert "70.0 MB" in lines[2]["error"]
    assert done.returncode == 1


def test_status_has_the_promised_fields_and_null_for_unknown(bench, client):
    client.run("checksum", payload(500_000), route="wifi")
    status = json.loads(command("status", "--config", bench.drones[0].config, "--json").stdout)
    wifi, lte = status["links"]["wifi"], status["links"]["lte"]
    assert wifi["up"]
    assert min(wifi["rate_mbps"], wifi["rtt_ms"], wifi["bytes_sent"] - 500_000) > 0
    assert 0 <= wifi["loss_pct"] < 100
    unknown = [wifi["rssi_dbm"], lte["rsrq_db"], lte["rsrp_dbm"], lte["sinr_db"], status["flight"]["distance_m"]]
    assert unknown == [None] * 5
    assert "wifi      up" in command("status", "--config", bench.drones[0].config).stdout


def test_a_second_daemon_on_the_same_folder_is_refused(bench, client):
    done = command("run", "--config", bench.drones[0].config)
    assert (done.returncode, "another daemon" in done.stderr) == (1, True)


def test_the_client_imports_nothing_heavy():
    check = "import sys; from uav_runtime import Client; print({'numpy', 'onnxruntime', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"


@pytest.mark.parametrize("route", ROUTES)
def test_a_raw_frame_gives_what_its_picture_gives(client, route):
    image = Image.open(io.BytesIO(scene(4, (640, 480)).jpeg))
    image.save(lossless := io.BytesIO(), "PNG")
    expected = client.run("anomaly", lossless.getvalue(), route=route).output
    assert expected["detections"]
    frames = [Frame(640, 480) for _ in range(10)]  # more than the daemon keeps mapped
    for frame in frames * 2:
        np.asarray(frame.pixels)[:] = 0
        assert client.run("anomaly", frame, route=route).output["detections"] == []
        np.asarray(frame.pixels)[:] = image
        assert client.run("anomaly", frame, route=route).output == expected
    assert client.submit("anomaly", frames[0], route=route).result().output == expected
    assert client.run("anomaly", np.asarray(image)[:, :, ::-1].copy()[:, :, ::-1], route=route).output == expected
