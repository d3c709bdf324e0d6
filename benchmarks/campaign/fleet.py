"""A fleet with every device emulated, with what a campaign needs in order to break it."""

import asyncio
import contextlib
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.stand_ins import WORKLOADS
from uav_runtime import Client
from uav_sitl import namespaces
from uav_sitl.autopilot import EmulatedAutopilot, scripted_flight
from uav_sitl.bench import Bench
from uav_sitl.modem import EmulatedModem
from uav_sitl.processes import amend_config, free_port

DISK_SIZE = "size=2g"  # only what is used takes memory, and the edge keeps no logs on a small disk
PATIENCE_S = 90.0  # for anything to recover, on a loaded machine


def mount(*arguments):
    subprocess.run(["mount", *map(str, arguments)], check=True, capture_output=True)


def patient_client(drone):
    return Client(drone.socket, wait_s=PATIENCE_S)


class Telemetry:
    """An autopilot that flies east and can be silenced."""

    def __init__(self, bench, drone, number):
        self.port, self.silent = free_port(), False
        self._bench, self._drone = bench, drone
        self._packets = scripted_flight(lambda time_s: (200.0 * number, 10.0 * time_s, 50.0))

    def __enter__(self):
        async def start():
            packets = ((at_s, b"" if self.silent else frame) for at_s, frame in self._packets)
            task = asyncio.create_task(EmulatedAutopilot(packets, self.port).run())
            with self._drone.network():
                await asyncio.sleep(0)  # it opens its socket
            return task

        self._task = self._bench.run(start())
        return self

    def __exit__(self, *_):
        self._bench.call(self._task.cancel)


class BreakableFleet:
    """`has` says which of "namespaces", "mounts" and "libfaketime" this machine and user can give.

    A `plain` one uses only mounts, so its page can be reached, and its processes are quicker. `tables` are added to
    each drone's config.
    """

    def __init__(self, folder, privileged=True, drones=3, plain=False, **tables):
        self.folder = folder
        self.excused = set()  # finds that were only in a file that the campaign destroyed
        self.revoked = set()
        self.camera = None  # one that streams, if the campaign has it
        self.frames_resume_at = 0.0  # until then the cameras stream no frames, but their other pictures go on
        self.modems, self.telemetry, self.addresses = {}, {}, {}
        self.has = {"namespaces"} if privileged and not plain and not namespaces.unavailable() else set()
        self._faketime = None if plain else next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        self.has |= {"libfaketime"} if self._faketime else set()
        self._privileged, self._count, self._tables = privileged, drones, tables
        self._cleanup = contextlib.ExitStack()
        self._launcher = ThreadPoolExecutor(1)  # a child dies with the thread that started it
        self.fleet_files = threading.Lock()

    def __enter__(self):
        with self._cleanup as cleanup:
            cleanup.enter_context(self._launcher)
            disks = cleanup.enter_context(contextlib.ExitStack())
            drone = {
                "watch": {"folder": "photos", "workload": "witness"},
                "links": {"lte": {"modem": "ttyUSB2", "budget_mb": 2000}},
                **self._tables,
            }
            drone["cost"] = {"data": 0}  # so that the faults meet tasks on LTE too
            kind = namespaces.NamespaceBench if "namespaces" in self.has else Bench
            edge = {"workers": 1, "page": f"127.0.0.1:{free_port()}"}  # While it is down, no other edge takes that.
            bench = kind(self.folder, self._count, common={"workloads": WORKLOADS}, drone=drone, edge=edge)
            self.bench = cleanup.enter_context(bench)
            self.edge, self.drones, self.services = bench.edge, bench.drones, [bench.edge, *bench.drones]
            for service in self.services:
                self._give_disk(service.folder / "state", disks)
                self.set_clock(service, 0)
            for number, drone in enumerate(self.drones, 1):
                (drone.folder / "photos").mkdir()
                self.modems[drone] = cleanup.enter_context(EmulatedModem(path=drone.folder / "ttyUSB2"))
                self.telemetry[drone] = cleanup.enter_context(Telemetry(bench, drone, number))
                amend_config(drone.config, {"mavlink": {"url": f"udpin:127.0.0.1:{self.telemetry[drone].port}"}})
            for service in self.services:
                self.launch(service)
            for service in self.services:
                service.wait_until_ready()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def launch(self, service):
        clock = service.folder / "clock"
        faked = {
            "LD_PRELOAD": str(self._faketime),
            "FAKETIME_TIMESTAMP_FILE": str(clock),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # With it, a thread that waits for the GIL spins.
            "FAKETIME_DISABLE_SHM": "1",
            "NO_FAKE_STAT": "1",
        }
        self._launcher.submit(service.launch, faked if self._faketime and clock.exists() else None).result()

    def start(self, service):
        self.launch(service)
        service.wait_until_ready()

    def set_clock(self, service, offset_s):
        """Shifts the wall clock of that process alone. It takes effect within a second."""
        (service.folder / "clock.new").write_text(f"{offset_s:+.0f}\n")
        (service.folder / "clock.new").replace(service.folder / "clock")

    def _give_disk(self, state, disks):
        state.mkdir()
        if self._privileged and not os.geteuid():
            with contextlib.suppress(OSError, subprocess.CalledProcessError):
                mount("-t", "tmpfs", "-o", DISK_SIZE, "uav-campaign", state)
                disks.callback(subprocess.run, ["umount", "--lazy", state], check=True)
                self.has.add("mounts")
