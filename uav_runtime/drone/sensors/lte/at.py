"""Reads a modem through its AT port, and finds out which queries the modem knows."""

import itertools
from collections import Counter

from uav_runtime.drone.sensors.lte.port import AtPort, open_port, refuse_if_shared
from uav_runtime.drone.sensors.lte.replies import CESQ, CSQ, VENDORS, Firmware, SignalQuery
from uav_runtime.drone.sensors.lte.signal import LteSignal
from uav_runtime.drone.sensors.polling import DeviceError, Readings

# A modem that is still starting refuses queries that it knows, and root can open our port at any time.
RECHECK_EVERY = 30


class _Modem:
    def __init__(self, path: str, port: AtPort) -> None:
        self._path, self._port = path, port
        self._timeouts: Counter[str] = Counter()  # in a row, by command
        self._expect_answer()
        maker = self._ask("AT+CGMI").lower().replace("-", "")
        self._firmware = Firmware(model=self._ask("AT+CGMM").upper())
        # Rebadged modules give another name (SIMCom's A76xx just says "INCORPORATED"), so try every family on those.
        self._vendors = [query for name, query in VENDORS.items() if name in maker] or list(VENDORS.values())

    def read(self, search: bool) -> LteSignal:
        """With `search`, queries that failed before are tried again."""
        if search and len(self._vendors) == 1:
            self._timeouts.clear()  # it may only have been busy
        for query in self._vendors if search or len(self._vendors) == 1 else []:
            if signal := self._query(query):
                self._vendors = [query]
                return signal
        signal = self._query(CESQ)
        if not (signal and signal.technology):  # some modems fill +CESQ with 255s, yet have +CSQ
            signal = self._query(CSQ) or signal
        if signal:
            return signal
        raise DeviceError(
            "modem.signal",
            f"The modem on {self._path} answers, but refuses every signal query.",
            "Check that the SIM is in and unlocked, and that the radio is on (AT+CFUN?).",
        )

    def _query(self, query: SignalQuery) -> LteSignal | None:
        return query.decode("".join(map(self._ask, query.commands)), self._firmware)

    def _ask(self, command: str) -> str:
        if self._timeouts[command] >= 2:  # some firmware says nothing to a command that it does not know
            return ""
        reply = self._port.ask(command)
        if reply is None:
            self._timeouts[command] += 1
            self._expect_answer()
        else:
            self._timeouts[command] = 0
        return reply or ""

    def _expect_answer(self) -> None:
        if self._port.ask("AT") is None:
            raise DeviceError(
                "modem.silent",
                f"Nothing answers AT commands on {self._path}: it is not the AT port, or the modem has hung.",
                "Try /dev/uav-modem or the modem's other ports (on Quectel and SIMCom the fourth), or cycle its power.",
            )


def readings(path: str) -> Readings[LteSignal]:
    with open_port(path) as port:
        modem = _Modem(path, port)
        for count in itertools.count():
            recheck = count % RECHECK_EVERY == 0
            if recheck and count:
                refuse_if_shared(path)
            yield modem.read(search=recheck)
