"""Reads and copies the files of an edge's workloads, before its workers load them."""

import asyncio
import logging
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.config.files import EdgeConfig
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.edge.offers.editions import Editions
from uav_runtime.protocol.offers import Content, earlier_name
from uav_runtime.system.storage import StateFile
from uav_runtime.workloads.offered_files import FOLDER, OfferedFiles
from uav_runtime.workloads.pool import Workers

log = logging.getLogger(__name__)


def editions_file(state_dir: str) -> StateFile[Editions]:
    return StateFile(Path(state_dir, FOLDER, "editions.json"), Editions)


class Stock:
    """A disk that cannot take the copies does not stop the edge."""

    def __init__(self, config: EdgeConfig) -> None:
        self.contents: dict[str, Content] = {}  # A `call` workload is code, and is never among them.
        self.problems: dict[str, str] = {}  # why a workload cannot be offered
        self._config, self._files = config, OfferedFiles(config.state_dir)

    async def start(self, workers: Workers) -> None:
        """They also load the replaced workloads that drones still hold. Files that nobody needs are then deleted."""
        before = await asyncio.to_thread(editions_file(self._config.state_dir).load) or Editions()
        await asyncio.to_thread(self._copy)
        await workers.start(await asyncio.to_thread(self._earlier, before))
        await asyncio.to_thread(self._files.keep_only, [*self.contents.values(), *before.contents()])

    def _copy(self) -> None:
        for name, table in self._config.workloads.items():
            try:
                if not table.call:
                    self.contents[name] = self._files.content_of(table)
            except (OSError, UserError) as error:
                self.problems[name] = str(error)

    def _earlier(self, before: Editions) -> dict[str, WorkloadConfig]:
        tables = {}
        for name, version in before.still_flown(self.contents):
            try:
                self._files.lay_out(version.content)
                tables[earlier_name(name, version.expected.fingerprint)] = self._files.table(name, version.content)
            except (OSError, UserError) as error:
                log.warning("the earlier %s cannot be run for the drones that still hold it: %s", name, error)
        return tables
