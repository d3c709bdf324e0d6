"""Search a camera or a video file with OpenCV: python from_opencv.py 0|VIDEO [SOCKET]"""

import sys
import time

import cv2

from uav_runtime import Client

camera = cv2.VideoCapture(int(sys.argv[1]) if sys.argv[1].isdecimal() else sys.argv[1])
with Client(*sys.argv[2:]) as client:
    while (frame := camera.read()[1]) is not None:
        taken_at = time.time()
        jpeg = cv2.imencode(".jpg", frame)[1]  # a twentieth of the raw frame, for the radios
        result = client.run("anomaly", jpeg, deadline_s=2.0, captured_at=taken_at)
        print(result.route, result.position, result.output["detections"] if result.status == "ok" else result.error)
