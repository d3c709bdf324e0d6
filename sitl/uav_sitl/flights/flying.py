"""Flies fleets on the bench: vehicles move, radios follow them, and cameras hand pictures to real daemons."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from uav_runtime import Client, RefusedError
from uav_runtime.common.result import Result
from uav_runtime.routing.cost import FIELD_WEIGHTS, Weights
from uav_sitl.bench import Bench, Drone
from uav_sitl.devices.board import EmulatedBoard
from uav_sitl.flights.camera import CameraPlan
from uav_sitl.flights.coverage import LinkConditions, RadioCoverage, tune
from uav_sitl.flights.log_tail import LogTail
from uav_sitl.flights.pictures import PictureSource, Shown
from uav_sitl.flights.vehicle import SimulatedVehicle, Whereabouts
from uav_sitl.modem import EmulatedModem
from uav_sitl.processes import amend_config, free_port

TICK_S = 0.02  # how often the cameras are checked
RADIO_S = 0.1  # how often the radios are set to the drone's place
LOG_S = 0.2  # how often the flight logs are read
CAMERA_DELAY_S = 0.3  # A picture is handed over this long after it is taken. By then the pose after it has been heard.
LONGEST_EMPTYING_S = 60.0  # A backlog that needs longer after its flight is left to its daemon's own estimate.
EVERY_PICTURE = "every-picture"  # as release 0.1.0 did: all at once, by the quickest route
_BEHIND = "this machine was too busy to take the pictures in time, so the times below are too long"


class Answer(NamedTuple):
    result: Result
    after_s: float  # A task's latency, or in the backlog the time since the picture was taken.
    light: bool = False


@dataclass(frozen=True)
class TakenPicture:
    time_s: float
    place: Whereabouts | None  # by the bench's own tracking
    captured_at: float  # as its daemon was told
    shown: Shown | None
    answers: list[Answer] = field(default_factory=list)  # A light copy's comes before the picture's own.

    @property
    def finished(self) -> bool:
        return any(not answer.light for answer in self.answers)

    @property
    def look(self) -> Answer | None:
        """Its first examination."""
        return next((answer for answer in self.answers if answer.result.status == "ok"), None)


@dataclass
class FlyingDrone:
    vehicle: SimulatedVehicle
    coverage: RadioCoverage
    name: str = ""
    links: dict[str, LinkConditions] = field(default_factory=dict)
    shots: list[TakenPicture] = field(default_factory=list)
    status: dict[str, Any] = field(default_factory=dict)  # its daemon's, at the end
    in_reach_s: list[float] = field(default_factory=list)  # the moments at which a radio was seen to work
    lte_bytes: int = 0  # as the radio counted them, from the first picture until the last was finished
    stopped_s: float = 0.0  # when the bench stopped watching. These times are on the vehicle's clock.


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

    def __init__(
        self, flying: FlyingDrone, bench: Bench, drone: Drone, modem: EmulatedModem, camera: CameraPlan, delay_s: float
    ) -> None:
        self.flying, self.drone, self.delay_s = flying, drone, delay_s
        self._bench, self._modem, self._port = bench, modem, free_port()
        self._camera, self._log = camera, LogTail(drone.folder)
        self._adding: list[Future[None]] = []
        self._lte_before_bytes = 0
        self._radios_at_s = self._read_at_s = -math.inf
        self._frames = 0
        self._over_s = math.inf  # when the flight ended, on the vehicle's clock
        flying.name = drone.name
        devices = {"links": {"lte": {"modem": modem.path}}, "mavlink": {"url": f"udpin:127.0.0.1:{self._port}"}}
        amend_config(drone.config, devices)

    def fly(self, stop: threading.Event) -> None:
        if not stop.wait(self.delay_s):
            self.flying.vehicle.fly(self.drone, self._port, stop)
        self._over_s = self.flying.vehicle.clock_s

    def tune_radios(self, time_s: float) -> None:
        if time_s < self._radios_at_s + RADIO_S:
            return
        self._radios_at_s, flying, place = time_s, self.flying, self.flying.vehicle.place
        where = (place.distance_m, place.position.height_m or 0.0) if place else (0.0, 0.0)
        scale = self._camera.time_scale
        flying.links = flying.coverage.at(time_s * scale, *where)
        tune(self._bench, self.drone, self._modem, {name: link.sped_up(scale) for name, link in flying.links.items()})
        if any(link.rate_mbps for link in flying.links.values()):
            flying.in_reach_s.append(flying.vehicle.clock_s)

    def follow(self, time_s: float) -> bool:
        """Takes in the backlog's answers and LTE's count. True while a picture is unfinished."""
        flying, lte_bytes = self.flying, self.drone.carriers["lte"].radio.bytes_up
        waiting = [shot for shot in flying.shots if not shot.finished]
        if not flying.shots:
            self._lte_before_bytes = lte_bytes
        elif waiting:
            flying.lte_bytes = lte_bytes - self._lte_before_bytes
        while self._adding and self._adding[0].done():
            with suppress(RefusedError):  # The log tells of that too.
                self._adding.pop(0).result()
        if waiting and self._camera.backlog and time_s > self._read_at_s + LOG_S:
            self._read_at_s = time_s
            for record in self._log.new_tasks():
                if record.time_s < flying.shots[0].captured_at - self._camera.gap_s:
                    continue  # It is from an earlier flight of this fleet.
                shot = min(waiting, key=lambda shot: abs(shot.captured_at - record.time_s))
                after_s = (record.answered_s or record.at_s) - record.at_s
                shot.answers.append(Answer(record.result, after_s, record.light))
        return bool(waiting)

    def shoot(self, client: Client, adder: ThreadPoolExecutor, pictures: PictureSource, duration_s: float) -> bool:
        """Take a picture if one is due. False once the camera has run for `duration_s`, or has taken the flight's last.

        On a busy machine a picture may be handed over late, but it still shows the instant at which it was due.
        """
        vehicle, camera, number = self.flying.vehicle, self._camera, self._frames
        if not vehicle.under_way:
            return self._over_s == math.inf
        due_s = (math.ceil(vehicle.under_way_s / camera.gap_s) + number) * camera.gap_s
        if number * camera.gap_s >= duration_s or due_s > self._over_s:
            return False
        if vehicle.clock_s >= due_s + CAMERA_DELAY_S:
            self._frames += 1
            if camera.backlog and vehicle.clock_s > due_s + camera.deadline_s / 2 and _BEHIND not in vehicle.notes:
                vehicle.notes.append(_BEHIND)
            taken_s, pose = vehicle.truth.latest(due_s) or (due_s, None)
            captured_at = time.time() - (vehicle.clock_s - taken_s)
            payload, shown = pictures.take(self._bench.drones.index(self.drone), number, pose)
            if payload is not None:
                self._hand_over(client, adder, payload, TakenPicture(due_s, vehicle.place, captured_at, shown))
        return True

    def _hand_over(self, client: Client, adder: ThreadPoolExecutor, payload: bytes, shot: TakenPicture) -> None:
        camera = self._camera
        self.flying.shots.append(shot)
        if camera.backlog:  # Adding waits for the disk, and this thread steers the radios.
            self._adding.append(adder.submit(client.add, camera.workload, payload, shot.captured_at))
        else:
            task = client.submit(camera.workload, payload, camera.deadline_s, captured_at=shot.captured_at)
            task.add_done_callback(lambda done: shot.answers.append(Answer(done.result(), done.result().latency_s)))


def fly(
    fleets: Sequence[FlyingFleet],
    camera: CameraPlan,
    watch: Callable[[float], None],
    stop: threading.Event,
    duration_s: float = math.inf,
    kind: type[Bench] = Bench,
) -> None:
    """Flies until every flight is over, the cameras have run for `duration_s`, or `stop` is set.

    It then waits for every task, or for the first fleet's backlog and until the others' first looks are due.
    """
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
                wirings.append(_Wiring(flying, bench, drone, modems.enter_context(EmulatedModem()), camera, delay_s))
        for bench in benches:
            bench.launch()
        for bench in benches:
            bench.wait_until_ready()
        clients = [cleanup.enter_context(wiring.drone.client()) for wiring in wirings]
        threads = cleanup.enter_context(ThreadPoolExecutor(len(wirings), "vehicle"))
        adder = cleanup.enter_context(ThreadPoolExecutor(len(wirings), "camera"))
        over = threading.Event()
        cleanup.callback(over.set)
        flights = [threads.submit(wiring.fly, over) for wiring in wirings]
        sources = [fleet.pictures for fleet in fleets for _ in fleet.drones]
        began_s, shooting_s, busy = time.monotonic(), 0.0, True
        while busy:
            time.sleep(TICK_S)
            time_s, busy = time.monotonic() - began_s, False
            for wiring, client, flight, pictures in zip(wirings, clients, flights, sources, strict=True):
                wiring.drone.check_alive()
                wiring.tune_radios(max(0.0, time_s - wiring.delay_s))
                if flight.done():
                    flight.result()
                if not stop.is_set() and wiring.shoot(client, adder, pictures, duration_s):
                    shooting_s, busy = time_s, True
                if wiring.follow(time_s):
                    is_first = wiring in wirings[: len(fleets[0].drones)]
                    patience_s = LONGEST_EMPTYING_S if is_first else camera.deadline_s
                    busy |= not camera.backlog or (time_s < shooting_s + patience_s and not stop.is_set())
            watch(time_s)
        for wiring, client in zip(wirings, clients, strict=True):
            wiring.flying.status, wiring.flying.stopped_s = client.status(), wiring.flying.vehicle.clock_s


def _bench(kind: type[Bench], fleet: FlyingFleet, camera: CameraPlan) -> Bench:
    common = {"threads": 1, "workloads": {camera.workload: msgspec.to_builtins(camera.table)}}
    board = {"sysfs": "../board", "slowdown": round(camera.slowdown, 2)}
    learning = {"listen": None, "peers": None}  # each takes a free port, and the edge tells the others
    policy = "greedy" if fleet.policy == EVERY_PICTURE else fleet.policy
    routing: dict[str, Any] = {"policy": policy, **({"model": fleet.actor.absolute()} if fleet.actor else {})}
    cost = Weights()  # Tasks are scored by the papers' cost, so they are routed by it too.
    if camera.backlog:
        routing["within_s"] = max(camera.deadline_s, 1.0)  # the least that a daemon takes
        data = 0 if fleet.policy in (EVERY_PICTURE, "wifi-first") else FIELD_WEIGHTS.data
        cost = Weights(FIELD_WEIGHTS.time * camera.time_scale, FIELD_WEIGHTS.energy * camera.time_scale, data)
    drone = {
        "board": board,
        "camera": fleet.pictures.table,
        "learning": learning,
        "routing": routing,
        "cost": msgspec.structs.asdict(cost),
    }
    return kind(fleet.folder, len(fleet.drones), common=common, drone=drone, edge={"workers": 1})
