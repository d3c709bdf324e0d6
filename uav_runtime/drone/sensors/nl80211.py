"""Questions to a Wi-Fi driver. They wait for the chip's firmware, so they belong on a thread."""

import errno
import os
from typing import Any, Self

from pyroute2 import IW, NetlinkError
from pyroute2.netlink import NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, nl80211, nlmsg

_MODES = {1: "adhoc", 2: "station", 3: "ap", 7: "mesh", 8: "station", 9: "ap"}  # enum nl80211_iftype


class _DumpEnd(nlmsg):  # type: ignore[misc]
    """The kernel ends a failed dump with an error code. pyroute2 ignores that, so the dump would look empty."""

    fields = (("error", "i"),)

    def decode(self) -> None:
        super().decode()
        if code := abs(self["error"]):
            raise NetlinkError(code)


class WifiDevice:
    def __init__(self, index: int) -> None:
        self._index = index
        self._access_point: str | None = None  # its MAC address, for a driver that does not list it
        self._iw = IW()
        self._iw.register_policy(NLMSG_DONE, _DumpEnd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._iw.close()
        if isinstance(error, NetlinkError):  # the drivers' callers know only OSError
            raise OSError(error.code, os.strerror(error.code)) from error

    def mode(self) -> str:
        (interface,) = self._iw.get_interface_by_ifindex(self._index)
        return _MODES.get(interface.get_attr("NL80211_ATTR_IFTYPE"), "other")

    def saves_power(self) -> bool:
        (reply,) = self._ask(nl80211.NL80211_CMD_GET_POWER_SAVE)
        return reply.get_attr("NL80211_ATTR_PS_STATE") not in (0, "00:00:00:00")  # pyroute2 leaves it as a hex dump

    def stations(self, mode: str) -> list[Any]:
        """Realtek's own drivers list no station for a client, which then asks for its access point by address."""
        if (listed := self._stations(None)) or mode != "station":
            return listed
        self._access_point = self._access_point or self._find_access_point()
        found = self._stations(self._access_point) if self._access_point else []
        if not found:
            self._access_point = None
        return found

    def _stations(self, mac: str | None) -> list[Any]:
        try:
            if mac:
                return self._ask(nl80211.NL80211_CMD_GET_STATION, ("NL80211_ATTR_MAC", mac))
            return list(self._iw.get_stations(self._index))
        except NetlinkError as error:
            if error.code in (errno.ENOENT, errno.EOPNOTSUPP):  # the station has gone, or the driver keeps no list
                return []
            raise

    def _find_access_point(self) -> str | None:
        """Looks in the results of past scans, and starts none. `IW.get_associated_bss` raises in pyroute2 0.9.8."""
        for network in self._ask(nl80211.NL80211_CMD_GET_SCAN, flags=NLM_F_DUMP):
            if network.get_nested("NL80211_ATTR_BSS", "NL80211_BSS_STATUS") == nl80211.BSS_STATUS_NAMES["associated"]:
                return str(network.get_nested("NL80211_ATTR_BSS", "NL80211_BSS_BSSID"))
        return None

    def _ask(self, command: int, *attributes: tuple[str, str], flags: int = 0) -> list[Any]:
        """Send a query that `IW` has no method for."""
        message = nl80211.nl80211cmd()
        message.update(cmd=command, attrs=[("NL80211_ATTR_IFINDEX", self._index), *attributes])
        return list(self._iw.nlm_request(message, self._iw.prid, NLM_F_REQUEST | flags))
