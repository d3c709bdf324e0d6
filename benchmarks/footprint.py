"""Memory, idle CPU, start-up time and idle LTE data with everything on: python -m benchmarks.footprint [SECONDS]

Needs root: the links are interfaces in network namespaces, so the netlink drivers run and the kernel counts the bytes.
Modem, autopilot and board are emulated; a second drone is a peer, and a folder is watched.
The daemon is reloaded with each of the other modem drivers. They find no device, but their libraries stay loaded.
Then it is started afresh, and 10,000 pictures are left waiting.
"""

import asyncio
import contextlib
import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image

from benchmarks import backlog
from uav_runtime.system.service import TRIM_EVERY_S
from uav_sitl.autopilot import EmulatedAutopilot, scripted_flight
from uav_sitl.devices.board import EmulatedBoard
from uav_sitl.flights.scenes import scene
from uav_sitl.modem import EmulatedModem
from uav_sitl.namespaces import NamespaceBench
from uav_sitl.processes import amend_config, wait_for

MAVLINK_PORT = 14551
SETTLE_S = 32  # until the daemon no longer counts as busy
OTHER_MODEMS = (  # each one's name, its setting, and the fault that shows that its driver has run
    ("ModemManager", "modemmanager", "modem.manager"),
    ("HiLink", "http://127.0.0.1:1", "modem.unreachable"),
)


def cpu_s(process):
    return (
        sum(
            int(Path(f"/proc/{process.pid}/task/{thread.id}/schedstat").read_text().split()[0])
            for thread in process.threads()
        )
        / 1e9
    )


def main(idle_s=120.0):
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        os.environ["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={folder}/no-bus"  # never this computer's own ModemManager
        modem, board = cleanup.enter_context(EmulatedModem()), EmulatedBoard(folder / "sys", "ina226")
        modem.set_signal(-90, -11, 10)
        bench = cleanup.enter_context(NamespaceBench(folder / "fleet", 2))
        drone = bench.drones[0]
        (folder / "photos").mkdir()
        settings = {
            "links": {"lte": {"modem": modem.path}},
            "mavlink": {"url": f"udpin:127.0.0.1:{MAVLINK_PORT}"},
            "board": {"sysfs": folder / "sys"},
            "watch": {"folder": folder / "photos"},
        }
        amend_config(drone.config, settings)

        async def start_devices():
            with drone.network():
                hovering = EmulatedAutopilot(scripted_flight(lambda _: (10.0, 0.0, 30.0)), MAVLINK_PORT)
                tasks = [asyncio.create_task(hovering.run()), asyncio.create_task(board.run())]
                await asyncio.sleep(0)  # its socket is made inside the drone's namespace
            return tasks

        for task in bench.run(start_devices()):
            cleanup.callback(bench.call, task.cancel)
        bench.start()
        ready_s = []
        for _ in range(5):
            drone.stop()
            began = time.monotonic()
            drone.start()
            ready_s.append(time.monotonic() - began)
        drone.wait_for_links()

        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = time.strftime("%Y:%m:%d %H:%M:%S")
        Image.new("RGB", (640, 480)).save(folder / "photos" / "still.jpg", exif=exif)
        with drone.client() as client:
            picture = scene(1).jpeg
            assert all(
                client.run("anomaly", picture, route=route).status == "ok"
                for route in ("local", "wifi", "lte", None) * 10
            )
        wait_for(
            lambda: (now := drone.status())["watch"]["done"] and now["learning"]["peers"] and now["position"],
            "everything",
        )
        time.sleep(SETTLE_S)

        daemon = psutil.Process(drone.pid)
        [worker] = daemon.children(recursive=True)
        namespace = bench.namespaces[drone.name]
        before = cpu_s(daemon), cpu_s(worker), sum(namespace.byte_counts("wwan0"))
        time.sleep(idle_s)
        after = cpu_s(daemon), cpu_s(worker), sum(namespace.byte_counts("wwan0"))
        daemon_s, worker_s, moved = (now - then for now, then in zip(after, before, strict=True))
        assert drone.status()["sensors"]["modem"]["fresh"]
        print(f"Ready in {statistics.median(ready_s):.2f} s (median of 5; the worst {max(ready_s):.2f})")
        for name, process, used_s in (("Daemon", daemon, daemon_s), ("Worker", worker, worker_s)):
            resident_mib = process.memory_info().rss / 2**20
            print(f"{name}: {resident_mib:.1f} MiB resident, {100 * used_s / idle_s:.2f} % of a core idle")
        print(f"Idle LTE: {moved / idle_s * 3600 / 1e6:.3f} MB an hour, both ways, by the interface's counters")

        for name, other, fault in OTHER_MODEMS:
            amend_config(drone.config, {"links": {"lte": {"modem": other}}})
            drone.signal(signal.SIGHUP)
            wait_for(lambda code=fault: any(each["code"] == code for each in drone.status()["faults"]), fault)
            time.sleep(TRIM_EVERY_S + 1)
            print(f"Daemon with {name}'s driver too: {daemon.memory_info().rss / 2**20:.1f} MiB resident")

        amend_config(drone.config, settings)
        amend_config(drone.config, {"workloads": backlog.WORKLOADS, "watch": {"workload": "endless"}})
        drone.stop()
        drone.start()
        backlog.fill(drone, folder / "photos", 10_000)
        print(f"Daemon with 10,000 pictures waiting: {backlog.resident_mib(drone):.1f} MiB resident")
        drone.kill()
        drone.start()
        print(f"The same after a restart: {backlog.resident_mib(drone):.1f} MiB resident")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
