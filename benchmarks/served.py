"""The page's real server on a thread, with a stand-in for the edge."""

import asyncio
import contextlib
import http.client
import json
import socket
import threading
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from benchmarks.browser import free_address
from uav_runtime.config.files import EdgeConfig
from uav_runtime.edge.page_process import open_listener
from uav_runtime.report.storage.store import Store
from uav_runtime.report.web.channel import Channel, PageSetup, answer_questions
from uav_runtime.report.web.server import serve


class HttpReply(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)


def request(url, path, body=None, **headers):
    """A POST if there is a body. An underscore in a header's name stands for a hyphen."""
    if body is not None:
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        headers, body = {"Content_Type": kind} | headers, body if isinstance(body, bytes) else msgspec.json.encode(body)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        reply = connection.getresponse()
        return HttpReply(reply.status, reply.read(), reply.headers)


class ServedPage:
    """`keys` are those of the edge's config."""

    def __init__(self, state_dir, address=None, **keys):
        self.config = EdgeConfig(listen="127.0.0.1:1", page=address or free_address(), state_dir=str(state_dir), **keys)
        self.store = Store(state_dir)
        self.fleet = {"drones": []}
        self.commands = {
            "fleet": lambda _: self.fleet,
            "metrics": lambda _: ("text/plain", "up 1"),
        }

    def __enter__(self):
        listener, self.link = open_listener(self.config)
        self.url = self.link.url
        self._edge_end, page_end = socket.socketpair()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(listener, page_end)], daemon=True)
        self._thread.start()
        self.get("/metrics")
        return self

    async def _run(self, listener, page_end):
        async def commands():
            return self.commands

        with listener, contextlib.closing(await Channel.over(self._edge_end.dup())) as channel:
            channel.send(PageSetup(self.config, self.link))
            await asyncio.gather(serve(listener, page_end), answer_questions(channel, commands))

    def __exit__(self, *_):
        with self._edge_end:
            self._edge_end.shutdown(socket.SHUT_WR)
            self._thread.join()
        self.store.close()

    def get(self, path, **headers):
        return request(self.url, path, **headers)

    def post(self, path, body, **headers):
        return request(self.url, path, body, **headers)
