import contextlib

import pytest

from uav_runtime.report.storage.store import Store


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Store(tmp_path / "edge" / "state")) as opened:
        yield opened
