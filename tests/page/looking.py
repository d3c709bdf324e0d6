"""What an operator does with the page, and sees on it."""

import io

import numpy as np
from pypdf import PdfReader

from benchmarks.browser import ENTER, until
from benchmarks.made_up_flights import task
from tests.report.flights import flying

NASTY = "=Zoë's \"</script><!--<img src=x onerror=alert(1)>&amp;{script}"


def spotted(number, at_s, label="person", score=0.9, **fields):
    """A record with one detection, from the flight of `leg`."""
    output = {"detections": [{"label": label, "score": score, "box": [1, 2, 3, 4]}]}
    return task(number, at_s, flying(at_s), output=output, **fields)


def columns(image, colour, within=40):
    """Those that have a pixel of about that colour."""
    return np.flatnonzero((abs(np.asarray(image, int) - colour).max(axis=2) < within).any(axis=0))


def paint_map(browser):
    """The map is painted now, and not when its rest is over."""
    browser.settle()
    browser.module("map", "it.map.paint()")


def map_picture(browser):
    paint_map(browser)
    return browser.screenshot("#map")


def on_map(browser, point):
    """The pixel of a longitude and a latitude."""
    paint_map(browser)
    x, y = browser.module("projection", f"it.projectPoint({list(point)})")
    return browser.module("map", f"[it.map.view.x({x}), it.map.view.y({y})]")


def open_tab(browser, name):
    browser.tap(f"#tabs [value={name}]")


def row(number):
    return f'#finds [data-number="{number}"]'


def go_to(browser, number):
    browser.press(f"g{number}{ENTER}")


def wait_for_finds(browser, count):
    until(lambda: browser.text("#find-counts").startswith(f"{count} find"), f"{count} finds")


def printed(browser):
    """The briefing's pages, and all its text with single spaces."""
    browser.run("window.printed = false; window.print = () => (printed = true)")
    browser.tap("#hand-over")
    if browser.run("return dialog.open"):
        browser.tap("#dialog [value=print]")
    browser.wait("printed")
    pages = PdfReader(io.BytesIO(browser.pdf())).pages
    return pages, " ".join(" ".join(page.extract_text() for page in pages).split())
