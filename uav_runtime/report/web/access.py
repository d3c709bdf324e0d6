"""Who may see the page and act through it."""

import contextlib
import hmac
import ipaddress
import socket
from urllib.parse import urlsplit

from aiohttp import web

from uav_runtime.system.page_link import PageLink

COOKIE_DAYS = 400  # the longest that browsers allow
OPEN_PATHS = {"/metrics"}
# Another site's form or script cannot send these without the server's leave, which is never given.
BODY_TYPES = ("application/json", "application/octet-stream")
NO_SECRET = "This page needs its secret: open the link again. On the edge, `uav-runtime status` shows it."


class Access:
    def __init__(self, link: PageLink) -> None:
        self._secret = link.secret
        self._needs_secret = link.needs_secret
        # A browser has one set of cookies for all of a host's ports.
        self._cookie = f"uav-edge-{link.port}"
        machine = socket.gethostname().lower()
        self._names = {"localhost", link.host.lower().removesuffix("."), machine, machine.split(".")[0] + ".local"}

    def check(self, request: web.Request) -> None:
        """Raises the reply, unless the request may go on to its route."""
        host = request.headers.get("Host", "")
        if not self._is_ours(host):
            raise web.HTTPForbidden(text="Open this page by the edge's IP address, or as localhost.")
        if _from_another_site(request, host):
            raise web.HTTPForbidden(text="Another site may not use this page.")
        if request.path not in OPEN_PATHS:
            self._check_secret(request)
        kind = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if request.method not in ("GET", "HEAD") and kind not in BODY_TYPES:
            raise web.HTTPUnsupportedMediaType(text=f"The Content-Type must be {' or '.join(BODY_TYPES)}.")

    def _is_ours(self, host: str) -> bool:
        """A web site can point a name of its own at this machine (DNS rebinding), but cannot own an address."""
        with contextlib.suppress(ValueError):
            name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
            return name in self._names or bool(ipaddress.ip_address(name))
        return False

    def _check_secret(self, request: web.Request) -> None:
        if request.path == "/" and _same(request.query.get("key", ""), self._secret):
            # The secret leaves the address bar, where it would be printed and photographed.
            entered = web.HTTPSeeOther("/")
            seconds = COOKIE_DAYS * 86_400
            entered.set_cookie(self._cookie, self._pass(request), max_age=seconds, httponly=True, samesite="Lax")
            raise entered
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":  # Even on loopback, so that a command never acts on another fleet's edge.
            allowed = _same(given, self._secret)
        else:
            allowed = not self._needs_secret or _same(request.cookies.get(self._cookie, ""), self._pass(request))
        if not allowed:
            raise web.HTTPUnauthorized(text=NO_SECRET, headers={"WWW-Authenticate": "Bearer"})

    def _pass(self, request: web.Request) -> str:
        """The cookie. This host's other ports are sent it too, so it works only from the viewer's address."""
        return hmac.new(self._secret.encode(), f"viewer {request.remote}".encode(), "sha256").hexdigest()


def _from_another_site(request: web.Request, host: str) -> bool:
    """Another port of this host is another site. It may link to the page, and do nothing else."""
    headers = request.headers
    if headers.get("Origin", f"//{host}").partition("//")[2].lower() != host.lower():
        return True
    followed_link = request.method == "GET" and request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
    return headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none") and not followed_link


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
