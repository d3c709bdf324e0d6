"""Reads an ONNX model and runs it in onnxruntime."""

from pathlib import Path

import onnxruntime as ort

from uav_runtime.common.errors import UserError
from uav_runtime.workloads.base import Stop, Unavailable
from uav_runtime.workloads.boxes import Tensors
from uav_runtime.workloads.weights import weight_names

_GPU_PROVIDERS = [f"{name}ExecutionProvider" for name in ("CUDA", "MIGraphX", "ROCM", "Dml", "CoreML")]
_FATAL_ONLY = 4  # errors reach us as exceptions, and a cancelled run would log one


def read_model(path: Path) -> dict[str, bytes]:
    """The content of the model, and then of any weight files beside it, by name."""
    try:
        model = path.read_bytes()
        return {path.name: model} | {name: (path.parent / name).read_bytes() for name in weight_names(path, model)}
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None


class OnnxSession:
    def __init__(self, path: Path, files: dict[str, bytes], *, threads: int, gpu: bool) -> None:
        providers = [name for name in _GPU_PROVIDERS if gpu and name in ort.get_available_providers()]
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.inter_op.allow_spinning", "0")
        options.enable_mem_pattern = "DmlExecutionProvider" not in providers  # which DirectML does not support
        options.log_severity_level = _FATAL_ONLY
        if weights := {name: data for name, data in files.items() if name != path.name}:
            if not hasattr(options, "add_external_initializers_from_files_in_memory"):
                raise UserError(f"{path} keeps its weights in another file: export it as one, or update onnxruntime")
            buffers = list(weights.values())
            options.add_external_initializers_from_files_in_memory(list(weights), buffers, list(map(len, buffers)))
        if "CUDAExecutionProvider" in providers and hasattr(ort, "preload_dlls"):
            ort.preload_dlls()  # finds CUDA and cuDNN where pip puts them
        try:  # Given the model's bytes in place of its path, the session would keep them as a second copy.
            self._session = ort.InferenceSession(path, options, [*providers, "CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise UserError(f"{path} is damaged, incomplete or not an ONNX model: {error}") from None
        if path.read_bytes() != files[path.name]:  # Results carry the hash of `files`, so that must be what runs.
            raise UserError(f"{path} changed while it was being loaded")
        # When a provider fails to start, onnxruntime goes on to the next one and raises nothing.
        self.provider: str = self._session.get_providers()[0]
        self.failed_provider = providers[0] if providers and self.provider not in providers else None
        self._session.disable_fallback()
        self.inputs = self._session.get_inputs()
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def infer(self, feed: Tensors, stop: Stop) -> Tensors:
        options = ort.RunOptions()
        options.log_severity_level = _FATAL_ONLY
        with stop.through(lambda: setattr(options, "terminate", True)):
            try:
                return dict(zip(self.outputs, self._session.run(None, feed, options), strict=True))
            except Exception as error:  # it ran at start-up, so suspect the machine: memory, or the GPU
                raise Unavailable(f"the model failed to run: {error}") from None
