"""The hand-over of frames, to a card whose pictures nobody examines."""

import asyncio
from types import SimpleNamespace

from tests.stream.cameras import MjpegCamera, numbered
from uav_runtime.common.result import Position
from uav_runtime.config.camera import CameraConfig
from uav_runtime.drone.backlog.arrivals import Arrivals
from uav_runtime.drone.backlog.card import Card
from uav_runtime.drone.capture.placing import Place
from uav_runtime.drone.delivery.journal import Journal
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.reporting import PILOT_WARNINGS
from uav_runtime.drone.sources.stream.camera import StreamCamera
from uav_runtime.drone.sources.stream.ground_checks import GroundChecks
from uav_runtime.ground.geodesy import moved
from uav_runtime.ground.view import View


def racing_north(clues, for_now=False):
    """A footprint goes by in a fifth of a second. The time is left on the monotonic clock."""
    position = Position(*moved(47.0, 8.0, 150 * (clues.stated_at % 10_000), 0.0), None, 60.0)
    return Place(clues.stated_at, position, View(60, 0, -90, 0, 66))


def test_frames_wait_on_the_card_until_it_is_full_and_then_are_missed(tmp_path):
    async def until(condition):
        while not condition():
            await asyncio.sleep(0.02)

    async def fly(config):
        outbox = Outbox(tmp_path, 10**6, Journal(tmp_path / "tasks.sock"))
        card, saving = Card(tmp_path, outbox), asyncio.create_task(outbox.run())
        card.copies.limit_bytes = 10**6
        placer = SimpleNamespace(place=racing_north, arrived=lambda clues: None, track_at=None)
        arrivals = Arrivals(card, outbox, placer)
        camera = StreamCamera(config, placer, card, arrivals, GroundChecks(None, card, lambda now: False))
        try:
            await until(lambda: len(card.waiting) >= 4)
            card.copies.limit_bytes = card.copies.used_bytes
            await until(lambda: camera.status().missed >= 2)
        finally:
            await camera.close()
            await card.close()
            saving.cancel()
            await outbox.close()
        return camera.status(), card, arrivals.fault

    with MjpegCamera() as server:
        server.draw = lambda number: numbered(number, (640, 480))
        status, card, fault = asyncio.run(fly(CameraConfig(source=f"http://{server.address}/")))
    rows, misses = [entry.row() for entry in card.waiting], card.examiner.unrecorded
    assert len(rows) == len(list((tmp_path / "pictures").iterdir())) == status.picked - status.missed
    assert all(row.position and row.view and row.size == (640, 480) for row in rows)
    assert len(misses) == status.missed and all(miss.origin.position for miss in misses)
    assert (fault.level, fault.code in PILOT_WARNINGS) == ("fail", True)
