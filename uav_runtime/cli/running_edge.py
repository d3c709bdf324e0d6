"""How a command asks a running edge, given its config."""

import contextlib
import http.client
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.config.files import EdgeConfig
from uav_runtime.system.page_link import LINK_FILE, PageLink, read_link
from uav_runtime.system.tomlfile import read_toml

ASK_S = 130.0  # longer than the page's process waits for the edge


class EdgeNotRunning(UserError):
    def __init__(self) -> None:
        super().__init__("the edge is not running: start it with `uav-runtime edge`, or `systemctl start uav-edge`")


def is_edge_config(path: Path) -> bool:
    return "listen" in read_toml(path)


def page_link(config: EdgeConfig) -> PageLink:
    try:
        link = read_link(Path(config.state_dir))
    except PermissionError as error:
        raise UserError(
            f"cannot read {Path(config.state_dir, LINK_FILE)}: run this as the edge's user, or with sudo"
        ) from error
    if link is None:
        raise EdgeNotRunning
    return link


def ask_edge(config: EdgeConfig, path: str, body: object = None, timeout_s: float = ASK_S) -> Any:
    """The JSON that a route of the page's answers. With a `body`, the request is a POST."""
    link = page_link(config)
    headers = {"Authorization": f"Bearer {link.secret}", "Content-Type": "application/json"}
    method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
    try:
        with contextlib.closing(http.client.HTTPConnection(urlsplit(link.url).netloc, timeout=timeout_s)) as connection:
            connection.request(method, path, data, headers)
            reply = connection.getresponse()
            answer = reply.read()
    except ConnectionRefusedError as error:
        raise EdgeNotRunning from error
    except (OSError, http.client.HTTPException) as error:
        raise UserError(f"the edge does not answer at {link.url}: {error}") from error
    if reply.status == http.HTTPStatus.UNAUTHORIZED:  # Another fleet's edge has taken the port.
        raise EdgeNotRunning
    if reply.status != http.HTTPStatus.OK:
        raise UserError(answer.decode(errors="replace").strip()[:2000])
    try:
        return msgspec.json.decode(answer)
    except msgspec.DecodeError as error:
        raise UserError(f"what answers at {link.url} is not the edge") from error
