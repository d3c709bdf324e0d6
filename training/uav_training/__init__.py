"""The ground side: fleet simulator, trainers, export and evaluation."""

import uav_runtime  # noqa: F401  (turns off onnxruntime telemetry)
