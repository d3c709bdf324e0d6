"""Puts the daemon together and runs it."""

import asyncio
import logging
import time
from pathlib import Path

from uav_runtime import service
from uav_runtime.config import DroneConfig
from uav_runtime.daemon import reporting
from uav_runtime.daemon.engine import Engine
from uav_runtime.daemon.intake import Intake
from uav_runtime.daemon.memory import Memory
from uav_runtime.daemon.pilot import Pilot
from uav_runtime.daemon.recorder import Recorder
from uav_runtime.daemon.sensing import Sensing
from uav_runtime.daemon.task_socket import Commands, task_socket
from uav_runtime.daemon.uplink import Uplink
from uav_runtime.storage import sole_use
from uav_runtime.transport import tls

log = logging.getLogger(__name__)

ROUND_S = 0.5
MOVING_MPS = 0.5


class Daemon:
    def __init__(self, config: DroneConfig) -> None:
        self.config = config
        links = config.links.by_route()
        has_credentials = links or Path(config.credentials).exists()
        self.name = tls.own_name(config.credentials) if has_credentials else "drone"
        self.pilot = Pilot(config.routing)
        self.memory = Memory(config)
        self.sensing = Sensing(config, lambda: reporting.ground_status(self))
        self.engine = engine = Engine(config, self.pilot, self.sensing.meter)
        for route, link in links.items():
            context = tls.context(config.credentials, server=False)
            engine.uplinks[route] = Uplink(engine, route, link, context, self.memory.budget(route, link))
        self.recorder = Recorder(config, self.name, engine, self.pilot, self.sensing)
        self.intake = Intake(engine, config.deadlines_s(), self.sensing, self.recorder)

    def commands(self) -> Commands:
        return {"status": lambda _: reporting.describe(self)}

    async def serve(self) -> None:
        stop = service.stop_event()
        engine, config = self.engine, self.config
        try:
            loading = asyncio.create_task(asyncio.to_thread(self.pilot.load))  # while the worker starts
            await engine.workers.start()
            await loading
            self.memory.recall_times(engine)
            async with task_socket(Path(config.socket), config.socket_group, self.intake, self.commands()):
                log.info("%s takes tasks at %s, routed by %s", self.name, config.socket, self.pilot.policy)
                service.notify("READY=1")
                jobs = [uplink.run() for uplink in engine.uplinks.values()]
                jobs += [self._rounds(), self.memory.keep(engine), *self.sensing.jobs(self._interface_changed)]
                await service.run_until(stop, jobs)
            engine.abandon_all("the daemon is stopping")
            await self.memory.save_all(engine)
        finally:
            await engine.workers.close()
            self.recorder.writer.close()

    def _interface_changed(self, name: str, usable: bool) -> None:
        for uplink in self.engine.uplinks.values():
            if uplink.config.interface == name:
                uplink.interface_changed(usable)

    async def _rounds(self) -> None:
        """Passes the sensors to the core, and keeps the counts."""
        engine, sensing = self.engine, self.sensing
        sample = True
        while True:
            now = time.monotonic()
            for uplink in engine.uplinks.values():
                uplink.count()
                if uplink.connection and uplink.welcome:
                    sensing.edge_is_at(uplink.welcome.base)
            senses = sensing.senses(now)
            engine.router.sense(senses)
            sample = not sample
            if sample and (engine.busy() or (senses.speed_mps or 0.0) > MOVING_MPS):
                self.recorder.sample(now)
            if engine.keeping_time(now):
                service.notify("WATCHDOG=1")
            await asyncio.sleep(ROUND_S)


async def run_daemon(config: DroneConfig) -> None:
    with sole_use(Path(config.state_dir)):
        await Daemon(config).serve()
