"""The `uav-runtime` command. Each subcommand imports what it needs when it runs."""

import click

from uav_runtime.cli import again, fleet, install, model, offer, operate, report, search, serve, submit
from uav_runtime.cli.common import SETTINGS, Commands


@click.group(
    cls=Commands,
    context_settings=SETTINGS,
    commands=[
        fleet.init,
        fleet.add,
        fleet.revoke,
        serve.edge,
        serve.run,
        submit.submit,
        operate.status,
        operate.doctor,
        operate.calibrate,
        operate.replay,
        model.model,
        offer.offer,
        again.examine_again,
        search.search,
        report.report,
        report.import_logs,
        install.install,
        install.uninstall,
    ],
)
@click.version_option(package_name="uav-runtime")
def main() -> None:
    """Route a drone's camera tasks between its own computer, Wi-Fi and LTE."""
    install.mend_afterwards()
