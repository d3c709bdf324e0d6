"""The demo's flight: out of Wi-Fi range, through an LTE outage and home, under three policies at once."""

from types import SimpleNamespace

from uav_sitl.autopilot import SAMPLE_FLIGHT, read_tlog
from uav_sitl.commands.common import fly_and_report, run_folder
from uav_sitl.flights.coverage import RadioCoverage
from uav_sitl.flights.flying import FlyingDrone, FlyingFleet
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


def run_demo(options: SimpleNamespace) -> None:
    folder, packets, (start_s, end_s) = run_folder(options.out, "demo"), read_tlog(SAMPLE_FLIGHT), AIRBORNE_S

    def drone(number: int) -> FlyingDrone:
        replay = Replay(packets, (end_s - start_s) / options.duration, start_s)
        return FlyingDrone(replay, RadioCoverage((options.seed, number), {}, lte_range_m=LTE_RANGE_M))

    fleets = [
        FlyingFleet(folder / COMPARED_FOLDER / policy if order else folder, [drone(n) for n in range(DRONES)], policy)
        for order, policy in enumerate(POLICIES)
    ]
    fly_and_report(fleets, options, [ABOUT])
