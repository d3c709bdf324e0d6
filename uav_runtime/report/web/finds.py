"""The routes that give the page its sections, finds and crops."""

from aiohttp import web

from uav_runtime.report.web.site import blocking, json_reply, search_of, site_of

routes = web.RouteTableDef()


@routes.get("/updates")
async def updates(request: web.Request) -> web.Response:
    epoch, since = request.query.get("epoch", ""), int(request.query.get("since", 0))
    search, edge = await search_of(request), await site_of(request).edge_state()
    return json_reply(await blocking(search.updates.update, epoch, since, edge.live, edge.notices, edge.fault))


@routes.get("/crops")
async def crops(request: web.Request) -> web.Response:
    task = request.query["drone"], request.query["run"], request.query["task"]
    search = await search_of(request)
    if sheet := await blocking(search.store.use, lambda database: database.sheet(*task)):
        return web.Response(body=sheet, content_type="image/jpeg")
    raise web.HTTPNotFound(text="There are no such crops.")
