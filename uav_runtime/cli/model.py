"""`uav-runtime model`: through the daemon or the edge if it is running, and else straight on its state folder."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from uav_runtime.cli.common import (
    config_option,
    drone_config,
    echo_json,
    edge_config,
    either_config_option,
    json_option,
    printable,
)
from uav_runtime.cli.offer import print_offer
from uav_runtime.client import Client, DaemonError
from uav_runtime.common.errors import UserError

if TYPE_CHECKING:
    from uav_runtime.config.files import DroneConfig

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group()
def model() -> None:
    """Inspect or change the actor, and what it has learned."""


@model.command()
@click.argument("file", type=FILE)
@json_option
def inspect(file: Path, as_json: bool) -> None:
    """Check a model file, and say how it was made."""
    from uav_runtime.drone.policy.installed import InstalledActor, load_actor

    _print(InstalledActor(file, load_actor(file)).describe(), as_json)


@model.command()
@either_config_option
@json_option
def show(config_path: Path, as_json: bool) -> None:
    """Show the model that a drone flies. Given the edge's config, it shows what the fleet is offered."""
    if not _for_the_fleet(config_path, as_json, "offer"):
        _print(_carry_out(config_path, "model"), as_json)


@model.command()
@click.argument("file", type=FILE)
@either_config_option
@click.option("--force", is_flag=True, help="Even if its own training judged it worse.")
@json_option
def install(file: Path, config_path: Path, force: bool, as_json: bool) -> None:
    """Fly this model from now on, with no restart.

    That is on one drone or, given the edge's config, on all that follow it. If it is unusable, the old one flies on.
    """
    import msgspec

    from uav_runtime.common.model_pieces import in_pieces
    from uav_runtime.drone.policy.installed import InstalledActors
    from uav_runtime.learning.actor import Actor
    from uav_runtime.system.policy_models import read_model

    content, name = read_model(file, "routing"), printable(str(file))
    if (card := Actor(content, name).card).judged_worse and not force:
        raise UserError(f"{name} was not installed. Its training says: {card.verdict} Use --force to fly it anyway.")
    pieces = in_pieces(name, content)
    if not _for_the_fleet(config_path, as_json, "model.install", msgspec.to_builtins(pieces)):
        texts = [msgspec.json.encode(piece).decode() for piece in pieces]
        done = _carry_out(
            config_path, "model.install", texts, lambda config: InstalledActors(config).install(name, content)
        )
        _print(done, as_json)


@model.command()
@either_config_option
@json_option
def rollback(config_path: Path, as_json: bool) -> None:
    """Go back to the model before the last install. On one drone or on the fleet, it regains what it had learned."""
    from uav_runtime.drone.policy.installed import InstalledActors

    if not _for_the_fleet(config_path, as_json, "model.rollback"):
        done = _carry_out(config_path, "model.rollback", change=lambda config: InstalledActors(config).roll_back())
        _print(done, as_json)


def _for_the_fleet(config_path: Path, as_json: bool, command: str, requests: Sequence[dict[str, Any]] = ({},)) -> bool:
    """Carries the command out, once for each request, if the config is an edge's."""
    from uav_runtime.cli.running_edge import EdgeNotRunning, ask_edge, is_edge_config

    if not is_edge_config(config_path):
        return False
    config = edge_config(config_path)
    try:
        answers = [ask_edge(config, f"/edge/{command}", request) for request in requests]
    except EdgeNotRunning:
        import asyncio

        from uav_runtime.edge.offers.part import Offers

        async def carry_out() -> list[Any]:
            commands = Offers(config.state_dir).commands()
            return [await commands[command](request) for request in requests]

        answers = asyncio.run(carry_out())
        click.echo("The edge is not running. It offers this once it is.", err=True)
    print_offer(answers[-1], as_json)
    return True


def _add_order(order: str, about: str) -> None:
    def change(config: "DroneConfig") -> None:
        from uav_runtime.drone.policy.installed import learning_file
        from uav_runtime.drone.policy.map_file import SavedMap, map_file
        from uav_runtime.learning.saved import Saved

        file = learning_file(config.state_dir)
        saved = file.load() or Saved()
        saved.obey(order)
        file.save(saved)
        links = map_file(config.state_dir)
        if order == "reset":
            links.save(SavedMap())
        for each in (file, links):
            if each.failed and each.fault:
                raise UserError(each.fault.message)

    @model.command(order, help=about)
    @config_option
    @json_option
    def command(config_path: Path, as_json: bool) -> None:
        _print(_carry_out(config_path, "learning", [order], change), as_json)


_add_order("reset", "Forget what was learned in flight. The link map goes too, and the installed weights fly.")
_add_order("freeze", "Keep the weights as they are. There is no learning, exploring or averaging.")
_add_order("resume", "Learn again after a freeze.")


def _carry_out(
    config_path: Path,
    command: str,
    arguments: Sequence[str] = ("",),
    change: Callable[["DroneConfig"], object] | None = None,
) -> dict[str, Any]:
    """Give the daemon `command` with each argument or, if it is not running, make the `change`. Describes the model."""
    from uav_runtime.system.storage import sole_use

    config = drone_config(config_path)
    try:
        with Client(config.socket, wait_s=0) as daemon:
            return dict([daemon.request(command, argument) for argument in arguments][-1])
    except DaemonError as error:
        if not isinstance(error.__cause__, FileNotFoundError | ConnectionRefusedError):
            raise
    folder = config.state_dir
    if os.access(folder, os.F_OK) and not os.access(folder, os.W_OK if change else os.R_OK):
        raise UserError(f"the daemon is not running, and this user may not use {folder}: start it, or use sudo")
    if change:
        with sole_use(Path(folder)):
            change(config)
    return _stored(config)


def _stored(config: "DroneConfig") -> dict[str, Any]:
    from uav_runtime.drone.policy.installed import InstalledActors, first_usable, learning_file
    from uav_runtime.learning.saved import Saved

    found, problem = first_usable(InstalledActors(config).paths())
    saved = learning_file(config.state_dir).load() or Saved()
    learned = saved.recall(found.actor)
    return found.describe() | {
        "problem": problem and str(problem),
        "learning": "frozen" if saved.frozen else "stopped",
        "updates": learned.updates if learned else 0,
    }


def _print(described: dict[str, Any], as_json: bool) -> None:
    if as_json:
        echo_json({"format": 1, **described})
        return
    rows = {}
    if "hash" in described:
        rows = {
            "model": described["hash"],
            "file": described["path"],
            "features": len(described["features"]),
            "critics": "yes" if described["critics"] else "none, so it does not learn in flight",
            **{name.replace("_", " "): value for name, value in described["provenance"].items()},
        }
    if "learning" in described:
        state = described["learning"].replace("stopped", "the daemon is not running")
        rows |= {"in flight": f"{state}, {described['updates']} updates", "problem": described["problem"]}
    width = max(map(len, rows))
    for name, value in rows.items():
        if value is not None:
            click.echo(printable(f"{name:<{width}}  {value}"))
