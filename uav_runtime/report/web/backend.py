"""What every route works with: the searches, the config and the edge."""

import asyncio
import contextlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from uav_runtime.common.errors import MALFORMED, UserError
from uav_runtime.config.files import EdgeConfig
from uav_runtime.report.live.pauses import look_at_everything
from uav_runtime.report.live.updates import PageUpdates
from uav_runtime.report.searches.catalogue import Catalogue
from uav_runtime.report.storage.store import Store
from uav_runtime.report.web.edge_client import EdgeClient

T = TypeVar("T")

MAX_OPEN_SEARCHES = 4  # Each holds its digested sections in memory.

blocking = asyncio.to_thread


class OpenSearch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.store = Store(folder)
        self.updates = PageUpdates(self.store)
        self._working: asyncio.Task[None] | None = None

    def catch_up(self) -> asyncio.Task[None]:
        """Begins to bring the page up to date with the store, unless that is under way."""
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return self._working

    async def _work(self) -> None:
        with contextlib.suppress(OSError):  # The store has logged it, and the page shows it.
            while await blocking(self.updates.work):
                pass

    def close(self) -> None:
        look_at_everything()
        self.store.close()


class Backend:
    def __init__(self, config: EdgeConfig, edge: EdgeClient) -> None:
        self.config = config  # A reload replaces it.
        self.edge = edge
        self.catalogue = Catalogue(Path(config.state_dir))
        self.atak_fault: str | None = None
        self._open: dict[str, OpenSearch] = {}  # by id, with the latest to be used last
        self._opening = asyncio.Lock()

    async def search(self, search_id: str | None = None) -> OpenSearch:
        """The current search, unless another is named."""
        search_id = search_id or self.catalogue.current().id
        if search_id not in self._open:
            async with self._opening:
                if search_id not in self._open:
                    await self._open_search(search_id)
        search = self._open[search_id] = self._open.pop(search_id)
        return search

    async def _open_search(self, search_id: str) -> None:
        search = next((each for each in self.catalogue.all() if each.id == search_id), None)
        if search is None:
            raise web.HTTPNotFound(text="This edge has no such search.")
        if len(self._open) >= MAX_OPEN_SEARCHES:
            await blocking(self._open.pop(next(iter(self._open))).close)
        self._open[search_id] = await blocking(OpenSearch, self.catalogue.folder(search))

    async def ask(self, command: str, arguments: dict[str, Any]) -> Any:
        """Runs a command in the edge's own process."""
        return msgspec.json.decode(await self.edge.ask(command, arguments))

    def close(self) -> None:
        for search in self._open.values():
            search.close()


BACKEND = web.AppKey("backend", Backend)


def backend_of(request: web.Request) -> Backend:
    return request.app[BACKEND]


async def search_of(request: web.Request) -> OpenSearch:
    return await backend_of(request).search(request.query.get("search") or None)


async def body_of(request: web.Request, kind: type[T]) -> T:
    body = await request.read()
    try:
        return msgspec.json.decode(body or b"{}", type=kind)
    except MALFORMED as error:
        raise UserError(f"the request is malformed: {error}") from error


def json_reply(value: object) -> web.Response:
    """Bytes are taken to be JSON already."""
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return web.Response(body=body, content_type="application/json")
