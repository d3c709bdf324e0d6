"""The hand-over of frames, to an intake that answers only when it is told to."""

import asyncio
from types import SimpleNamespace

from tests.stream.cameras import MjpegCamera, numbered
from uav_runtime.common.result import Position, Result
from uav_runtime.config.camera import CameraConfig
from uav_runtime.drone.capture.placing import Place
from uav_runtime.drone.reporting import PILOT_WARNINGS
from uav_runtime.drone.sources.stream.camera import StreamCamera
from uav_runtime.drone.sources.stream.kept_frames import KeptFrames
from uav_runtime.ground.geodesy import moved
from uav_runtime.ground.view import View


def racing_north(clues):
    """A footprint goes by in a fifth of a second. The time is left on the monotonic clock."""
    position = Position(*moved(47.0, 8.0, 150 * (clues.stated_at % 10_000), 0.0), None, 60.0)
    return Place(clues.stated_at, position, View(60, 0, -90, 0, 66))


def test_frames_do_not_queue_behind_a_slow_workload_and_the_pilot_hears_of_the_ground_left_out(tmp_path):
    captures = []
    gate = SimpleNamespace(accept=captures.append, intake=SimpleNamespace(deadlines_s={"anomaly": 10.0}))

    async def until(condition):
        while not condition():
            await asyncio.sleep(0.02)

    async def fly(config):
        camera = StreamCamera(config, KeptFrames(tmp_path), SimpleNamespace(place=racing_north), gate)
        try:
            await until(lambda: len(captures) == 2)
            frames = camera.status().frames
            await until(lambda: camera.status().frames > frames + 45)
            assert len(captures) == 2
            captures[0].respond(Result(status="expired"), None, False)
            await until(lambda: len(captures) == 3)
            return camera.status(), [fault.code for fault in camera.faults() if fault]
        finally:
            await camera.close()

    with MjpegCamera() as server:
        server.draw = lambda number: numbered(number, (640, 480))
        status, faults = asyncio.run(fly(CameraConfig(source=f"http://{server.address}/")))
    assert (status.picked, status.missed, status.gaps) == (3, 1, 1)
    assert faults == ["camera.behind"] and faults[0] in PILOT_WARNINGS
