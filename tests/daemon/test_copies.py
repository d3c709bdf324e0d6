"""Our own copies of pictures, on a card that other files fill."""

import asyncio
import shutil

import pytest

from uav_runtime.common.errors import UserError
from uav_runtime.drone.backlog.copies import Copies, list_copies, workload_of


def test_the_reserve_is_won_back_from_examined_copies_only(tmp_path, monkeypatch):
    others, deleted = [0], []

    def usage(path):
        return 10_000, None, 10_000 - others[0] - sum(list_copies(tmp_path).values())

    async def fly():
        copies = Copies(tmp_path, deleted.append)
        copies.limit_bytes, copies.reserved_bytes = 10**6, 900
        names = [(await copies.write(bytes(1000), "my-model.v2", 0))[0] for _ in range(4)]
        for name in names[1:3]:
            copies.may_delete(name, 1000)
        others[0] = 5500
        await copies.tend()
        assert deleted == names[1:2] and copies.room_bytes == 1600
        with pytest.raises(UserError, match="no room"):
            await copies.write(bytes(1601), "anomaly", 0)
        assert deleted == names[1:2]
        others[0] = 8000
        await copies.tend()
        assert list(list_copies(tmp_path)) == [names[0], names[3]] and copies.fault.code == "backlog.full"
        assert workload_of(names[0]) == "my-model.v2"

    monkeypatch.setattr(shutil, "disk_usage", usage)
    asyncio.run(fly())


def test_the_pictures_of_tasks_go_after_empty_ones_and_before_any_is_refused(tmp_path):
    async def fly():
        copies = Copies(tmp_path, lambda name: None)
        copies.limit_bytes = 3000
        await copies.write(bytes(1000), "w", 0, f"{'a' * 16}-7")
        copies.may_delete((await copies.write(bytes(1000), "w", 0))[0], 1000)
        held = []
        for _ in range(3):
            await copies.write(bytes(1000), "w", 0)
            held.append((len(await copies.of_task(f"{'a' * 16}-7")), [name[6] for name in list_copies(tmp_path)]))
        return held

    assert asyncio.run(fly()) == [(1, list("123")), (1, list("134")), (0, list("345"))]
