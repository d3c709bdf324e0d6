"""Commands that set up a fleet, on the ground."""

import shlex
from pathlib import Path

import click

from uav_runtime.cli.common import edge_config_option, printable
from uav_runtime.common.errors import UserError


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--drones", type=click.IntRange(1, 1000), default=1, help="How many.")
@click.option("--wifi-edge", metavar="HOST:PORT", help="Where drones reach the edge over Wi-Fi.")
@click.option("--lte-edge", metavar="HOST:PORT", help="Where drones reach the edge over LTE.")
def init(folder: Path, drones: int, wifi_edge: str | None, lte_edge: str | None) -> None:
    """Write a fleet's configs and credentials. With no address they run together on this machine."""
    from uav_runtime.install.fleet.setup import create_fleet

    create_fleet(folder, drones, wifi_edge, lte_edge)
    edge, drone = (shlex.quote(str(folder / name / "config.toml")) for name in ("edge", "drone-1"))
    click.echo(
        f"Wrote a fleet of {drones} to {folder}. Copy each drone only its own folder; authority/ stays on the ground."
    )
    click.echo(f"  uav-runtime edge --config {edge}\n  uav-runtime run --config {drone}")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--name", help="[default: the next drone-N]")
def add(folder: Path, name: str | None) -> None:
    """Add a drone to the fleet that init wrote to DIR. Nothing that is running needs a restart."""
    from uav_runtime.install.fleet.setup import add_drone

    click.echo(
        printable(f"Wrote {add_drone(folder, name)}. Copy it to the drone, with any model files that its config names.")
    )


@click.command()
@edge_config_option
@click.argument("name")
def revoke(config_path: Path, name: str) -> None:
    """Shut a lost drone out of the fleet for good. Give the edge's config; a running edge tells the other drones."""
    from uav_runtime.config.files import EdgeConfig, load_config
    from uav_runtime.system.name_lists import ISSUED_FILE, REVOKED_FILE, add_names, read_names

    credentials = Path(load_config(config_path, EdgeConfig).credentials)
    issued = read_names(config_path.absolute().parent.parent / "authority" / ISSUED_FILE)
    if issued and name not in issued:
        raise UserError(f"this fleet has no drone {name!r}; it has {', '.join(sorted(issued))}")
    if not name.isprintable() or not name.strip():
        raise UserError(f"{name!r} is not a drone's name")
    add_names(credentials / REVOKED_FILE, {name})
    unchecked = "" if issued else " The fleet's list of names is not here, so check the spelling."
    click.echo(f"Revoked {name}. The edge refuses it within a second, and tells each drone that it reaches.{unchecked}")
