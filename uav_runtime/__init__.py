"""Routes a drone's camera tasks between its own computer, Wi-Fi and LTE."""

import os

# onnxruntime reports usage to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from uav_runtime.client import Client, DaemonError, Frame, RefusedError
from uav_runtime.common.result import Position, Result

__all__ = ["Client", "DaemonError", "Frame", "Position", "RefusedError", "Result"]
