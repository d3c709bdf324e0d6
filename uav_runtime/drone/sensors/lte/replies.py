"""Decodes each modem family's replies to its signal queries.

A decoder returns None for a reply that it does not know, and an empty reading for one that says "no service".
Replies may hold echo and unsolicited lines. Field positions count from 1, as in the manuals.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from uav_runtime.drone.sensors.lte.signal import LEGACY, LteSignal, combined, measured, number

_LTE_MODES = ("LTE", "EMTC", "CAT-M", "CAT-NB", "NBIOT")
_LEGACY_MODES = ("GSM", "WCDMA", "UMTS", "TDSCDMA", "TD-SCDMA", "CDMA", "EVDO", "HDR")


@dataclass
class Firmware:
    """What is known of one modem. Some scales differ between releases, and show only in values that fit one scale."""

    model: str = ""
    nr_sinr_in_tenths: bool | None = None
    lte_snr_in_db: bool = False  # SIMCom only


class Fields:
    """The comma-separated fields of one line."""

    def __init__(self, line: str) -> None:
        self.texts = [field.strip(' \t"') for field in line.upper().split(",")]

    def __len__(self) -> int:
        return len(self.texts)

    def text(self, position: int) -> str:
        return self.texts[position - 1] if position <= len(self) else ""

    def value(self, position: int, divisor: float = 1) -> float | None:
        value = number(self.text(position))
        return None if value is None else value / divisor

    def index(self, position: int, top: int, step: float, zero: float) -> float | None:
        """A value that is sent as a count of steps, from 0 to `top`."""
        n = self.value(position)
        return zero + n * step if n is not None and 0 <= n <= top else None

    def rsrp_index(self, position: int) -> float | None:
        return self.index(position, 97, 1, -141)

    def rsrq_index(self, position: int) -> float | None:
        return self.index(position, 34, 0.5, -20)


def _lines(reply: str, prefix: str) -> list[Fields]:
    """The lines that start with `prefix`, newest first, since an unsolicited one may come ahead of the answer."""
    lines = (line.strip() for line in reversed(reply.splitlines()))
    return [Fields(line.removeprefix(prefix)) for line in lines if line.startswith(prefix)]


def _without_lte(mode: str) -> LteSignal | None:
    if mode.startswith(_LEGACY_MODES):
        return LteSignal(technology=LEGACY)
    return LteSignal() if mode.replace(" ", "") in ("NOSERVICE", "SEARCH", "LIMSRV") else None


def _nr_sinr(raw: float | None, firmware: Firmware, *, db_by_default: bool) -> float | None:
    """5G SINR is in dB or, in steps of 0.5 dB, in tenths. Most values fit only one of the two."""
    if raw is None or raw == 255:
        return None
    if -23 <= raw <= 40 and raw % 5:
        firmware.nr_sinr_in_tenths = False
    elif -230 <= raw <= 400 and not -23 <= raw <= 40 and not raw % 5:
        firmware.nr_sinr_in_tenths = True
    if firmware.nr_sinr_in_tenths:
        return raw / 10
    return raw if db_by_default or firmware.nr_sinr_in_tenths is False else None


def _qcsq(reply: str, firmware: Firmware) -> LteSignal | None:
    legs: dict[str, LteSignal] = {}
    for row in _lines(reply, "+QCSQ:"):
        mode = row.text(1)
        if mode.startswith(_LTE_MODES) and len(row) >= 5:
            sinr = None if _is_5g_module(firmware) else row.index(4, 250, 0.2, -20)
            rssi = -abs(row.value(2) or 0)  # some firmware drops the sign
            legs.setdefault("lte", measured("LTE", rssi=rssi, rsrp=row.value(3), sinr=sinr, rsrq=row.value(5)))
        elif mode.startswith("NR5G") and len(row) == 4:
            sinr = _nr_sinr(row.value(3), firmware, db_by_default=True)
            legs.setdefault("nr", measured("5G-SA", rsrp=row.value(2), sinr=sinr, rsrq=row.value(4)))
        elif not legs and (signal := _without_lte(mode)):
            return signal
    return combined(legs.get("lte"), legs.get("nr")) if legs else None


def _is_5g_module(firmware: Firmware) -> bool:
    return bool(re.search(r"\bR[GM]\d{3}", firmware.model))


def _qeng_lte(cell: Fields, firmware: Firmware, qcsq: LteSignal | None) -> LteSignal:
    """`cell` starts at the mode. Its SINR field has a different scale in each product line."""
    sinr = cell.value(15)
    if sinr is not None and (_is_5g_module(firmware) or len(cell) >= 18):  # only these add CQI and transmit power
        if sinr >= 0 and not re.search(r"R[GM]\d{3}U", firmware.model):  # the U models (Unisoc) give dB
            sinr = 2 * sinr - 20
    elif qcsq and qcsq.sinr_db is not None:
        sinr = qcsq.sinr_db
    sinr = sinr if sinr is not None and sinr <= 30 else None  # past 30 dB, it is on yet another scale
    return measured("LTE", rsrp=cell.value(12), rsrq=cell.value(13), rssi=cell.value(14), sinr=sinr)


def quectel(reply: str, firmware: Firmware) -> LteSignal | None:
    """`+QENG` and `+QCSQ`. A router with a Quectel inside, such as Microhard's, drops the `+QENG:` prefix."""
    qcsq = _qcsq(reply, firmware)
    lte = nr = other = None
    for line in reply.splitlines():
        line = line.strip()
        if not line.startswith(("+QENG:", '"servingcell"')):
            continue
        cell = Fields(line.removeprefix("+QENG:"))
        if cell.text(1) == "SERVINGCELL":
            del cell.texts[: 2 if len(cell) > 2 else 1]  # leaves the mode first or, if there is none, the state
        mode = cell.text(1)
        if mode.startswith(_LTE_MODES) and len(cell) >= 15:
            lte = _qeng_lte(cell, firmware, qcsq)
        elif mode == "NR5G-NSA" and len(cell) >= 7:
            sinr = _nr_sinr(cell.value(6), firmware, db_by_default=True)
            nr = measured("5G-NSA", rsrp=cell.value(5), sinr=sinr, rsrq=cell.value(7))
        elif mode == "NR5G-SA" and len(cell) >= 13:
            sinr = _nr_sinr(cell.value(13), firmware, db_by_default=True)
            nr = measured("5G-SA", rsrp=cell.value(11), rsrq=cell.value(12), sinr=sinr)
        else:
            other = _without_lte(mode) or other
    return combined(lte, nr) if lte or nr else other or qcsq


