"""Commands that start, end and list the edge's searches. They use only its state folder, so it need not be running."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from uav_runtime.cli.common import echo_json, edge_config, edge_config_option, json_option, printable

if TYPE_CHECKING:
    from uav_runtime.report.searches.catalogue import Catalogue


@click.group()
def search() -> None:
    """Start, end or list the edge's searches. It may be running."""


@search.command()
@edge_config_option
@click.argument("name")
def start(config_path: Path, name: str) -> None:
    """Start a search with an empty map. This ends the current one, whose results stay."""
    catalogue = _catalogue(config_path)
    before = catalogue.current()
    started = catalogue.start(name)
    click.echo(printable(f"Started {started.name}" + (f", and ended {before.name}" if before.name else "")))


@search.command()
@edge_config_option
@click.argument("name")
def rename(config_path: Path, name: str) -> None:
    """Give the current search a name, or another one."""
    click.echo(printable(f"The current search is now called {_catalogue(config_path).rename(name).name}"))


@search.command()
@edge_config_option
def end(config_path: Path) -> None:
    """End the current search. Its results stay at the edge, and the drones let their copies go."""
    from uav_runtime.report.searches.catalogue import title

    catalogue = _catalogue(config_path)
    ended = title(catalogue.current())
    catalogue.end()
    click.echo(printable(f"Ended {ended}. Whatever is flown next goes to an unnamed search, until one is started"))


@search.command("list")
@edge_config_option
@json_option
def list_searches(config_path: Path, as_json: bool) -> None:
    """List the searches, oldest first. Times are this computer's."""
    from uav_runtime.report.searches.listing import listing

    searches = listing(_catalogue(config_path))
    if as_json:
        echo_json({"format": 1, "searches": searches})
        return
    click.echo(f"{'ID':15}  {'STARTED':16}  {'ENDED':16}  {'PICTURES':>8}  {'MB':>7}  NAME")
    for each in searches:
        started, ended = _when(each.started_s), "current" if each.current else _when(each.ended_s)
        pictures = "unknown" if each.pictures is None else f"{each.pictures:,}"
        click.echo(
            printable(f"{each.id:15}  {started:16}  {ended:16}  {pictures:>8}  {each.bytes / 1e6:7.1f}  {each.title}")
        )


def _when(time_s: float | None) -> str:
    return "-" if time_s is None else time.strftime("%Y-%m-%d %H:%M", time.localtime(time_s))


def _catalogue(config_path: Path) -> "Catalogue":
    from uav_runtime.report.searches.catalogue import Catalogue

    return Catalogue(Path(edge_config(config_path).state_dir))
