"""An emulated AT modem on a pseudo-terminal, for driving the real modem driver without hardware."""

import os
import select
import tempfile
import threading
import tty
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple, Self

IMSI = "001010000000001"  # of the test network 001-01


class Signal(NamedTuple):
    rsrp_dbm: float
    rsrq_db: float
    sinr_db: float

    @property
    def rssi_dbm(self) -> int:
        return round(self.rsrp_dbm - self.rsrq_db + 17)  # 10 log10 of the 50 resource blocks in 10 MHz

    @property
    def rsrp_index(self) -> int:
        return _clamp(self.rsrp_dbm + 141, 97)

    @property
    def rsrq_index(self) -> int:
        return _clamp(2 * (self.rsrq_db + 20), 34)

    @property
    def sinr_fifths(self) -> int:
        return _clamp(5 * (self.sinr_db + 20), 250)


def _clamp(steps: float, top: int) -> int:
    return min(top, max(0, round(steps)))


def _cell(s: Signal) -> str:
    return f'"LTE","FDD",001,01,1A2B3C4,101,1350,3,3,3,A1,{s.rsrp_dbm:.0f},{s.rsrq_db:.0f},{s.rssi_dbm}'


class Query(NamedTuple):
    in_service: Callable[[Signal], str]
    no_service: str | None  # None: the modem answers ERROR


class ModemProfile(NamedTuple):
    maker: str
    model: str
    queries: dict[str, Query]


_QENG, _SEARCHING = 'AT+QENG="SERVINGCELL"', '+QENG: "servingcell","SEARCH"'
_CSQ = {"AT+CSQ": Query(lambda s: f"+CSQ: {_clamp((s.rssi_dbm + 113) / 2, 31)},99", "+CSQ: 99,99")}
_CESQ = {
    "AT+CESQ": Query(lambda s: f"+CESQ: 99,99,255,255,{s.rsrq_index},{s.rsrp_index}", "+CESQ: 99,99,255,255,255,255")
}
_EC25 = {
    _QENG: Query(lambda s: f'+QENG: "servingcell","NOCONN",{_cell(s)},{s.sinr_db:.0f},-', _SEARCHING),
    "AT+QCSQ": Query(
        lambda s: f'+QCSQ: "LTE",{-s.rssi_dbm},{s.rsrp_dbm:.0f},{s.sinr_fifths},{s.rsrq_db:.0f}', '+QCSQ: "NOSERVICE"'
    ),
}
_RM520 = Query(
    lambda s: (
        f'+QENG: "servingcell","NOCONN"\r\n+QENG: {_cell(s)},{_clamp((s.sinr_db + 20) / 2, 25)},15,20,-\r\n'
        f'+QENG:"NR5G-NSA",001,01,102,{s.rsrp_dbm:.0f},{s.sinr_db:.0f},{s.rsrq_db:.0f},528030,41,8,1'
    ),
    _SEARCHING,
)
_CPSI = Query(
    lambda s: (
        "+CPSI: LTE,Online,001-01,0x00A1,27440068,101,EUTRAN-BAND3,1800,3,3,"
        f"{10 * s.rsrq_db:.0f},{10 * s.rsrp_dbm:.0f},{10 * s.rssi_dbm},{s.sinr_db:.0f}"
    ),
    "+CPSI: NO SERVICE,Online",
)
_RFSTS = Query(
    lambda s: (
        f'#RFSTS: "001 01",1795,{s.rsrp_dbm:.0f},{s.rssi_dbm},{s.rsrq_db:.0f},00A1,,128,3,1,1A2B3C4,"{IMSI}","Test",'
        f"3,3,{s.sinr_fifths}"
    ),
    None,
)
_GSTATUS = Query(
    lambda s: (
        "!GSTATUS: \r\nSystem mode:   LTE        \tPS state:    Attached\r\n"
        f"PCC RxM RSSI:  {s.rssi_dbm}\t\tRSRP (dBm):  {s.rsrp_dbm:.0f}\r\nPCC RxD RSSI:  -99\t\tRSRP (dBm):  -130\r\n"
        f"RSRQ (dB):     {s.rsrq_db:.1f}\t\tCell ID:     01A2B3C4 (27440068)\r\nSINR (dB):     {s.sinr_db:.1f}"
    ),
    "!GSTATUS: \r\nSystem mode:   No service \tPS state:    Not attached",
)
_UCGED = Query(
    lambda s: (
        "+UCGED: 2\r\n6,4,001,01\r\n2525,5,50,50,00a1,1a2b3c4,101,00000001,8001,01,"
        f"{s.rsrp_index},{s.rsrq_index},{s.sinr_db:.2f},3,1,10,28,-50,-6,0,255,255,0"
    ),
    "+UCGED: 2\r\n6,2,fff,fff\r\n65535,255,255,255,ffff,0000000,65535,00000000,ffff,ff" + ",255" * 13,
)
_HCSQ = Query(
    lambda s: f'^HCSQ:"LTE",{_clamp(s.rssi_dbm + 121, 96)},{s.rsrp_index},{s.sinr_fifths + 1},{s.rsrq_index}',
    '^HCSQ:"NOSERVICE"',
)
FAMILIES = {
    "quectel": ModemProfile("Quectel", "EC25", _CSQ | _EC25),
    "quectel-5g": ModemProfile("Quectel", "RM520N-GL", _CSQ | {_QENG: _RM520}),
    "simcom": ModemProfile("SIMCOM INCORPORATED", "SIMCOM_SIM7600E-H", _CSQ | {"AT+CPSI?": _CPSI}),
    "telit": ModemProfile("Telit", "LE910C4-EU", _CSQ | _CESQ | {"AT#RFSTS": _RFSTS}),
    "sierra": ModemProfile("Sierra Wireless, Incorporated", "EM7455", _CSQ | {"AT!GSTATUS?": _GSTATUS}),
    "ublox": ModemProfile("u-blox", "SARA-R510M8S", _CSQ | _CESQ | {"AT+UCGED?": _UCGED}),
    "huawei": ModemProfile("huawei", "E3372", _CSQ | {"AT^HCSQ?": _HCSQ}),
    "3gpp": ModemProfile("Generic", "LTE modem", _CSQ | _CESQ),
}
_UNASKED = ("+CPIN: READY", "", "+CSQ: 17,99", "", "SMS DONE", "^RSSI: 17", "", "PB DONE")


