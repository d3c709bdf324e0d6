"""The `uav-runtime` command. Each subcommand imports what it needs when it runs."""

import click

from uav_runtime.cli import fleet, operate, serve, submit
from uav_runtime.cli.common import SETTINGS, Commands


@click.group(
    cls=Commands,
    context_settings=SETTINGS,
    commands=[
        fleet.init,
        serve.edge,
        serve.run,
        submit.submit,
        operate.status,
        operate.doctor,
        operate.calibrate,
        operate.replay,
    ],
)
@click.version_option(package_name="uav-runtime")
def main() -> None:
    """Route a drone's camera tasks between its own computer, Wi-Fi and LTE."""
