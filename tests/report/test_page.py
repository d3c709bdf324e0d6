"""The report and the live page, in Chromium."""

import contextlib

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.browser import Browser, free_address, missing_browser
from benchmarks.made_up_flights import numbered, position, sample, task
from benchmarks.served import ServedPage
from tests.report import sweeps
from tests.report.flights import flying, found, leg, over_antimeridian, sheet_of, write_log, zero
from uav_runtime.common.picture_check import Crops
from uav_runtime.flightlog.records import LinkSample, MapReading
from uav_runtime.report import write_report
from uav_runtime.report.overview import ConnectedDrone
from uav_runtime.report.runs import Run
from uav_runtime.report.store import Store
from uav_runtime.report.web.channel import EdgeState

WIFI, MISSED, FOUND = (0x56, 0xB4, 0xE9), (0xD5, 0x5E, 0x00), (0xF0, 0xE4, 0x42)
DEAD, HATCHED = (0xDC, 0x8F, 0xD0), (0x9C, 0xC7, 0xAB)
NASTY = "=Zoë's \"</script><!--<img src=x onerror=alert(1)>&amp;{script}"


@pytest.fixture(scope="module")
def browser():
    if why := missing_browser():
        pytest.skip(why)
    with Browser() as opened:
        yield opened


@pytest.fixture
def open_report(browser, tmp_path):
    def show(records, **names):
        write_report([write_log(tmp_path / "logs", numbered(records), **names)], tmp_path / "report.html")
        browser.open("about:blank")
        browser.errors()
        browser.open((tmp_path / "report.html").as_uri())
        browser.wait_for_text("#summary", "examined")

    yield show
    assert browser.errors() == []


def columns(image, colour, within=40):
    """Those that have a pixel of about that colour."""
    return np.flatnonzero((abs(np.asarray(image, int) - colour).max(axis=2) < within).any(axis=0))


def test_a_find_shows_its_number_radius_and_sightings_and_a_gap_its_area(browser, tmp_path):
    ground = sweeps.ground_with((100, 5))
    write_log(tmp_path / "a", [sweeps.picture(n, ground, 70 + 20 * n, 0) for n in (1, 2)])
    write_log(tmp_path / "b", sweeps.lane(0, blind=range(200, 301)), "drone-2")
    write_report([tmp_path], tmp_path / "report.html")
    browser.open((tmp_path / "report.html").as_uri())
    browser.click("#list .row")
    assert all(words in browser.text("#chosen") for words in ("No. 1 · person", "within 8 m of", "2 sightings"))
    browser.click("#tab-gaps")
    assert "Ground not examined" in browser.text("#list .row") and "5,8" in browser.text("#list .row")
    assert "between the lanes is examined" in browser.text("#coverage") and not browser.errors()


def test_what_only_light_copies_show_is_marked_until_the_exact_pictures_come(browser, tmp_path):
    def show():
        write_report([tmp_path], tmp_path / "report.html")
        browser.open((tmp_path / "report.html").as_uri())
        return browser.text("header"), browser.text("#list"), len(columns(browser.screenshot("#map"), HATCHED, 8))

    seen = sweeps.picture(22, sweeps.ground_with((100, 5), (100, -15)), 100, 0)
    write_log(tmp_path, light := sweeps.as_light([*sweeps.lane(0), seen]))
    header, finds, hatched = show()
    assert all(
        words in header for words in ("22 pictures examined (22 provisionally)", "(2 provisional)", "of it prov")
    )
    assert finds.count("provisional") == 2
    exact = sweeps.examined_exactly(light)
    exact[-1].result = replace(seen.result, output={"detections": seen.result.output["detections"][:1]})
    write_log(tmp_path, exact, run="second")
    header, finds, still_hatched = show()
    assert "22 pictures examined ·" in header and "2 finds in 2 detections (1 not confirmed)" in header
    assert "provisional" not in header + finds and finds.count("not confirmed") == 1
    assert hatched > 10 * still_hatched and not browser.errors()


