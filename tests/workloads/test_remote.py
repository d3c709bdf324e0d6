import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnxruntime
import pytest

from tests.workloads.graphs import classifier, detector, load, picture
from uav_runtime.workloads import remote
from uav_runtime.workloads.base import Cancelled, Stop, Unavailable

PICTURE = picture((200, 100), {"red": (40, 30, 90, 60)})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        mock = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        split = int(self.headers["Inference-Header-Content-Length"])
        request = json.loads(body[:split])
        (tensor,) = request["inputs"]
        assert (self.path, tensor["parameters"]) == ("/v2/models/m/infer", {"binary_data_size": len(body) - split})
        mock.clients.add(self.client_address)
        self.close_connection = mock.mood in ("closes", "hangs", "cuts")
        if mock.mood == "hangs":
            mock.on_hang()
            self.rfile.read(1)  # until the client gives up
            return
        names = [output["name"] for output in request["outputs"]]
        values = mock.session.run(names, {tensor["name"]: np.frombuffer(body[split:], "<f4").reshape(tensor["shape"])})
        outputs = [
            {"name": name, "datatype": "FP32", "shape": value.shape}
            | (
                {"data": value.ravel().tolist()}
                if mock.mood == "json"
                else {"parameters": {"binary_data_size": value.nbytes}}
            )
            for name, value in zip(names, values, strict=True)
        ]
        header = json.dumps({"outputs": [] if mock.mood == "omits" else outputs}).encode()
        reply = header + b"".join(value.tobytes() for value in values if mock.mood != "json")
        self.send_response(503 if mock.mood == "refuses" else 200)
        self.send_header("Content-Length", len(reply))
        if mock.mood != "json":
            self.send_header("Inference-Header-Content-Length", 5 if mock.mood == "garbles" else len(header))
        self.end_headers()
        self.wfile.write(reply[:-3] if mock.mood == "cuts" else reply)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.mood, server.clients, server.on_hang = None, set(), lambda: None
        server.url = f"http://127.0.0.1:{server.server_port}/v2/models/m"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def serve(mock, path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    mock.session = onnxruntime.InferenceSession(path, options)
    return path


@pytest.mark.parametrize(("layout", "mood"), [("yolo", None), ("detr", None), ("yolo", "json"), ("yolo", "closes")])
def test_a_server_gives_the_local_answer_under_the_local_fingerprint(tmp_path, mock, monkeypatch, layout, mood):
    monkeypatch.setenv("http_proxy", mock.url)  # a proxied request would have another path
    monkeypatch.setenv("no_proxy", "")
    path, mock.mood = serve(mock, detector(tmp_path / "m.onnx", layout)), mood
    here, there = load(path), load(path, server=mock.url)
    assert (there.info.fingerprint, there.info.provider) == (here.info.fingerprint, "inference server")
    assert there.run(PICTURE, Stop()) == here.run(PICTURE, Stop())
    assert (len(mock.clients) > 1) == (mood == "closes")


@pytest.mark.parametrize(
    ("mood", "complaint"),
    [("refuses", "HTTP 503"), ("cuts", "IncompleteRead"), ("garbles", "truncated"), ("omits", "no output `scores`")],
)
def test_a_failing_server_is_reported_and_tried_again(tmp_path, mock, mood, complaint):
    workload = load(serve(mock, classifier(tmp_path / "m.onnx")), server=mock.url)
    answer = workload.run(PICTURE, Stop())
    mock.mood = mood
    with pytest.raises(Unavailable, match=complaint):
        workload.run(PICTURE, Stop())
    mock.mood = None
    assert workload.run(PICTURE, Stop()) == answer


def test_a_silent_server_is_given_up_on(tmp_path, mock):
    path, mock.mood = serve(mock, classifier(tmp_path / "m.onnx")), "hangs"
    with pytest.raises(Unavailable, match="timed out"):
        load(path, server=mock.url, server_timeout_s=0.05).run(PICTURE, Stop())


def test_a_wait_for_a_silent_server_can_be_cancelled(tmp_path, mock):
    path, mock.mood = serve(mock, classifier(tmp_path / "m.onnx")), "hangs"
    workload, stop = load(path, server=mock.url, server_timeout_s=1000), Stop()
    mock.on_hang = stop.request
    with pytest.raises(Cancelled):
        workload.run(PICTURE, stop)
    mock.mood = None
    assert workload.run(PICTURE, Stop()) == load(path).run(PICTURE, Stop())


def test_a_server_that_changes_its_model_is_caught(tmp_path, mock, monkeypatch):
    monkeypatch.setattr(remote, "RECHECK_S", -1)
    workload = load(serve(mock, classifier(tmp_path / "m.onnx")), server=mock.url)
    workload.run(PICTURE, Stop())
    serve(mock, classifier(tmp_path / "other.onnx", gain=2.0))
    with pytest.raises(Unavailable, match="different model"):
        workload.run(PICTURE, Stop())
