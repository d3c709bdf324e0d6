"""The edge's check of itself and of its fleet, whether or not it is running."""

import asyncio
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError
from uav_runtime.common.release import RELEASE
from uav_runtime.config.files import EdgeConfig
from uav_runtime.edge.fleet.describing import describe_all
from uav_runtime.edge.fleet.known import known_file
from uav_runtime.edge.fleet.view import Fleet, FleetDrone
from uav_runtime.edge.schedulers import load_scheduler
from uav_runtime.edge.setup import edge_workers
from uav_runtime.system import tls
from uav_runtime.system.address import is_loopback, split_address
from uav_runtime.system.name_lists import enrolled_names, revoked_names
from uav_runtime.system.storage import check_disk
from uav_runtime.transport.listen import listen

SPARE_DISK_MB = 500


def examine_edge(config: EdgeConfig, running: Fleet | None, stopped: bool) -> tuple[list[Diagnosis], list[FleetDrone]]:
    """`running` is what the edge says, if it answers. One that does not may yet not be `stopped`."""
    checks = [_tried("credentials", "copy them again from the fleet's folder", lambda: _credentials(config))]
    checks += _workloads(config, running)
    checks.append(_tried("scheduler", "choose another, or install again", lambda: _scheduler(config)))
    checks += _addresses(config, stopped)
    checks.append(check_disk(Path(config.state_dir), SPARE_DISK_MB, config.store_mb, "the results", "store_mb"))
    if running and running.release != RELEASE:
        message = f"the running edge is of release {running.release}, and this command of {RELEASE}"
        checks.append(Diagnosis("edge.release", "warn", message, "restart the edge"))
    if not running:
        return checks, _last_known(config)
    return [*checks, *running.faults, *map(_readiness, running.drones)], running.drones


def _readiness(drone: FleetDrone) -> Diagnosis:
    """One that is not heard may be a spare in its case, so that is only a warning."""
    answer, why = drone.ready.answer, drone.ready.why
    if answer == "yes":
        return Diagnosis("drone.ready", "ok", f"{drone.name} is ready to fly")
    if answer == "no":
        return Diagnosis("drone.ready", "fail", f"{drone.name} is not ready to fly: {why}")
    return Diagnosis("drone.ready", "warn", f"whether {drone.name} is ready is unknown: {why}")


def _last_known(config: EdgeConfig) -> list[FleetDrone]:
    """For an edge that is not running, and so hears nobody."""
    known = known_file(config.state_dir).peek() or {}
    try:
        names = (enrolled_names(config.credentials) | known.keys()) - revoked_names(config.credentials)
    except UserError:  # The check of the credentials says why.
        names = set(known)
    return describe_all(known, names, time.time(), listening=False)


def _tried(code: str, fix: str, check: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(code, "ok", check())
    except UserError as error:
        return Diagnosis(code, "fail", str(error), fix)


def _credentials(config: EdgeConfig) -> str:
    tls.check_edge(config.credentials)
    drones = enrolled_names(config.credentials) - revoked_names(config.credentials)
    return "the credentials are an edge's" + (f", in a fleet of {len(drones)} drone(s)" if drones else "")


def _scheduler(config: EdgeConfig) -> str:
    load_scheduler(config.scheduler)
    return f"the {config.scheduler} scheduler loads"


def _workloads(config: EdgeConfig, running: Fleet | None) -> Iterator[Diagnosis]:
    loaded: dict[str, str] = {}

    async def load() -> str:
        workers = edge_workers(config, most=1)
        await workers.start()
        loaded.update({name: info.made_by(name) for name, info in workers.infos.items()})
        await workers.close()
        return f"workloads load: {', '.join(loaded)}"

    yield _tried("workload.load", "correct that table or its files", lambda: asyncio.run(load()))
    if running and loaded and loaded != running.workloads:
        yield Diagnosis("config.reload", "warn", "the running edge has other workloads than its config", "reload it")


def _addresses(config: EdgeConfig, stopped: bool) -> Iterator[Diagnosis]:
    def free(address: str) -> str:
        listen(*split_address(address)).close()
        return f"{address} is free to listen on"

    for key, address in {"listen": config.listen, "page": config.page}.items():
        if address and stopped:
            fix = f"stop what uses it, or change `{key}`"
            yield _tried(f"edge.{key}", fix, functools.partial(free, address))
    if is_loopback(split_address(config.listen)[0]):
        message = f"only drones on this computer can reach {config.listen}"
        yield Diagnosis("edge.loopback", "warn", message, 'for real drones, set listen = "0.0.0.0:PORT"')
