"""Makes what an edge's config describes, before it serves."""

import os
from pathlib import Path

import psutil

from uav_runtime.config.files import EdgeConfig, load_config
from uav_runtime.edge.members import Members
from uav_runtime.edge.offers.stock import Stock
from uav_runtime.edge.schedulers import load_scheduler
from uav_runtime.system import tls
from uav_runtime.workloads.pool import Workers

WORKER_MEMORY = 1 << 30  # each worker holds every model


class EdgeSetup:
    """All that can be checked and loaded while another edge is still serving."""

    def __init__(self, path: Path) -> None:
        self.config = config = load_config(path, EdgeConfig)
        self.tls = tls.context(config.credentials, server=True)
        self.members = Members(config.credentials)
        self.scheduler = load_scheduler(config.scheduler)
        self.workers = edge_workers(config)
        self.stock = Stock(config)

    async def load(self) -> None:
        await self.stock.start(self.workers)


def edge_workers(config: EdgeConfig, most: int | None = None) -> Workers:
    cores = os.cpu_count() or 1
    count = config.workers or max(1, min(cores, psutil.virtual_memory().total // WORKER_MEMORY))
    return Workers(config.workloads, min(count, most or count), threads=config.threads or min(cores, 4), gpu=True)
