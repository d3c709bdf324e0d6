"""The routes for the search area, and for the mission over what is left of it."""

from pathlib import Path
from typing import Annotated

import msgspec
from aiohttp import web

from uav_runtime.report.coverage.area_files import area_bytes, drawn_area, read_area
from uav_runtime.report.coverage.shapes import area_m2
from uav_runtime.report.refly.plan import plan_refly
from uav_runtime.report.web.backend import blocking, body_of, json_reply, search_of

routes = web.RouteTableDef()


class Drawn(msgspec.Struct, forbid_unknown_fields=True):
    corners: list[Annotated[list[float], msgspec.Meta(min_length=2, max_length=2)]] = []  # longitudes first
    clear: bool = False


@routes.post("/area")
async def set_area(request: web.Request) -> web.Response:
    search = await search_of(request)
    if request.content_type == "application/octet-stream":
        area = await blocking(read_area, Path(request.query.get("name") or "the file"), await request.read())
    else:
        drawn = await body_of(request, Drawn)
        area = None if drawn.clear else await blocking(drawn_area, drawn.corners)
    await blocking(lambda: search.updates.set_area(None if area is None else area_bytes(area)))
    return json_reply({"area_m2": None if area is None else round(area_m2(area))})


@routes.post("/refly")
async def refly(request: web.Request) -> web.Response:
    search = await search_of(request)
    return json_reply(await blocking(lambda: plan_refly(search.updates.report())))
