"""The routes for the page's own files and for the edge's process."""

from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.outside import tile_origin
from uav_runtime.report.assets import page
from uav_runtime.report.searches.catalogue import title
from uav_runtime.report.web.backend import backend_of, body_of, json_reply

MAX_COMMAND_BYTES = 1_000_000  # The edge's event loop has to parse it.
WITH_A_FILE = ("model.install",)  # These may be as large as any request.
PAGE_FOLDER = Path(__file__).parents[1] / "page"
# Windows takes these from its registry, where scripts are often "text/plain", which a browser will not run.
FILE_TYPES = {"js": "text/javascript", "css": "text/css"}

routes = web.RouteTableDef()


@routes.get("/")
async def document(request: web.Request) -> web.Response:
    html = page(live=True, tile_origin=tile_origin(backend_of(request).config.tiles))
    headers = {"Content-Security-Policy": html.policy}
    return web.Response(text=html.before + html.after, content_type="text/html", headers=headers)


@routes.get(r"/page/{name:\w+}.{kind:js|css}")
async def page_file(request: web.Request) -> web.FileResponse:
    name, kind = request.match_info["name"], request.match_info["kind"]
    headers = {"Content-Type": FILE_TYPES[kind], "Cache-Control": "no-cache"}
    return web.FileResponse(PAGE_FOLDER / f"{name}.{kind}", headers=headers)


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    kind, text = msgspec.json.decode(await backend_of(request).edge.recent("metrics"))
    return web.Response(body=text.encode(), headers={"Content-Type": kind})


@routes.get("/fleet")
async def fleet(request: web.Request) -> web.Response:
    """It needs no thread and no lock, so it is quick however busy the other routes are."""
    backend = backend_of(request)
    view, search = msgspec.json.decode(await backend.edge.recent("fleet")), backend.catalogue.current()
    view["search"] = {"id": search.id, "name": search.name, "title": title(search), "started_s": search.started_s}
    notices = [Diagnosis("edge.notice", "warn", backend.atak_fault)] if backend.atak_fault else []
    return json_reply(view | {"faults": view.get("faults", []) + notices})


@routes.post("/edge/{command}")
async def command(request: web.Request) -> web.Response:
    name = request.match_info["command"]
    limited = request if name in WITH_A_FILE else request.clone(client_max_size=MAX_COMMAND_BYTES)
    return json_reply(await backend_of(request).edge.ask(name, await body_of(limited, dict[str, Any])))
