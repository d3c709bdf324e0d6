"""Puts the page's document together. The edge serves its modules as files, and a report carries them inside it."""

import base64
import json
import re
import secrets
from importlib.resources import files
from typing import NamedTuple

_FOLDER = files(__package__) / "page"
_STYLES = ("page.css", "briefing.css")
_POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; "


class PageHtml(NamedTuple):
    policy: str  # the content security policy
    before: str  # the HTML on either side of the place for a report's data
    after: str


def page(live: bool, tile_origin: str | None = None) -> PageHtml:
    """`tile_origin` is the one other site from which the live page may load pictures."""
    policy, head, script = _served(tile_origin) if live else _carried()
    before, after = _read("page.html").split("{data}")
    return PageHtml(policy, before.replace("{head}", head), after.replace("{script}", script))


def _served(tile_origin: str | None) -> tuple[str, str, str]:
    policy = _POLICY + "script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:"
    policy += f" {tile_origin}" if tile_origin else ""
    head = [f'<link rel="stylesheet" href="page/{name}">' for name in _STYLES]
    # Otherwise the browser learns of each module only from the one that imports it.
    head += [f'<link rel="modulepreload" href="page/{name}">' for name in _modules()]
    return policy, "\n".join(head), '<script type="module" src="page/main.js"></script>'


def _carried() -> tuple[str, str, str]:
    nonce = secrets.token_urlsafe(16)
    policy = _POLICY + f"script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:"
    style = "".join(map(_read, _STYLES))
    head = f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n<style nonce="{nonce}">{style}</style>'
    imports = json.dumps({"imports": {name: _as_url(name) for name in _modules()}})
    script = f'<script type="importmap" nonce="{nonce}">{imports}</script>\n'
    return policy, head, script + f'<script type="module" nonce="{nonce}">import "main.js";</script>'


def _as_url(module: str) -> str:
    """A module in a `data:` URL has no folder, so it imports the others by the names in the import map."""
    source = re.sub(r'^(import [^"]*")\./', r"\1", _read(module), flags=re.MULTILINE) + f"//# sourceURL={module}"
    return "data:text/javascript;base64," + base64.b64encode(source.encode()).decode()


def _modules() -> list[str]:
    return sorted(each.name for each in _FOLDER.iterdir() if each.name.endswith(".js"))


def _read(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")
