"""A network camera on loopback, whose frames the `witness` workload can tell apart."""

import contextlib
import io
import itertools
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

from benchmarks.stand_ins import TAG_BYTES, witness

FRAME_S = 0.1


class StreamingCamera(ThreadingHTTPServer):
    """Set `state` to "on", "silent", or "off", which hangs up in the middle of a frame."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Viewer)
        self.url, self.state = f"http://127.0.0.1:{self.server_port}/", "on"
        self.sent = {}  # by tag
        self.last = -1  # the number of the latest frame
        self._numbers = itertools.count()
        Image.new("RGB", (160, 120), "green").save(file := io.BytesIO(), "JPEG")
        self._blank = file.getvalue()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(FRAME_S,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.state = "off"
        self.shutdown()
        self.server_close()

    def next_frame(self):
        """Its number is in a comment at its very start, and so in its tag."""
        self.last = next(self._numbers)
        comment = f"frame:{self.last}".ljust(TAG_BYTES).encode()
        jpeg = self._blank[:2] + b"\xff\xfe\0%c" % (len(comment) + 2) + comment + self._blank[2:]
        self.sent[witness(jpeg)["tag"]] = jpeg
        return jpeg

    @staticmethod
    def number_of(tag):
        return int(tag.rpartition(":")[2])


class _Viewer(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            while True:
                if (state := camera.state) != "silent":
                    jpeg = camera.next_frame()
                    self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
                    self.wfile.write(jpeg[: len(jpeg) // 2] if state == "off" else jpeg + b"\r\n")
                if state == "off":
                    return
                time.sleep(FRAME_S)

    def log_message(self, *arguments):
        pass
