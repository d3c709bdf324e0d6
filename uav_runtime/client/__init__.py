"""The camera program's side of the task socket. It imports neither numpy nor onnxruntime."""

from uav_runtime.client.api import DEFAULT_SOCKET, Client, RefusedError
from uav_runtime.client.connection import DaemonError
from uav_runtime.client.frame import Frame

__all__ = ["DEFAULT_SOCKET", "Client", "DaemonError", "Frame", "RefusedError"]
