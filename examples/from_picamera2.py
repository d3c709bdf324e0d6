"""Search with a Raspberry Pi camera, without waiting for results: python from_picamera2.py PICTURES [SOCKET]"""

import io
import sys
import time

from picamera2 import Picamera2

from uav_runtime import Client


def show(future):
    result = future.result()
    print(result.route, result.position, result.output["detections"] if result.status == "ok" else result.error)


with Picamera2() as camera, Client(*sys.argv[2:]) as client:
    camera.configure(camera.create_still_configuration({"size": (1920, 1080)}))
    camera.start()
    for _ in range(int(sys.argv[1])):
        taken_at = time.time()
        camera.capture_file(jpeg := io.BytesIO(), format="jpeg")
        client.submit("anomaly", jpeg.getvalue(), deadline_s=2.0, captured_at=taken_at).add_done_callback(show)
        time.sleep(0.5)
