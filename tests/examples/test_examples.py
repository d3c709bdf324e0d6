"""The examples, against a real daemon."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.daemon.fleets import fleet
from uav_sitl.flights.scenes import scene

EXAMPLES = Path(__file__).parents[2] / "examples"
PICTURE = scene(1, (640, 480)).jpeg
# There is no camera here, so this stands in for the calls that the example makes.
PICAMERA2 = """
import contextlib, pathlib
class Picamera2(contextlib.AbstractContextManager):
    def __exit__(self, *exception): pass
    def create_still_configuration(self, main={}): return {"main": main}
    def configure(self, camera_config): self.size = camera_config["main"]["size"]
    def start(self): self.jpeg = pathlib.Path(__file__).with_name("a.jpg").read_bytes()
    def capture_file(self, file_output, name="main", format=None): file_output.write(self.jpeg)
"""


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    with fleet(tmp_path_factory.mktemp("fleet"), radios=False) as bench:

        def run(name, argument, **environment):
            command = [sys.executable, EXAMPLES / name, argument, bench.drones[0].socket]
            return subprocess.check_output(command, text=True, env=os.environ | environment).splitlines()

        yield run


def test_folder(example, tmp_path):
    (tmp_path / "a.JPG").write_bytes(PICTURE)
    (tmp_path / "b.jpg").write_bytes(b"damaged")
    good, bad = example("from_folder.py", tmp_path)
    assert int(good.split()[-1]) > 0
    assert "not a picture" in bad


def test_opencv(example, tmp_path):
    cv2 = pytest.importorskip("cv2")
    video = cv2.VideoWriter(str(tmp_path / "flight.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 2, (640, 480))
    for _ in range(3):
        video.write(np.asarray(Image.open(io.BytesIO(PICTURE)))[:, :, ::-1].copy())
    video.release()
    assert ["'box'" in line for line in example("from_opencv.py", tmp_path / "flight.avi")] == [True] * 3


def test_picamera2(example, tmp_path):
    (tmp_path / "a.jpg").write_bytes(PICTURE)
    (tmp_path / "picamera2.py").write_text(PICAMERA2)
    assert ["'box'" in line for line in example("from_picamera2.py", "2", PYTHONPATH=str(tmp_path))] == [True] * 2


# A stream of 100 frames a second, which queues what is not read, and a client that takes 30 ms for each picture.
FAST_STREAM = """
import time
class VideoCapture:
    def __init__(self, source): self.began, self.count = time.time(), 0
    def read(self):
        self.count += 1
        time.sleep(max(0, self.began + self.count / 100 - time.time()))
        return True, self.count if self.count <= 50 else None
def imencode(suffix, frame): return True, frame
"""
SLOW_CLIENT = """
import contextlib, time, types
class Client(contextlib.nullcontext):
    def __enter__(self): return self
    def run(self, workload, frame, **options):
        time.sleep(0.03)
        return types.SimpleNamespace(route=frame, position=None, status="failed", error="")
"""


def test_opencv_on_a_fast_stream_skips_frames_so_that_none_is_stamped_late(tmp_path):
    (tmp_path / "cv2.py").write_text(FAST_STREAM)
    (tmp_path / "uav_runtime.py").write_text(SLOW_CLIENT)
    command = [sys.executable, EXAMPLES / "from_opencv.py", "rtsp://127.0.0.1/camera"]
    lines = subprocess.check_output(command, text=True, env=os.environ | {"PYTHONPATH": str(tmp_path)}).splitlines()
    frames = [int(line.split()[0]) for line in lines]
    assert frames[-1] == 50
    assert len(frames) < 40
