"""The driver on real sockets and a pseudo-terminal, all on this machine."""

import asyncio
import contextlib
import io
import logging
import math
import os
import select
import socket
import tempfile
import time
import tty
from pathlib import Path

import pytest
from pytest import approx

from tests.autopilot.bench import assert_harmless, decode, of_type, telemetry
from uav_runtime.config.autopilot import MavlinkConfig
from uav_runtime.drone.sensors.autopilot.link import Autopilot, check_autopilot
from uav_runtime.drone.sensors.autopilot.readings import GroundStatus
from uav_runtime.ground.geodesy import ground_distance_m
from uav_runtime.system import service
from uav_sitl.autopilot import HOME, SAMPLE_FLIGHT, SCRIPT_EPOCH_S, EmulatedAutopilot, read_tlog, scripted_flight
from uav_sitl.flights.vehicle import Replay


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(type=kind) as sock:
        sock.bind(("127.0.0.1", 0))
        return sock.getsockname()[1]


async def until(condition, meanwhile=lambda: None):
    async with asyncio.timeout(30):
        while not (value := condition()):
            with contextlib.suppress(BlockingIOError):
                meanwhile()
            await asyncio.sleep(0.05)
    return value


@contextlib.asynccontextmanager
async def running(*runners):
    tasks = [asyncio.create_task(runner.run()) for runner in runners]
    try:
        yield runners[0]
        assert not any(task.done() for task in tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def driver(url, status=GroundStatus, **config):
    return Autopilot(MavlinkConfig(url, **config), status)


def distance_m(autopilot):
    flight = autopilot.latest.fresh(time.monotonic())
    return flight and flight.distance_m


def fault_code(autopilot):
    return autopilot.latest.fault and autopilot.latest.fault.code


def now_telemetry(**options):
    return telemetry(time.monotonic() % 1e6, **options)


async def converse(autopilot, write, read, up_m=400):
    """Telemetry goes in until it shows in the latest reading and our heartbeat has come back."""
    heard = []

    def exchange():
        write(now_telemetry(north_m=0, up_m=up_m))
        heard.extend(decode(read(4096)))

    await until(lambda: distance_m(autopilot) == approx(up_m) and of_type(heard, "HEARTBEAT"), exchange)
    assert_harmless(heard, system=1)
    assert autopilot.latest.fault is None


async def udp_server_is_called():
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        async with running(driver(f"udpout:127.0.0.1:{server.getsockname()[1]}")) as autopilot:
            await asyncio.to_thread(select.select, [server], [], [], 60)
            knock, client = server.recvfrom(100)
            assert knock == b""
            await converse(autopilot, lambda data: server.sendto(data, client), server.recv)


async def tcp_clients_come_and_go():
    port = free_port(socket.SOCK_STREAM)
    async with running(driver(f"tcpin:127.0.0.1:{port}")) as autopilot:
        await until(lambda: fault_code(autopilot) == "autopilot.silent")
        for up_m in (100, 200):
            with socket.create_connection(("127.0.0.1", port)) as client:
                client.setblocking(False)
                await converse(autopilot, client.send, client.recv, up_m)


async def router_restarts():
    port = free_port(socket.SOCK_STREAM)
    async with running(driver(f"tcp:127.0.0.1:{port}")) as autopilot:
        for up_m in (100, 200):
            await until(lambda: fault_code(autopilot) == "autopilot.port" and distance_m(autopilot) is None)
            with socket.create_server(("127.0.0.1", port)) as router:
                router.setblocking(False)
                with (await asyncio.get_running_loop().sock_accept(router))[0] as client:
                    await converse(autopilot, client.send, client.recv, up_m)


async def router_loses_power():
    with socket.create_server(("127.0.0.1", 0)) as router:
        router.setblocking(False)
        async with running(driver(f"tcp:127.0.0.1:{router.getsockname()[1]}")) as autopilot:
            accept = asyncio.get_running_loop().sock_accept
            with (await accept(router))[0], (await accept(router))[0] as second:  # the first stays open and silent
                await converse(autopilot, second.send, second.recv)


async def cable_is_pulled():
    with tempfile.TemporaryDirectory() as folder:
        await plug_in_twice(Path(folder, "serial0"))


async def plug_in_twice(device):
    async with running(driver(f"{device},115200")) as autopilot:
        for up_m in (100, 200):
            await until(lambda: fault_code(autopilot) == "autopilot.port")
            ours, theirs = os.openpty()
            tty.setraw(theirs)
            os.set_blocking(ours, False)
            device.symlink_to(os.ttyname(theirs))
            await converse(autopilot, lambda data, fd=ours: os.write(fd, data), lambda n, fd=ours: os.read(fd, n), up_m)
            device.unlink()
            os.close(ours)
            os.close(theirs)


PORT_SCENARIOS = (udp_server_is_called, tcp_clients_come_and_go, router_restarts, router_loses_power, cable_is_pulled)


@pytest.fixture(scope="module")
def ports():
    """Runs the scenarios together, since they mostly wait. Gives each one's error, and all that they printed."""
    outcomes, output = {}, io.StringIO()

    async def side_by_side():
        errors = await asyncio.gather(
            *(asyncio.wait_for(each(), 60) for each in PORT_SCENARIOS), return_exceptions=True
        )
        outcomes.update(zip(PORT_SCENARIOS, errors, strict=True))

    logging.root.addHandler(handler := logging.StreamHandler(output))
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        service.run(side_by_side())
    logging.root.removeHandler(handler)
    return outcomes | {"output": output.getvalue()}


@pytest.mark.parametrize("scenario", PORT_SCENARIOS)
def test_the_port_works_and_recovers(ports, scenario):
    if ports[scenario]:
        raise ports[scenario]


def test_ports_recover_quietly(ports):
    assert ports["output"] == ""


def test_a_scripted_flight_drives_the_driver():
    async def fly():
        port = free_port()
        vehicle = EmulatedAutopilot(scripted_flight(lambda t: (0, 10 * t, 80), system_id=5), port)
        async with running(driver(f"udpin:127.0.0.1:{port}", lambda: GroundStatus("wifi")), vehicle) as autopilot:
            await until(lambda: of_type(vehicle.received, "NAMED_VALUE_FLOAT"))
            assert_harmless(vehicle.received, system=5)
            found = await until(lambda: autopilot.position_at(time.monotonic()))
            assert (found.height_m, found.heading_deg, found.alt_msl_m) == (80, 90, HOME.alt_msl_m + 80)
            flown_m = ground_distance_m(HOME.lat_deg, HOME.lon_deg, found.lat_deg, found.lon_deg)
            assert flown_m == approx(10 * (found.gps_time_s - SCRIPT_EPOCH_S), abs=5)
            assert 80 <= distance_m(autopilot) <= math.hypot(10 * vehicle.time_s, 80) + 20
            autopilot.base = HOME
            await until(lambda: autopilot.latest.fresh(time.monotonic()).origin == "base")

    service.run(fly())


def test_a_log_replays_from_the_middle_and_a_broken_status_costs_no_position(caplog):
    async def fly():
        port = free_port()
        vehicle = EmulatedAutopilot(read_tlog(SAMPLE_FLIGHT), port, speedup=2, start_s=140)
        async with running(driver(f"udp:127.0.0.1:{port}", lambda: 1 / 0), vehicle) as autopilot:
            await until(lambda: of_type(vehicle.received, "HEARTBEAT") and distance_m(autopilot))
            flown_m, truth = distance_m(autopilot), Replay([])
            for time_s, packet in read_tlog(SAMPLE_FLIGHT):
                if time_s <= vehicle.time_s:
                    truth.track(packet, time_s)
            assert flown_m == approx(truth.place.distance_m, rel=0.2) and truth.place.distance_m > 500

    service.run(fly())
    assert len(caplog.records) == 1


def test_a_flood_is_read_a_little_at_a_time():
    async def flood():
        with socket.create_server(("127.0.0.1", 0)) as router:
            router.setblocking(False)
            async with running(driver(f"tcp:127.0.0.1:{router.getsockname()[1]}", system_id=1)) as autopilot:
                with (await asyncio.get_running_loop().sock_accept(router))[0] as client:
                    client.send(b"".join(telemetry(n, 0, n) for n in range(1, 201)))
                    seen = set()
                    async with asyncio.timeout(30):
                        while 200 not in seen:
                            seen.add(distance_m(autopilot))
                            await asyncio.sleep(0)
                    assert len(seen) > 10  # the loop had a turn between the pieces

    service.run(flood())


def test_doctor_names_an_unplugged_cable(tmp_path):
    (unplugged,) = asyncio.run(check_autopilot(MavlinkConfig(str(tmp_path / "ttyACM0"))))
    assert (unplugged.level, "cable" in unplugged.fix) == ("fail", True)


def test_doctor_names_a_port_that_another_program_holds():
    with socket.socket(type=socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.1", 0))
        config = MavlinkConfig(f"udpin:127.0.0.1:{other.getsockname()[1]}", system_id=1)
        assert "another program" in asyncio.run(check_autopilot(config))[0].fix


def test_doctor_passes_a_working_autopilot():
    async def check():
        port = free_port()
        config = MavlinkConfig(f"udpin:127.0.0.1:{port}", system_id=1)
        async with running(EmulatedAutopilot(scripted_flight(lambda t: (0, 0, 0)), port, speedup=5)):
            assert [diagnosis.level for diagnosis in await check_autopilot(config, timeout_s=30)] == ["ok"]

    asyncio.run(check())


def test_doctor_sends_no_heartbeat_whose_end_would_be_an_alarm():
    async def check():
        port = free_port()
        async with running(EmulatedAutopilot(scripted_flight(lambda t: None), port)) as vehicle:
            (fault,) = await check_autopilot(MavlinkConfig(f"udpin:127.0.0.1:{port}", system_id=1), timeout_s=4)
            assert (fault.code, of_type(vehicle.received, "HEARTBEAT")) == ("autopilot.gps", [])

    asyncio.run(check())


def test_the_track_goes_on_across_a_reload():
    async def fly():
        port = free_port()
        autopilot = driver(f"udpin:127.0.0.1:{port}", system_id=1)
        async with running(EmulatedAutopilot(scripted_flight(lambda t: (10 * t, 0, 50)), port)):
            async with running(autopilot):
                await until(lambda: autopilot.position_at(time.monotonic()))
            closed_at_s = time.monotonic()
            await asyncio.sleep(1)
            async with running(autopilot):
                await until(lambda: autopilot.latest.age_s(time.monotonic()) < 1 and distance_m(autopilot))
                assert all(autopilot.position_at(closed_at_s + step / 4) for step in range(5))

    service.run(fly())
