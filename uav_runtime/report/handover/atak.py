"""Keeps a marker on the team's ATAK for each kept find, by Cursor on Target. It reads no clock and opens no socket.

Nothing acknowledges a message, and a phone may be out of range, so each is repeated. That goes for a withdrawal too,
until the marker would have gone stale by itself.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple
from xml.etree import ElementTree

import msgspec

from uav_runtime.report.finds.located import Find
from uav_runtime.report.handover.find_texts import find_description, find_name
from uav_runtime.report.records.sections import Point

REPEAT_S = 30.0
STALE_S = 6 * 3600.0  # A team may walk for hours with no network.
LONGEST_NAME, LONGEST_REMARKS = 60, 600  # in characters, so that a message is usually one packet
SAVED_FORMAT = 1
_UNKNOWN = "9999999"
_SPOT, _RED = "b-m-p-s-m", "-65536"  # ATAK's plain coloured dot


class Marker(NamedTuple):
    name: str
    remarks: str
    point: Point
    error_m: float | None


def marker_of(find: Find, emulated: bool) -> Marker | None:
    name, remarks = find_name(find)[:LONGEST_NAME], find_description(find, emulated)[:LONGEST_REMARKS]
    return Marker(name, remarks, find.point, find.error_m) if find.point else None


@dataclass
class _Entry:
    marker: Marker | None  # None: it is withdrawn
    since_s: float
    sent_s: float | None = None  # None: it has changed since


class _Saved(msgspec.Struct):
    format: int
    numbers: list[int]


class Markers:
    """Those of one search. `saved` is from before a restart: it tells what may have to be withdrawn."""

    def __init__(self, uid_prefix: str, now_s: float, saved: bytes = b"") -> None:
        self._prefix = uid_prefix
        try:
            numbers = msgspec.json.decode(saved, type=_Saved).numbers
        except msgspec.DecodeError:
            numbers = []
        self._entries = {number: _Entry(None, now_s) for number in numbers}

    def saved(self) -> bytes:
        return msgspec.json.encode(_Saved(SAVED_FORMAT, sorted(self._entries)))

    def show(self, markers: Mapping[int, Marker], now_s: float) -> None:
        """These, by their finds' numbers, and no others."""
        for number in self._entries.keys() | markers.keys():
            entry, marker = self._entries.get(number), markers.get(number)
            if entry is None or entry.marker != marker:
                self._entries[number] = _Entry(marker, now_s)
            elif marker is None and now_s - entry.since_s > STALE_S:
                del self._entries[number]

    def leave(self) -> None:
        """Those that are shown are neither repeated nor withdrawn from now on, and so go stale."""
        self._entries = {number: each for number, each in self._entries.items() if each.marker is None}

    def due(self, now_s: float) -> list[int]:
        """Changes first, and then what has waited longest."""
        waits = ((each.sent_s is not None, each.sent_s or 0.0, number) for number, each in self._entries.items())
        return [number for sent, sent_s, number in sorted(waits) if not sent or abs(now_s - sent_s) >= REPEAT_S]

    def sent(self, number: int, now_s: float) -> None:
        self._entries[number].sent_s = now_s

    def message(self, number: int, now_s: float) -> bytes:
        uid, marker = f"{self._prefix}.{number}", self._entries[number].marker
        if marker is None:
            link = {"uid": uid, "relation": "none", "type": _SPOT}
            return _event(f"{uid}.delete", "t-x-d-d", now_s, None, {"link": link, "__forcedelete": {}})
        icon = {"iconsetpath": f"COT_MAPPING_SPOTMAP/{_SPOT}/{_RED}"}
        details = {"contact": {"callsign": marker.name}, "color": {"argb": _RED}, "usericon": icon}
        return _event(uid, _SPOT, now_s, marker, details)


def _event(uid: str, kind: str, now_s: float, marker: Marker | None, details: Mapping[str, dict[str, str]]) -> bytes:
    now, stale = (datetime.fromtimestamp(each, UTC).isoformat("T", "milliseconds") for each in (now_s, now_s + STALE_S))
    times = {name: text.replace("+00:00", "Z") for name, text in {"time": now, "start": now, "stale": stale}.items()}
    event = ElementTree.Element("event", {"version": "2.0", "uid": uid, "type": kind, "how": "m-p", **times})
    lon_deg, lat_deg = marker.point if marker else (0.0, 0.0)
    radius = f"{marker.error_m:.1f}" if marker and marker.error_m is not None else _UNKNOWN
    ElementTree.SubElement(
        event, "point", lat=f"{lat_deg:.7f}", lon=f"{lon_deg:.7f}", hae=_UNKNOWN, ce=radius, le=_UNKNOWN
    )
    detail = ElementTree.SubElement(event, "detail")
    for name, attributes in details.items():
        ElementTree.SubElement(detail, name, attributes)
    if marker:
        ElementTree.SubElement(detail, "remarks").text = marker.remarks
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(event, "unicode")}'.encode()
