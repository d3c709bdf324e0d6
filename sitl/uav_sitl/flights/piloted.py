"""A simulated vehicle that flies a mission. Its one link is shared with the daemon, as mavlink-router would."""

import asyncio
import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
from msgspec.structs import astuple

from uav_runtime.common.errors import UserError
from uav_runtime.config.autopilot import Endpoint, MavlinkConfig
from uav_runtime.drone.sensors.autopilot.ports import Port, open_port
from uav_runtime.drone.sensors.autopilot.wire import Message
from uav_runtime.ground.geodesy import Base, ground_distance_m
from uav_runtime.missions.items import Mission
from uav_sitl.autopilot import SCRIPT_EPOCH_S, tlog_record
from uav_sitl.bench import Drone
from uav_sitl.flights.ardupilot import Simulator
from uav_sitl.flights.ground_station import ANSWER_S, GroundStation
from uav_sitl.flights.missions import flyable
from uav_sitl.flights.telemetry import frame_of, uptimes_s
from uav_sitl.flights.vehicle import SimulatedVehicle
from uav_sitl.processes import free_port, last_words

RECORDING = "flight.tlog"  # in the drone's folder. It has the true state, and is timed by the simulator's clock.
MAX_FROM_HOME_M = 20_000
_BEAT_S = 0.1  # often enough for a simulator that runs fifty times as fast
_PUMP_S = 0.01


def attach_point(url: str) -> Endpoint:
    try:
        endpoint = MavlinkConfig(url).endpoint
    except ValueError as error:
        raise UserError(f"--attach: {error}") from error
    if endpoint.kind not in ("tcp", "tcpin", "udpin"):
        raise UserError(f"--attach takes a simulator at tcp:HOST:PORT or udpin:HOST:PORT, not {url}")
    return endpoint


class PilotedVehicle(SimulatedVehicle):
    """A simulator to start, or the address of a running one, is the `source`.

    `mission` is called once the vehicle's home is known.
    """

    def __init__(self, source: Simulator | Endpoint, mission: Callable[[Base], Mission]) -> None:
        super().__init__()
        self.station: GroundStation | None = None
        self.station_silent = False  # while set, the ground station sends no heartbeat
        self.daemon_datagrams = 0  # passed on to the autopilot
        self._source, self._mission = source, mission
        self._heard_s = (0.0, 0.0)  # the autopilot's uptime when it last moved on, and our clock then

    def fly(self, drone: Drone, port: int, stop: threading.Event) -> None:
        self._began_at_s = time.monotonic()
        with (drone.folder / RECORDING).open("wb") as recording:
            asyncio.run(self._fly(drone, port, stop, recording))

    async def _fly(self, drone: Drone, port: int, stop: threading.Event, recording: BinaryIO) -> None:
        source, folder, process = self._source, drone.folder / "ardupilot", None
        name = f"{drone.name}'s link" if isinstance(source, Simulator) else ":".join(map(str, astuple(source)))
        with contextlib.ExitStack() as cleanup:
            with drone.network():
                daemon = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            daemon.connect(("127.0.0.1", port))
            daemon.setblocking(False)
            try:
                if isinstance(source, Simulator):
                    cleanup.enter_context(drone.network())
                    link = await open_port(endpoint := Endpoint("udpin", "127.0.0.1", free_port()))
                    cleanup.callback(link.close)
                    process = cleanup.enter_context(source.running(folder, endpoint.number))
                else:
                    link = await open_port(source)
                    cleanup.callback(link.close)
                station = self.station = GroundStation(link.write, name)
                flight = asyncio.create_task(self._pilot(station))
                beat_at_s = heard_at_s = time.monotonic()
                while not stop.is_set() and not flight.done():
                    if process and process.poll() is not None:
                        log = folder / "output.log"
                        raise UserError(f"ArduPilot ended with status {process.returncode}: {last_words(log)} ({log})")
                    now_s = time.monotonic()
                    if self._pump(link, station, daemon, recording, now_s):
                        heard_at_s = now_s
                    elif station.simulated and now_s > heard_at_s + ANSWER_S:
                        raise UserError(f"the vehicle on {name} has fallen silent")
                    if station.simulated and not self.station_silent and now_s >= beat_at_s:
                        station.beat()
                        beat_at_s = now_s + _BEAT_S
                    if self.doing.startswith("arming") and station.said:
                        self.doing = f"arming ({station.said[-1]})"
                    await asyncio.sleep(_PUMP_S)
                if flight.done():
                    flight.result()
            except OSError as error:
                raise UserError(f"no simulator is to be reached on {name}: {error.strerror or error}") from error

    def _pump(
        self, link: Port, station: GroundStation, daemon: socket.socket, recording: BinaryIO, now_s: float
    ) -> bool:
        """The daemon is let in once the vehicle is known to be simulated. True if the vehicle said anything."""
        heard, messages = False, []
        for _ in range(32):
            if not (data := link.read(now_s)):
                break
            heard = True
            station.receive(data)
            self.track(data, now_s)
            messages += self._reader.feed(data, now_s)
        for message, uptime_s, clock_s in self._timed(messages) if station.simulated else ():
            if self.under_way:
                recording.write(tlog_record(SCRIPT_EPOCH_S + uptime_s, frame_of(message)))
            with contextlib.suppress(BlockingIOError, ConnectionRefusedError):
                daemon.send(self._pass_on(message, clock_s))
        with contextlib.suppress(BlockingIOError, ConnectionRefusedError):
            while True:
                link.write(daemon.recv(4096))
                self.daemon_datagrams += 1
        return heard

    def _timed(self, messages: list[Message]) -> Iterator[tuple[Message, float, float]]:
        """With the autopilot's uptime and our clock. Those that come at once are spread over the wait for them."""
        before = self._heard_s
        times_s = uptimes_s(messages, before[0])
        if times_s and times_s[-1] != before[0]:
            self._heard_s = times_s[-1], self.clock_s
        ends = np.array([before, self._heard_s])
        clocks_s = np.interp(times_s, ends[:, 0], ends[:, 1])
        return zip(messages, times_s, clocks_s.tolist(), strict=True)

    async def _pilot(self, station: GroundStation) -> None:
        self.doing = "checking that it is simulated"
        await station.prove_simulated()
        self.doing = "waiting for GPS"
        home = await station.find_home()
        mission = flyable(self._mission(home))
        away_m = ground_distance_m(home.lat_deg, home.lon_deg, mission.home.lat_deg, mission.home.lon_deg)
        if away_m > MAX_FROM_HOME_M:
            raise UserError(
                f"the mission's home is {away_m / 1000:.0f} km from the vehicle: start the simulator at "
                f"{mission.home.lat_deg:.6f},{mission.home.lon_deg:.6f}"
            )
        self.doing = "uploading the mission"
        if left_out := await station.upload(mission):
            self.notes.append(f"the autopilot does not know command {', '.join(map(str, left_out))}: flown without")
        self.doing = "arming"
        await station.start()
        self.doing, self.under_way_s = "flying", self.clock_s
        station.said.clear()
        while station.armed:
            await asyncio.sleep(0.1)
            if station.said and (note := f"the autopilot warned: {station.said[-1]}") not in self.notes:
                self.notes.append(note)
        self.doing = "landed"
