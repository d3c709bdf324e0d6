"""Headless Chromium, through the few WebDriver commands that the page's benchmarks and tests need."""

import base64
import contextlib
import http.client
import io
import json
import os
import shutil
import socket
import subprocess
import time

from PIL import Image

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server"),
    *("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1400,1000", "--mute-audio"),
]
SCREENS = {"laptop": (1366, 768), "tablet": (820, 1100), "phone": (375, 667)}  # in CSS pixels
DOWN, UP, ENTER, ESCAPE = "\ue015", "\ue013", "\ue007", "\ue00c"
IN_SIGHT = """(({ left, top, right, bottom, width }) =>
    width > 0 && left >= 0 && top >= 0 && right <= innerWidth + 1 && bottom <= innerHeight + 1
    && node.contains(document.elementFromPoint((left + right) / 2, (top + bottom) / 2))
)(node?.getBoundingClientRect() ?? {})"""


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def missing_browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        return "needs chromium and chromedriver on PATH (Debian: chromium, chromium-driver)"
    return None


def until(condition, what, timeout_s=60):
    """It asks less often as it waits, since asking a browser is work."""
    deadline, pause_s = time.monotonic() + timeout_s, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(pause_s := min(1.5 * pause_s, 0.3))
    return value


class Browser:
    def __init__(self, *flags):
        self._flags = [*FLAGS, *flags]

    def __enter__(self):
        self._address, self._session, self._touch = free_address(), "", False
        with contextlib.ExitStack() as stack:
            command = ["chromedriver", f"--port={self._address.split(':')[1]}", "--silent"]
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
            until(self._ready, "chromedriver")
            as_root = hasattr(os, "geteuid") and os.geteuid() == 0
            options = {"binary": shutil.which("chromium"), "args": self._flags + ["--no-sandbox"] * as_root}
            wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}}
            session = self.call("POST", "/session", {"capabilities": {"alwaysMatch": wanted}})
            self._session = f"/session/{session['sessionId']}"
            stack.callback(self.call, "DELETE", "")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _ready(self):
        with contextlib.suppress(OSError):
            return self.call("GET", "/status")["ready"]

    def call(self, method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection(self._address, timeout=100)) as connection:
            connection.request(method, self._session + path, None if body is None else json.dumps(body))
            reply = connection.getresponse()
            value = json.load(reply)["value"]
        assert reply.status == 200, value["message"]
        return value

    def devtools(self, command, **parameters):
        return self.call("POST", "/goog/cdp/execute", {"cmd": command, "params": parameters})

    def use(self, screen, size=None):
        """A tablet and a phone are worked by touch."""
        (width, height), self._touch = size or SCREENS[screen], screen != "laptop"
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": self._touch}
        self.devtools("Emulation.setDeviceMetricsOverride", **metrics)
        self.devtools("Emulation.setTouchEmulationEnabled", enabled=self._touch, maxTouchPoints=2)

    def open(self, url):
        self.call("POST", "/url", {"url": url})

    def run(self, script):
        return self.call("POST", "/execute/sync", {"script": script, "args": []})

    def module(self, name, expression):
        """`expression` may use what that module of the page exports, as `it`."""
        path = f"document.getElementById('data') ? '{name}.js' : './page/{name}.js'"
        return self.run(f"return import({path}).then((it) => {expression})")

    def settle(self):
        """Returns once the page has drawn all that it had to."""
        self.run("return new Promise((done) => setTimeout(() => requestAnimationFrame(() => setTimeout(done)), 130))")

    def wait(self, expression):
        return until(lambda: self.run(f"return {expression}"), expression)

    def text(self, selector):
        return self.run(f"return document.querySelector({json.dumps(selector)})?.innerText ?? ''")

    def wait_for_text(self, selector, text):
        until(lambda: text in self.text(selector), f"{text!r} in {selector}")

    def box(self, selector):
        return self.run(f"return document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")

    def sees(self, selector):
        """Whether all of it is on the screen, with nothing over its middle."""
        return self.run(f"const node = document.querySelector({json.dumps(selector)}); return {IN_SIGHT}")

    def tap(self, selector, x=None, y=None):
        """With a finger or the mouse, as the screen has: in the element's middle, or so far from its top left.

        If the page moves under it or covers it meanwhile, that click is stopped, and it is tapped again.
        """
        until(lambda: self._tap(selector, x, y), f"a tap to land on {selector}")

    def _tap(self, selector, x, y):
        reach = f"node?.scrollIntoView({{block: 'nearest'}}); if (!({IN_SIGHT})) return null;" if x is None else ""
        script = f"""const selector = {json.dumps(selector)}, node = document.querySelector(selector); {reach}
            window.tapped = 'not yet';
            addEventListener('click', (event) => {{
              tapped = {json.dumps(x is not None)} || node.contains(event.target) || event.target.closest(selector)
                ? 'hit' : 'missed';
              if (tapped === 'missed') event.preventDefault(), event.stopImmediatePropagation();
            }}, {{once: true, capture: true}});
            return node.getBoundingClientRect().toJSON()"""
        box = until(lambda: self.run(script), f"{selector} to be in sight")
        at = {"x": box["x"] + (box["width"] / 2 if x is None else x)}
        at["y"] = box["y"] + (box["height"] / 2 if y is None else y)
        if self._touch:
            self.devtools("Input.dispatchTouchEvent", type="touchStart", touchPoints=[at])
            self.devtools("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        else:
            for kind in ("mousePressed", "mouseReleased"):
                self.devtools("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)
        return self.wait("window.tapped !== 'not yet' && (window.tapped ?? 'on another page')") != "missed"

    def press(self, keys):
        steps = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.call("POST", "/actions", {"actions": [{"type": "key", "id": "keys", "actions": steps}]})

    def pdf(self):
        return base64.b64decode(self.devtools("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"])

    def _element(self, selector):
        return self.call("POST", "/element", {"using": "css selector", "value": selector})

    def click(self, selector):
        self.call("POST", f"/element/{next(iter(self._element(selector).values()))}/click", {})

    def type(self, selector, text):
        self.call("POST", f"/element/{next(iter(self._element(selector).values()))}/value", {"text": text})

    def drag(self, selector, start, end):
        """Both are in pixels from the element's centre."""
        element = self._element(selector)
        there, back = (
            {"type": "pointerMove", "origin": element, "x": x, "y": y, "duration": 0} for x, y in (start, end)
        )
        steps = [there, {"type": "pointerDown", "button": 0}, back, {"type": "pointerUp", "button": 0}]
        self.call("POST", "/actions", {"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]})

    def screenshot(self, selector=None):
        part = f"/element/{next(iter(self._element(selector).values()))}" if selector else ""
        return Image.open(io.BytesIO(base64.b64decode(self.call("GET", f"{part}/screenshot")))).convert("RGB")

    def errors(self):
        """The console's, since the last call."""
        return [entry["message"] for entry in self.call("POST", "/se/log", {"type": "browser"})]
