"""Small cameras on loopback. Each frame shows its own number, as stripes."""

import base64
import contextlib
import io
import itertools
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import av
import numpy as np
from PIL import Image

FPS, BITS, SIZE = 30, 10, (160, 96)
SENT_SIZE = (640, 384)  # FFmpeg is slow to recognise a bare stream of JPEGs under 2 kB.


def numbered(number, size=SIZE):
    stripes = np.array([[200 if number >> bit & 1 else 50 for bit in range(BITS)]], np.uint8)
    return Image.fromarray(stripes).resize(size, Image.Resampling.NEAREST).convert("RGB")


def number_in(jpeg):
    stripes = np.asarray(Image.open(io.BytesIO(jpeg)).convert("L").resize((BITS, 1), Image.Resampling.BOX))[0]
    return sum(1 << bit for bit in range(BITS) if stripes[bit] > 125)


def jpeg_of(image):
    image.save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def encoded(output, images, codec="libx264", **options):
    """The packets of these images, for `output`."""
    stream = None
    for number, image in enumerate(images):
        if stream is None:
            options = {"g": "15", "sc_threshold": "0", "threads": "1", **options} if codec == "libx264" else {}
            stream = output.add_stream(codec, FPS, options=options)
            stream.codec_context.width, stream.codec_context.height = image.size
            stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        frame = av.VideoFrame.from_image(image)
        frame.pts = number
        yield from stream.encode(frame)
    yield from stream.encode()


def write_video(path, count, codec="libx264", **options):
    with av.open(str(path), "w") as output:
        for packet in encoded(output, map(numbered, range(count)), codec, **options):
            output.mux(packet)
    return path


@contextlib.contextmanager
def sending(url, form):
    """As rpicam-vid does. It starts again until somebody takes its frames."""
    stop = threading.Event()

    def images():
        began_at = time.monotonic()
        for number in itertools.count():
            if stop.wait(began_at + number / FPS - time.monotonic()):
                return
            yield numbered(number, SENT_SIZE)

    def send_video():
        with av.open(url, "w", form, options={"flush_packets": "1"}) as output:
            for packet in encoded(output, images(), tune="zerolatency"):
                output.mux(packet)

    def send_jpegs():
        with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection:
            for image in images():
                connection.sendall(jpeg_of(image))

    def send():
        while not stop.wait(0.05):
            with contextlib.suppress(av.FFmpegError, OSError):
                send_jpegs() if form == "mjpeg" else send_video()

    (thread := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class MjpegCamera(ThreadingHTTPServer):
    """Set `state` to "on", "silent" or "off". `draw` gives each frame's picture."""

    def __init__(self, login=None):
        super().__init__(("127.0.0.1", 0), _Viewer)
        self.login, self.state, self.draw, self.sent, self.connections = login, "on", numbered, set(), 0
        self.address = f"127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.state = "off"
        self.shutdown()
        self.server_close()


class _Viewer(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        if camera.login and self.headers["Authorization"] != "Basic " + base64.b64encode(camera.login).decode():
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        if camera.state == "off":
            self.send_error(503)
            return
        camera.connections += 1
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for number in itertools.takewhile(lambda _: camera.state != "off", itertools.count()):
                if camera.state == "on":
                    camera.sent.add(jpeg := jpeg_of(camera.draw(number)))
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                    self.wfile.write(head + jpeg + b"\r\n")
                time.sleep(1 / FPS)

    def log_message(self, *arguments):
        pass
