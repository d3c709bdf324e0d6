import contextlib
import http.client
import json

import pytest

from benchmarks.browser import free_address
from tests.report.flights import leg
from uav_runtime.common.errors import UserError
from uav_runtime.edge.metrics import Metrics
from uav_runtime.report.server import ConnectedDrone, PageServer
from uav_runtime.workloads.channel import WorkloadInfo


@pytest.fixture
def address(store):
    address = free_address()
    with PageServer(
        address,
        store,
        lambda: [ConnectedDrone("new", "run", ["lte"], 0.5, [])],
        {"/metrics": lambda: ("text/plain", b"up 1")},
    ):
        yield address


def ask(address, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read(), reply.headers


def test_only_changed_sections_are_sent_again(store, address):
    def changes(last):
        numbers, last = [], {**last, "more": True}
        while last["more"]:
            last = json.loads(ask(address, f"/updates?epoch={last['epoch']}&since={last['version']}")[1])
            numbers += [section["number"] for section in last["sections"]]
        return sorted(numbers), last

    store.add("a", "run", leg(0, 100) + leg(110, 600))
    numbers, update = changes({"epoch": "", "version": 0})
    assert numbers == [0, 1, 2]
    assert {drone["name"]: bool(drone["live"]) for drone in update["drones"]} == {"a": False, "new": True}
    store.add("a", "run", leg(0, 100))
    assert changes(update)[0] == []
    store.add("a", "run", leg(100, 110))
    assert changes(update)[0] == [0]
    assert changes({**update, "epoch": "earlier"})[0] == [0, 1, 2]


def test_a_foreign_host_header_is_refused(address):
    for host in ("localhost:80", "127.0.0.1", "[::1]:8080"):
        assert ask(address, "/metrics", Host=host)[:2] == (200, b"up 1")
    for host in ("example.invalid", "localhost.example.invalid", "127.0.0.1.example.invalid:80", "", "["):
        assert ask(address, "/updates", Host=host)[0] == 403


def test_the_page_may_load_nothing_foreign_and_may_not_be_framed(address):
    policy = ask(address, "/")[2]["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_nothing_can_be_posted(address):
    assert ask(address, "/", "POST")[0] == 501


def test_unknown_paths_and_malformed_queries_are_refused(address):
    assert [ask(address, path)[0] for path in ("/results.sqlite", "/crops", "/updates?since=x")] == [404, 400, 400]


def test_a_store_that_cannot_be_read_makes_the_updates_unavailable(store, address):
    store.close()
    assert ask(address, "/updates")[0] == 503


def test_an_unusable_address_is_explained(store, address):
    for unusable in (address, "8080"):
        with pytest.raises(UserError, match=f"cannot serve the page on {unusable}"):
            PageServer(unusable, store, list)


def test_the_metrics_name_the_provider_that_each_model_has_now():
    metrics = Metrics()
    metrics.page({"detect": WorkloadInfo("", "", "CUDA")})
    _, text = metrics.page({"detect": WorkloadInfo("", "", "CPU", "CUDA"), "call": WorkloadInfo("", "")})
    lines = [line for line in text.decode().splitlines() if line.startswith("uav_edge_provider")]
    assert lines == ['uav_edge_provider{failed_provider="CUDA",provider="CPU",workload="detect"} 1.0']
