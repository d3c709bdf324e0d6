"""One real flight for `benchmarks.sweep`: the radios, the autopilot and the camera replay a simulated drone's."""

import asyncio
import contextlib
import json
import math
import shutil
import time
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks.peers import clients
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.light import light_copy
from uav_sitl.autopilot import EmulatedAutopilot, scripted_flight
from uav_sitl.flights.coverage import link_at, tune
from uav_sitl.flights.log_tail import LogTail
from uav_sitl.flights.pictures import without_tags
from uav_sitl.modem import EmulatedModem
from uav_sitl.namespaces import EDGE_ADDRESS, INTERFACES, NamespaceBench
from uav_sitl.processes import amend_config, free_port
from uav_training.sim.scenario import SWEEPS

PRODUCT, RELEASE = "uav-runtime", "0.1.0"
GABRIELS = {"gabriel-lte": "lte", "gabriel-wifi": "wifi"}  # It knows one link.
SWEEP = SWEEPS["sweep"].sweep
TICK_S = 0.05
BEFORE_TAKE_OFF_S = 8.0  # for the daemon to hear its autopilot
GABRIEL_QUIET_S = 10.0  # It keeps no backlog, so it has finished this long after the landing.


class Setup(NamedTuple):
    table: dict
    stills: list[Path]
    release: Path
    slowdown: float

    def still(self, number):
        """It gains a comment with its number, since a daemon examines the same bytes only once."""
        jpeg = without_tags(self.stills[number % len(self.stills)].read_bytes())
        return jpeg[:2] + b"\xff\xfe\x00\x0a%08d" % number + jpeg[2:]


class Flown(msgspec.Struct):
    """Times are on the simulated flight's clock."""

    looked_at: dict[int, float] = {}  # by still: in any way
    examined_at: dict[int, float] = {}  # and exactly
    lte_mb: float = 0.0  # IP packets both ways, as the simulator counts them
    local_s: list[float] = []  # as the daemon had learned them at each answer
    edge_s: list[float] = []

    def answered(self, still, now, light=False):
        self.looked_at.setdefault(still, now)
        if not light:
            self.examined_at.setdefault(still, now)


class Daemon:
    """Either release, as `init` sets it up, with a watched folder."""

    def __init__(self, system, setup, bench, flown):
        self._bench, self._drone, self._flown = bench, bench.drones[0], flown
        self._folder, self._log = self._drone.folder / "stills", LogTail(self._drone.folder)
        self._folder.mkdir()
        self._warm_up = setup.still(-1)
        amend_config(self._drone.config, {"watch": {"folder": self._folder, "workload": "find"}})
        if system == PRODUCT:
            hfov_deg = 2 * math.degrees(math.atan(SWEEP.footprint_m[0] / 2 / SWEEP.height_m))
            amend_config(self._drone.config, {"camera": {"hfov_deg": hfov_deg, "stabilised": True}})
        else:
            amend_config(self._drone.config, {"follow_edge": None})  # That release does not know the key.
            for service in (bench.edge, self._drone):
                service.prefix = [*service.prefix, "env", f"--chdir={setup.release}", f"PYTHONPATH={setup.release}"]
        self._has_backlog = system == PRODUCT

    async def start(self, cleanup):
        cleanup.callback(shutil.rmtree, self._folder)
        self._bench.start()
        with self._drone.client() as client:
            assert ("backlog" in client.status()) == self._has_backlog, "RELEASE is not a checkout of 0.1.0"
            for route in ("local", "wifi"):  # Simulated drones know their run times too.
                assert client.run("find", self._warm_up, 120, route).status == "ok"

    def take(self, number, still):
        (hidden := self._folder / ".writing").write_bytes(still)
        hidden.rename(self._folder / f"{number}.jpg")

    def follow(self, now):
        for record in self._log.new_tasks():
            if record.picture and record.result.status == "ok":
                self._flown.answered(int(Path(record.picture).stem), now, record.light)
                if record.local_s and record.edge_s:
                    self._flown.local_s.append(record.local_s)
                    self._flown.edge_s.append(record.edge_s)


