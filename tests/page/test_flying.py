"""The live page in Chromium, with a real edge and a real daemon behind emulated radios."""

import asyncio
import io
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.browser import SCREENS, until
from tests.daemon.fleets import wait_until_delivered
from tests.page.looking import columns, map_picture, on_map, open_tab, printed, row, wait_for_finds
from tests.report.sweeps import CHART, ground_with
from uav_runtime.ground.geodesy import Base
from uav_runtime.system.page_link import read_link
from uav_sitl import autopilot
from uav_sitl.bench import Bench
from uav_sitl.processes import free_port, wait_for
from uav_sitl.scenery.camera import Camera, Pose

SILENT = (0xB3, 0x26, 0x1E)
# Whatever does not fit in the screen's width, or in its own box where that cannot be scrolled.
CUT_OFF = """[...document.querySelectorAll('body, header, aside, .sheet, .card, .body, #panel, dialog, td')]
    .filter((each) => each.checkVisibility())
    .filter((each) => each.scrollWidth > each.clientWidth + 1 || each.getBoundingClientRect().right > innerWidth + 1)
    .map((each) => each.id || each.className || each.tagName)"""


@pytest.fixture(scope="module")
def bench(chromium, tmp_path_factory):
    """Its drone hovers over three people, and has examined one picture of them on board."""
    folder, port, home = tmp_path_factory.mktemp("flying"), free_port(), CHART.place(0, 0)
    settings = {"mavlink": {"url": f"udpin:127.0.0.1:{port}"}, "routing": {"policy": "local"}}
    with Bench(folder, drone=settings | {"camera": {"hfov_deg": 67.4}}) as bench:
        bench.start()
        hover = autopilot.scripted_flight(
            lambda _: (0.0, 0.0, 60.0), home=Base(home.lat_deg, home.lon_deg, 500.0), attitude=lambda _: (0, 0, 0)
        )
        pilot = asyncio.run_coroutine_threadsafe(autopilot.EmulatedAutopilot(hover, port).run(), bench.loop)
        bench.url = read_link(bench.edge.folder / "state").url
        chromium.open(bench.url)
        open_tab(chromium, "fleet")
        chromium.wait_for_text("#drones", "60 m up")
        taken = Camera((1600, 1200)).picture(ground_with((-20, 10), (5, -15), (25, 5)), Pose(home, 60.0, 0, 0, 0), 1)
        Image.fromarray(taken.rgb).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        with bench.drones[0].client() as client:
            assert client.submit("anomaly", jpeg.getvalue(), 60).result().status == "ok"
        yield bench
        pilot.cancel()


def set_radios(bench, rate_mbps):
    for link in ("wifi", "lte"):
        bench.set_link(bench.drones[0], link, rate_mbps)


@pytest.mark.parametrize(("number", "screen"), list(enumerate(SCREENS, 1)))
def test_a_find_is_judged_and_nothing_is_cut_off(browser, bench, number, screen):
    browser.use(screen)
    browser.open(bench.url)
    wait_for_finds(browser, 3)
    browser.drag("#map", (0, 0), (30, 10))
    browser.tap(row(number))
    browser.wait_for_text("#position", "MGRS")
    assert all(map(browser.sees, ["#panel-title", "#look .crop", "#position code", "#keep", "#dismiss"]))
    point = browser.module("scene", f"it.scene.find({number}).point")
    (x, y), frame = on_map(browser, point), browser.box("#map")
    assert 0 < x < frame["width"] and 0 < y < frame["height"] and browser.text("#pointer") == ""
    browser.tap("#keep")
    assert "kept" in browser.text("#remarks") and browser.run(f"return {CUT_OFF}") == []
    browser.tap("#close-panel")
    for tab in ("ground", "flights", "fleet", "figures"):
        open_tab(browser, tab)
        assert browser.run(f"return {CUT_OFF}") == [], tab
    assert "does not clear ground" in browser.run("return caption.textContent")


def test_radios_that_fade_with_their_sockets_open_make_the_drone_silent(browser, bench):
    browser.open(bench.url)
    browser.wait_for_text("#fleet-state", "drone")
    set_radios(bench, 0.0)
    try:
        browser.wait_for_text("#fleet-state", "drone-1 silent")
        assert "drone-1: Silent" in browser.text("#alerts") and columns(map_picture(browser), SILENT, 20).size > 15
        open_tab(browser, "fleet")
        assert all(words in browser.text("#drones") for words in ("Wi-Fi unknown", "LTE unknown", "47.00000, 8.00000"))
        bench.set_link(bench.drones[0], "lte", 15.0)
        browser.wait_for_text("#drones", "LTE up")
        browser.wait_for_text("#drones", "Wi-Fi down")
    finally:
        set_radios(bench, 40.0)


def test_the_full_picture_is_fetched_from_the_drone(browser, bench):
    browser.open(bench.url)
    browser.tap(row(1))
    browser.wait_for_text("#position", "MGRS")
    browser.press("f")
    browser.tap("#fetch")
    browser.wait_for_text("#fetch-actions", "Save")
    until(lambda: np.ptp(browser.screenshot("#picture").getpixel((300, 300))) > 15, "a picture in colour")
    near = browser.text("#picture-scale")
    browser.tap("#whole-picture")
    assert (near, browser.text("#picture-scale")) == ("5 m", "20 m")


def test_a_new_search_starts_empty_and_the_earlier_one_stays(browser, bench):
    browser.open(bench.url)
    wait_for_finds(browser, 3)
    for each in ("#title", "#start-search"):
        browser.tap(each)
    browser.type("#search-name", "Seneca <b>")
    browser.tap("#confirm")
    browser.wait_for_text("#title", "Seneca <b>")
    browser.wait_for_text("#finds", "Nothing has been found")
    for each in ("#title", "#dialog a:last-child"):
        browser.tap(each)
    browser.wait_for_text("#alerts", "This is an earlier search")
    wait_for_finds(browser, 3)


@pytest.mark.timeout(1800)
def test_a_real_survey_is_mapped_and_printed_by_its_own_telemetry(browser, tmp_path, shared_data):
    """With UAV_SENECA, as for the test of the survey, it has all 167 stills."""
    stills = sorted(Path(os.environ.get("UAV_SENECA") or shared_data / "images/seneca").glob("*.[jJ][pP][gG]"))
    (tmp_path / "photos").mkdir()
    with Bench(tmp_path / "fleet", drone={"watch": {"folder": tmp_path / "photos"}}, radios=False) as bench:
        bench.start()
        for path in stills:
            shutil.copy(path, tmp_path / "photos")
        wait_for(lambda: bench.drones[0].status()["watch"]["done"] == len(stills), "the stills", 1200)
        wait_until_delivered(bench.drones[0])
        browser.open(read_link(bench.edge.folder / "state").url)
        browser.wait_for_text("#picture-counts", f"{len(stills)} pictures examined,")
        browser.tap(row(1))
        browser.wait_for_text("#position", "MGRS\n17T L")
        assert "IMG_" in browser.text("#facts") and "where the drone was" not in browser.text("#position")
        browser.wait_for_text("#caption", "does not clear ground")
        open_tab(browser, "fleet")
        for each in ("#examine-again", "#confirm"):
            browser.tap(each)
        browser.wait_for_text("#examining", f"drone-1 · took up {len(stills)} pictures")
        text = printed(browser)[1]
    count = int(re.search(r"(\d+) to judge", text)[1])
    assert len(set(re.findall(r"No\. (\d+) anomaly", text))) == count > 0 and "does not clear ground" in text
