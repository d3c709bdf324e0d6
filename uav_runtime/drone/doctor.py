"""The preflight check. Devices that a running daemon holds are asked about through the daemon."""

import asyncio
import secrets
import time
from pathlib import Path
from typing import Literal, cast

import msgspec

from uav_runtime.client import Client, DaemonError
from uav_runtime.common.diagnosis import Diagnosis, compare_workloads
from uav_runtime.common.errors import UserError
from uav_runtime.common.limits import MAX_PACKET_BYTES
from uav_runtime.common.release import RELEASE
from uav_runtime.config.files import DroneConfig, LinkConfig, load_config
from uav_runtime.drone.camera_check import check_camera, newest_picture
from uav_runtime.drone.capture.last_picture import LastPicture
from uav_runtime.drone.links.budget import Budget, budget_fault, usage_file
from uav_runtime.drone.links.edge_connection import GreetedStream
from uav_runtime.drone.policy.active import ActivePolicy
from uav_runtime.drone.sensors.autopilot.link import check_autopilot
from uav_runtime.drone.sensors.autopilot.readings import Flight
from uav_runtime.drone.sensors.energy.meter import EnergyMeter
from uav_runtime.drone.sensors.interfaces import check_interface
from uav_runtime.drone.sensors.lte import LteSignal, check_modem, judge_signal
from uav_runtime.drone.sensors.wifi import check_wifi
from uav_runtime.drone.sources.stream.check import check_stream
from uav_runtime.drone.status import Status
from uav_runtime.protocol.radio_frames import MAX_ECHO_BYTES, PROTOCOL, FromEdge, Hello, Ping, Pong
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_runtime.system import tls
from uav_runtime.system.packets import SMALLER_PACKETS
from uav_runtime.system.storage import check_disk
from uav_runtime.transport.dial import Dialer
from uav_runtime.workloads.adopted import followed, read_adopted
from uav_runtime.workloads.pool import Workers

SPARE_DISK_MB = 50
DAEMONS_OWN_FAULTS = ("disk", "state", "workload", "model", "watch", "camera", "fleet")


async def examine(config_path: Path) -> list[Diagnosis]:
    try:
        config = load_config(config_path, DroneConfig)
        links = config.links.by_route()
        name = tls.own_name(config.credentials) if links else "a drone with no links"
    except UserError as error:
        return [Diagnosis("config", "fail", str(error), "correct it, and check again")]
    diagnoses = [Diagnosis("config", "ok", f"{config_path} is that of {name}")]
    status = _ask_daemon(config, diagnoses)
    fingerprints = await _load_workloads(config, diagnoses)
    checks = [_link(config, route, link, fingerprints) for route, link in links.items()]
    flights = [status.flight if status else Flight()]
    wifi, lte = config.links.wifi, config.links.lte
    if wifi and wifi.interface:
        checks.append(check_wifi(wifi.interface))
    if lte and lte.modem and status:
        signal = status.links.lte
        reading = LteSignal(signal.rsrq_db, signal.rsrp_dbm, signal.sinr_db, signal.technology)
        diagnoses += _from_daemon(status, "modem", judge_signal(reading))
    elif lte and lte.modem:
        checks.append(check_modem(lte.modem, lte.interface))
    if config.mavlink and status:
        diagnoses += _from_daemon(status, "autopilot", Diagnosis("autopilot.link", "ok", "the vehicle has a 3-D fix"))
    elif config.mavlink:
        checks.append(check_autopilot(config.mavlink, heard=flights.append))
    checks.append(asyncio.to_thread(lambda: EnergyMeter(config.board, Path(config.state_dir)).diagnoses()))
    for found in await asyncio.gather(*checks):
        diagnoses += found
    of_stream, frame_size = await check_stream(config_path, config, status)
    picture = LastPicture(*frame_size) if frame_size else status.picture if status else None
    picture = picture or await asyncio.to_thread(newest_picture, config)
    diagnoses += of_stream + check_camera(config, picture, flights[-1].gimbal_pitch_deg)
    diagnoses += [
        _model(config),
        check_disk(Path(config.state_dir), SPARE_DISK_MB, config.log_mb, "the flight log", "log_mb"),
    ]
    if status:  # what only the daemon can know, such as a workload whose files changed after it started
        diagnoses += [fault for fault in status.faults if fault.code.startswith(DAEMONS_OWN_FAULTS)]
    return list(dict.fromkeys(diagnoses))


