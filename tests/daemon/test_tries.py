"""The card and the real router together, with a board that answers when it is told to."""

import asyncio
import time
from collections import Counter
from types import SimpleNamespace

import msgspec
import pytest

from uav_runtime.common.result import Position, Result
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.backlog import ledger, tries
from uav_runtime.drone.backlog.again import OrderTaker
from uav_runtime.drone.backlog.card import Card
from uav_runtime.drone.backlog.ledger import Row
from uav_runtime.drone.delivery.journal import Journal
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.engine import Engine, make_router
from uav_runtime.ground.geodesy import moved
from uav_runtime.ground.view import View
from uav_runtime.protocol import notes
from uav_runtime.protocol.again import Obeyed, Order, Orders
from uav_runtime.routing.policy import RULES


class Drone:
    def __init__(self, folder):
        self.config = msgspec.convert({"state_dir": str(folder), "routing": {"within_s": 60}}, DroneConfig)
        self.outbox = Outbox(folder, 10**6, Journal(folder / "tasks.sock"))
        self.card, self.engine = Card(folder, self.outbox), Engine(make_router(self.config, RULES["greedy"], 5.0))
        self.looks, self.places = [], {}
        recorder = SimpleNamespace(put_back=lambda task: None)
        intake = SimpleNamespace(engine=self.engine, deadlines_s={"w": 1}, recorder=recorder, conclude_try=self._looked)
        self.tries = tries.CardTries(self.card, intake, None)
        self.answers, intake.infos = asyncio.Queue(), {"w": SimpleNamespace(fingerprint="same")}
        edge = SimpleNamespace(connection=SimpleNamespace(post=lambda topic, body: self.answers.put_nowait(body)))
        OrderTaker(
            self.card, SimpleNamespace(subscribe=lambda _, read: setattr(self, "read", read), best=lambda: edge), intake
        )

    async def __aenter__(self):
        await self.card.follow(self.config)
        self.tries.take_over()
        self._saving = asyncio.create_task(self.outbox.run())
        return self

    async def __aexit__(self, *error):
        self.tries.hand_back()
        self.engine.stop()
        self._saving.cancel()
        await self.outbox.close()

    async def order(self, number):
        self.read(notes.encode(Orders([Order(number, "w", "same")])))
        return notes.decode(await self.answers.get(), Obeyed).pictures

    def _looked(self, task, origin, look, earlier_j):
        self.looks.append((int(bytes(task.context.payload)), look.purpose))
        self.places[self.looks[-1][0]] = origin.position
        return Result(status="ok"), False

    async def photograph(self, number, north_m):
        """60 m of ground along the track. It was taken long ago by its own clock."""
        position, view = Position(*moved(47.0, 8.0, north_m, 0.0), None, 60.0), View(60, 0, -90, 0, 67.4)
        row = Row((0, 0), b"", 0.0, position, view=view, size=(400, 300), source="client", workload="w")
        entry = await self.card.copy(b"%d" % number, row)
        self.card.ledger.save(entry)
        self.card.add(entry, time.monotonic())

    async def examine_all(self, but=0):
        router = self.engine.router
        async with asyncio.timeout(30):
            while len(self.card.waiting) > but:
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


def test_an_order_is_obeyed_once_across_restarts_and_a_picture_that_has_gone_is_no_miss(tmp_path, monkeypatch):
    async def fly():
        async with Drone(tmp_path) as first:
            for number in range(10):
                await first.photograph(number, 100 * number)
            paths = [first.card.path(entry) for entry in first.card.waiting]
            await first.examine_all()
            await first.photograph(10, 1000)
            paths[0].unlink()
            assert await first.order(1) == {1: 9}
            assert (len(first.card.waiting), first.card.again) == (10, 9)
            await first.examine_all(but=5)
        async with Drone(tmp_path) as second:
            assert await second.order(1) == {1: 9}
            lost = second.card.path(next(e for e in second.card.waiting if e.done and not second.tries.is_trying(e)))
            gone = int(lost.read_bytes())
            lost.unlink()
            await second.examine_all()
            assert (second.card.missed.total(), second.card.pending.total(), second.card.again) == (0, 0, 0)
        async with Drone(tmp_path) as third:
            assert await third.order(1) == {1: 9} and not third.card.waiting
        return gone, first.looks + second.looks

    monkeypatch.setattr(tries, "WINDOW", 4)
    gone, looks = asyncio.run(fly())
    assert Counter(number for number, _ in looks) == {n: 1 if n in (0, 10, gone) else 2 for n in range(11)}
    assert max(Counter(number for number, purpose in looks if purpose == "first_look").values()) == 1


@pytest.mark.parametrize("harm", [None, "a row lost", "set aside"])
def test_rows_wait_in_the_file_and_come_back_with_their_places_unless_it_has_lost_them(tmp_path, monkeypatch, harm):
    async def fly():
        async with Drone(tmp_path) as drone:
            for number in range(12):
                await drone.photograph(number, 100 * number)
            assert sum(bool(entry.packed) for entry in drone.card.waiting) == 4
            if harm == "a row lost":
                drone.card.ledger.remove(list(drone.card.waiting)[5].name)
            elif harm:
                await drone.card.ledger.unsaved()
                await drone.outbox.with_kept(lambda _: zero_the_records(drone.outbox._disk.database))
                await drone.card.ledger.unsaved()
                assert drone.outbox.faults()[0].code == "state.damaged"
            await drone.examine_all()
        return drone.places

    def zero_the_records(database):
        database.close()
        with (tmp_path / "outbox.sqlite").open("r+b") as file:
            file.seek(4096)
            file.write(bytes(3 * 4096))  # the table of records, its counter and its index

    monkeypatch.setattr(tries, "WINDOW", 4)
    monkeypatch.setattr(ledger, "READ_PAUSE_S", 0)
    places = asyncio.run(fly())
    assert (places.pop(5) is None) == (harm == "a row lost") and len(places) == 11
    assert all(round((place.lat_deg - 47) * 1112) == number for number, place in places.items())
