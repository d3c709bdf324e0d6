"""The live page in Chromium, on the real server with a stand-in for the edge."""

import contextlib
import json
import math
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from benchmarks.browser import DOWN, ENTER, ESCAPE, free_address, until
from benchmarks.served import ServedPage
from tests.page.looking import (
    NASTY,
    columns,
    go_to,
    map_picture,
    on_map,
    open_tab,
    printed,
    row,
    spotted,
    wait_for_finds,
)
from tests.report import sweeps
from tests.report.flights import leg, sheet_of
from tests.report.test_judging import PERSON, SPOT, look
from tests.report.test_tiles import picture, write_mbtiles
from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.picture_check import Crops
from uav_runtime.edge.fleet.view import FleetDrone, Judgement
from uav_runtime.report import write_report

FLEET = {"faults": [], "drones": []}


@contextlib.contextmanager
def serving(folder, address=None, **keys):
    with ServedPage(folder, address, **keys) as page:
        page.fleet = FLEET
        yield page


@pytest.fixture
def served(tmp_path):
    with serving(tmp_path) as page:
        yield page


@pytest.fixture
def show(browser, served):
    def opened(records, finds):
        served.store.add("drone-1", "run", records)
        browser.open(served.url)
        wait_for_finds(browser, finds)

    return opened


def stored(served, number):
    """The find's verdict, note, and whether it is unread."""
    return tuple(served.get(f"/finds/{number}").json()["find"][8:11])


def test_verdicts_and_notes_by_key_are_stored_shared_undone_and_reported(browser, served, show, tmp_path):
    show([*leg(10, 40), *(spotted(n, 10 + 7 * n) for n in (1, 2, 3))], 3)
    browser.press(f"nkt{NASTY}{ENTER}{DOWN}d")
    until(lambda: stored(served, 2) == ("dismissed", "", False), "the verdict")
    assert stored(served, 1) == ("kept", NASTY, False) and stored(served, 3) == (None, "", True)
    browser.wait_for_text("#find-counts", "3 finds: 1 kept, 1 to judge, 1 dismissed")
    assert NASTY in browser.text(row(1)) and "dismissed" in browser.text(row(2)) and browser.text("#news") == "1 new"
    browser.press("ku")
    browser.wait_for_text("#toast", "Undone: No. 2 is dismissed.")
    browser.press(f"{DOWN}du")
    browser.wait_for_text("#toast", "Undone: No. 3 is not judged.")
    browser.wait("!document.querySelector('.row.unread')")
    until(lambda: not browser.module("scene", "it.scene.find(3).unsaved"), "the changes to be stored")
    assert [stored(served, number)[0] for number in (2, 3)] == ["dismissed", None]
    served.post("/finds/3/verdict", {"verdict": "kept"}).json()  # as from another device
    browser.wait_for_text(row(3), "kept")
    text = printed(browser)[1]
    assert "Kept (2)" in text and text.count("MGRS 32T") == 2 and "No. 2" not in text and "<img src=x" in text
    write_report([tmp_path], tmp_path / "report.html")
    browser.open((tmp_path / "report.html").as_uri())
    browser.wait_for_text("#find-counts", "3 finds: 2 kept, 1 dismissed")
    assert NASTY in browser.text(row(1))


def test_arrivals_move_no_row_and_are_announced_whatever_the_filter(browser, served, show):
    def in_view():
        return browser.run("""const { top, bottom } = finds.getBoundingClientRect();
            return [...finds.querySelectorAll('.row')]
                .map((row) => [row.dataset.number, row.getBoundingClientRect().top])
                .filter(([, its]) => its + 76 > top && its < bottom)""")

    show([spotted(n, n, score=n / 50) for n in range(1, 41)], 40)
    browser.tap("#all-seen")
    browser.tap("#confirm")
    browser.click("#order [value=score]")
    browser.type("#words", "pers")
    browser.run("finds.scrollTop = 500")
    browser.settle()
    before = in_view()
    scores = {41: 0.99, 42: 0.61, 43: 0.01}  # above the rows in view, among them, and below
    served.store.add("drone-1", "run", [spotted(n, n, score=score) for n, score in scores.items()])
    served.fleet = FLEET | {"faults": [Diagnosis("edge.notice", "warn", "The disk is nearly full")]}
    served.post(f"/finds/{before[1][0]}/verdict", {"verdict": "dismissed"}).json()
    wait_for_finds(browser, 43)
    browser.wait_for_text("#alerts", "nearly full")
    browser.wait_for_text(row(before[1][0]), "dismissed")
    assert in_view() == before and browser.run("return finds.querySelectorAll('.row').length") < 20
    served.store.add("drone-1", "run", [spotted(44, 44, "dog")])
    browser.wait_for_text("#arrival", "New: No. 44")
    assert browser.text("#news") == "4 new" and browser.run("return document.title") == "(4) First search"
    browser.tap("#arrival")
    browser.wait_for_text("#panel-title", "dog")
    browser.wait_for_text("#news", "3 new")
    until(lambda: stored(served, 44) == (None, "", False), "the find to be marked as seen")


