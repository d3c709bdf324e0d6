"""The routes for a find's full picture: its state, the request for it, and the picture as a browser can show it."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from uav_runtime.common.errors import MALFORMED
from uav_runtime.report.records.attempts import Attempt, attempt_of, content_key
from uav_runtime.report.storage.database import ResultsDatabase
from uav_runtime.report.storage.full_pictures import PictureOf, PictureRequest
from uav_runtime.report.web.backend import backend_of, blocking, body_of, json_reply, search_of
from uav_runtime.report.web.viewable import viewable

routes = web.RouteTableDef()
PATH = "/pictures/{drone}/{run}/{task}"
SUFFIXES = {b"\xff\xd8": "jpg", b"\x89P": "png", b"II": "tif", b"MM": "tif", b"BM": "bmp", b"RI": "webp"}
SUFFIXES |= {b"P5": "pgm", b"P6": "ppm", b"Pf": "pfm", b"PF": "pfm"}


class _Asked(msgspec.Struct):
    lte: bool = True
    cancel: bool = False


class _Held(NamedTuple):
    picture: PictureOf
    attempt: Attempt
    size: int | None  # of the exact picture
    path: Path | None
    exact: bool


@routes.get(PATH)
async def state(request: web.Request) -> web.Response:
    picture = _picture_of(request)
    # The edge is asked first, since it forgets a request only once the file is there.
    fetching = await backend_of(request).ask("picture.state", msgspec.to_builtins(picture))
    held, here = await _held(request), request.rel_url.with_query(None)
    query = {key: request.query[key] for key in ("search",) if key in request.query}
    if held.exact:
        fetching = {"state": "here", "reason": None, "held": held.size, "size": held.size}
    return json_reply(
        fetching
        | {
            "size": fetching["size"] or held.size,
            "image": str((here / "image").with_query(query | {"v": int(held.exact)})) if held.path else None,
            "exact": held.exact,
            "original": str((here / "original").with_query(query)) if held.exact else None,
            "boxes": _boxes(held.attempt),
        }
    )


@routes.post(PATH)
async def ask(request: web.Request) -> web.StreamResponse:
    asked, held = await body_of(request, _Asked), await _held(request)
    if asked.cancel:
        await backend_of(request).ask("picture.cancel", msgspec.to_builtins(held.picture))
    elif not held.exact:
        wanted = PictureRequest(held.picture, held.attempt.picture_id, asked.lte)
        await backend_of(request).ask("picture.fetch", msgspec.to_builtins(wanted))
    return await state(request)


@routes.get(PATH + "/image")
async def image(request: web.Request) -> web.Response:
    body, kind = await blocking(viewable, await _bytes(await _held(request)))
    return web.Response(body=body, content_type=kind, headers={"Cache-Control": "private, max-age=86400"})


@routes.get(PATH + "/original")
async def original(request: web.Request) -> web.Response:
    held = await _held(request)
    data = await _bytes(held if held.exact else held._replace(path=None))
    name = f"{held.picture.run}-{held.picture.task}.{SUFFIXES.get(data[:2], 'bin')}"
    return web.Response(body=data, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def _picture_of(request: web.Request) -> PictureOf:
    try:
        return msgspec.convert(dict(request.match_info), PictureOf, strict=False)
    except MALFORMED as error:
        raise web.HTTPNotFound(text="There is no such picture.") from error


async def _held(request: web.Request) -> _Held:
    picture, state_dir = _picture_of(request), Path(backend_of(request).config.state_dir)

    def look(database: ResultsDatabase) -> _Held | None:
        if not (record := database.task(picture.drone, picture.run, picture.task)):
            return None
        attempt, exact = attempt_of(picture.run, record), [picture.path(state_dir)]
        if attempt.picture_id:  # Another examination of the same picture may have brought it.
            others = database.tasks_under(content_key(attempt), picture.drone)
            exact += [PictureOf(picture.drone, run, task).path(state_dir) for run, task in others]
        if path := next(filter(Path.exists, exact), None):
            return _Held(picture, attempt, path.stat().st_size, path, True)
        if (path := picture.path(state_dir, exact=False)).exists():
            return _Held(picture, attempt, None, path, False)
        return _Held(picture, attempt, None if record.light else record.size, None, False)

    if held := await blocking((await search_of(request)).store.use, look):
        return held
    raise web.HTTPNotFound(text="There is no such picture.")


async def _bytes(held: _Held) -> bytes:
    if held.path is None:
        raise web.HTTPNotFound(text="The edge does not have that picture.")
    return await blocking(held.path.read_bytes)


def _boxes(attempt: Attempt) -> list[dict[str, Any]]:
    if not (attempt.size and all(attempt.size)):
        return []
    sides = attempt.size * 2
    return [
        {"index": index, "label": each.label, "box": [at / side for at, side in zip(each.box, sides, strict=True)]}
        for index, each in enumerate(attempt.detections)
        if each.box
    ]
