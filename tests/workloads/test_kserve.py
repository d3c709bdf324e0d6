"""Against a real KServe server. Set UAV_KSERVE_PYTHON to a Python that has kserve and onnxruntime."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.workloads.graphs import detector, picture
from tests.workloads.test_pool import Pool, until
from uav_runtime.config.workloads import WorkloadConfig

PORT = 8080  # in a namespace of our own, it is free


@pytest.mark.skipif("UAV_KSERVE_PYTHON" not in os.environ, reason="set UAV_KSERVE_PYTHON to a Python with kserve")
def test_forwarding_survives_the_servers_freeze_death_and_return(tmp_path):
    # The server listens on every address, so it and its client get a network with nothing but loopback.
    # Their own process namespace ends whatever is left of them.
    unshare = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    command = [*unshare, sys.executable, "-m", "tests.workloads.test_kserve", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=110)
    assert done.returncode == 0, done.stderr


def listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


@contextlib.asynccontextmanager
async def kserve(model):
    script = Path(__file__).with_name("kserve_server.py")
    with subprocess.Popen([os.environ["UAV_KSERVE_PYTHON"], script, model, str(PORT)]) as server:
        try:
            await until(listening)
            yield server
        finally:
            server.kill()


async def scenario(folder):
    path, payload = detector(folder / "m.onnx", "detr"), picture((200, 100), {"red": (40, 30, 90, 60)})
    url = f"http://127.0.0.1:{PORT}/v2/models"
    tables = {
        "here": WorkloadConfig(model=path),
        "there": WorkloadConfig(model=path, server=f"{url}/m", server_timeout_s=3),
        "misnamed": WorkloadConfig(model=path, server=f"{url}/absent"),
    }
    async with Pool(tables) as workers:

        async def fails(complaint, name="there"):
            outcome = await workers.ask(payload, name)
            assert outcome.kind == "crashed" and complaint in outcome.error, outcome

        async def works():
            outcome = await workers.ask(payload, "there")
            assert outcome.output == answer, outcome

        pids, answer = workers.pids, (await workers.ask(payload, "here")).output
        assert b"score" in answer and workers.infos["here"].fingerprint == workers.infos["there"].fingerprint
        await fails("refused")
        async with kserve(path) as server:
            await works()
            await fails("HTTP 404", "misnamed")
            server.send_signal(signal.SIGSTOP)
            await fails("timed out")
            server.send_signal(signal.SIGCONT)
            await works()
        await fails("refused")
        async with kserve(path):
            await works()
        assert workers.pids == pids


if __name__ == "__main__":
    assert os.getpid() == 1, "run this through pytest, which makes the namespaces"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    asyncio.run(scenario(Path(sys.argv[1])))
