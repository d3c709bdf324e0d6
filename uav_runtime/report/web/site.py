"""What every route works with: the searches, the config and the edge."""

import asyncio
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from aiohttp import web

from uav_runtime.common.errors import MALFORMED, UserError
from uav_runtime.config.files import EdgeConfig
from uav_runtime.report.store import Store
from uav_runtime.report.updates import PageUpdates
from uav_runtime.report.web.channel import EdgeState
from uav_runtime.report.web.edge_client import EdgeClient

T = TypeVar("T")

MAX_OPEN_SEARCHES = 4  # Each holds its digested sections in memory.

blocking = asyncio.to_thread


class OpenSearch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.store = Store(folder)
        self.updates = PageUpdates(self.store)
        self._parts: dict[object, object] = {}
        self._lock = threading.RLock()

    def part(self, make: "Callable[[OpenSearch], T]") -> T:
        """A feature's own state for this search, made when it is first wanted."""
        with self._lock:
            if make not in self._parts:
                self._parts[make] = make(self)
            return cast(T, self._parts[make])

    def close(self) -> None:
        for part in self._parts.values():
            if close := getattr(part, "close", None):
                close()
        self.store.close()


class Site:
    def __init__(self, config: EdgeConfig, edge: EdgeClient) -> None:
        self.config = config  # A reload replaces it.
        self.edge = edge
        self._open: dict[Path, OpenSearch] = {}  # with the latest to be used last
        self._opening = threading.Lock()

    async def search(self, search_id: str | None = None) -> OpenSearch:
        """The current search, unless another is named."""
        return await blocking(self._search, search_id)

    def _search(self, search_id: str | None) -> OpenSearch:
        folder = Path(self.config.state_dir)
        with self._opening:
            search = self._open.pop(folder) if folder in self._open else OpenSearch(folder)
            self._open[folder] = search
            if len(self._open) > MAX_OPEN_SEARCHES:
                self._open.pop(next(iter(self._open))).close()
            return search

    async def ask(self, command: str, arguments: dict[str, Any] | None = None) -> Any:
        """Runs a command in the edge's own process."""
        return msgspec.json.decode(await self.edge.ask(command, arguments or {}))

    async def edge_state(self) -> EdgeState:
        return msgspec.json.decode(await self.edge.recent("state"), type=EdgeState)

    def close(self) -> None:
        with self._opening:
            for search in self._open.values():
                search.close()


SITE = web.AppKey("site", Site)


def site_of(request: web.Request) -> Site:
    return request.app[SITE]


async def search_of(request: web.Request) -> OpenSearch:
    return await site_of(request).search(request.query.get("search") or None)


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
