"""`uav-sitl fly`. The functions that choose its vehicles and its bench also return a sentence for the user."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import click

from uav_runtime.common.errors import UserError
from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.ground.geodesy import Base, moved
from uav_runtime.missions.files import read_mission
from uav_runtime.missions.items import Mission
from uav_sitl import namespaces
from uav_sitl.autopilot import HOME, SAMPLE_FLIGHT, read_tlog
from uav_sitl.bench import Bench
from uav_sitl.commands.common import choose_camera, choose_pictures, fly_and_report, run_folder
from uav_sitl.commands.earlier_fleet import EarlierFleet
from uav_sitl.flights.ardupilot import CALM, Simulator, Wind, find_program
from uav_sitl.flights.coverage import WIFI_RANGE_M, RadioCoverage
from uav_sitl.flights.flying import FlyingDrone, FlyingFleet
from uav_sitl.flights.missions import BUILT_IN, built_in
from uav_sitl.flights.piloted import PilotedVehicle, attach_point
from uav_sitl.flights.vehicle import Replay, SimulatedVehicle
from uav_training.recordings.trace_files import load_traces

_APART_M = 5.0  # between the places from which the simulated vehicles take off


def run_fly(options: SimpleNamespace) -> None:
    earlier = options.fleet and EarlierFleet(options.fleet)
    if earlier and not options.model:
        options.config = options.config or earlier.edge_config
    vehicles, flight = _vehicles(options, earlier.drones if earlier else options.vehicles)
    if options.actor:
        load_actor(options.actor)  # A bad file is refused here, since a daemon would fall back to the greedy rule.
    paths = {"wifi": options.wifi_traces, "lte": options.lte_traces}
    traces = {link: load_traces(path, link) for link, path in paths.items() if path}
    range_m = options.wifi_range or WIFI_RANGE_M
    drones = [FlyingDrone(each, RadioCoverage((options.seed, n), traces, range_m)) for n, each in enumerate(vehicles)]
    fleet = FlyingFleet(run_folder(options.out, "fly"), drones, choose_pictures(options), options.policy, options.actor)
    kind, radios = bench_kind(options.radios)
    wifi, lte = ("replays traces" if link in traces else "follows distance" for link in paths)
    camera = choose_camera(options, fleet.pictures, len(drones))
    if earlier:
        earlier.copy_to(fleet.folder)
    fly_and_report([fleet], camera, options, [flight, f"{radios} Wi-Fi {wifi}, and LTE {lte}."], kind)


def _vehicles(options: SimpleNamespace, count: int | None) -> tuple[Sequence[SimulatedVehicle], str]:
    tlogs, urls, mission, speedup = options.tlog, options.attach, options.mission or "survey", options.speedup or 1.0
    named = len(tlogs or urls)
    count = count or named or 1
    if count < named or (urls and count > named):
        wanted = f"--fleet has {count} drone(s)" if options.fleet else f"--vehicles is {count}"
        raise click.UsageError(f"{wanted}, but --{'tlog' if tlogs else 'attach'} is given {named} times")
    if tlogs:
        return replayed(tlogs, count, speedup)
    if urls:
        return attached(urls, mission)
    return launched(options.ardupilot, mission, count, speedup, options.params, Wind(*options.wind or CALM))


def replayed(tlogs: Sequence[str], count: int, speedup: float) -> tuple[Sequence[SimulatedVehicle], str]:
    """With more vehicles than logs, the logs are used again."""
    logs = [read_tlog(SAMPLE_FLIGHT if name == "sample" else Path(name)) for name in tlogs]
    vehicles = [Replay(logs[number % len(logs)], speedup) for number in range(count)]
    return vehicles, f"Replaying {', '.join(tlogs)}: {max(log[-1][0] for log in logs):.0f} s at {speedup:g}× speed."


def launched(
    program: str | None, mission: str, count: int, speedup: float, parameters: Path | None, wind: Wind = CALM
) -> tuple[Sequence[SimulatedVehicle], str]:
    home, missions, about = _missions(mission, count)
    found = find_program(program)
    homes = [Base(*moved(home.lat_deg, home.lon_deg, 0, _APART_M * n), home.alt_msl_m) for n in range(count)]
    simulators = [Simulator(found, homes[n], n + 1, speedup, parameters, wind) for n in range(count)]
    return list(map(PilotedVehicle, simulators, missions)), f"Starting {found} at {speedup:g}× speed. {about}"


def attached(urls: Sequence[str], mission: str) -> tuple[Sequence[SimulatedVehicle], str]:
    endpoints = [attach_point(url) for url in urls]
    if len(set(endpoints)) < len(endpoints):
        raise UserError("--attach names one simulator twice")
    _, missions, about = _missions(mission, len(urls))
    return list(map(PilotedVehicle, endpoints, missions)), f"Attaching to {', '.join(urls)}. {about}"


def _missions(name: str, count: int) -> tuple[Base, list[Callable[[Base], Mission]], str]:
    """Vehicles fan out on a built-in mission, and all fly the same from a file."""
    if name.lower() in BUILT_IN:
        fanned = [partial(built_in, name.lower(), bearing_deg=360 * number / count) for number in range(count)]
        return HOME, list(fanned), f"The mission is the built-in {name.lower()}."
    if not Path(name).exists():
        raise UserError(f"the mission {name} is neither a file nor built in ({', '.join(BUILT_IN)})")
    mission = read_mission(Path(name))
    end = " It may never end: stop it with --duration or Ctrl-C." if mission.endless else ""
    return mission.home, [lambda _: mission] * count, f"The mission {name} has {len(mission.items)} items.{end}"


def bench_kind(radios: str) -> tuple[type[Bench], str]:
    if radios == "relays":
        return Bench, "The radios are relays on loopback."
    if not (why_not := namespaces.unavailable()):
        return namespaces.NamespaceBench, "The radios are wlan0 and wwan0 in network namespaces."
    if radios == "namespaces":
        raise UserError(f"the radios cannot be in network namespaces: {why_not}")
    return Bench, f"The radios are relays on loopback (no network namespaces: {why_not})."