class Gabriel:
    """As it is meant to be used: whenever it has a token it gets the newest still, and the others are skipped."""

    def __init__(self, system, setup, bench, flown):
        self._link, self._setup, self._bench, self._flown = GABRIELS[system], setup, bench, flown
        self._calls = {}

    async def start(self, cleanup):
        bench = self._bench
        unused = (interface for link, interface in INTERFACES.items() if link != self._link)
        bench.namespaces["drone-1"].ip(*(f"link set {interface} down" for interface in unused))
        with bench.namespaces["edge"].inside():
            port = clients.start_server(cleanup, "gabriel", bench, json.dumps(self._setup.table))
        cleanup.enter_context(bench.drones[0].network())
        self._call = await clients.gabriel(EDGE_ADDRESS, port)
        await self._call(self._setup.still(-1))

    def take(self, number, still):
        self._call.skip_waiting()
        self._calls[number] = asyncio.ensure_future(self._call(still))

    def follow(self, now):
        for number, call in self._calls.items():
            if call.done() and not call.cancelled():
                self._flown.answered(number, now)


def telemetry(flight, from_s):
    """At each still the autopilot is as far off as the simulated drone's belief."""
    lanes, off_m = flight.lanes, (flight.believed_boxes - flight.true_boxes)[:, :2]

    def script(time_s):
        at = np.array([time_s])
        east_m, north_m = lanes.places_m(at)[0] + [np.interp(time_s, flight.arrivals_s, axis) for axis in off_m.T]
        return north_m, east_m, SWEEP.height_m * (lanes.takes_off_at - 1 <= time_s < lanes.lands_at)

    def attitude(time_s):
        return math.degrees(math.atan2(*lanes.velocities_mps(np.array([time_s]))[0])), 0.0, 0.0

    return scripted_flight(lambda at_s: script(from_s + at_s), attitude=lambda at_s: attitude(from_s + at_s))


async def fly(name, setup, flight, folder):
    flown, port, stills = Flown(), free_port(), len(flight.arrivals_s)
    with contextlib.ExitStack() as cleanup:
        modem = cleanup.enter_context(EmulatedModem())
        settings = {"board": {"slowdown": setup.slowdown}, "links": {"lte": {"modem": modem.path}}}
        settings["mavlink"] = {"url": f"udpin:127.0.0.1:{port}"}
        common = {"threads": 1, "workloads": {"find": setup.table}}
        bench = cleanup.enter_context(NamespaceBench(folder, common=common, drone=settings, edge={"workers": 1}))
        drone, lte = bench.drones[0], bench.drones[0].carriers["lte"].radio
        system = (Gabriel if name in GABRIELS else Daemon)(name, setup, bench, flown)
        await system.start(cleanup)

        now = flight.lanes.takes_off_at - BEFORE_TAKE_OFF_S
        zero_at, before_bytes, taken = time.monotonic() - now, lte.bytes_up + lte.packet_bytes_down, 0
        with drone.network():  # The task opens its socket as it starts.
            autopilot = asyncio.create_task(EmulatedAutopilot(telemetry(flight, now), port).run())
            await asyncio.sleep(0)
        ends_at = flight.lanes.lands_at + GABRIEL_QUIET_S if name in GABRIELS else len(flight.senses)
        while (now := time.monotonic() - zero_at) < ends_at and len(flown.examined_at) < stills:
            links = {ROUTE_NAMES[route]: link_at(ROUTE_NAMES[route], each, now) for route, each in flight.links.items()}
            tune(bench, drone, modem, links)
            if taken < stills and now >= flight.arrivals_s[taken]:
                system.take(taken, setup.still(taken))
                taken += 1
            system.follow(now)
            drone.check_alive()
            await asyncio.sleep(TICK_S)
        autopilot.cancel()
        flown.lte_mb = (lte.bytes_up + lte.packet_bytes_down - before_bytes) / 1e6
    return flown


def copy_cost(setup):
    """The share of a still's bytes that its light copy keeps, and the emulated board's seconds to make it."""
    config, kept, took_s = msgspec.convert(setup.table, WorkloadConfig), [], []
    for still in map(setup.still, range(0, len(setup.stills), 4)):
        began_s = time.thread_time()
        kept.append(len(light_copy(still, config, Stop()) or still) / len(still))
        took_s.append(time.thread_time() - began_s)
    return fmean(kept), setup.slowdown * median(took_s)
