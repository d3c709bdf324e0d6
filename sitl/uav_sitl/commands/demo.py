"""The demo's flight: out of Wi-Fi range, through an LTE outage and home, under three policies at once."""

from pathlib import Path

from uav_sitl.autopilot import SAMPLE_FLIGHT, read_tlog
from uav_sitl.flights.coverage import Coverage
from uav_sitl.flights.flying import Aircraft, Fleet
from uav_sitl.flights.vehicle import Replay
from uav_training.recordings.flight_logs import COMPARED_FOLDER

DRONES = 2
POLICIES = ("actor", "wifi-first", "local")
LTE_RANGE_M = 1250.0
AIRBORNE_S = (60.0, 400.0)  # of the sample flight: from the climb until it is back overhead
ABOUT = (
    f"{DRONES} drones replay a flight to 1.5 km, sped up: out of Wi-Fi range, into an LTE outage past "
    f"{LTE_RANGE_M:.0f} m, and home. The comparisons are further real daemons with the same flight, radio conditions "
    "and pictures, on their own air and edge."
)


def fleets(folder: Path, duration_s: float, seed: int) -> list[Fleet]:
    packets, (start_s, end_s) = read_tlog(SAMPLE_FLIGHT), AIRBORNE_S

    def aircraft(number: int) -> Aircraft:
        replay = Replay(packets, (end_s - start_s) / duration_s, start_s)
        coverage = Coverage((seed, number), {}, lte_range_m=LTE_RANGE_M)
        return Aircraft(replay, coverage)

    return [
        Fleet(folder / COMPARED_FOLDER / policy if order else folder, [aircraft(n) for n in range(DRONES)], policy)
        for order, policy in enumerate(POLICIES)
    ]