class EmulatedModem:
    """A modem of one of `FAMILIES`, with echo and unasked lines. Give `path` to the driver; it outlasts a replug."""

    def __init__(self, family: str = "quectel", path: Path | None = None) -> None:
        self.family = FAMILIES[family]
        self.commands: deque[str] = deque(maxlen=1000)  # the latest that it was sent
        self.hung = False  # while set, it takes commands and says nothing
        self._path = path
        self._signal: Signal | None = Signal(-95, -10, 12)
        self._lifetime, self._plugged = ExitStack(), ExitStack()

    def __enter__(self) -> Self:
        self.path = self._path or Path(self._lifetime.enter_context(tempfile.TemporaryDirectory())) / "ttyUSB2"
        self.plug()
        return self

    def __exit__(self, *_: object) -> None:
        self.unplug()
        self._lifetime.close()

    def set_signal(self, rsrp_dbm: float, rsrq_db: float, sinr_db: float) -> None:
        """Replies round these as the family does."""
        self._signal = Signal(rsrp_dbm, rsrq_db, sinr_db)

    def set_no_service(self) -> None:
        self._signal = None

    def plug(self) -> None:
        self.unplug()
        (master, slave), (stopped, stop) = os.openpty(), os.pipe()
        for descriptor in (master, slave, stopped, stop):
            self._plugged.callback(os.close, descriptor)
        tty.setraw(slave)
        os.set_blocking(master, False)
        thread = threading.Thread(target=self._serve, args=(master, stopped), name="emulated-modem", daemon=True)
        thread.start()
        self._plugged.callback(thread.join)
        self._plugged.callback(os.write, stop, b".")
        self.path.symlink_to(os.ttyname(slave))
        self._plugged.callback(self.path.unlink, missing_ok=True)

    def unplug(self) -> None:
        """The path goes, and a reader's open port fails, as with USB."""
        self._plugged.close()

    def answer(self, command: str) -> str | None:
        """The reply without its result code; None for ERROR."""
        command, signal = command.upper(), self._signal
        if query := self.family.queries.get(command):
            return query.in_service(signal) if signal else query.no_service
        return {"AT": "", "AT+CGMI": self.family.maker, "AT+CGMM": self.family.model, "AT+CIMI": IMSI}.get(command)

    def _serve(self, master: int, stopped: int) -> None:
        pending, unasked = "", cycle(_UNASKED)
        while stopped not in select.select([master, stopped], [], [])[0]:
            with suppress(BlockingIOError):  # nobody is reading, so the reply is lost
                *commands, pending = (pending[-1024:] + os.read(master, 1024).decode("latin-1")).split("\r")
                for command in filter(None, map(str.strip, commands)):
                    self.commands.append(command)
                    if not self.hung:
                        reply = self.answer(command)
                        lines = filter(None, (next(unasked), reply, "ERROR" if reply is None else "OK"))
                        os.write(master, (f"{command}\r" + "".join(f"\r\n{x}\r\n" for x in lines)).encode("latin-1"))
