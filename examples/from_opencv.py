"""Search a camera, a stream or a video file with OpenCV: python from_opencv.py 0|URL|VIDEO [SOCKET]"""

import math
import sys
import threading
import time
from collections import deque
from pathlib import Path

import cv2

from uav_runtime import Client


def live_frames(camera):
    """The newest frame each time. A thread keeps up with the camera, or frames would queue and be stamped late."""
    newest = deque(maxlen=1)

    def read():
        while (frame := camera.read()[1]) is not None:
            newest.append((frame, time.time()))

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    while reader.is_alive() or newest:
        if newest:
            yield newest.pop()
        else:
            time.sleep(0.002)


def recorded_frames(camera):
    """Every frame. When they were taken is not known, so they get no position."""
    while (frame := camera.read()[1]) is not None:
        yield frame, math.nan


source = sys.argv[1]
camera = cv2.VideoCapture(int(source) if source.isdecimal() else source)
with Client(*sys.argv[2:]) as client:
    for frame, taken_at in recorded_frames(camera) if Path(source).is_file() else live_frames(camera):
        jpeg = cv2.imencode(".jpg", frame)[1]  # a twentieth of the raw frame, for the radios
        result = client.run("anomaly", jpeg, deadline_s=2.0, captured_at=taken_at)
        print(result.route, result.position, result.output["detections"] if result.status == "ok" else result.error)
