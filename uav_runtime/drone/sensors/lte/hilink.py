"""Reads a Huawei HiLink stick, which is an Ethernet port with a web server."""

import errno
import http.client
import re
import socket
from contextlib import closing
from urllib.parse import urlsplit

from uav_runtime.drone.sensors.lte.signal import LEGACY, LteSignal, combined, measured, number
from uav_runtime.drone.sensors.polling import DeviceError, Readings

TIMEOUT_S = 2.0
MAX_REPLY_BYTES = 65536  # real ones are under 2 kB
_LEGACY_MODES, _LTE_MODE = ("0", "2"), "7"
_NO_RIGHTS = "100003"
_CHECK_URL = 'Set `modem` to the address of the stick\'s web page, usually "http://192.168.8.1".'


def _tag(xml: str, name: str) -> str:
    """An XML parser would fail, because firmware leaves the `<` of `<=-140dBm` unescaped."""
    match = re.search(rf"<{name}>(<?[^<]{{0,512}})</{name}>", xml)
    return match[1].strip() if match else ""


def decode(xml: str) -> LteSignal | None:
    """The reply to /api/device/signal; None if it is something else. A value at its limit is taken as that limit."""

    def value(name: str) -> float | None:
        return number(re.sub(r"^(&[lg]t;|[<>])=?|dBm?$", "", _tag(xml, name)).strip())

    if not re.search(r"<(rsrp|rssi|nrrsrp)\s*/?>", xml):
        return None
    lte = measured("LTE", rsrp=value("rsrp"), rsrq=value("rsrq"), sinr=value("sinr"), rssi=value("rssi"))
    nr = measured("5G-SA", rsrp=value("nrrsrp"), rsrq=value("nrrsrq"), sinr=value("nrsinr"))
    mode, signal = _tag(xml, "mode"), combined(lte, nr)
    if mode in _LEGACY_MODES:
        return LteSignal(technology=LEGACY)
    if mode != _LTE_MODE and signal.rsrp_dbm is None and signal.rsrq_db is None:  # any technology has an RSSI
        return LteSignal(rssi_dbm=signal.rssi_dbm)
    return signal


class _Stick:
    """Uses http.client, which knows nothing of proxies and follows no redirect."""

    def __init__(self, url: str, interface: str | None) -> None:
        try:
            parts = urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port or 80
            usable = parts.scheme == "http" and self._host and parts.username is None
        except ValueError:
            usable = False
        if not usable:
            raise DeviceError("modem.url", "A HiLink URL must be http://HOST[:PORT], without a password.", _CHECK_URL)
        self._name = f"http://{parts.netloc}"
        self._interface = interface
        self._headers: dict[str, str] = {}

    def read(self) -> LteSignal:
        if self._headers and (signal := decode(self._get("/api/device/signal"))):
            return signal
        self._headers = {}
        session = self._get("/api/webserver/SesTokInfo")  # early firmware has no sessions, and needs none
        cookie = _tag(session, "SesInfo").removeprefix("SessionID=")
        self._headers = {"Cookie": f"SessionID={cookie}", "__RequestVerificationToken": _tag(session, "TokInfo")}
        reply = self._get("/api/device/signal")
        if signal := decode(reply):
            return signal
        code = _tag(reply, "code")
        if code == _NO_RIGHTS:
            fix = "Turn off the login password on the stick's web page."
            raise DeviceError("modem.permission", f"{self._name} gives its signal only after a login.", fix)
        if re.fullmatch(r"[0-9]{6}", code):
            fix = "Open the stick's web page to check the SIM, or replug the stick."
            raise DeviceError("modem.signal", f"{self._name} refuses the signal query with error {code}.", fix)
        raise self._not_hilink()

    def _not_hilink(self) -> DeviceError:
        return DeviceError("modem.url", f"{self._name} does not answer as a HiLink stick does.", _CHECK_URL)

    def _get(self, path: str) -> str:
        try:
            with closing(http.client.HTTPConnection(self._host, self._port)) as connection:
                connection.sock = sock = socket.socket()
                address = socket.gethostbyname(self._host)
                if self._interface and not address.startswith("127."):  # Wi-Fi routers use 192.168.8.1 too
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, self._interface.encode())
                sock.settimeout(TIMEOUT_S)
                sock.connect((address, self._port))
                connection.request("GET", path, headers=self._headers)
                with connection.getresponse() as response:
                    body = response.read(MAX_REPLY_BYTES + 1)
        except OSError as error:
            cause = f"there is no {self._interface}" if error.errno == errno.ENODEV else error.strerror or "no answer"
            fix = f"Check that the stick is plugged in and that its interface has an address. {_CHECK_URL}"
            raise DeviceError("modem.unreachable", f"Cannot reach {self._name}: {cause}.", fix) from None
        except (http.client.HTTPException, ValueError):
            raise self._not_hilink() from None
        if len(body) > MAX_REPLY_BYTES:
            raise self._not_hilink()
        return body.decode("utf-8", "replace")


def readings(url: str, interface: str | None) -> Readings[LteSignal]:
    stick = _Stick(url, interface)
    while True:
        yield stick.read()
