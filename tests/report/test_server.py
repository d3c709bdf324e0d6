import asyncio

import msgspec
import psutil
import pytest

from benchmarks.browser import free_address
from benchmarks.served import ServedPage
from tests.report.flights import leg
from uav_runtime.cli.running_edge import EdgeNotRunning, ask_edge
from uav_runtime.common.errors import UserError
from uav_runtime.config.files import EdgeConfig
from uav_runtime.edge.metrics import Metrics
from uav_runtime.edge.page_process import PageProcess, open_listener
from uav_runtime.workloads.channel import WorkloadInfo
from uav_runtime.workloads.process import WorkerProcess


def test_only_changed_sections_are_sent_again(store, served):
    def changes(last):
        numbers, last = [], {**last, "more": True}
        while last["more"]:
            last = served.get(f"/updates?epoch={last['epoch']}&since={last['version']}").json()
            numbers += [section["number"] for section in last["sections"]]
        return sorted(numbers), last

    store.add("a", "run", leg(0, 100) + leg(110, 600))
    numbers, update = changes({"epoch": "", "version": 0})
    assert numbers == [0, 1, 2]
    store.add("a", "run", leg(0, 100))
    assert changes(update)[0] == []
    store.add("a", "run", leg(100, 110))
    assert changes(update)[0] == [0]
    assert changes({**update, "epoch": "earlier"})[0] == [0, 1, 2]


def test_unknown_paths_and_malformed_queries_are_refused(served):
    paths = ("/results.sqlite", "/page/../store.py", "/page/%2e%2e/x.js", "/page/no.js", "/crops", "/updates?since=x")
    assert [served.get(path).status for path in paths] == [404, 404, 404, 404, 400, 400]


def test_the_pages_modules_are_served_as_scripts(served):
    reply = served.get("/page/main.js")
    assert (reply.status, reply.headers["Content-Type"]) == (200, "text/javascript") and reply.body


def test_a_command_runs_in_the_edge_and_its_refusal_is_passed_on(served):
    async def double(arguments):
        await asyncio.sleep(0)
        if msgspec.convert(arguments, dict[str, int])["n"] < 0:
            raise UserError("too small")
        return {"n": 2 * arguments["n"]}

    served.commands["double"] = double
    assert ask_edge(served.config, "/edge/double", {"n": 2}) == {"n": 4}
    with pytest.raises(UserError, match="too small"):
        ask_edge(served.config, "/edge/double", {"n": -1})
    bodies = ({"n": "x"}, [], b"{", {}, {"n": "x" * 1_000_000})
    assert [served.post("/edge/double", body).status for body in bodies] == [400, 400, 400, 500, 413]
    assert served.post("/edge/halve", {}).status == 404


def test_a_command_never_reaches_another_edge_that_has_taken_the_port(tmp_path):
    with ServedPage(tmp_path / "ours") as ours:
        pass
    with pytest.raises(EdgeNotRunning):
        ask_edge(ours.config, "/fleet")
    with ServedPage(tmp_path / "theirs", ours.config.page), pytest.raises(EdgeNotRunning):
        ask_edge(ours.config, "/fleet")


def test_a_pages_process_that_hangs_is_started_again(tmp_path, monkeypatch, caplog):
    async def run():
        page = PageProcess()
        await page.open(EdgeConfig(listen="127.0.0.1:1", page=free_address(), state_dir=str(tmp_path)), {})
        while len(started) < 2:
            await asyncio.sleep(0.01)
        await page.close()

    def stopped(*arguments):
        started.append(process := WorkerProcess(*arguments))
        psutil.Process(process.pid).suspend()
        return process

    started = []
    monkeypatch.setattr("uav_runtime.edge.page_process.WorkerProcess", stopped)
    monkeypatch.setattr("uav_runtime.edge.page_process.RESTART_S", 0.0)
    monkeypatch.setattr("uav_runtime.report.web.channel.HUNG_S", 0.05)
    asyncio.run(asyncio.wait_for(run(), 60))
    assert "it hung" in caplog.text and not any(psutil.pid_exists(each.pid) for each in started)


def test_an_unusable_address_is_explained(served):
    with pytest.raises(UserError, match=f"cannot serve the page.*{served.config.page}"):
        open_listener(served.config)


def test_the_metrics_name_the_provider_that_each_model_has_now():
    metrics = Metrics()
    metrics.page({"detect": WorkloadInfo("", "", "CUDA")})
    _, text = metrics.page({"detect": WorkloadInfo("", "", "CPU", "CUDA"), "call": WorkloadInfo("", "")})
    lines = [line for line in text.splitlines() if line.startswith("uav_edge_provider")]
    assert lines == ['uav_edge_provider{failed_provider="CUDA",provider="CPU",workload="detect"} 1.0']