def _cpsi_lte(row: Fields, firmware: Firmware) -> LteSignal:
    rsrp, snr = row.value(12) or 0, row.value(14)
    if rsrp > 0:  # A76xx
        return measured("LTE", rsrq=row.rsrq_index(11), rsrp=row.rsrp_index(12))
    # SIMCom's Cat-M manual gives SINR = 2n - 20 and drivers take n as dB. Only dB can be negative.
    firmware.lte_snr_in_db |= snr is not None and -23 <= snr < 0
    divisor = 10 if rsrp < -200 else 1
    return measured(
        "LTE",
        rsrq=row.value(11, divisor),
        rsrp=row.value(12, divisor),
        rssi=row.value(13, divisor),
        sinr=snr if firmware.lte_snr_in_db else None,
    )


def _cpsi_nr(technology: str, row: Fields, at: int, firmware: Firmware) -> LteSignal:
    divisor = 10 if (row.value(at) or 0) < -200 else 1
    sinr = _nr_sinr(row.value(at + 2), firmware, db_by_default=False)
    return measured(technology, rsrp=row.value(at, divisor), rsrq=row.value(at + 1, divisor), sinr=sinr)


def simcom(reply: str, firmware: Firmware) -> LteSignal | None:
    """`+CPSI`."""
    lte = nr = other = None
    for row in reversed(_lines(reply, "+CPSI:")):
        mode = row.text(1)
        if mode.startswith("LTE") and len(row) >= 14:
            lte = _cpsi_lte(row, firmware)
        elif mode == "NR5G_SA" and len(row) >= 11:
            nr = _cpsi_nr("5G-SA", row, 9, firmware)
        elif mode == "NR5G_NSA" and len(row) >= 7:
            nr = _cpsi_nr("5G-NSA", row, 5, firmware)
        elif mode in ("NR5G", "NR5G_NSA") and len(row) == 6:  # early SIM8200: no band, whole units, RSRQ first
            nr = measured("5G-NSA", rsrq=row.value(4), rsrp=row.value(5), sinr=row.value(6))
        else:
            other = _without_lte(mode) or other
    return combined(lte, nr) if lte or nr else other


def telit(reply: str, _: Firmware) -> LteSignal | None:
    """`#RFSTS`, which names no mode: only LTE has three negative figures after the channel number."""
    for row in _lines(reply, "#RFSTS:"):
        rsrp, rssi, rsrq = (row.value(position) or 0 for position in (3, 4, 5))
        if len(row) >= 15 and rsrp < rssi < 0 and -35 < rsrq < 0:
            ends_in_sinr = re.fullmatch("[0-9]{14,15}", row.text(len(row) - 4))  # IMSI, operator, domain, band, SINR
            sinr = row.index(len(row), 250, 0.2, -20) if ends_in_sinr else None
            return measured("LTE", rsrp=rsrp, rssi=rssi, rsrq=rsrq, sinr=sinr)
    return None


def sierra(reply: str, _: Firmware) -> LteSignal | None:
    """`!GSTATUS`: the main antenna of the primary carrier."""
    text = "\n".join(line for line in reply.splitlines() if not re.match(r"\s*(SCC|PCC Rx[D1-9])", line))

    def leg(technology: str, before: str) -> LteSignal:
        found = (re.search(rf"{before}{name}(?: \(dBm?\))?:[ \t]*(\S*)", text) for name in ("RSRP", "RSRQ", "SINR"))
        rsrp, rsrq, sinr = (number(match[1]) if match else None for match in found)
        return measured(technology, rsrp=rsrp, rsrq=rsrq, sinr=sinr)

    mode = re.search(r"System mode:[ \t]*(\S+(?: \w+)?)", text)
    if mode and (signal := _without_lte(mode[1].upper())):
        return signal
    return combined(leg("LTE", "(?<!NR5G )"), leg("5G-SA", "NR5G ")) if "RSRP" in text else None


