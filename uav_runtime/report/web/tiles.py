"""The routes for the map's background. A browser fetches a server's tiles itself, and the edge never does."""

from pathlib import Path

from aiohttp import web

from uav_runtime.common.errors import UserError
from uav_runtime.config.outside import tile_origin
from uav_runtime.report.web.backend import backend_of, blocking, json_reply
from uav_runtime.report.web.mbtiles import MbTiles, TileSource

KEPT = {"Cache-Control": "private, max-age=600"}

routes = web.RouteTableDef()


@routes.get("/tiles")
async def source(request: web.Request) -> web.Response:
    tiles, found, fault = backend_of(request).config.tiles, None, None
    if tiles and tile_origin(tiles):
        found = TileSource(tiles, attribution=tiles.split("/")[2])
    elif tiles:
        try:
            found = await blocking(MbTiles(Path(tiles)).source, "tiles/{z}/{x}/{y}")
        except UserError as error:
            fault = str(error)
    return json_reply({"tiles": found, "fault": fault})


@routes.get(r"/tiles/{z:\d{1,2}}/{x:\d{1,8}}/{y:\d{1,8}}")
async def tile(request: web.Request) -> web.Response:
    if not (tiles := backend_of(request).config.tiles) or tile_origin(tiles):
        raise web.HTTPNotFound(text="The edge's config names no MBTiles file.")
    if found := await blocking(MbTiles(Path(tiles)).tile, *(int(request.match_info[name]) for name in "zxy")):
        return web.Response(body=found.body, content_type=found.content_type, headers=KEPT)
    return web.Response(status=204, headers=KEPT)
