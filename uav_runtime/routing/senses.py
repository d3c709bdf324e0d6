"""What the drone's sensors say. None is unknown or stale."""

import msgspec

from uav_runtime.routing.routes import WIFI

MBPS = 125_000.0  # bytes a second
# The rates to expect before any is measured. 5 GHz Wi-Fi was measured at its least near -80 dBm, doubling every 4 dB.
WIFI_LEAST_MBPS, WIFI_USUAL_MBPS, WIFI_MOST_MBPS = 2.0, 20.0, 40.0
WIFI_WEAK_DBM, WIFI_DOUBLING_DB = -80, 4
# In the air RSRQ says little about the uplink, so only a weak RSRP lowers the guess for LTE.
LTE_LEAST_MBPS, LTE_USUAL_MBPS = 3.0, 15.0
LTE_DEAD_DBM, LTE_DB_PER_MBPS = -125, 2


class Senses(msgspec.Struct, frozen=True):
    distance_m: float | None = None
    height_m: float | None = None
    speed_mps: float | None = None
    rssi_dbm: float | None = None
    rsrq_db: float | None = None
    rsrp_dbm: float | None = None
    sinr_db: float | None = None

    def prior_bps(self, route: int) -> float:
        if route == WIFI and self.rssi_dbm is not None:
            doublings = max((self.rssi_dbm - WIFI_WEAK_DBM) / WIFI_DOUBLING_DB, 0.0)
            mbps: float = min(WIFI_MOST_MBPS, WIFI_LEAST_MBPS * 2.0**doublings)
        elif route != WIFI and self.rsrp_dbm is not None:
            mbps = min(LTE_USUAL_MBPS, max(LTE_LEAST_MBPS, (self.rsrp_dbm - LTE_DEAD_DBM) / LTE_DB_PER_MBPS))
        else:
            mbps = WIFI_USUAL_MBPS if route == WIFI else LTE_USUAL_MBPS
        return mbps * MBPS