def ublox(reply: str, _: Firmware) -> LteSignal | None:
    """`+UCGED`, in whichever reporting mode the modem is. Its lines have no prefix, and hold the TMSI."""
    for rsrp, rsrq in zip(_lines(reply, "+RSRP:"), _lines(reply, "+RSRQ:"), strict=False):  # mode 5
        return measured("LTE", rsrp=rsrp.value(3), rsrq=rsrq.value(3))
    lines = (line.strip() for line in reply.partition("+UCGED:")[2].splitlines()[1:])
    rows = [Fields(line) for line in lines if line[:1].isdigit()]
    if len(rows) < 2:
        return None
    network, cell = rows[:2]
    if len(network) == 4 and network.text(2) in ("1", "2", "3"):  # radio off, searching, no service
        return LteSignal()
    if network.text(1) in ("2", "3"):
        return LteSignal(technology=LEGACY)
    if len(network) == 3 and len(cell) >= 14:  # SARA-R422
        return measured("LTE", rsrp=cell.value(7), rsrq=cell.value(8))
    if len(network) != 4 or len(cell) < 20:
        return None
    sinr = cell.value(13) if network.text(1) != "4" else None  # 4 is LARA-R6, whose SINR scale is not known
    if (cell.value(11) or 0) < 0:
        return measured("LTE", rsrp=cell.value(11), rsrq=cell.value(12), sinr=sinr)
    n = cell.value(12)
    below_20_db = n / 2 - 19.5 if n is not None and -30 <= n < 0 else None  # TS 36.133's extended range
    return measured("LTE", rsrp=cell.rsrp_index(11), rsrq=below_20_db or cell.rsrq_index(12), sinr=sinr)


def huawei(reply: str, _: Firmware) -> LteSignal | None:
    """`^HCSQ`."""

    def reading(technology: str, row: Fields, at: int, rssi: float | None) -> LteSignal:
        sinr = row.index(at + 1, 251, 0.2, -20.2)
        return measured(technology, rssi=rssi, rsrp=row.rsrp_index(at), sinr=sinr, rsrq=row.rsrq_index(at + 2))

    for row in _lines(reply, "^HCSQ:"):
        if row.text(1).isdigit():  # some modules put their two reporting settings first
            del row.texts[:2]
        if row.text(1) == "LTE" and len(row) >= 5:
            return reading("LTE", row, 3, row.index(2, 96, 1, -121))
        if row.text(1) == "NR" and len(row) >= 4:
            return reading("5G-SA", row, 2, None)
        if signal := _without_lte(row.text(1)):
            return signal
    return None


def cesq(reply: str, _: Firmware) -> LteSignal | None:
    """`+CESQ` of TS 27.007, as each step's lower edge. Telit's LE910 V2 manual prints it as `+CSQ`."""
    for row in _lines(reply, "+CESQ:") + _lines(reply, "+CSQ:"):
        if len(row) < 6:
            continue
        lte = measured("LTE", rsrq=row.rsrq_index(5), rsrp=row.rsrp_index(6))
        rsrq, rsrp, sinr = (
            row.index(7, 126, 0.5, -43.5),
            row.index(8, 126, 1, -157),
            row.index(9, 127, 0.5, -23.5),
        )
        signal = combined(lte, measured("5G-SA", rsrq=rsrq, rsrp=rsrp, sinr=sinr))
        if signal.technology is None and (row.index(1, 63, 1, -111) or row.index(3, 96, 1, -121)):
            return LteSignal(technology=LEGACY)
        return signal
    return None


def csq(reply: str, _: Firmware) -> LteSignal | None:
    """`+CSQ`, which every modem has: RSSI and nothing more."""
    return next((measured(None, rssi=row.index(1, 31, 2, -113)) for row in _lines(reply, "+CSQ:")), None)


class SignalQuery(NamedTuple):
    commands: tuple[str, ...]  # none of them changes a setting
    decode: Callable[[str, Firmware], LteSignal | None]


# Keyed by the maker's name as `AT+CGMI` gives it, in lower case and without hyphens.
VENDORS = {
    "quectel": SignalQuery(('AT+QENG="servingcell"', "AT+QCSQ"), quectel),
    "simcom": SignalQuery(("AT+CPSI?",), simcom),
    "telit": SignalQuery(("AT#RFSTS",), telit),
    "sierra": SignalQuery(("AT!GSTATUS?",), sierra),
    "ublox": SignalQuery(("AT+UCGED?",), ublox),
    "huawei": SignalQuery(("AT^HCSQ?",), huawei),
}
CESQ = SignalQuery(("AT+CESQ",), cesq)
CSQ = SignalQuery(("AT+CSQ",), csq)
