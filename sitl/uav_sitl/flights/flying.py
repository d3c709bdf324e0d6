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
from uav_sitl.flights.camera import CameraPlan
from uav_sitl.flights.coverage import LinkConditions, RadioCoverage
from uav_sitl.flights.pictures import PictureSource, Shown
from uav_sitl.flights.vehicle import SimulatedVehicle, Whereabouts
from uav_sitl.modem import EmulatedModem
from uav_sitl.processes import amend_config, free_port

TICK_S = 0.02  # how often the cameras are checked
RADIO_S = 0.1  # how often the radios are set to the drone's place
CAMERA_DELAY_S = 0.3  # A picture is handed over this long after it is taken. By then the pose after it has been heard.


@dataclass(frozen=True)
class TakenPicture:
    time_s: float
    place: Whereabouts | None  # by the bench's own tracking
    captured_at: float  # as its daemon was told
    shown: Shown | None
    answer: Future[Result]


@dataclass
class FlyingDrone:
    vehicle: SimulatedVehicle
    coverage: RadioCoverage
    name: str = ""
    links: dict[str, LinkConditions] = field(default_factory=dict)
    shots: list[TakenPicture] = field(default_factory=list)
    status: dict[str, Any] = field(default_factory=dict)  # its daemon's, at the end


@dataclass(frozen=True)
class FlyingFleet:
    """Each fleet has an edge of its own, and does not share its radios' channels with another."""

    folder: Path
    drones: Sequence[FlyingDrone]
    pictures: PictureSource
    policy: str = "actor"
    actor: Path | None = None  # None: the shipped one


class _Wiring:
    """Connects one drone's vehicle, radios and camera to its daemon. Its whole flight runs `delay_s` late."""

    def __init__(self, flying: FlyingDrone, bench: Bench, drone: Drone, modem: EmulatedModem, delay_s: float) -> None:
        self.flying, self.drone, self.delay_s = flying, drone, delay_s
        self._bench, self._modem, self._port = bench, modem, free_port()
        self._radios_at_s = -math.inf
        self._frames = 0
        self._over_s = math.inf  # when the flight ended, on the vehicle's clock
        flying.name = drone.name
        devices = {"links": {"lte": {"modem": modem.path}}, "mavlink": {"url": f"udpin:127.0.0.1:{self._port}"}}
        papers_cost = {"time": 0.5, "energy": 0.5, "data": 0}  # The closing table scores tasks by these.
        amend_config(drone.config, devices | {"cost": papers_cost})

    def fly(self, stop: threading.Event) -> None:
        if not stop.wait(self.delay_s):
            self.flying.vehicle.fly(self.drone, self._port, stop)
        self._over_s = self.flying.vehicle.clock_s

    def tune_radios(self, time_s: float) -> None:
        if time_s < self._radios_at_s + RADIO_S:
            return
        self._radios_at_s, flying, place = time_s, self.flying, self.flying.vehicle.place
        where = (place.distance_m, place.position.height_m or 0.0) if place else (0.0, 0.0)
        flying.links = flying.coverage.at(time_s, *where)
        for name, link in flying.links.items():
            self._bench.set_link(self.drone, name, link.rate_mbps, link.rtt_ms)
        if signal := flying.links["lte"].signal:
            self._modem.set_signal(*signal)
        else:
            self._modem.set_no_service()

    def shoot(self, client: Client, camera: CameraPlan, pictures: PictureSource, duration_s: float) -> bool:
        """Take a picture if one is due. False once the camera has run for `duration_s`, or has taken the flight's last.

        On a busy machine a picture may be handed over late, but it still shows the instant at which it was due.
        """
        vehicle, number = self.flying.vehicle, self._frames
        if not vehicle.under_way:
            return self._over_s == math.inf
        due_s = (math.ceil(vehicle.under_way_s / camera.gap_s) + number) * camera.gap_s
        if number * camera.gap_s >= duration_s or due_s > self._over_s:
            return False
        if vehicle.clock_s >= due_s + CAMERA_DELAY_S:
            self._frames += 1
            taken_s, pose = vehicle.truth.latest(due_s) or (due_s, None)
            captured_at = time.time() - (vehicle.clock_s - taken_s)
            payload, shown = pictures.take(self._bench.drones.index(self.drone), number, pose)
            if payload is not None:
                answer = client.submit(camera.workload, payload, camera.deadline_s, captured_at=captured_at)
                self.flying.shots.append(TakenPicture(due_s, vehicle.place, captured_at, shown, answer))
        return True


def fly(
    fleets: Sequence[FlyingFleet],
    camera: CameraPlan,
    watch: Callable[[float], None],
    stop: threading.Event,
    duration_s: float = math.inf,
    kind: type[Bench] = Bench,
) -> None:
    """Flies until every flight is over, the cameras have run for `duration_s`, or `stop` is set."""
    with ExitStack() as cleanup:
        benches, wirings = [], []
        modems = cleanup.enter_context(ExitStack())  # unplugged only once the daemons have stopped
        for order, fleet in enumerate(fleets):
            benches.append(bench := cleanup.enter_context(_bench(kind, fleet, camera)))
            # A local run has one thread here, and stands for one that keeps all of a Pi's cores busy.
            board = asyncio.run_coroutine_threadsafe(EmulatedBoard(fleet.folder / "board", cores=1).run(), bench.loop)
            cleanup.callback(board.cancel)
            for number, (flying, drone) in enumerate(zip(fleet.drones, bench.drones, strict=True)):
                # All share this machine's processor, so they take turns at it.
                delay_s = camera.gap_s * (number + order / len(fleets)) / len(bench.drones)
                wirings.append(_Wiring(flying, bench, drone, modems.enter_context(EmulatedModem()), delay_s))
        for bench in benches:
            bench.launch()
        for bench in benches:
            bench.wait_until_ready()
        clients = [cleanup.enter_context(wiring.drone.client()) for wiring in wirings]
        threads = cleanup.enter_context(ThreadPoolExecutor(len(wirings), "vehicle"))
        over = threading.Event()
        cleanup.callback(over.set)
        flights = [threads.submit(wiring.fly, over) for wiring in wirings]
        sources = [fleet.pictures for fleet in fleets for _ in fleet.drones]
        began_s, busy = time.monotonic(), True
        while busy:
            time.sleep(TICK_S)
            time_s, busy = time.monotonic() - began_s, False
            for wiring, client, flight, pictures in zip(wirings, clients, flights, sources, strict=True):
                wiring.drone.check_alive()
                wiring.tune_radios(max(0.0, time_s - wiring.delay_s))
                if flight.done():
                    flight.result()
                if not stop.is_set():
                    busy |= wiring.shoot(client, camera, pictures, duration_s)
                busy |= not all(shot.answer.done() for shot in wiring.flying.shots[-100:])
            watch(time_s)
        for wiring, client in zip(wirings, clients, strict=True):
            wiring.flying.status = client.status()


def _bench(kind: type[Bench], fleet: FlyingFleet, camera: CameraPlan) -> Bench:
    common = {"threads": 1, "workloads": {camera.workload: msgspec.to_builtins(camera.table)}}
    board = {"sysfs": "../board", "slowdown": round(camera.slowdown, 2)}
    learning = {"listen": None, "peers": None}  # each takes a free port, and the edge tells the others
    drone = {
        "board": board,
        "camera": fleet.pictures.table,
        "learning": learning,
        "routing": {"policy": fleet.policy, "model": fleet.actor and fleet.actor.absolute()},
    }
    return kind(fleet.folder, len(fleet.drones), common=common, drone=drone, edge={"workers": 1})