def test_unexamined_ground_is_not_painted_as_examined(browser, open_report):
    open_report(leg(0, 70, missed=range(10, 20), idle=range(40, 60)) + leg(85, 101))
    image = browser.screenshot("#map")
    examined, missed = columns(image, WIFI), columns(image, MISSED)

    def painted(found, start_s, stop_s):
        at_s = (found - examined[0]) / (examined[-1] - examined[0]) * 100
        return bool(((at_s > start_s) & (at_s < stop_s)).any())

    stretches = [(1, 9), (11, 19), (21, 38), (40, 59), (61, 68), (70, 84), (86, 99)]
    assert [painted(examined, *each) for each in stretches] == [True, False, True, False, True, False, True]
    assert [painted(missed, *each) for each in stretches] == [False, True, False, False, False, True, False]
    assert "9 times in 10" in browser.text(".caveat")
    assert "expired: the deadline passed\t10" in browser.text("#reasons")
    assert "66\t0 (0 %)\t56 (84.8 %)\t0 (0 %)\t10 (15.2 %)\t210 ms / 210 ms\t26.4 J" in browser.text("#totals")


def test_one_miss_shows_at_any_zoom(browser, open_report):
    open_report(leg(0, 3000, missed=[1500]))
    for _ in range(2):
        assert len(columns(browser.screenshot("#map"), MISSED)) > 3
        browser.run("map.zoom(1 / 16); map.paint()")


@pytest.fixture
def seventeen_detections(open_report):
    labels = [f"thing {n}" for n in range(10)] + ["uncropped"] * 7
    sheet = sheet_of(*["black"] * 9, "red")
    open_report([*leg(0, 200), task(999, 20.5, flying(20.5), output=found(*labels), crops=sheet)])


def test_each_detection_shows_its_own_crop_or_says_that_it_has_none(browser, seventeen_detections):
    browser.wait("document.querySelector('.row:nth-child(10) img')")
    browser.run("document.querySelector('.row:nth-child(10)').scrollIntoView({block: 'nearest'})")
    assert browser.screenshot(".row:nth-child(10) .crop").getpixel((32, 32)) == pytest.approx((255, 0, 0), abs=9)
    assert browser.text(".row:nth-child(17) .crop") == "no crop"


def test_a_detection_leads_to_its_place_and_back(browser, seventeen_detections):
    scale = browser.text("#scale")
    browser.click(".row")
    assert f"drone at 47.000000, {flying(20.5).lon_deg:.6f}" in browser.text("#chosen")
    assert browser.text("#scale") != scale
    browser.click("#chosen button")
    browser.drag("#map", (0, 50), (100, 50))
    image = browser.screenshot("#map")
    assert columns(image, FOUND).mean() == pytest.approx(image.width / 2 + 100, abs=3)
    browser.drag("#map", (100, 0), (100, 0))
    assert "thing 0" in browser.text("#chosen")


def test_the_summary_counts_the_detections_that_the_filter_hides(browser, seventeen_detections):
    browser.type("#label", "uncr")
    assert "17 detections (10 hidden by the filter)" in browser.text("#summary")


def test_the_scale_bar_is_true(browser, open_report):
    open_report(leg(0, 101))
    examined = columns(browser.screenshot("#map"), WIFI)
    bar_px = browser.run("return document.querySelector('#scale').offsetWidth")
    metres = int(browser.text("#scale").removesuffix(" m"))
    assert (examined[-1] - examined[0]) / bar_px * metres == pytest.approx(1000, rel=0.02)


def test_every_colouring_draws_all_the_examined_track(browser, open_report):
    open_report(leg(0, 101))
    examined = columns(browser.screenshot("#map"), WIFI)
    for colouring, colour in {"latency": (0x7F, 0xCD, 0xBB), "lte": (0xB9, 0xA6, 0xD1)}.items():
        browser.click(f"#colour [value={colouring}]")
        assert len(columns(browser.screenshot("#map"), colour)) >= len(examined) - 4


def test_names_stay_text_and_what_has_no_position_is_listed(browser, open_report):
    records = [task(1, 0, None, output=found(NASTY), picture=NASTY), task(2, 1, None, "failed", error=NASTY)]
    open_report(records, drone=NASTY, run=NASTY, emulated=True)
    browser.click("#tab-unplaced")
    assert browser.text("#tab-unplaced") == "No position (3)"
    assert browser.text("#list").count(NASTY) == 7
    assert all(NASTY in browser.text(part) for part in ("#drones", "#totals", "#reasons", "#drone"))
    assert "emulated" in browser.text("header") and "No position has been recorded" in browser.text("#frame")
    assert browser.run("return document.images.length") == 0


def test_the_gaps_of_a_flight_with_no_track_are_called_unknown(browser, open_report):
    open_report([task(n, n, position(10 * n)) for n in range(5)])
    assert browser.text("#tab-gaps") == "Gaps (unknown)" and "Coverage is unknown" in browser.text("#alerts")


