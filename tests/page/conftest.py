import pytest

from benchmarks.browser import Browser, missing_browser


@pytest.fixture(scope="package")
def chromium():
    if why := missing_browser():
        pytest.skip(why)
    with Browser() as opened:
        yield opened


@pytest.fixture
def browser(chromium):
    """On a laptop. Any error in the page's scripts, or breach of its policy, fails the test."""
    chromium.use("laptop")
    yield chromium
    chromium.open("about:blank")
    assert [each for each in chromium.errors() if "Failed to load resource" not in each] == []