def _ask_daemon(config: DroneConfig, diagnoses: list[Diagnosis]) -> Status | None:
    try:
        with Client(config.socket, wait_s=0) as client:
            status = msgspec.convert(client.status(), Status)
    except DaemonError as error:
        if isinstance(error.__cause__, FileNotFoundError | ConnectionRefusedError):
            diagnoses.append(Diagnosis("daemon", "warn", "the daemon is not running", "start it before take-off"))
        else:
            fix = "run doctor as the daemon's user, or restart the daemon"
            diagnoses.append(Diagnosis("daemon", "fail", str(error), fix))
        return None
    diagnoses.append(Diagnosis("daemon", "ok", f"the daemon has been up for {status.uptime_s:.0f} s"))
    return status


def _from_daemon(status: Status, sensor: str, well: Diagnosis) -> list[Diagnosis]:
    if faults := [fault for fault in status.faults if fault.code.startswith(sensor)]:
        return faults
    if sensor in status.sensors and status.sensors[sensor].fresh:
        return [well]
    fix = "check it; restart the daemon if the config has changed"
    return [Diagnosis(f"{sensor}.stale", "fail", f"the daemon has no reading from the {sensor}", fix)]


async def _load_workloads(config: DroneConfig, diagnoses: list[Diagnosis]) -> dict[str, str]:
    try:
        workers = Workers(followed(config, read_adopted(config)).workloads, 1, threads=1)
        await workers.start()
    except UserError as error:
        diagnoses.append(Diagnosis("workload.load", "fail", str(error), "correct that table or its files"))
    else:
        diagnoses.append(Diagnosis("workload.load", "ok", f"workloads load: {', '.join(workers.infos)}"))
        await workers.close()
    return {name: info.fingerprint for name, info in workers.infos.items()}


class _TrialStream(GreetedStream):
    def __init__(self) -> None:
        super().__init__()
        self.echoes: asyncio.Queue[int] = asyncio.Queue()  # the bytes of padding in each `Pong`

    def frame_received(self, head: FromEdge, body: memoryview | None) -> None:
        super().frame_received(head, body)
        if isinstance(head, Pong):
            self.echoes.put_nowait(len(body or b""))


async def _full_packets(name: str, stream: _TrialStream, patience_s: float) -> Diagnosis:
    """A greeting fits in small packets, so it passes on a path that no picture or find would."""
    code, packets = f"{name}.packets", f"full-size packets (up to {MAX_PACKET_BYTES} bytes)"
    stream.send(Ping(MAX_ECHO_BYTES), bytes(MAX_ECHO_BYTES))
    try:
        echoed = await asyncio.wait_for(stream.echoes.get(), patience_s)
    except TimeoutError:
        return Diagnosis(code, "fail", f"the edge answers small packets, but not {packets}", SMALLER_PACKETS)
    if not echoed:
        return Diagnosis(code, "ok", f"{packets} reach the edge, which is too old to send any back")
    return Diagnosis(code, "ok", f"{packets} pass both ways")


async def _link(config: DroneConfig, route: int, link: LinkConfig, fingerprints: dict[str, str]) -> list[Diagnosis]:
    name = cast(Literal["wifi", "lte"], ROUTE_NAMES[route])
    dialer = Dialer(link.edge, link.interface, tls.context(config.credentials, server=False), tls.EDGE_ROLE)
    stream = _TrialStream()
    hello = Hello(PROTOCOL, secrets.randbits(62), name, fingerprints, topics=(), release=RELEASE)
    try:
        with await dialer.open() as sock:
            await dialer.connect(sock, stream)
        async with asyncio.timeout(dialer.patience_s):
            welcome, rtt_s = await stream.greet(hello)
    except OSError as error:
        reached = [Diagnosis(f"{name}.edge", "fail", *dialer.explain(error))]
    else:
        reached = [Diagnosis(f"{name}.edge", "ok", f"the edge at {link.edge} answers in {rtt_s * 1000:.1f} ms")]
        reached.append(await _full_packets(name, stream, tls.patience_s(rtt_s)))
        if fingerprints:
            same = Diagnosis("workload.match", "ok", "the edge holds the same workloads")
            reached += compare_workloads(fingerprints, welcome.workloads)[1] or [same]
    finally:
        stream.drop()
    address = dialer.found[0][4][0] if dialer.found else None
    diagnoses = await check_interface(link.interface, address) if link.interface else []
    if link.budget_mb is not None:
        budget = Budget(link, usage_file(config.state_dir, route).load())
        budget.follow_clock(time.time())
        left = Diagnosis(f"{name}.budget", "ok", f"{budget.left / 1e6:.0f} of {link.budget_mb:g} MB of data are left")
        reached.append(budget_fault(name, budget) or left)
    return diagnoses + reached


def _model(config: DroneConfig) -> Diagnosis:
    active = ActivePolicy(config)
    active.load()
    return active.fault or Diagnosis("model", "ok", f"{active.path} loads, and the {active.policy} policy routes")
