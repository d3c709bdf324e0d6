"""`uav-runtime offer`: what a running edge offers to the drones that follow it."""

from pathlib import Path
from typing import Any

import click

from uav_runtime.cli.common import echo_json, edge_config, edge_config_option, json_option, printable


@click.group()
def offer() -> None:
    """See or steer what the edge offers its drones."""


def _add(name: str, command: str, about: str) -> None:
    @offer.command(name, help=about)
    @edge_config_option
    @json_option
    def ask(config_path: Path, as_json: bool) -> None:
        from uav_runtime.cli.running_edge import ask_edge

        print_offer(ask_edge(edge_config(config_path), f"/edge/{command}", {}), as_json)


_add("show", "offer", "List what is offered, and the drones that keep something else.")
_add("lte", "offer.lte", "Let the files now on offer go over LTE, however large.")
_add("insist", "offer.insist", "Make the drones take this edge's files, even older ones.")
_add("retry", "offer.retry", "Make the drones that could not load something try once more.")


def print_offer(offered: dict[str, Any], as_json: bool) -> None:
    if as_json:
        echo_json({"format": 1, **offered})
        return
    from uav_runtime.protocol.offers import SMALL_BYTES

    lines = []
    for workload in offered["workloads"].values():
        link = "Wi-Fi or LTE" if workload["over_lte"] or workload["bytes"] <= SMALL_BYTES else "Wi-Fi only"
        files = f" ({max(workload['bytes'] / 1e6, 0.1):.1f} MB, by {link})" if workload["bytes"] else ""
        lines.append(f"workload  {workload['made_by']}{files}")
        lines += [f"problem   {workload['problem']}"] if workload["problem"] else []
    actor = offered["actor"] or {"hash": "none, so each drone flies its own", "problem": None}
    lines.append(f"actor     {actor['hash']}")
    lines += [f"problem   {actor['problem']}"] if actor["problem"] else []
    lines += [
        f"kept      {drone} keeps its own version of {', '.join(kept)}" for drone, kept in offered["kept"].items()
    ]
    for line in lines:
        click.echo(printable(line))
