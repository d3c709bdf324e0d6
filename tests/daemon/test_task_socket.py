"""Clients that stall, and clients that come before the daemon is ready."""

import contextlib
import threading
import time

import psutil
import pytest

from tests.daemon.fleets import fleet
from uav_runtime import Client, DaemonError
from uav_runtime.client import api
from uav_runtime.client.connection import Connection
from uav_runtime.client.presence import announce_daemon, daemon_is_running
from uav_runtime.protocol.client_frames import Submit
from uav_runtime.protocol.framing import pack
from uav_sitl.processes import wait_for


def stall(drone, size, deadline_s):
    """A connection that has sent a task's head and the first kilobyte of its picture."""
    connection, now = Connection(drone.socket, 30), time.monotonic()
    connection._socket.sendall(pack(Submit(1, "checksum", deadline_s, None, now, now), size) + bytes(1000))
    return connection


def answer(connection):
    return connection.receive(time.monotonic() + 30)[0].result


def test_stalled_clients_hold_no_more_than_the_queue_and_keep_no_other_out(tmp_path):
    with fleet(tmp_path, radios=False) as bench, contextlib.ExitStack() as cleanup:
        drone = bench.drones[0]
        memory = psutil.Process(drone.pid).memory_info
        before = memory().rss
        stalled = [cleanup.enter_context(contextlib.closing(stall(drone, 60_000_000, 600))) for _ in range(12)]
        wait_for(lambda: drone.status()["tasks"]["dropped"] == 9, "the oldest to give way")
        assert memory().rss - before < 192e6
        assert answer(stalled[0]).error == "the drone's task queue is full"
        with drone.client() as client:
            assert client.run("checksum", bytes(30_000_000), 60, "local").status == "ok"


def test_a_stalled_task_expires_and_its_connection_goes_on(tmp_path):
    with fleet(tmp_path, radios=False) as bench, contextlib.closing(stall(bench.drones[0], 2000, 0.2)) as connection:
        assert answer(connection).status == "expired"
        now = time.monotonic()
        connection._socket.sendall(bytes(1000))
        connection.send(Submit(2, "checksum", 30, None, now, now), memoryview(b"next"), now + 30)
        assert answer(connection).status == "ok"
        assert bench.drones[0].status()["tasks"]["submitted"] == 2


def test_a_client_waits_for_a_daemon_that_is_slow_to_start(tmp_path, monkeypatch):
    monkeypatch.setattr(api, "WAIT_S", 0.0)
    (tmp_path / "gate.py").write_text(
        f"import os, time\nwhile not os.path.exists({str(tmp_path / 'open')!r}):\n    time.sleep(0.01)\nrun = len\n"
    )
    with fleet(
        tmp_path / "fleet", drone={"workloads": {"gate": {"call": "gate:run", "path": tmp_path}}}, start=False
    ) as bench:
        drone = bench.drones[0]
        drone.launch()
        wait_for(lambda: daemon_is_running(drone.socket), "the daemon to begin")
        with pytest.raises(DaemonError, match="still starting"):
            Client(drone.socket, wait_s=0)
        threading.Timer(0.2, (tmp_path / "open").touch).start()
        with Client(drone.socket) as client:
            assert client.run("gate", b"four").output == 4


def test_a_client_does_not_wait_for_a_daemon_that_has_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(api, "WAIT_S", 0.0)
    with announce_daemon(tmp_path / "tasks.sock"):
        pass
    with pytest.raises(DaemonError, match="no daemon is listening"):
        Client(tmp_path / "tasks.sock")
