"""Commands that make a drone or the edge a systemd service."""

import os
import sys
from pathlib import Path

import click

from uav_runtime.cli.common import printable
from uav_runtime.common.errors import UserError


def _say(text: str) -> None:
    click.echo(printable(text))


def _require_linux() -> None:
    if sys.platform != "linux":
        raise UserError("services need Linux with systemd: here, run `uav-runtime edge` in a terminal")


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="A config.toml, in place of DIR.")
@click.option("--camera-user", "users", multiple=True, metavar="USER", help="Let this user submit tasks. Repeatable.")
@click.option("--replace", is_flag=True, help="Take DIR's files even where the installed ones have been edited.")
def install(folder: Path | None, config: Path | None, users: tuple[str, ...], replace: bool) -> None:
    """Run a drone's or the edge's folder as a service. It starts now and at every boot. Needs root.

    Run it again after changing the folder or upgrading the package. Without DIR it keeps the installed config.
    """
    _require_linux()
    from uav_runtime.install.bundle import role_of
    from uav_runtime.install.installer import Installer, installed_roles
    from uav_runtime.install.layout import CONFIG_FILE
    from uav_runtime.install.machine import Machine

    if folder and config:
        raise click.UsageError("give DIR or --config, not both")
    machine, source = Machine(), folder or config
    if source and source.is_dir():
        if (source / "edge" / CONFIG_FILE).exists() and not (source / CONFIG_FILE).exists():
            raise UserError(f"{source} is a whole fleet: give this computer's folder, such as {source / 'edge'}")
        source /= CONFIG_FILE
    roles = [role_of(source)] if source else installed_roles(machine)
    if not roles:
        raise click.UsageError("nothing is installed yet: give a drone's or the edge's folder from `init`")
    for role in roles:
        Installer(machine, role, _say).install(source, () if role == "edge" and len(roles) > 1 else users, replace)


@click.command()
@click.argument("role", required=False, type=click.Choice(["drone", "edge"], case_sensitive=False))
@click.option("--purge", is_flag=True, help="Also delete the config, key, flight logs and unsent results.")
def uninstall(role: str | None, purge: bool) -> None:
    """Stop and remove the service, keeping its config and state. Needs root."""
    _require_linux()
    from uav_runtime.install.installer import Installer, installed_roles
    from uav_runtime.install.machine import Machine

    machine = Machine()
    roles = [each for each in installed_roles(machine) if role in (None, each)]
    if len(roles) > 1:
        raise click.UsageError("both are installed here: say drone or edge")
    if roles:
        Installer(machine, roles[0], _say).uninstall(purge)
    else:
        _say(f"No {role or 'service'} is installed.")


def _mend() -> None:
    from uav_runtime.install.machine import Machine
    from uav_runtime.install.ownership import mend

    try:
        mend(Machine())
    except (UserError, OSError) as error:
        click.echo(printable(f"Could not hand new files to the installed service: {error}"), err=True)


def mend_afterwards() -> None:
    """Whatever the running command writes as root goes to the installed service when it ends."""
    if sys.platform == "linux" and os.geteuid() == 0:
        click.get_current_context().call_on_close(_mend)
