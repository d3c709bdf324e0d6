"""Commands that set up a fleet, on the ground."""

import shlex
from pathlib import Path

import click


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--drones", type=click.IntRange(1, 1000), default=1, help="How many.")
@click.option("--wifi-edge", metavar="HOST:PORT", help="Where drones reach the edge over Wi-Fi.")
@click.option("--lte-edge", metavar="HOST:PORT", help="Where drones reach the edge over LTE.")
def init(folder: Path, drones: int, wifi_edge: str | None, lte_edge: str | None) -> None:
    """Write a fleet's configs and credentials. With no address they run together on this machine."""
    from uav_runtime.fleet.setup import create_fleet

    create_fleet(folder, drones, wifi_edge, lte_edge)
    edge, drone = (shlex.quote(str(folder / name / "config.toml")) for name in ("edge", "drone-1"))
    click.echo(
        f"Wrote a fleet of {drones} to {folder}. Copy each drone only its own folder; authority/ stays on the ground."
    )
    click.echo(f"  uav-runtime edge --config {edge}\n  uav-runtime run --config {drone}")