def test_a_find_is_split_by_touch_and_its_position_is_copied(browser, served, show):
    browser.use("phone")
    show([look(n, {SPOT: PERSON}) for n in (1, 2, 3)], 1)
    browser.tap(row(1))
    browser.wait_for_text("#sighting-count", "3 sightings")
    browser.wait_for_text("#look .surroundings:has(.ring) .scale", "20 m")
    # As at an address that is not loopback.
    browser.run("delete Navigator.prototype.clipboard; document.oncopy = ({target}) => (window.copied = target.value)")
    for form, text in served.get("/finds/1").json()["positions"].items():
        browser.wait_for_text("#position", text)
        browser.tap(f"#position [value={form}]")
        browser.wait(f"window.copied === {json.dumps(text)}")
    for each in ("#split", "#sightings button:nth-child(2)", "#split-off", "#confirm"):
        browser.tap(each)
    browser.wait_for_text("#panel-title", "No. 2")
    assert [len(served.get(f"/finds/{number}").json()["sightings"]) for number in (1, 2)] == [2, 1]


def test_a_number_leads_to_the_find_that_it_has_joined(browser, served, show):
    first, second = (look(n, {SPOT: PERSON}) for n in (1, 2))
    overview, second.overview = second.overview, None
    show([first, second], 2)
    go_to(browser, 2)
    browser.wait_for_text("#panel-title", "No. 2")
    served.store.add_crops({("drone-1", "run", 2): Crops(second.crops, overview)})
    browser.wait_for_text("#panel-title", "No. 1")
    browser.wait_for_text(row(2), "now part of No. 1")
    browser.press(ESCAPE)
    go_to(browser, 2)
    browser.wait_for_text("#remarks", "Also No. 2")
    go_to(browser, 7)
    browser.wait_for_text("#toast", "There is no find with the number 7.")


def test_the_page_outlasts_the_edge_and_takes_back_a_verdict_that_was_not_stored(browser, tmp_path):
    address = free_address()
    with serving(tmp_path, address) as served:
        served.store.add(NASTY, "run", [*leg(0, 20), spotted(50, 10.5, "first")])
        browser.open(served.url)
        browser.tap(row(1))
        served.store.add_crops({(NASTY, "run", 50): Crops(sheet_of("red"))})
        browser.wait("document.querySelector('#finds .crop img')")
    browser.wait_for_text("#alerts", "Lost the edge")
    browser.press("k")
    browser.wait_for_text("#toast", "The verdict on No. 1 was not saved")
    assert "kept" not in browser.text(row(1)) and browser.text("#fleet-state") == "Not live"
    browser.press(f"tby the gate{ENTER}")
    browser.wait_for_text("#toast", "The note on No. 1 was not saved")
    with serving(tmp_path, address) as served:
        served.store.add(NASTY, "run", [spotted(51, 5.5, "late")])
        browser.wait_for_text(row(2), "late")
        until(lambda: stored(served, 1)[:2] == (None, "by the gate"), "the note to be sent again")
        until(lambda: "Lost the edge" not in browser.text("#alerts"), "the alert to go")


