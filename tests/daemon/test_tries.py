"""The card and the real router together, with a board that answers when it is told to."""

import asyncio
import time
from types import SimpleNamespace

import msgspec

from uav_runtime.common.result import Position, Result
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.backlog import tries
from uav_runtime.drone.backlog.card import Card
from uav_runtime.drone.backlog.ledger import Row
from uav_runtime.drone.delivery.journal import Journal
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.engine import Engine, make_router
from uav_runtime.ground.geodesy import moved
from uav_runtime.ground.view import View
from uav_runtime.routing.policy import RULES


class Drone:
    def __init__(self, folder):
        self.config = msgspec.convert({"state_dir": str(folder), "routing": {"within_s": 60}}, DroneConfig)
        self.outbox = Outbox(folder, 10**6, Journal(folder / "tasks.sock"))
        self.card, self.engine = Card(folder, self.outbox), Engine(make_router(self.config, RULES["greedy"], 5.0))
        self.looks = []
        recorder = SimpleNamespace(put_back=lambda task: None)
        intake = SimpleNamespace(engine=self.engine, deadlines_s={"w": 1}, recorder=recorder, conclude_try=self._looked)
        self.tries = tries.Tries(self.card, intake, None)

    async def __aenter__(self):
        await self.card.follow(self.config)
        self.tries.take_over()
        return self

    async def __aexit__(self, *error):
        self.tries.hand_back()
        self.engine.stop()
        await self.outbox.close()

    def _looked(self, task, origin, look, earlier_j):
        self.looks.append((int(bytes(task.context.payload)), look.purpose))
        return Result(status="ok"), False

    async def photograph(self, number, north_m):
        """60 m of ground along the track. It was taken long ago by its own clock."""
        position, view = Position(*moved(47.0, 8.0, north_m, 0.0), None, 60.0), View(60, 0, -90, 0, 67.4)
        row = Row((0, 0), b"", 0.0, position, view=view, size=(400, 300), source="client", workload="w")
        entry = await self.card.copy(b"%d" % number, row)
        self.card.ledger.save(entry)
        self.card.add(entry, time.monotonic())

    async def examine_all(self):
        router = self.engine.router
        async with asyncio.timeout(30):
            while self.card.waiting:
                if router.local.running:
                    router.local_done(0.001, 0.0, time.monotonic())
                router.worker_ready(time.monotonic())
                self.engine.flush()
                await asyncio.sleep(0.002)


def test_after_a_restart_the_first_looks_that_are_owed_still_go_first(tmp_path):
    async def fly():
        async with Drone(tmp_path) as drone:
            for number in range(12):
                await drone.photograph(number, 10 * number)
            drone.engine.router.landed(time.monotonic())
            owed = {
                int(drone.card.path(entry).read_bytes()) for entry, it in drone.tries.pictures.items() if it.first_look
            }
            drone.tries.note_spares(time.monotonic() + 1000)
        async with Drone(tmp_path) as drone:
            await drone.examine_all()
        return owed, drone.looks

    owed, looks = asyncio.run(fly())
    assert 2 <= len(owed) <= 5 and sorted(number for number, _ in looks) == list(range(12))
    assert set(looks[: len(owed)]) == {(number, "first_look") for number in owed}
    assert {purpose for _, purpose in looks[len(owed) :]} == {"backlog"}


def test_more_pictures_than_the_router_is_given_are_each_examined_once(tmp_path, monkeypatch):
    async def fly():
        async with Drone(tmp_path) as drone:
            for number in range(20):
                await drone.photograph(number, 100 * number)
            assert drone.engine.router.backlog.pictures == 4
            drone.card.path(list(drone.card.waiting)[5]).unlink()
            drone.tries.record = lambda miss: drone.looks.append((5, miss.why))
            await drone.examine_all()
            assert (drone.tries.deferred_bytes, drone.card.pending.total()) == (0, 0)
        return drone.looks

    monkeypatch.setattr(tries, "WINDOW", 4)
    looks = asyncio.run(fly())
    assert sorted(number for number, _ in looks) == list(range(20)) and "removed" in dict(looks)[5]
