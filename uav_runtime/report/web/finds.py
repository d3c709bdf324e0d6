"""The routes that give the page its sections and finds, and take the operator's verdicts."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Annotated

import msgspec
from aiohttp import web

from uav_runtime.report.finds.located import Find, Seen
from uav_runtime.report.handover.coordinates import position_texts
from uav_runtime.report.live.finds import LiveFinds, NoSuchFind, OutOfDate
from uav_runtime.report.live.pauses import short_pauses
from uav_runtime.report.storage.database import ResultsDatabase
from uav_runtime.report.storage.decided import Verdict
from uav_runtime.report.web.backend import Backend, OpenSearch, blocking, body_of, json_reply, search_of

routes = web.RouteTableDef()

WORK_EVERY_S = 1.0  # how often the store is looked at, and the longest that a browser waits for news
MOST_SIGHTINGS = 200  # in a find's detail
MOST_NOTE_CHARS = 2000
NUMBER = r"/finds/{number:\d{1,18}}"


class _Write(msgspec.Struct, kw_only=True):
    store: str | None = None


class _Verdict(_Write):
    verdict: Verdict | None
    sightings: Annotated[int, msgspec.Meta(ge=1)] | None = None


class _Note(_Write):
    note: Annotated[str, msgspec.Meta(max_length=MOST_NOTE_CHARS)]


class _Seen(_Write):
    numbers: list[int]
    unread: bool = False


class _Split(_Write):
    sightings: list[Seen]


async def background(backend: Backend) -> None:
    """Finds get their numbers, and the page is kept ready, whether or not anyone has it open."""
    with short_pauses():
        while True:
            work = (await backend.search()).catch_up()
            await asyncio.sleep(WORK_EVERY_S)
            if work.done():
                work.result()


@routes.get("/updates")
async def updates(request: web.Request) -> web.Response:
    had = request.query.get("epoch", ""), request.query.get("since", "")
    search = await search_of(request)
    if request.query.get("wait"):
        if request.query.get("search"):  # An earlier search is worked on only while someone looks at it.
            search.catch_up()
        await _news(search, *had)
    else:
        with contextlib.suppress(OSError):
            await blocking(search.updates.work)
    reply = json_reply(await blocking(search.updates.news, *had))
    if request.remote not in ("127.0.0.1", "::1"):
        reply.enable_compression()
    return reply


async def _news(search: OpenSearch, epoch: str, version: str) -> None:
    feed, loop, announced = search.updates.feed, asyncio.get_running_loop(), asyncio.Event()
    with feed.watched(lambda: loop.call_soon_threadsafe(announced.set)), contextlib.suppress(TimeoutError):
        async with asyncio.timeout(WORK_EVERY_S):
            while not feed.has_news(epoch, version):
                await announced.wait()
                announced.clear()


@routes.get(NUMBER)
async def detail(request: web.Request) -> web.Response:
    def read(finds: LiveFinds) -> dict[str, object]:
        find, pictures = finds.pictures(_number(request))
        listed = [(seen, pictures.get(seen[:3])) for seen in find.sightings[:MOST_SIGHTINGS]]
        sightings = [{"drone": at.drone, "run": at.run, "cell": at.cell, "picture": its} for at, its in listed if its]
        positions = find.point and position_texts(find.point.lat_deg, find.point.lon_deg, find.error_m)
        return {"find": find, "positions": positions, "sightings": sightings}

    return await _answer(request, read)


@routes.post(NUMBER + "/verdict")
async def verdict(request: web.Request) -> web.Response:
    asked = await body_of(request, _Verdict)
    return await _changed(
        request, lambda finds: finds.judge(_number(request), asked.verdict, asked.sightings, asked.store)
    )


@routes.post(NUMBER + "/note")
async def note(request: web.Request) -> web.Response:
    asked = await body_of(request, _Note)
    return await _changed(request, lambda finds: finds.note(_number(request), asked.note, asked.store))


@routes.post("/finds/seen")
async def seen(request: web.Request) -> web.Response:
    asked = await body_of(request, _Seen)
    return await _changed(request, lambda finds: finds.mark_seen(asked.numbers, not asked.unread, asked.store))


@routes.post(NUMBER + "/split")
async def split(request: web.Request) -> web.Response:
    asked = await body_of(request, _Split)

    def write(finds: LiveFinds) -> dict[str, object]:
        parts = finds.split(_number(request), asked.sightings, asked.store)
        return {"finds": parts, "number": parts[0].number}

    return await _answer(request, write)


@routes.get("/crops")
async def crops(request: web.Request) -> web.Response:
    return await _jpeg(request, ResultsDatabase.sheet, "There are no such crops.")


@routes.get("/overview")
async def overview(request: web.Request) -> web.Response:
    return await _jpeg(request, ResultsDatabase.overview, "The drone has not sent this picture's overview.")


def _number(request: web.Request) -> int:
    return int(request.match_info["number"])


async def _changed(request: web.Request, write: Callable[[LiveFinds], list[Find]]) -> web.Response:
    return await _answer(request, lambda finds: {"finds": write(finds)})


async def _answer(request: web.Request, action: Callable[[LiveFinds], object]) -> web.Response:
    try:
        return json_reply(await blocking(action, (await search_of(request)).updates.finds))
    except NoSuchFind as error:
        raise web.HTTPNotFound(text=str(error)) from error
    except OutOfDate as error:
        raise web.HTTPConflict(text=str(error)) from error


async def _jpeg(request: web.Request, read: Callable[..., bytes | None], lacking: str) -> web.Response:
    task = request.query["drone"], request.query["run"], request.query["task"]
    if jpeg := await blocking((await search_of(request)).store.use, lambda database: read(database, *task)):
        return web.Response(body=jpeg, content_type="image/jpeg", headers={"Cache-Control": "private, max-age=86400"})
    raise web.HTTPNotFound(text=lacking)
