from pathlib import Path

import pytest
from hypothesis import settings

import uav_runtime  # noqa: F401  (turns off onnxruntime telemetry before any test imports it)

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SLOWEST = ("faults", "sitl", "page", "daemon", "install", "learning", "transport", "stream", "turns", "baselines")


def pytest_collection_modifyitems(items):
    """The folders with long tests go first, so that the workers finish together."""
    order = {folder: place for place, folder in enumerate(SLOWEST)}
    items.sort(key=lambda item: order.get(item.path.parent.name, len(order)))


@pytest.fixture
def served(tmp_path):
    """The page's server, on the same state folder as the `store` of the report's tests."""
    from benchmarks.served import ServedPage

    with ServedPage(tmp_path / "edge" / "state") as page:
        yield page


@pytest.fixture(scope="session")
def shared_data():
    """The outside measurements, which are kept beside the checkout and never in it."""
    path = Path(__file__).parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("needs the measurement data in ../shared/data")
    return path
