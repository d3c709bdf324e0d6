import asyncio
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.radios.watching import levels, watching
from uav_runtime.drone.sensors.lte import check_modem, watch_modem

SIGNAL = "<response><rsrq>-8dB</rsrq><rsrp>-76dBm</rsrp><sinr>1dB</sinr><mode>7</mode></response>"


class Stick(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        status, body = 200, "<error><code>125002</code><message></message></error>"
        if server.override:
            status, body = server.override
        elif self.path == "/api/webserver/SesTokInfo":
            body = f"<response><SesInfo>SessionID={server.session}</SesInfo><TokInfo>t</TokInfo></response>"
        elif self.headers["Cookie"] == f"SessionID={server.session}":
            body = SIGNAL
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def stick():
    with HTTPServer(("127.0.0.1", 0), Stick) as server:
        server.requests, server.session, server.override = [], "first", None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_session_is_kept_until_it_expires(stick, monkeypatch):
    monkeypatch.setenv("http_proxy", stick.url)  # a proxied request would name the whole URL
    monkeypatch.setenv("no_proxy", "")
    with watching(watch_modem, stick.url + "/html/home.html") as latest:
        for session in ("first", "first", "second", "second"):
            stick.session = session
            latest.reading(rsrp_dbm=-76, rsrq_db=-8, sinr_db=1)
        latest.reading()
    assert set(stick.requests) == {"/api/webserver/SesTokInfo", "/api/device/signal"}
    assert stick.requests.count("/api/webserver/SesTokInfo") == 2


def test_firmware_without_sessions_is_read(stick):
    stick.override = (200, SIGNAL)
    assert levels(asyncio.run(check_modem(stick.url))) == {"modem.port": "ok", "modem.signal": "ok"}


@pytest.mark.parametrize(("mode", "level", "says"), [("7", "ok", "LTE"), ("2", "warn", "3G"), ("", "warn", "RSSI")])
def test_a_stick_that_gives_only_rssi_is_on_what_its_mode_says(stick, mode, level, says):
    stick.override = (200, f"<response><rsrq></rsrq><rsrp></rsrp><rssi>-71dBm</rssi><mode>{mode}</mode></response>")
    diagnosis = asyncio.run(check_modem(stick.url))[1]
    assert (diagnosis.level, says in diagnosis.message) == (level, True)


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (200, "<error><code>100003</code></error>", "modem.permission"),
        (200, "<error><code>125003</code></error>", "modem.signal"),
        (200, "<html>Router login</html>", "modem.url"),
        (302, "", "modem.url"),
        pytest.param(200, SIGNAL + " " * 70_000, "modem.url", id="oversized"),
    ],
)
def test_bad_replies_are_named_and_recovered_from(stick, status, body, code):
    stick.override = (status, body)
    with watching(watch_modem, stick.url) as latest:
        latest.failure(code)
        assert latest.age_s(0) is None
        stick.override = None
        latest.reading(rsrp_dbm=-76)
    assert "/elsewhere" not in stick.requests


def test_an_unplugged_stick_is_unreachable(stick):
    stick.shutdown()
    stick.socket.shutdown(2)  # stops listening, and keeps the port ours
    assert levels(asyncio.run(check_modem(stick.url))) == {"modem.unreachable": "fail"}


@pytest.mark.parametrize("url", ["https://{}", "http://admin:secret@{}", "http://{}x", "http://"])
def test_a_bad_url_is_refused_without_repeating_it(stick, url):
    (diagnosis,) = asyncio.run(check_modem(url.format(stick.url.removeprefix("http://"))))
    assert (diagnosis.code, "secret" in diagnosis.message, stick.requests) == ("modem.url", False, [])
