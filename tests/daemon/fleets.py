"""Set-up shared by the tests that run real processes."""

import contextlib
import random
import subprocess
import sys
from pathlib import Path

from uav_sitl.bench import Bench

HERE = str(Path(__file__).parent)
WORKLOADS = {name: {"call": f"sample_workloads:{name}", "path": HERE} for name in ("checksum", "slow", "moody")}


@contextlib.contextmanager
def fleet(folder, drones=1, drone=None, radios=True, start=True):
    with Bench(folder, drones, radios=radios, common={"workloads": WORKLOADS}, drone=drone) as bench:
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
