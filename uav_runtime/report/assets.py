"""Puts the page's files together as one document."""

import base64
import hashlib
from importlib.resources import files
from typing import NamedTuple

_SCRIPTS = ("text.js", "scene.js", "paint.js", "links.js", "map.js", "lists.js", "tables.js", "main.js")


class PageHtml(NamedTuple):
    policy: str  # the content security policy
    before: str  # the HTML on either side of the place for a report's data
    after: str


def page(live: bool) -> PageHtml:
    folder = files(__package__) / "page"
    style = (folder / "page.css").read_text("utf-8")
    script = '"use strict";\n' + "".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
    policy = f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; base-uri 'none'; "
    policy += "form-action 'none'; " + ("img-src 'self' data:; connect-src 'self'" if live else "img-src data:")
    html = (folder / "page.html").read_text("utf-8").replace("{policy}", policy).replace("{style}", style)
    before, after = html.split("{data}")
    return PageHtml(policy, before, after.replace("{script}", script))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
