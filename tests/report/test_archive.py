"""What the edge acknowledges, it keeps."""

import asyncio
import contextlib
import shutil
import types
import zlib

import pytest

from benchmarks.made_up_flights import task
from tests.report.flights import caught_up, flying, found, labels, leg
from tests.searches.rig import stand_in_drone
from uav_runtime.common.picture_check import Crops
from uav_runtime.edge import crops
from uav_runtime.edge.archive import Archive
from uav_runtime.protocol import notes
from uav_runtime.report.gather import gather
from uav_runtime.report.live.updates import PageUpdates
from uav_runtime.report.storage.store import Store

RUN = notes.run_name(1)


async def ask(read, note, kind):
    answers = asyncio.Queue()
    read(stand_in_drone(answers.put_nowait), notes.encode(note))
    return notes.decode(await answers.get(), kind)


async def acknowledged(archive, number):
    packed = zlib.compress(notes.encode([task(number, number, flying(number), output=found(str(number)))]))
    return not (await ask(archive.results, notes.ResultBatch(number, RUN, False, packed), notes.Stored)).error


def other_store(state):
    with contextlib.closing(Store(state.parent / "other")) as other:
        other.add("other", "run", leg(0, 200))
    return other.path


REMOVALS = {
    "folder deleted": shutil.rmtree,
    "folder moved": lambda state: state.rename(state.with_name("moved")),
    "file deleted": lambda state: (state / "results.sqlite").unlink(),
    "write-ahead log deleted": lambda state: (state / "results.sqlite-wal").unlink(),
    "file replaced": lambda state: other_store(state).replace(state / "results.sqlite"),
    "file written over": lambda state: shutil.copyfile(other_store(state), state / "results.sqlite"),
}


@pytest.mark.parametrize("removal", REMOVALS)
def test_finds_that_come_after_the_store_was_removed_are_kept(tmp_path, removal):
    async def main():
        with contextlib.closing(Archive(tmp_path / "state")) as archive:
            assert await acknowledged(archive, 1)
            updates = PageUpdates(archive.store)
            before = caught_up(updates)
            REMOVALS[removal](tmp_path / "state")
            assert await acknowledged(archive, 2) and await acknowledged(archive, 3)
            shutil.copytree(tmp_path / "state", tmp_path / "as a power cut leaves it")
            caught_up(updates, before)
            return caught_up(updates)

    update = asyncio.run(main())
    kept = labels(gather([tmp_path / "as a power cut leaves it" / "results.sqlite"]))
    assert kept[-2:] == ["2", "3"]
    assert len({find[0] for find in update["finds"] if find[6]}) == len(kept)
    assert "1" in kept or "earlier results are not shown" in update["fault"]["message"]


@pytest.mark.parametrize("reload", [False, True])
def test_crops_wait_for_a_full_disk_and_their_find_is_not_acknowledged_before_them(tmp_path, reload):
    def allow(archive, pages):
        archive.store.use(lambda database: database.sql.execute(f"PRAGMA max_page_count = {pages}").fetchall())

    async def main():
        archive = Archive(tmp_path)
        allow(archive, 20)  # There is room for the record, but not for its crops.
        archive.crops(types.SimpleNamespace(name="drone", run=1), 1, Crops(bytes(100_000)))
        assert not await acknowledged(archive, 1)
        if reload:
            archive.close()
            archive = Archive(tmp_path, held=archive.held)
        allow(archive, 9999)
        assert await acknowledged(archive, 1)
        assert gather([tmp_path]).sheets.kept == {("drone", RUN, 1): bytes(100_000)}
        archive.close()

    asyncio.run(main())


def test_crops_past_the_bound_are_counted(monkeypatch, caplog):
    monkeypatch.setattr(crops, "MAX_HELD_BYTES", 25)
    held = crops.HeldCrops()
    for number in range(3):
        held.hold(("drone", RUN, number), Crops(bytes(10)))
    assert (held.bytes, held.dropped) == (20, 1) and "are lost" in caplog.text


def test_overviews_leave_the_room_for_sheets(monkeypatch):
    monkeypatch.setattr(crops, "MAX_HELD_WITH_OVERVIEWS_BYTES", 50)
    held = crops.HeldCrops()
    for number in range(3):
        held.hold(("drone", RUN, number), Crops(bytes(10), bytes(100)))
    assert (held.bytes, held.dropped) == (130, 0)


def test_crops_at_one_edge_join_their_find_at_another(tmp_path):
    with contextlib.closing(Store(tmp_path / "a")) as first, contextlib.closing(Store(tmp_path / "b")) as second:
        first.add_crops({("drone", RUN, 1): Crops(b"sheet")})
        second.add("drone", RUN, [task(1, 0, flying(0), output=found("person"))])
    assert gather([tmp_path]).sheets.kept == {("drone", RUN, 1): b"sheet"}
