import pytest

from benchmarks.browser import Browser, missing_browser

# Otherwise Chromium starts a process for each page that is opened, a spare one, and one for its own address bar.
SPARED = "SpareRendererForSitePerProcess,BackForwardCache,RenderDocument,WebUIOmniboxPopup,WebUIOmniboxAimPopup"
LEAN = f"--disable-features={SPARED}", "--disable-site-isolation-trials", "--disable-extensions"


@pytest.fixture(scope="package")
def chromium():
    if why := missing_browser():
        pytest.skip(why)
    with Browser(*LEAN) as opened:
        yield opened


@pytest.fixture
def browser(chromium):
    """On a laptop. Any error in the page's scripts, or breach of its policy, fails the test."""
    chromium.use("laptop")
    yield chromium
    chromium.open("about:blank")
    assert [each for each in chromium.errors() if "Failed to load resource" not in each] == []
