"""What a modem measures, and which values can be believed."""

import re

import msgspec

LEGACY = "2G/3G"  # has no RSRP, RSRQ or SINR

_NUMBER = re.compile(r"[-+]?[0-9]{1,6}(\.[0-9]{1,6})?")


class LteSignal(msgspec.Struct, frozen=True):
    """The serving cell; None is unknown. In 5G NSA that is the LTE anchor, and `nr` is the 5G leg."""

    rsrq_db: float | None = None
    rsrp_dbm: float | None = None
    sinr_db: float | None = None
    technology: str | None = None  # "LTE", "5G-NSA", "5G-SA" or "2G/3G"; None without service, or if not told
    rssi_dbm: float | None = None
    nr: "LteSignal | None" = None


def number(text: str) -> float | None:
    """A plain decimal. Anything else (`-`, `--`, empty, hex, `nan`) is a modem's way of saying "no value"."""
    return float(text) if _NUMBER.fullmatch(text) else None


def _within(value: float | None, low: float, high: float) -> float | None:
    return round(value, 2) if value is not None and low <= value <= high else None


def measured(
    technology: str | None,
    *,
    rsrp: float | None = None,
    rsrq: float | None = None,
    sinr: float | None = None,
    rssi: float | None = None,
) -> LteSignal:
    """A reading without the values that no cell gives, such as the fillers 0, 255 and -32768.

    The limits are those of the 3GPP reporting ranges (TS 36.133, 38.133), except that an RSRQ must be negative.
    """
    rsrp, rsrq = _within(rsrp, -156, -30), _within(rsrq, -43, -0.5)
    sinr = None if rsrp is None and rsrq is None else _within(sinr, -23, 40)  # a lone 0 is a filler too
    return LteSignal(rsrq, rsrp, sinr, technology, _within(rssi, -125, -1))


def combined(lte: LteSignal | None, nr: LteSignal | None) -> LteSignal:
    """One reading from a modem's LTE and 5G figures, of which either may be absent or empty."""
    only_rssi = next((leg for leg in (lte, nr) if leg and leg.rssi_dbm is not None), None)
    lte, nr = (leg if leg and (leg.rsrp_dbm, leg.rsrq_db) != (None, None) else None for leg in (lte, nr))
    if lte and nr:
        nr = msgspec.structs.replace(nr, technology="5G-NSA")
        return msgspec.structs.replace(lte, technology="5G-NSA", nr=nr)
    return lte or nr or only_rssi or LteSignal()
