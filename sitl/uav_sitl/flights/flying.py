"""Flies fleets on the bench: vehicles move, radios follow them, and cameras hand pictures to real daemons."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from uav_runtime import Client
from uav_runtime.common.result import Result
from uav_sitl.bench import Bench, Drone
from uav_sitl.devices.board import EmulatedBoard
from uav_sitl.flights.camera import Job, Picture, payload
from uav_sitl.flights.coverage import Coverage, Link
from uav_sitl.flights.vehicle import Place, Vehicle
from uav_sitl.modem import EmulatedModem
from uav_sitl.processes import amend_config, free_port

TICK_S = 0.02
RADIO_S = 0.1


@dataclass(frozen=True)
class Shot:
    time_s: float
    place: Place | None  # by the bench's own tracking
    picture: Picture
    answer: Future[Result]


@dataclass
class Aircraft:
    vehicle: Vehicle
    coverage: Coverage
    name: str = ""
    links: dict[str, Link] = field(default_factory=dict)
    shots: list[Shot] = field(default_factory=list)
    status: dict[str, Any] = field(default_factory=dict)  # its daemon's, at the end


@dataclass(frozen=True)
class Fleet:
    """Each has its own edge and its own air."""

    folder: Path
    aircraft: Sequence[Aircraft]
    policy: str = "actor"
    actor: Path | None = None  # None: the shipped one


class _Rig:
    """One aircraft, wired to its daemon. Its whole flight runs `delay_s` late."""

    def __init__(self, aircraft: Aircraft, bench: Bench, drone: Drone, modem: EmulatedModem, delay_s: float) -> None:
        self.aircraft, self.drone, self.delay_s = aircraft, drone, delay_s
        self._bench, self._modem, self._port = bench, modem, free_port()
        self._radios_at_s = -math.inf
        self._camera_from_s: float | None = None
        aircraft.name = drone.name
        devices = {"links": {"lte": {"modem": modem.path}}, "mavlink": {"url": f"udpin:127.0.0.1:{self._port}"}}
        amend_config(drone.config, devices)

    def fly(self, stop: threading.Event) -> None:
        if not stop.wait(self.delay_s):
            self.aircraft.vehicle.fly(self.drone, self._port, stop)

    def tune_radios(self, time_s: float) -> None:
        if time_s < self._radios_at_s + RADIO_S:
            return
        self._radios_at_s, aircraft, place = time_s, self.aircraft, self.aircraft.vehicle.place
        where = (place.distance_m, place.position.height_m or 0.0) if place else (0.0, 0.0)
        aircraft.links = aircraft.coverage.at(time_s, *where)
        for name, link in aircraft.links.items():
            self._bench.set_link(self.drone, name, link.rate_mbps, link.rtt_ms)
        if signal := aircraft.links["lte"].signal:
            self._modem.set_signal(*signal)
        else:
            self._modem.set_no_service()

    def shoot(self, client: Client, job: Job, time_s: float, duration_s: float) -> bool:
        """Take a picture if one is due. False once the camera has run for `duration_s`."""
        vehicle, shots = self.aircraft.vehicle, self.aircraft.shots
        if not vehicle.under_way:
            return True
        if self._camera_from_s is None:
            self._camera_from_s = math.ceil(time_s / job.gap_s) * job.gap_s
        due_s = len(shots) * job.gap_s
        if due_s < duration_s and time_s >= self._camera_from_s + due_s:
            picture = job.pictures[len(shots) % len(job.pictures)]
            answer = client.submit(job.workload, payload(picture), job.deadline_s)
            shots.append(Shot(time_s, vehicle.place, picture, answer))
        return due_s < duration_s


def fly(
    fleets: Sequence[Fleet],
    job: Job,
    watch: Callable[[float], None],
    stop: threading.Event,
    duration_s: float = math.inf,
    kind: type[Bench] = Bench,
) -> None:
    """Until every flight is over, the cameras have run for `duration_s`, or `stop` is set."""
    with ExitStack() as cleanup:
        benches, rigs = [], []
        modems = cleanup.enter_context(ExitStack())  # unplugged only once the daemons have stopped
        for order, fleet in enumerate(fleets):
            benches.append(bench := cleanup.enter_context(_bench(kind, fleet, job)))
            # A local run has one thread here, and stands for one that keeps all of a Pi's cores busy.
            board = asyncio.run_coroutine_threadsafe(EmulatedBoard(fleet.folder / "board", cores=1).run(), bench.loop)
            cleanup.callback(board.cancel)
            for number, (aircraft, drone) in enumerate(zip(fleet.aircraft, bench.drones, strict=True)):
                # All share this machine's processor, so they take turns at it.
                delay_s = job.gap_s * (number + order / len(fleets)) / len(bench.drones)
                rigs.append(_Rig(aircraft, bench, drone, modems.enter_context(EmulatedModem()), delay_s))
        for bench in benches:
            bench.launch()
        for bench in benches:
            bench.wait_until_ready()
        clients = [cleanup.enter_context(rig.drone.client()) for rig in rigs]
        threads = cleanup.enter_context(ThreadPoolExecutor(len(rigs), "vehicle"))
        over = threading.Event()
        cleanup.callback(over.set)
        flights = [threads.submit(rig.fly, over) for rig in rigs]
        began_s, busy = time.monotonic(), True
        while busy:
            time.sleep(TICK_S)
            time_s, busy = time.monotonic() - began_s, False
            for rig, client, flight in zip(rigs, clients, flights, strict=True):
                rig.drone.check_alive()
                rig.tune_radios(own_s := max(0.0, time_s - rig.delay_s))
                if flight.done():
                    flight.result()
                elif not stop.is_set():
                    busy |= rig.shoot(client, job, own_s, duration_s)
                busy |= not all(shot.answer.done() for shot in rig.aircraft.shots[-100:])
            watch(time_s)
        for rig, client in zip(rigs, clients, strict=True):
            rig.aircraft.status = client.status()


def _bench(kind: type[Bench], fleet: Fleet, job: Job) -> Bench:
    common = {"threads": 1, "workloads": {job.workload: msgspec.to_builtins(job.table)}}
    board = {"sysfs": "../board", "slowdown": round(job.slowdown, 2)}
    learning = {"listen": None, "peers": None}  # not init's fixed ports: each takes a free one, and the edge names it
    drone = {
        "board": board,
        "learning": learning,
        "routing": {"policy": fleet.policy, "model": fleet.actor and fleet.actor.absolute()},
    }
    return kind(fleet.folder, len(fleet.aircraft), common=common, drone=drone, edge={"workers": 1})
