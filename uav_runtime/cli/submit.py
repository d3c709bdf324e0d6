"""`uav-runtime submit`."""

from collections import deque
from concurrent.futures import Future
from pathlib import Path

import click
import msgspec

from uav_runtime.cli.common import config_option, drone_config
from uav_runtime.client import Client
from uav_runtime.common.result import Result
from uav_runtime.protocol.client_frames import MAX_DEADLINE_S
from uav_runtime.routing.routes import ROUTE_NAMES


@click.command()
@config_option
@click.option("--workload", default="anomaly", help="What to run on each image.")
@click.option(
    "--deadline", type=click.FloatRange(0, MAX_DEADLINE_S, min_open=True), metavar="S", help="[default: the workload's]"
)
@click.option("--route", type=click.Choice(ROUTE_NAMES, case_sensitive=False), help="Pin every task to this route.")
@click.option("--parallel", type=click.IntRange(1, 64), default=1, help="Tasks to keep under way at once.")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True, type=click.Path(path_type=Path))
def submit(
    config_path: Path, workload: str, deadline: float | None, route: str | None, parallel: int, images: tuple[Path, ...]
) -> None:
    """Run a workload on images. It prints one JSON line for each, in order. Exits 1 unless all are ok."""
    pending: deque[tuple[Path, Future[Result]]] = deque()
    all_ok = True

    def print_oldest() -> None:
        nonlocal all_ok
        image, answer = pending.popleft()
        result = answer.result()
        all_ok &= result.status == "ok"
        click.echo(msgspec.json.encode({"image": click.format_filename(image), **msgspec.structs.asdict(result)}))

    with Client(drone_config(config_path).socket) as client:
        for image in images:
            pending.append((image, client.submit(workload, image, deadline, route)))
            if len(pending) >= parallel:
                print_oldest()
        while pending:
            print_oldest()
    if not all_ok:
        raise SystemExit(1)
