"""A real edge and real daemons on this machine, with emulated radios between them."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from uav_runtime import Client
from uav_runtime.install.fleet.setup import create_fleet
from uav_sitl.devices.radio import Air, Radio, Relay
from uav_sitl.processes import Service, amend_config, free_port, wait_for

T = TypeVar("T")
LINKS = {"wifi": (40.0, 10.0), "lte": (15.0, 60.0)}  # Mbit/s and round trip in ms, until they are set


class Carrier(Protocol):
    radio: Radio

    def close(self) -> None: ...


class Drone(Service):
    def __init__(self, folder: Path) -> None:
        super().__init__("run", folder)
        self.name = folder.name
        self.socket = folder / "tasks.sock"
        self.relays: dict[str, Relay] = {}
        self.tunnels: dict[str, Carrier] = {}  # in place of relays, in network namespaces
        # A thread's new sockets and children are in the drone's network while it is inside this.
        self.network: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext

    @property
    def carriers(self) -> dict[str, Carrier]:
        return {**self.relays, **self.tunnels}

    def client(self) -> Client:
        return Client(self.socket)

    def status(self) -> dict[str, Any]:
        with self.client() as client:
            return client.status()

    def wait_for_links(self) -> None:
        def all_up() -> bool:
            return all(link["up"] for link in self.status()["links"].values() if link["configured"])

        wait_for(all_up, f"the links of {self.name}")


class Bench:
    """Entering writes the fleet, as `uav-runtime init` would, unless the folder has one; `start` runs it.

    Without `radios` the daemons talk straight to the edge.
    `common`, `drone` and `edge` are merged into the configs.
    """

    def __init__(
        self,
        folder: Path,
        drones: int = 1,
        *,
        radios: bool = True,
        common: Mapping[str, Any] | None = None,
        drone: Mapping[str, Any] | None = None,
        edge: Mapping[str, Any] | None = None,
    ) -> None:
        self.folder = folder
        self.edge_port = free_port()
        self.edge = Service("edge", folder / "edge")
        self.drones = [Drone(folder / f"drone-{number}") for number in range(1, drones + 1)]
        self._radios, self._common, self._drone, self._edge = radios, common or {}, drone or {}, edge or {}
        self._cleanup = contextlib.ExitStack()
        self._loop = asyncio.new_event_loop()

    def __enter__(self) -> Self:
        with self._cleanup as cleanup:
            thread = threading.Thread(target=self._loop.run_forever, name="radios", daemon=True)
            thread.start()
            cleanup.callback(self._end_loop, thread)
            address = f"127.0.0.1:{self.edge_port}"
            if self.edge.config.exists():
                self._readdress(address)
            else:
                create_fleet(self.folder, len(self.drones), address, address)
            amend_config(self.edge.config, self._common)
            amend_config(self.edge.config, self._edge)
            if self._radios:
                self._wire(cleanup)
            for drone in self.drones:
                amend_config(drone.config, self._common)
                amend_config(drone.config, self._drone)
            for service in (self.edge, *self.drones):
                cleanup.callback(service.stop)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """The event loop that the radios run on."""
        return self._loop

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        for service in (self.edge, *self.drones):
            service.launch()

    def wait_until_ready(self) -> None:
        for service in (self.edge, *self.drones):
            service.wait_until_ready()
        for drone in self.drones:
            drone.wait_for_links()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Runs it on the radios' loop, and waits for its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def call(self, function: Callable[..., object], *arguments: object) -> None:
        """Calls it on the radios' loop, without waiting."""
        self._loop.call_soon_threadsafe(function, *arguments)

    def set_link(self, drone: Drone, link: str, rate_mbps: float, rtt_ms: float | None = None) -> None:
        self.call(drone.carriers[link].radio.set, rate_mbps, rtt_ms)

    def _readdress(self, address: str) -> None:
        amend_config(self.edge.config, {"listen": address})
        for drone in self.drones:
            amend_config(drone.config, {"links": {link: {"edge": address, "interface": None} for link in LINKS}})

    def _wire(self, cleanup: contextlib.ExitStack) -> None:
        self.run(self._add_radios())

    async def _add_radios(self) -> None:
        for link, (rate_mbps, rtt_ms) in LINKS.items():
            air = Air()
            for drone in self.drones:
                relay = drone.relays[link] = Relay(Radio(air, rate_mbps, rtt_ms), self.edge_port)
                await relay.start()
                amend_config(drone.config, {"links": {link: {"edge": f"127.0.0.1:{relay.port}"}}})

    def _end_loop(self, thread: threading.Thread) -> None:
        for drone in self.drones:
            for carrier in drone.carriers.values():
                self.call(carrier.close)
        self.run(asyncio.sleep(0.01))  # lets the transports close
        self.call(self._loop.stop)
        thread.join()
        self._loop.close()
