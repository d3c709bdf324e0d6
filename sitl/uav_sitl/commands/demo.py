"""The demo's flight: a sweep out of Wi-Fi range, through an LTE outage and home, under three policies at once."""

from types import SimpleNamespace

from uav_sitl.commands.common import choose_camera, choose_pictures, fly_and_report, run_folder
from uav_sitl.flights.coverage import RadioCoverage
from uav_sitl.flights.flying import EVERY_PICTURE, FlyingDrone, FlyingFleet
from uav_sitl.flights.lanes import HEIGHT_M, LANES_APART_M, KinematicFlight, Waypoint, field, lanes
from uav_sitl.flights.truth import PLAIN_GPS
from uav_sitl.flights.vehicle import Replay
from uav_training.recordings.flight_logs import COMPARED_FOLDER

DRONES, LANES_EACH, LANE_M = 2, 2, 700.0
POLICIES = {"backlog": ("actor", EVERY_PICTURE, "local"), "tasks": ("actor", "wifi-first", "local")}  # by feed
WIFI_RANGE_M, LTE_RANGE_M = 300.0, 650.0  # short, so that a short sweep meets all three routes
USUAL_DURATION_S = 36.0
_LISTENING_S = 2.0  # A daemon first makes sure that its vehicle is alone on the link.
ABOUT = (
    f"{DRONES} drones sweep {DRONES * LANES_EACH} lanes of {LANE_M:.0f} m at {HEIGHT_M:.0f} m, sped up: out of Wi-Fi "
    f"range, into an LTE outage past {LTE_RANGE_M:.0f} m, and home. The comparisons are further real daemons with the "
    "same flight, radio conditions and pictures, on their own air and edge."
)


def _waypoints(drone: int) -> list[Waypoint]:
    apart_m = -LANES_APART_M if drone else LANES_APART_M  # Each works outwards from home, on its own side.
    return [*lanes(LANES_EACH, LANE_M, apart_m, apart_m / 2), (0.0, 0.0)]


def run_demo(options: SimpleNamespace) -> None:
    folder, pictures = run_folder(options.out, "demo"), choose_pictures(options, PLAIN_GPS)
    policies, flight_s = POLICIES[options.feed], KinematicFlight(_waypoints(0)).duration_s
    speedup = flight_s / (options.duration or USUAL_DURATION_S)
    camera = choose_camera(options, pictures, DRONES, len(policies), speedup if options.feed == "backlog" else 1.0)
    speedup = camera.time_scale if camera.backlog else speedup
    options.duration = flight_s / speedup

    def drone(number: int) -> FlyingDrone:
        flight = KinematicFlight(_waypoints(number), wait_s=_LISTENING_S * speedup, lands=True)
        replay = Replay(flight.packets(), speedup, _LISTENING_S)
        return FlyingDrone(replay, RadioCoverage((options.seed, number), {}, WIFI_RANGE_M, LTE_RANGE_M))

    fleets = [
        FlyingFleet(
            folder / COMPARED_FOLDER / policy if order else folder, [*map(drone, range(DRONES))], pictures, policy
        )
        for order, policy in enumerate(policies)
    ]
    side_m = LANES_EACH * LANES_APART_M
    fly_and_report(fleets, camera, options, [ABOUT], area=field(-side_m, side_m, LANE_M))
