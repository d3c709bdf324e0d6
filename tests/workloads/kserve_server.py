"""A real KServe server for one ONNX file: `python kserve_server.py MODEL PORT`. It listens on every address."""

import sys

import kserve
import onnxruntime
from kserve.utils.numpy_codec import from_np_dtype


class Onnx(kserve.Model):
    def __init__(self, path):
        super().__init__("m")
        self.session = onnxruntime.InferenceSession(path)
        self.ready = True

    def predict(self, request, headers=None):
        names = [output.name for output in self.session.get_outputs()]
        values = self.session.run(names, {tensor.name: tensor.as_numpy() for tensor in request.inputs})
        outputs = [
            kserve.InferOutput(name, list(value.shape), from_np_dtype(value.dtype), value)
            for name, value in zip(names, values, strict=True)
        ]
        return kserve.InferResponse(
            request.id or "",
            self.name,
            outputs,
            use_binary_outputs=request.use_binary_outputs,
            requested_outputs=request.request_outputs,
        )


if __name__ == "__main__":
    kserve.ModelServer(http_port=int(sys.argv[2]), enable_grpc=False).start([Onnx(sys.argv[1])])
