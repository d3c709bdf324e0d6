"""Makes sense of `[camera] source` as people type it. It may hold a password, so no message quotes it."""

import re
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from uav_runtime.common.errors import UserError

SCHEMES = ("rtsp", "rtsps", "http", "https", "udp", "tcp")
_HOST_AND_PORT = re.compile(r"(\[[^\]]*\]|[^:@\[\]]*)(:\d*)?")
# An address, a user's password or a query: what a URL has and a file's name does not.
_LIKE_A_URL = re.compile(r"^\d+(\.\d+){3}([:/]|$)|^[\w.-]+:(\d+(/|$)|/)|:.*@|\?.*=")
_NAMES_A_SECRET = re.compile(r"(pass|pwd|token|key|auth|secret)\w*=", re.IGNORECASE)
_FORMS = f"a URL that starts with {', '.join(f'{each}://' for each in SCHEMES)}, a device such as /dev/video0 or a file"


def resolve_source(source: str | int, folder: Path) -> str:
    """A URL as FFmpeg takes it, or an absolute path."""
    text = str(source).strip()
    if text.isdecimal():  # as OpenCV numbers its cameras
        return f"/dev/video{int(text)}"
    scheme, is_a_url, rest = text.partition("://")
    scheme = scheme.lower()
    if is_a_url and scheme in SCHEMES:
        return _checked_url(scheme, rest)
    if is_a_url and scheme in ("file", "v4l2"):
        return str(folder / unquote(rest))
    if is_a_url and scheme.isalnum():
        raise UserError(f"camera.source: {scheme}:// cannot be read. Give {_FORMS}")
    if is_a_url or not text or (_LIKE_A_URL.search(text) and not text.startswith(("/", "./"))):
        raise UserError(f"camera.source: give {_FORMS}")
    try:
        return str(folder / Path(text).expanduser())
    except RuntimeError:
        raise UserError("camera.source: the home folder that it starts with is unknown") from None


def is_url(source: str) -> bool:
    """Of a resolved source, as are the next two."""
    return not Path(source).is_absolute()


def has_password(source: str) -> bool:
    return is_url(source) and bool(urlsplit(source).password or _NAMES_A_SECRET.search(source))


def shown_source(source: str) -> str:
    """A URL is cut down to its host and port, since some cameras take their password in the path."""
    if not is_url(source):
        return source
    url = urlsplit(source)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def _checked_url(scheme: str, rest: str) -> str:
    user, place = _split_user(rest)
    user = quote(user, safe=":%") + "@" if user else ""
    url = f"{scheme}://{user}{place.replace(' ', '%20')}"
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise UserError("camera.source: the URL's host or port is malformed") from None
    if not url.isprintable():
        raise UserError("camera.source: the URL has a control character in it")
    if not parts.hostname and scheme != "udp":
        raise UserError("camera.source: the URL names no host")
    if not port and scheme in ("udp", "tcp"):
        raise UserError(f"camera.source: the URL needs a port, as in {scheme}://127.0.0.1:5600")
    return url


def _split_user(rest: str) -> tuple[str, str]:
    """The user with the password, and the remainder. People leave a password's @, /, ? and # unescaped."""
    authority = re.split(r"[/?#]", rest)[0]
    user, _, host = authority.rpartition("@")
    beyond = rest[len(authority) :]
    if not _HOST_AND_PORT.fullmatch(host) and "@" in beyond:
        user, _, place = rest.rpartition("@")
        return user, place
    if ":" in authority and "@" in beyond.partition("=")[0]:
        raise UserError(
            "camera.source: it is unclear where the password ends. In a password, write @ as %40, / as %2F, ? as %3F "
            "and # as %23; after the host, write @ as %40"
        )
    return user, host + beyond