def test_a_damaged_log_is_said_to_have_perhaps_more_gaps(browser, open_report, tmp_path):
    log = write_log(tmp_path / "zeroed", numbered(leg(0, 60)))
    zero(log, 20, 28)
    write_report([log], tmp_path / "zeroed.html")
    browser.open((tmp_path / "zeroed.html").as_uri())
    assert browser.text("#tab-gaps") == "Gaps (2 or more)" and "is damaged" in browser.text("#alerts")
    browser.click("#tab-gaps")
    assert "Records missing" in browser.text("#list") and "8 pictures" in browser.text("#list")


def test_namesakes_are_numbered_and_keep_their_crops(browser, open_report, tmp_path):
    for run in "ab":
        records = [*leg(0, 20), task(0, 5.5, flying(5.5), output=found("person"), crops=sheet_of("red"))]
        write_log(tmp_path / "logs", numbered(records), run=run)
    write_report([tmp_path / "logs"], tmp_path / "report.html")
    browser.open((tmp_path / "report.html").as_uri())
    browser.wait("document.querySelectorAll('.crop img').length === 2")
    assert "2 aircraft are named drone-1" in browser.text("#alerts") and "drone-1 #2" in browser.text("#drones")


def test_a_flight_over_the_antimeridian_is_drawn_in_one_piece(browser, open_report):
    open_report(over_antimeridian(leg(0, 101, missed=range(45, 55))))
    image = browser.screenshot("#map")
    examined, missed = columns(image, WIFI), columns(image, MISSED)
    assert browser.text("#scale").endswith(" m")
    assert (missed.mean() - examined[0]) / (examined[-1] - examined[0]) == pytest.approx(0.5, abs=0.02)


def test_the_live_page_follows_the_edge_through_a_restart(browser, store):
    address, links = free_address(), {"lte": LinkSample(True, 10, 8.0, 61.0, 0.0, 123.0)}
    store.add(
        NASTY,
        "run",
        [*leg(0, 20), *leg(40, 50), sample(50, position(500), links=links, battery_pct=77)],
        heard=Run(NASTY, "run"),
    )
    store.add(NASTY, "run", [task(50, 10.5, flying(10.5), output=found("first"))])
    with ServedPage(store.path.parent, address) as server:
        server.state = EdgeState([ConnectedDrone(NASTY, "run", ["lte"], 0.2, [NASTY])], ["no GPU"])
        browser.open(server.url)
        browser.wait_for_text("#list", "first")
        browser.wait_for_text("#alerts", "no GPU")
        drones = browser.text("#drones")
        assert all(each in drones for each in ("77 %", "123.0 MB left", "61 ms", " old", f"mismatch: {NASTY}"))
        assert browser.text("#tab-gaps") == "Gaps (2 or more)"
        store.add_crops({(NASTY, "run", 50): Crops(sheet_of("red"))})
        browser.wait("document.querySelector('.crop img')")
    store.close()
    browser.wait_for_text("#alerts", "Lost the edge")
    assert "connected" not in browser.text("#drones")
    with contextlib.closing(Store(store.path.parent)) as store, ServedPage(store.path.parent, address):
        store.add(
            NASTY, "run", [*leg(20, 40), task(51, 5.5, flying(5.5), output=found("late"))], heard=Run(NASTY, "run")
        )
        browser.wait_for_text(".row.new:first-child", "late")
        assert (browser.text("#tab-finds"), browser.text("#tab-gaps")) == ("Finds (2)", "Gaps (unknown)")
        assert browser.text("#alerts").startswith("Coverage is unknown") and "not connected" in browser.text("#drones")
        browser.open("about:blank")
    assert [each for each in browser.errors() if "Failed to load resource" not in each] == []


def test_the_layer_of_links_shows_a_dead_patch_once_it_is_switched_on(browser, open_report):
    def reading(east_m):
        at = position(east_m, 40)
        return MapReading("lte", at.lat_deg, at.lon_deg, 0.0, float(not 400 < east_m < 600), 20.0)

    open_report([*leg(0, 100), sample(50.5, None, link_map=[reading(east_m) for east_m in range(0, 1000, 30)])])
    assert not (np.asarray(browser.screenshot("#map")) == DEAD).all(axis=2).any()
    browser.click("#links option[value=lte]")
    image = browser.screenshot("#map")
    flown, dead = columns(image, WIFI), np.flatnonzero((np.asarray(image) == DEAD).all(axis=2).any(axis=0))
    assert (dead[[0, -1]] - flown[0]) / (flown[-1] - flown[0]) == pytest.approx([0.4, 0.6], abs=0.04)
    assert "dead" in browser.text("#legend")