def test_an_area_is_drawn_or_loaded_and_its_gaps_and_the_finds_are_handed_over(browser, served, show, tmp_path):
    def downloaded(pattern):
        return until(lambda: next((tmp_path / "saved").glob(pattern), None), pattern).read_text()

    browser.devtools("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path / "saved"))
    show([*sweeps.lanes(0, 120), spotted(98, 9.5, "person"), spotted(99, 19.5, "car")], 2)
    open_tab(browser, "ground")
    browser.wait_for_text("#coverage", "between the lanes")
    browser.wait("!document.querySelector('#alerts:not([hidden])')?.textContent.includes('Loading')")
    for each in ("#fit", "#draw-area"):
        browser.tap(each)
    corners = [sweeps.at(*each) for each in [(100, 0), (300, 0), (300, 100), (100, 100)]]
    for corner in corners:
        browser.tap("#map", *on_map(browser, (corner.lon_deg, corner.lat_deg)))
    browser.tap("#finish-area")
    browser.wait_for_text("#coverage", "of the 2.0 ha in the search area")
    corners[0], corners[3] = sweeps.at(0, 0), sweeps.at(0, 100)
    (tmp_path / "sector.poly").write_text("".join(f"{each.lat_deg} {each.lon_deg}\n" for each in corners))
    browser.type("#area-file", str(tmp_path / "sector.poly"))
    browser.wait_for_text("#coverage", "of the 3.0 ha in the search area")
    browser.tap("#refly")
    browser.wait_for_text("#missions", "not checked")
    assert columns(map_picture(browser), (0x7B, 0x1F, 0xA2)).size > 50
    browser.tap("#missions button")
    assert downloaded("*.waypoints").startswith("QGC WPL 110")
    open_tab(browser, "finds")
    browser.type("#words", "car")
    browser.tap("#hand-over")
    assert "1 of 2 finds" in browser.text("#dialog")
    browser.tap("#dialog [value=gpx]")
    assert downloaded("*.gpx").count("<wpt") == 1 and "car" in downloaded("*.gpx")


def test_the_fleets_faults_stand_out_and_its_actions_are_offered_while_they_apply(browser, served):
    def drone(name, following, *faults):
        answers = dict.fromkeys(("ready", "safe_to_switch_off"), Judgement("no", "it is flying"))
        answers["following"] = {"state": following, "text": NASTY}
        return FleetDrone(name=name, state="heard", faults=list(faults), **answers)

    asked = []
    served.commands |= {name: lambda _, name=name: asked.append(name) for name in ("offer.lte", "offer.insist")}
    low, down = Diagnosis("battery.low", "warn", "Battery is low"), Diagnosis("wifi.edge", "warn", "Wi-Fi is down")
    served.fleet = FLEET | {"drones": [drone("a", "waiting_for_wifi", down, low), drone("b", "kept")]}
    browser.open(served.url)
    browser.wait_for_text("#fleet-state", "a Wi-Fi is down\n1 drone in contact")
    assert "a: Battery is low" in browser.text("#alerts") and "Wi-Fi" not in browser.text("#alerts")
    browser.tap("#fleet-state")
    assert browser.text("#drones").count(NASTY) == 2 and not browser.sees("#offers [value=failed]")
    for each in ("#offers [value=waiting_for_wifi]", "#confirm", "#offers [value=kept]", "#confirm"):
        browser.tap(each)
    until(lambda: sorted(asked) == ["offer.insist", "offer.lte"], "both commands")


@contextlib.contextmanager
def tile_server(folder):
    """It has one tile, at a zoom that the map shows."""
    (folder / "16/34225").mkdir(parents=True)
    (folder / "16/34225/23050.png").write_bytes(picture())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png"
        finally:
            server.shutdown()


@pytest.mark.parametrize("by_url", [False, True])
def test_tiles_lie_where_they_belong(browser, tmp_path, by_url):
    """The tile's north-western quarter is red. The file counts its rows from the south."""
    file = write_mbtiles(tmp_path / "map.mbtiles", {(16, 34225, 2**16 - 1 - 23050): picture()})
    with tile_server(tmp_path) as url, serving(tmp_path, tiles=url if by_url else str(file)) as served:
        served.store.add("drone-1", "run", leg(0, 151))
        browser.open(served.url)
        browser.wait_for_text("#picture-counts", "151 pictures")
        until(lambda: columns(map_picture(browser), (255, 0, 0)).size, "the tile")
        red = np.argwhere((np.asarray(map_picture(browser)) == (255, 0, 0)).all(axis=2))
        middle = 34225.5 / 2**16 * 360 - 180, math.degrees(math.atan(math.sinh(math.pi * (1 - 23050.5 / 2**15))))
        assert red.max(axis=0)[::-1] == pytest.approx(on_map(browser, middle), abs=4)
