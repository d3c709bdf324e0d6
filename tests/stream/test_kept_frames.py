import asyncio

from uav_runtime.drone.sources.stream import kept_frames
from uav_runtime.drone.sources.stream.kept_frames import KeptFrames


def keep(state, count, limit_bytes=1000):
    """One run of a daemon whose clock is unset. Gives the names, and the faults' codes."""

    async def run():
        kept = KeptFrames(state)
        kept.limit_bytes = limit_bytes
        await kept.recall()
        names = [kept.keep(bytes(100), 0.0) for _ in range(count)]
        await kept.close()
        return names, [fault.code for fault in kept.faults() if fault]

    return asyncio.run(run())


def test_the_oldest_frames_make_way_across_restarts_and_no_other_file_does(tmp_path):
    first, faults = keep(tmp_path, 10)
    assert not faults and first[0] == "frames/000001-19700101T000000Z.jpg"
    (tmp_path / "frames/mine.jpg").write_bytes(bytes(5000))
    later, faults = keep(tmp_path, 4)
    assert faults == ["camera.frames"] and (tmp_path / "frames/mine.jpg").exists()
    assert [name for name in first + later if (tmp_path / name).exists()] == first[4:] + later


def test_a_nearly_full_card_is_a_bound_too(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_frames, "SPARE_BYTES", 10**18)
    names, faults = keep(tmp_path, 3)
    assert faults == ["camera.frames"] and [(tmp_path / name).exists() for name in names] == [False, False, True]


def test_a_folder_that_cannot_be_written_is_a_fault_and_a_bound_of_nothing_is_not(tmp_path):
    (tmp_path / "frames").touch()
    assert keep(tmp_path, 1)[1] == ["disk.write"]
    assert keep(tmp_path, 1, limit_bytes=0) == ([None], [])
