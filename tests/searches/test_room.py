"""The edge's state folder stays within its bound, and no find or verdict is given up for that."""

import os
import shutil
from types import SimpleNamespace

import pytest

from tests.report.flights import labels
from tests.searches.rig import until
from tests.searches.test_recovery import judge, judged
from uav_runtime.edge.room import PICTURES_FOUND, RESERVE_FILE, Room
from uav_runtime.report.gather import gather


def used(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def fill(edge, share):
    """With a flight log, until that share of 10 MB is left."""
    log = edge.folder / "logs/filler"
    log.parent.mkdir(exist_ok=True)
    log.write_bytes(b"")
    edge.archive.store.shrink()
    os.truncate(log, int((1 - share) * 10e6) - used(edge.folder))


def test_the_edge_warns_then_takes_only_finds_then_nothing_and_loses_none(field):
    async def scenario():
        edge, drone = field.edge(store_mb=10), field.drone()
        drone.connect(edge)
        drone.picture("first")
        await drone.settled()
        assert not edge.part.notices()
        fill(edge, 0.18)
        await until(edge.part.notices)
        assert "of its store_mb, 10" in edge.part.notices()[0]
        fill(edge, 0.04)
        await until(lambda: drone.courier.fault)
        with pytest.raises(OSError, match="store_mb"):
            edge.archive.room.claim(1)
        drone.picture()
        drone.picture("second")
        await until(lambda: not drone.outbox.pending_finds)
        fill(edge, 0.008)
        await until(lambda: drone.courier.fault and "takes no results" in drone.courier.fault.message)
        drone.picture("third")
        judge(edge, "second", "kept")
        await until(lambda: drone.courier._decided == edge.archive.deliveries.decided > 2)
        assert (drone.outbox.pending, judged(edge)["second"][1]) == (2, "kept")
        fill(edge, 0.5)
        await drone.settled()
        assert labels(gather([edge.folder])) == ["first", "second", "third"] and not drone.courier.fault

    field.run(scenario)


def test_results_alone_stop_at_the_bound(field):
    async def scenario():
        edge, drone = field.edge(store_mb=1), field.drone()
        drone.connect(edge)
        for number in range(3000):
            drone.picture(f"find {number}")
        await until(lambda: edge.archive.deliveries.takes == "nothing" and drone.courier.fault)
        assert used(edge.folder) <= 1.15e6
        assert drone.outbox.pending + len(labels(gather([edge.folder]))) >= 3000 > drone.outbox.pending

    field.run(scenario)


def test_the_oldest_pictures_go_but_not_that_of_a_kept_find(field):
    async def scenario():
        edge, drone = field.edge(store_mb=10), field.drone()
        drone.connect(edge)
        drone.picture("person")
        await drone.settled()
        judge(edge, "person", "kept")
        (folder := edge.folder / PICTURES_FOUND / "drone").mkdir(parents=True)
        paths = [folder / f"{drone.start.run}-{task}.jpg" for task in (1, 2, 3)]
        for age, path in enumerate(paths):
            path.write_bytes(bytes(1_000_000))
            os.utime(path, (age, age))
        fill(edge, 0.11)
        await until(lambda: not paths[1].exists())
        assert [path.exists() for path in paths] == [True, False, True]

    field.run(scenario)


def test_the_disks_own_free_space_counts_and_the_reserve_is_given_up_for_verdicts(tmp_path, monkeypatch):
    disk, room = SimpleNamespace(total=10**12, free=10**10), Room(tmp_path, 5e10)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    room.measure()
    assert room.notice() is None and (tmp_path / RESERVE_FILE).exists()
    disk.free = 900_000_000
    room.measure()
    room.claim(300_000_000)
    with pytest.raises(OSError, match="has 600 MB free"):
        room.claim(300_000_000)
    disk.free = 0
    room.measure()
    assert "takes no more results" in room.notice() and not (tmp_path / RESERVE_FILE).exists()
