"""Commands that run until stopped."""

import os
from pathlib import Path

import click

from uav_runtime.cli.common import config_option, edge_config_option, log_to_stderr


@click.command()
@config_option
def run(config_path: Path) -> None:
    """Run the daemon, on the drone."""
    from uav_runtime import service
    from uav_runtime.daemon.main import run_daemon

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the daemon's own arrays are tiny
    log_to_stderr()
    service.run(run_daemon(config_path))


@click.command()
@edge_config_option
def edge(config_path: Path) -> None:
    """Run the edge server, on the ground."""
    from uav_runtime import service
    from uav_runtime.edge.server import run_edge

    log_to_stderr()
    service.run(run_edge(config_path))
