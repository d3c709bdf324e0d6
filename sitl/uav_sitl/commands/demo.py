"""The demo's flight: a sweep out of Wi-Fi range, through an LTE outage and home, under three policies at once."""

from types import SimpleNamespace

from uav_sitl.commands.common import choose_pictures, fly_and_report, run_folder
from uav_sitl.flights.coverage import RadioCoverage
from uav_sitl.flights.flying import FlyingDrone, FlyingFleet
from uav_sitl.flights.lanes import HEIGHT_M, LANES_APART_M, KinematicFlight, field, lanes
from uav_sitl.flights.truth import PLAIN_GPS
from uav_sitl.flights.vehicle import Replay
from uav_training.recordings.flight_logs import COMPARED_FOLDER

DRONES, LANES_EACH, LANE_M = 2, 2, 600.0
POLICIES = ("actor", "wifi-first", "local")
WIFI_RANGE_M, LTE_RANGE_M = 560.0, 510.0  # short, so that a short sweep meets all three routes
_LISTENING_S = 2.0  # A daemon first makes sure that its vehicle is alone on the link.
ABOUT = (
    f"{DRONES} drones sweep {DRONES * LANES_EACH} lanes of {LANE_M:.0f} m at {HEIGHT_M:.0f} m, sped up: out of Wi-Fi "
    f"range, into an LTE outage past {LTE_RANGE_M:.0f} m, and home. The comparisons are further real daemons with the "
    "same flight, radio conditions and pictures, on their own air and edge."
)


def run_demo(options: SimpleNamespace) -> None:
    folder, pictures = run_folder(options.out, "demo"), choose_pictures(options, PLAIN_GPS)

    def drone(number: int) -> FlyingDrone:
        apart_m = -LANES_APART_M if number else LANES_APART_M  # Each works outwards from home, on its own side.
        waypoints = lanes(LANES_EACH, LANE_M, apart_m, apart_m / 2)
        speedup = KinematicFlight(waypoints).duration_s / options.duration
        replay = Replay(KinematicFlight(waypoints, wait_s=_LISTENING_S * speedup).packets(), speedup, _LISTENING_S)
        return FlyingDrone(replay, RadioCoverage((options.seed, number), {}, WIFI_RANGE_M, LTE_RANGE_M))

    fleets = [
        FlyingFleet(
            folder / COMPARED_FOLDER / policy if order else folder, [*map(drone, range(DRONES))], pictures, policy
        )
        for order, policy in enumerate(POLICIES)
    ]
    side_m = LANES_EACH * LANES_APART_M
    fly_and_report(fleets, options, [ABOUT], area=field(-side_m, side_m, LANE_M))
