"""`uav-runtime examine-again`."""

import time
from pathlib import Path

import click

from uav_runtime.cli.common import echo_json, edge_config, edge_config_option, json_option, printable

ANSWERS_S = 3.0  # Drones that are in reach have answered by then.


@click.command("examine-again")
@edge_config_option
@click.option("--workload", metavar="NAME", help="Only this workload's pictures.")
@click.option("--status", "only_status", is_flag=True, help="Only show which drones have taken the last order.")
@json_option
def examine_again(config_path: Path, workload: str | None, only_status: bool, as_json: bool) -> None:
    """Have the drones' pictures examined again.

    Those that are still on their cards join the backlog, for the edge's present workloads.
    """
    from uav_runtime.cli.running_edge import ask_edge

    config = edge_config(config_path)
    if not only_status:
        ask_edge(config, "/edge/examine_again", {"workload": workload})
    until = time.monotonic() + (0.0 if only_status else ANSWERS_S)
    while True:
        status = ask_edge(config, "/edge/examine_again_status", {})
        if time.monotonic() >= until or all(drone["state"] == "taken" for drone in status["drones"]):
            break
        time.sleep(0.1)
    if as_json:
        echo_json(status)
    elif status["asked_at_s"] is None:
        click.echo("No order stands.")
    else:
        for drone in status["drones"]:
            taken = f"{drone['pictures']:,} picture(s) joined its backlog"
            click.echo(printable(f"{drone['name']}: {f'waits: {why}' if (why := drone['reason']) else taken}"))
        click.echo("Any other drone takes the order when it connects, for up to 7 days.")
