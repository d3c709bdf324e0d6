"""Set-up shared by the tests that run real processes."""

import contextlib
import random
import subprocess
import sys
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.report.sources import find_sources
from uav_sitl.bench import Bench
from uav_sitl.processes import free_port, wait_for

HERE = str(Path(__file__).parent)
WORKLOADS = {
    name: {"call": f"sample_workloads:{name}", "path": HERE}
    for name in ("checksum", "slow", "moody", "finder", "boxer", "classifier", "echo", "held")
}


@contextlib.contextmanager
def fleet(folder, drones=1, drone=None, radios=True, start=True):
    edge = {"page": f"127.0.0.1:{free_port()}"}  # While it is down, another test's edge could take the usual port.
    with Bench(folder, drones, radios=radios, common={"workloads": WORKLOADS}, drone=drone, edge=edge) as bench:
        if start:
            bench.start()
        yield bench
        for service in (bench.edge, *bench.drones):
            if service.log.exists():
                assert "Traceback" not in service.log.read_text(), service.log.read_text()


def payload(size, seed=0):
    return random.Random(seed).randbytes(size)


def command(*arguments, prefix=()):
    line = [*prefix, sys.executable, "-m", "uav_runtime", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=90, check=False)


def records_at(path, kind=TaskRecord):
    """From a store, or from flight logs."""
    return [record for source in find_sources([path], []) for record in source.records() if isinstance(record, kind)]


def stored(bench, kind=TaskRecord):
    try:
        return records_at(bench.edge.folder / "state" / "results.sqlite", kind)
    except UserError:  # nothing has come yet
        return []


def wait_until_delivered(drone):
    wait_for(lambda: drone.status()["delivery"]["all_delivered"], f"{drone.name} to deliver its results")
