"""Runs a model on an Open Inference Protocol server (KServe v2, Triton), with binary tensors over HTTP."""

import contextlib
import http.client
import math
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import msgspec
import numpy as np

from uav_runtime.workloads.base import Stop, Unavailable
from uav_runtime.workloads.boxes import Tensors
from uav_runtime.workloads.sketches import SAME_MODEL_ERROR, relative_error

Body = list[bytes | memoryview]

RECHECK_S = 30.0  # how long the server is trusted to hold the model that it last proved to hold
MAX_REPLY_BYTES = 256_000_000

_HEADER_LENGTH = "Inference-Header-Content-Length"
_DTYPES = {"FP64": "<f8", "FP32": "<f4", "FP16": "<f2", "INT64": "<i8", "INT32": "<i4", "UINT8": "u1", "BOOL": "?"}
_DATATYPES = {np.dtype(dtype): name for name, dtype in _DTYPES.items()}


class _Parameters(msgspec.Struct):
    binary_data_size: int | None = None


class _Tensor(msgspec.Struct, omit_defaults=True):
    name: str
    shape: list[int]
    datatype: str
    parameters: _Parameters | None = None
    data: list[float] | None = None  # a server may answer in JSON regardless


class _InferenceReply(msgspec.Struct):
    outputs: list[_Tensor]


class InferenceServer:
    """Results carry the hash of the edge's own copy of the model, so the server must prove that it holds the same.

    It must answer `probe` with `expected`. `ranked` says that rounding may change the order of the outputs' rows.
    """

    def __init__(self, url: str, timeout_s: float, probe: Tensors, expected: Tensors, *, ranked: bool) -> None:
        self._idle: _HttpConnection | None = None
        self._helpers = ThreadPoolExecutor(4)  # more than one, as an abandoned attempt may still be connecting
        self._url, self._timeout_s = url, timeout_s
        self._probe, self._expected, self._ranked = probe, expected, ranked
        self._checked_at_s = -math.inf

    def infer(self, feed: Tensors, stop: Stop) -> Tensors:
        try:
            if time.monotonic() - self._checked_at_s > RECHECK_S:
                self._check(self._call(self._probe, stop))
            return self._call(feed, stop)
        except (OSError, ValueError, http.client.HTTPException, msgspec.MsgspecError) as error:
            self._checked_at_s = -math.inf
            raise Unavailable(f"the inference server {self._url} failed: {error}") from None

    def _check(self, answer: Tensors) -> None:
        for name, expected in self._expected.items():
            pair = [tensor.astype(float) for tensor in (expected, answer[name])]
            ours, theirs = (np.sort(tensor, axis=1) for tensor in pair) if self._ranked else pair
            if ours.shape != theirs.shape or not relative_error(ours, theirs) <= SAME_MODEL_ERROR:
                raise ValueError("it holds a different model from this workload's `model` file")
        self._checked_at_s = time.monotonic()

    def _call(self, feed: Tensors, stop: Stop) -> Tensors:
        inputs = [_Tensor(n, list(t.shape), _DATATYPES[t.dtype], _Parameters(t.nbytes)) for n, t in feed.items()]
        wanted = [{"name": name, "parameters": {"binary_data": True}} for name in self._expected]
        header = msgspec.json.encode({"inputs": inputs, "outputs": wanted})
        body: Body = [header, *(tensor.data.cast("B") for tensor in feed.values())]
        outputs = _parse(*self._post(body, stop))
        for name, expected in self._expected.items():
            if name not in outputs or outputs[name].ndim != expected.ndim:
                raise ValueError(f"its reply has no output `{name}` of {expected.ndim} dimensions")
        return outputs

    def _post(self, body: Body, stop: Stop) -> tuple[bytes, int]:
        """Wait for a helper thread, since connecting cannot be interrupted and a reply may trickle in for ever."""
        connection, self._idle = self._idle or _HttpConnection(self._url, self._timeout_s), None
        ended = threading.Event()
        reply = self._helpers.submit(connection.post, body)
        reply.add_done_callback(lambda _: ended.set())
        try:
            with stop.through(ended.set):
                if not ended.wait(self._timeout_s):
                    raise TimeoutError(f"timed out after {self._timeout_s:g} s")
            result = reply.result()
        except BaseException:
            reply.cancel()
            connection.abandon()
            reply.add_done_callback(lambda _: connection.http.close())
            raise
        self._idle = connection
        return result


class _HttpConnection:
    """One kept HTTP connection. http.client follows no redirect and no proxy setting."""

    def __init__(self, url: str, timeout_s: float) -> None:
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self.http = kind(parts.netloc, timeout=timeout_s)
        self._path = f"{parts.path.rstrip('/')}/infer"
        self._abandoned = False

    def post(self, body: Body) -> tuple[bytes, int]:
        """Returns the reply, and the length of its JSON part."""
        reused = self.http.sock is not None
        headers = {
            "Content-Type": "application/octet-stream",
            "Content-Length": str(sum(map(len, body))),
            _HEADER_LENGTH: str(len(body[0])),
        }
        try:
            self.http.request("POST", self._path, body, headers)
            response = self.http.getresponse()
        except (ConnectionError, ssl.SSLEOFError):
            if not reused or self._abandoned:
                raise
            self.http.close()  # servers close connections that have been idle
            return self.post(body)
        if response.status != 200:
            raise ValueError(f"HTTP {response.status}: {response.read(300).decode(errors='replace')!r}")
        if response.length is not None and response.length > MAX_REPLY_BYTES:
            raise ValueError(f"its reply of {response.length} bytes is too long")
        reply = response.read(MAX_REPLY_BYTES if response.length is None else None)
        return reply, int(response.getheader(_HEADER_LENGTH) or len(reply))

    def abandon(self) -> None:
        """Wake the thread that is in `post`."""
        self._abandoned = True
        if sock := self.http.sock:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)


def _parse(reply: bytes, offset: int) -> Tensors:
    outputs = {}
    for tensor in msgspec.json.decode(reply[:offset], type=_InferenceReply).outputs:
        if tensor.datatype not in _DTYPES:
            raise ValueError(f"its output `{tensor.name}` is of type {tensor.datatype}")
        if tensor.parameters and (size := tensor.parameters.binary_data_size) is not None:
            values = np.frombuffer(memoryview(reply)[offset : offset + size], _DTYPES[tensor.datatype])
            offset += size
        else:
            values = np.array(tensor.data or [], _DTYPES[tensor.datatype])
        outputs[tensor.name] = values.reshape(tensor.shape)
    return outputs
