"""Loads a config with its credentials, models and modules, as its service would. The installer runs this module."""

import asyncio
import importlib
import sys
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig, load_config
from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.drone.setup import Setup
from uav_runtime.edge.setup import EdgeSetup

# These are imported only on use. Every driver is tried, because a reload can switch one on without another trial.
_EVERYWHERE = ("uav_runtime.cli", "rich.console", "PIL.Image", "pyvips", "onnxruntime", "uvloop")
_DRIVERS = ("uav_runtime.drone.daemon", "serial", "dbus_fast", "pyroute2", "av")


async def load(role: str, path: Path) -> None:
    for module in _EVERYWHERE + (_DRIVERS if role == "drone" else ()):
        importlib.import_module(module)
    if role == "edge":
        workers = EdgeSetup(path).workers
    else:
        config = load_config(path, DroneConfig)
        if config.routing.model:  # in flight a rule would take over; on the ground it is a mistake
            load_actor(Path(config.routing.model))
        workers = Setup(config).workers
    await workers.start()
    await workers.close()


if __name__ == "__main__":
    try:
        asyncio.run(load(sys.argv[1], Path(sys.argv[2])))
    except UserError as error:
        sys.exit(" ".join(str(error).splitlines()))
