"""Puts the routes together, and serves them until the edge is gone."""

import asyncio
import functools
import logging
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from uav_runtime.common.errors import UserError
from uav_runtime.report.web import basics, finds, ground, handover, pictures, tiles
from uav_runtime.report.web.access import OPEN_PATHS, Access
from uav_runtime.report.web.backend import BACKEND, Backend
from uav_runtime.report.web.channel import Channel, ChannelReply, PageSetup
from uav_runtime.report.web.connections import Connections
from uav_runtime.report.web.edge_client import EdgeClient

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 24_000_000
THREADS = 32  # Most of them wait for a lock or the disk.
AFTER_BUG_S = 60.0
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
ROUTES = [*basics.routes, *finds.routes, *ground.routes, *handover.routes, *pictures.routes, *tiles.routes]
BACKGROUND = (finds.background, handover.background)


def _application(backend: Backend, access: Access, connections: Connections) -> web.Application:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        access.check(request)
        if request.path not in OPEN_PATHS:
            connections.admitted(request)
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
        try:
            return await handler(request)
        except UserError as error:
            raise web.HTTPBadRequest(text=str(error).encode(errors="replace").decode()) from error
        except (KeyError, ValueError) as error:
            raise web.HTTPBadRequest(text="The request is malformed.") from error
        except ConnectionError:  # The viewer has gone.
            raise
        except OSError as error:
            raise web.HTTPServiceUnavailable(text=f"its results store cannot be used: {error.strerror}") from error

    async def add_headers(request: web.Request, reply: web.StreamResponse) -> None:
        for name, value in HEADERS.items():
            reply.headers.setdefault(name, value)
        reply.headers["Content-Security-Policy"] += "; frame-ancestors 'none'"

    app = web.Application(middlewares=[guarded], client_max_size=MAX_BODY_BYTES)
    app[BACKEND] = backend
    app.on_response_prepare.append(add_headers)
    app.add_routes(ROUTES)
    return app


async def _keep_running(job: Callable[[Backend], Awaitable[None]], backend: Backend) -> None:
    while True:
        try:
            return await job(backend)
        except Exception:
            log.exception("the page's work in %s failed", job.__module__)
            await asyncio.sleep(AFTER_BUG_S)


async def serve(listener: socket.socket, to_edge: socket.socket) -> None:
    channel = await Channel.over(to_edge)
    decode = msgspec.json.Decoder(PageSetup | ChannelReply).decode
    lines = channel.lines()
    if not (first := await anext(lines, None)):
        return
    setup, edge = msgspec.json.decode(first, type=PageSetup), EdgeClient(channel)
    backend, connections, loop = Backend(setup.config, edge), Connections(), asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(THREADS, "page"))
    app = _application(backend, Access(setup.link), connections)
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=0.1)
    await runner.setup()
    assert runner.server
    accepting = await loop.create_server(functools.partial(connections.new, runner.server), sock=listener)
    jobs = [asyncio.create_task(_keep_running(job, backend)) for job in BACKGROUND]
    jobs.append(asyncio.create_task(channel.beat()))
    try:
        async for line in lines:
            if isinstance(message := decode(line), ChannelReply):
                edge.replied(message)
            else:
                backend.config = message.config
    finally:
        accepting.close()
        for job in jobs:
            job.cancel()
        await runner.cleanup()
        backend.close()
        channel.close()
