"""What the drone's sensors say. None is unknown or stale."""

import msgspec

from uav_runtime.routing.routes import WIFI

MBPS = 125_000.0  # bytes a second


class Senses(msgspec.Struct, frozen=True):
    distance_m: float | None = None
    height_m: float | None = None
    speed_mps: float | None = None
    rssi_dbm: float | None = None
    rsrq_db: float | None = None
    rsrp_dbm: float | None = None
    sinr_db: float | None = None

    def prior_bps(self, route: int) -> float:
        return self.wifi_prior_bps() if route == WIFI else self.lte_prior_bps()

    def wifi_prior_bps(self) -> float:
        """5 GHz Wi-Fi was measured at about 2 Mbit/s at -80 dBm, doubling every 4 dB up to about 40."""
        if self.rssi_dbm is None:
            return 20 * MBPS
        return min(40.0, max(2.0, 2.0 * 2.0 ** ((self.rssi_dbm + 80) / 4))) * MBPS

    def lte_prior_bps(self) -> float:
        """In the air RSRQ says little about the uplink, so only a weak RSRP lowers the guess."""
        if self.rsrp_dbm is None:
            return 15 * MBPS
        return min(15.0, max(3.0, (self.rsrp_dbm + 125) / 2)) * MBPS
