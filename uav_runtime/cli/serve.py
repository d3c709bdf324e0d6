"""Commands that run until stopped."""

import os
from pathlib import Path

import click

from uav_runtime.cli.common import config_option, drone_config, edge_config_option, log_to_stderr
from uav_runtime.client.presence import announce_daemon


@click.command()
@config_option
def run(config_path: Path) -> None:
    """Run the daemon, on the drone."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the daemon's own arrays are tiny
    log_to_stderr()
    config = drone_config(config_path)
    with announce_daemon(Path(config.socket)):  # before the slow imports, so that a client knows to wait
        from uav_runtime.drone.daemon import run_daemon
        from uav_runtime.system import service

        service.share_one_heap()
        service.run(run_daemon(config_path, config))


@click.command()
@edge_config_option
def edge(config_path: Path) -> None:
    """Run the edge server, on the ground."""
    from uav_runtime.edge.server import run_edge
    from uav_runtime.system import service

    log_to_stderr()
    service.run(run_edge(config_path))
