"""The edge's part that takes the results, starts and ends searches, and watches its disk."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from uav_runtime.edge.archive import Archive
from uav_runtime.edge.drones import DroneStream
from uav_runtime.edge.part import Command, EdgePart, Reader
from uav_runtime.edge.spared import spared_pictures
from uav_runtime.protocol.radio_frames import Topic
from uav_runtime.report.searches.catalogue import Catalogue, title
from uav_runtime.report.searches.listing import Listed, listing

log = logging.getLogger(__name__)

MEASURE_EVERY_S = 1.0
MEASURING_SHARE = 0.02  # of the time, at most, however many files there are


class _Named(msgspec.Struct):
    name: str


class _Listing(msgspec.Struct):
    searches: list[Listed]
    behind: list[str]  # the connected drones that do not yet keep the current search with its latest verdicts


class Searches(EdgePart):
    def __init__(self, archive: Archive, state_dir: Path) -> None:
        self._archive, self._catalogue = archive, Catalogue(state_dir)
        self._changing = asyncio.Lock()
        self._measuring: asyncio.Future[None] | None = None
        self._measure_at = 0.0
        self._connections: list[DroneStream] = []
        self._short = False  # of room

    def readers(self) -> Mapping[Topic, Reader]:
        # A "state" is a result that has a topic of its own only so as to overtake the others.
        return {"results": self._archive.results, "state": self._archive.results}

    def commands(self) -> Mapping[str, Command]:
        catalogue = self._catalogue
        return {
            "searches": lambda _: self._after(lambda: None),
            "search-start": lambda asked: self._after(lambda: catalogue.start(msgspec.convert(asked, _Named).name)),
            "search-rename": lambda asked: self._after(lambda: catalogue.rename(msgspec.convert(asked, _Named).name)),
            "search-end": lambda _: self._after(catalogue.end),
        }

    def keep_up(self, connections: Sequence[DroneStream], now: float) -> None:
        self._archive.look()
        self._connections = [each for each in connections if "search" in each.topics]
        for connection in sorted(self._connections, key=lambda each: (-round(each.heard_at), each.link != "wifi")):
            self._archive.ask(connection, now)
        if now >= self._measure_at and (self._measuring is None or self._measuring.done()):
            self._measuring = asyncio.get_running_loop().run_in_executor(None, self._measure)

    def notices(self) -> list[str]:
        archive = self._archive
        notices = [archive.room.notice()]
        if lost := archive.held.dropped:
            notices.append(f"The crops of {lost:,} find(s) were lost while the edge's disk was full")
        if drones := ", ".join(sorted(archive.resending)):
            notices.append(f"Results that this edge lacks are still to come back from {drones}. Most wait for Wi-Fi")
        for search, finds in list(archive.deliveries.late.items()):
            notices.append(
                f"{len(finds):,} picture(s) with finds came late for the earlier search {title(search)}. "
                f"They are not shown here, but in `uav-runtime report --search {search.id}`"
            )
        return [each for each in notices if each]

    async def _after(self, change: Callable[[], object]) -> _Listing:
        async with self._changing:
            await asyncio.to_thread(change)
            searches = await asyncio.to_thread(listing, self._catalogue)
        await self._archive.looked()
        return _Listing(searches, sorted({each.peer for each in self._connections if self._archive.is_behind(each)}))

    def _measure(self) -> None:
        room, began_at = self._archive.room, time.monotonic()
        room.measure()
        room.evict(lambda: spared_pictures(self._catalogue))
        if (notice := room.notice()) and not self._short:
            log.warning("%s", notice)
        self._short = bool(notice)
        self._measure_at = began_at + max(MEASURE_EVERY_S, (time.monotonic() - began_at) / MEASURING_SHARE)
