"""Sends a search's markers to the address that the config names, and remembers them in the search's folder."""

import contextlib
import socket
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from uav_runtime.config.outside import AtakAddress
from uav_runtime.report.finds.located import Find
from uav_runtime.report.handover.atak import Markers, marker_of
from uav_runtime.system.storage import write_atomically

SAVED_FILE = "atak.json"
TIMEOUT_S = 3.0
MOST_AT_ONCE = 50  # messages, so that neither the Wi-Fi nor a phone is flooded


class AtakSender:
    """It blocks."""

    def __init__(self, folder: Path, uid_prefix: str) -> None:
        self._path, self._saved = folder / SAVED_FILE, b""
        with contextlib.suppress(OSError):
            self._saved = self._path.read_bytes()
        self._markers = Markers(uid_prefix, time.time(), self._saved)
        self._shown: set[int] | None = None  # None until the first are sent

    def misses(self, kept: Iterable[Find]) -> bool:
        """Whether a marker may be withdrawn if only these are sent."""
        return self._shown is None or not self._shown <= {find.number for find in kept}

    def send(self, address: AtakAddress, kept: Iterable[Find], emulated_runs: Collection[str]) -> None:
        """Whatever is due. Raises OSError, and then the rest stays due."""
        found = {find.number: marker_of(find, any(at.run in emulated_runs for at in find.sightings)) for find in kept}
        markers, began_s, self._shown = self._markers, time.time(), set(found)
        markers.show({number: marker for number, marker in found.items() if marker}, began_s)
        if (saved := markers.saved()) != self._saved:
            with contextlib.suppress(OSError):  # A full disk must not keep a find from the team.
                write_atomically(self._path, saved)
                self._saved = saved
        for number in markers.due(began_s)[:MOST_AT_ONCE]:
            _send(address, markers.message(number, now_s := time.time()))
            markers.sent(number, now_s)
            if now_s > began_s + TIMEOUT_S:  # There may be a newer verdict.
                break

    def finish(self, address: AtakAddress) -> None:
        """For a search that has ended, it repeats only the withdrawals. A team may still be on its way to a marker."""
        self._markers.leave()
        self.send(address, (), ())


def _send(address: AtakAddress, message: bytes) -> None:
    """ATAK's own TCP input takes one message on a connection, and servers accept that too."""
    if address.transport == "tcp":
        with socket.create_connection((address.host, address.port), TIMEOUT_S) as connection:
            connection.sendall(message)
            connection.shutdown(socket.SHUT_WR)
        return
    places = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_DGRAM)
    family, kind, _, _, place = min(places, key=lambda each: each[0] != socket.AF_INET)
    with socket.socket(family, kind) as sender:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sender.settimeout(TIMEOUT_S)
        sender.sendto(message, place)
