"""Serves the live page, and has the store's finds numbered meanwhile. No request changes anything else."""

import contextlib
import ipaddress
import logging
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, urlsplit

from uav_runtime.common.errors import UserError
from uav_runtime.report.assets import page
from uav_runtime.report.overview import ConnectedDrone
from uav_runtime.report.store import Store
from uav_runtime.report.updates import PageUpdates
from uav_runtime.system.address import join_address, split_address

__all__ = ["ConnectedDrone", "PageServer"]

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 64
NUMBER_EVERY_S, NUMBER_AGAIN_S = 1.0, 60.0  # how often new finds are numbered; and after a bug


class HttpReply(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


class PageServer(socketserver.ThreadingTCPServer):
    """Listens from when it is made, and answers inside `with`. Its threads call `live`, `extra` and `notices`."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there it would let two servers share the port
    request_queue_size = MAX_CONNECTIONS

    def __init__(
        self,
        address: str,
        store: Store,
        live: Callable[[], Iterable[ConnectedDrone]],
        extra: Mapping[str, Callable[[], tuple[str, bytes]]] = {},
        notices: Callable[[], list[str]] = list,
    ) -> None:
        self._store, self._live, self._extra, self._notices = store, live, extra, notices
        self._updates = PageUpdates(store)
        self._numbering = threading.Thread(target=self._number_finds, name="finds", daemon=True)
        self._closing = threading.Event()
        html = page(live=True)
        self.policy = html.policy + "; frame-ancestors 'none'"
        self._page = (html.before + html.after).encode()
        self._connections: set[object] = set()
        try:
            host, port = split_address(address)
            self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
            super().__init__((host, port), _PageHandler)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot serve the page on {address}: {getattr(error, 'strerror', error)}") from error
        machine = socket.gethostname().lower()
        self._names = {"localhost", host.lower().removesuffix("."), machine, machine.split(".")[0] + ".local"}
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://{join_address(shown, port)}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.1], name="page", daemon=True).start()
        self._numbering.start()
        return self

    def _number_finds(self) -> None:
        pause_s = 0.0
        while not self._closing.wait(pause_s):
            began, more = time.thread_time(), False
            try:
                more = self._updates.number_finds()
            except OSError:
                pass  # The store has logged it, and the page shows it.
            except Exception:
                log.exception("the finds could not be numbered")
                self._closing.wait(NUMBER_AGAIN_S)
            # While there is more, this leaves half of the interpreter to the edge's event loop.
            pause_s = time.thread_time() - began if more else NUMBER_EVERY_S

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self.shutdown()
        self._numbering.join()
        self.server_close()

    def answer(self, host: str, target: str) -> HttpReply:
        if not self._is_ours(host):
            return HttpReply(HTTPStatus.FORBIDDEN, b"Open this page by the edge's IP address, or as localhost.\n")
        try:
            url = urlsplit(target)
            return self._get(url.path, dict(parse_qsl(url.query, keep_blank_values=True, max_num_fields=8)))
        except (KeyError, ValueError):
            return HttpReply(HTTPStatus.BAD_REQUEST, b"The request is malformed.\n")
        except OSError as error:
            why = f"its results store cannot be read: {error.strerror}"
            return HttpReply(HTTPStatus.SERVICE_UNAVAILABLE, why.encode())

    def _get(self, path: str, query: dict[str, str]) -> HttpReply:
        if path == "/":
            return HttpReply(HTTPStatus.OK, self._page, "text/html; charset=utf-8")
        if path == "/updates":
            epoch, since = query.get("epoch", ""), int(query.get("since", 0))
            news = self._updates.update(epoch, since, self._live(), self._notices())
            return HttpReply(HTTPStatus.OK, news, "application/json")
        if path == "/crops":
            task = query["drone"], query["run"], query["task"]
            if sheet := self._store.use(lambda database: database.sheet(*task)):
                return HttpReply(HTTPStatus.OK, sheet, "image/jpeg")
        elif path in self._extra:
            content_type, body = self._extra[path]()
            return HttpReply(HTTPStatus.OK, body, content_type)
        return HttpReply(HTTPStatus.NOT_FOUND, b"There is nothing here.\n")

    def _is_ours(self, host: str) -> bool:
        """A web site can point a name of its own at this machine (DNS rebinding), but cannot own an address."""
        with contextlib.suppress(ValueError):
            name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
            return name in self._names or bool(ipaddress.ip_address(name))
        return False

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self._connections.add(request)
        return len(self._connections) <= MAX_CONNECTIONS

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # which is a browser going away
            log.exception("the page could not answer a request")


class _PageHandler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 10

    def do_GET(self) -> None:
        status, body, content_type = self.server.answer(self.headers.get("Host", ""), self.path)
        self.send_response(status)
        for name, value in {
            "Content-Type": content_type,
            "Content-Length": str(len(body)),
            "Content-Security-Policy": self.server.policy,
            "Cache-Control": "no-store",
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)
