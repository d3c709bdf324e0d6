"""The edge server: accepts the fleet's drones and runs their tasks."""

import asyncio
import logging
import os
import secrets
import time

import psutil

from uav_runtime import service
from uav_runtime.config import EdgeConfig
from uav_runtime.edge.connection import DroneConnection
from uav_runtime.edge.jobs import Jobs, Session
from uav_runtime.transport import tls
from uav_runtime.transport.listen import accept, listen
from uav_runtime.transport.radio_frames import PROTOCOL, Welcome
from uav_runtime.workloads.pool import Workers

log = logging.getLogger(__name__)

SILENT_S = 60.0  # four missed probes of an idle LTE link
SWEEP_S = 0.5
WORKER_MEMORY = 1 << 30  # each worker holds every model


class Edge:
    def __init__(self, config: EdgeConfig) -> None:
        self.config = config
        cores = os.cpu_count() or 1
        count = config.workers or max(1, min(cores, psutil.virtual_memory().total // WORKER_MEMORY))
        self.workers = Workers(
            config.workloads, count, threads=config.threads or min(cores, 4), gpu=True, on_idle=self._worker_idle
        )
        self.jobs = Jobs(self.workers, count)
        self.connections: set[DroneConnection] = set()
        self.sessions: dict[tuple[str, int], Session] = {}
        self._run = secrets.randbits(62)

    def welcome(self) -> Welcome:
        fingerprints = {name: info.fingerprint for name, info in self.workers.infos.items()}
        return Welcome(PROTOCOL, self._run, fingerprints, self.config.base)

    def join(self, connection: DroneConnection, run: int) -> Session:
        session = self.sessions.setdefault((connection.peer, run), Session(connection.peer))
        if session.connections:
            for other in self.connections:
                if other.session is session and other.link == connection.link:
                    other.drop()  # the drone has given it up
        session.connections += 1
        return session

    async def serve(self) -> None:
        stop = service.stop_event()
        context = tls.context(self.config.credentials, server=True)
        with listen(self.config.listen) as sock:
            await self.workers.start()
            try:
                log.info("edge listening on %s with %d workers", self.config.listen, self.jobs.queue.workers)
                service.notify("READY=1")
                await service.run_until(stop, [accept(sock, context, lambda: DroneConnection(self)), self._sweep()])
            finally:
                for connection in list(self.connections):
                    connection.drop()
                await self.workers.close()

    def _worker_idle(self) -> None:
        self.jobs.start_waiting()

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_S)
            service.notify("WATCHDOG=1")
            now = time.monotonic()
            for connection in list(self.connections):
                if now - connection.heard_at > SILENT_S:
                    connection.drop()
            for key, session in list(self.sessions.items()):
                self.jobs.expire(session, now)
                if not session.connections and not session.tasks and now - session.left_at > SILENT_S:
                    del self.sessions[key]
