"""The report, which is one file, in Chromium: its map, its lists and its printed briefing."""

import re

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.browser import DOWN, ESCAPE
from benchmarks.made_up_flights import numbered, position, sample, task
from tests.page.looking import NASTY, columns, map_picture, on_map, open_tab, printed, row, spotted
from tests.report import sweeps
from tests.report.flights import flying, found, leg, over_antimeridian, sheet_of, write_log, zero
from uav_runtime.flightlog.records import MapReading
from uav_runtime.report import write_report

WIFI, MISSED, FOUND = (0x56, 0xB4, 0xE9), (0xD5, 0x5E, 0x00), (0xF0, 0xE4, 0x42)
DEAD, HATCHED = (0xDC, 0x8F, 0xD0), (0x7F, 0xB8, 0x93)


@pytest.fixture
def open_report(browser, tmp_path):
    """Of the logs that it has been given so far."""

    def show(records=None, **names):
        if records:
            write_log(tmp_path / "logs", numbered(records), **names)
        write_report([tmp_path / "logs"], tmp_path / "report.html")
        browser.open((tmp_path / "report.html").as_uri())
        browser.wait_for_text("#summary", "examined")

    return show


def test_a_find_shows_its_sightings_scale_and_position_and_a_gap_its_area(browser, open_report, tmp_path):
    ground = sweeps.ground_with((100, 5))
    write_log(tmp_path / "logs", [sweeps.picture(n, ground, 70 + 20 * n, 0) for n in (1, 2)])
    open_report(sweeps.lane(0, blind=range(200, 301)), drone="drone-2")
    browser.tap(row(1))
    browser.wait_for_text("#position", "MGRS\n32T MT 24")
    assert all(words in browser.text("#panel") for words in ("No. 1\nperson", "±8 m", "2 sightings", "9 times in 10"))
    assert browser.text("#look .scale") == "5 m"  # The crop is 64 of 480 pixels, which span 80 m.
    assert browser.box("#look .scale")["width"] / browser.box("#look .crop")["width"] == pytest.approx(0.47, abs=0.02)
    browser.press("k")
    assert not browser.sees("#keep") and "kept" not in browser.text("#panel")
    open_tab(browser, "ground")
    assert "Ground not examined\n5,8" in browser.text("#gaps .row")
    assert all(words in browser.text("#coverage") for words in ("between the lanes is examined", "Detector: detect"))


def test_what_only_light_copies_show_is_marked_until_the_exact_pictures_come(browser, open_report, tmp_path):
    def show(records, **names):
        write_log(tmp_path / "logs", records, **names)
        open_report()
        hatched = len(columns(map_picture(browser), HATCHED, 8))
        return browser.text("#summary") + browser.text("#caption"), browser.text("#finds"), hatched

    seen = sweeps.picture(22, sweeps.ground_with((100, 5), (100, -15)), 100, 0)
    header, finds, hatched = show(light := sweeps.as_light([*sweeps.lane(0), seen]))
    assert all(words in header for words in ("22 pictures examined (22 provisionally)", "2 provisional", "of it prov"))
    assert finds.count("provisional") == 2
    exact = sweeps.examined_exactly(light)
    exact[-1].result = replace(seen.result, output={"detections": seen.result.output["detections"][:1]})
    header, finds, still_hatched = show(exact, run="second")
    assert "22 pictures examined," in header and "2 finds: 2 to judge, 1 not confirmed" in header
    assert "provisional" not in header + finds and finds.count("not confirmed") == 1
    assert hatched > 10 * still_hatched


def test_unexamined_ground_is_not_painted_as_examined(browser, open_report):
    open_report(leg(0, 70, missed=range(10, 20), idle=range(40, 60)) + leg(85, 101))
    image = map_picture(browser)
    examined, missed = columns(image, WIFI), columns(image, MISSED)

    def painted(found, start_s, stop_s):
        at_s = (found - examined[0]) / (examined[-1] - examined[0]) * 100
        return bool(((at_s > start_s) & (at_s < stop_s)).any())

    stretches = [(1, 9), (11, 19), (21, 38), (40, 59), (61, 68), (70, 84), (86, 99)]
    assert [painted(examined, *each) for each in stretches] == [True, False, True, False, True, False, True]
    assert [painted(missed, *each) for each in stretches] == [False, True, False, False, False, True, False]
    open_tab(browser, "figures")
    assert "expired: the deadline passed 10" in " ".join(browser.text("#reasons").split())
    totals = " ".join(browser.text("#totals").split())
    assert "66 0 (0 %) 56 (84.8 %) 0 (0 %) 10 (15.2 %) 210 ms / 210 ms 26.4 J" in totals


def test_one_miss_shows_at_any_zoom(browser, open_report):
    open_report(leg(0, 3000, missed=[1500]))
    for _ in range(2):
        assert len(columns(map_picture(browser), MISSED)) > 3
        browser.module("map", "it.map.zoom(1 / 16)")


def test_every_find_at_one_spot_is_reached_from_the_map_and_has_its_own_crop(browser, open_report):
    labels = [f"thing {n}" for n in range(10)] + ["uncropped"] * 7
    sheet = sheet_of(*["black"] * 9, "red")
    open_report([*leg(0, 200), task(999, 20.5, at := flying(20.5), output=found(*labels), crops=sheet)])
    browser.drag("#map", (0, 50), (100, 50))
    x, y = on_map(browser, (at.lon_deg, at.lat_deg))
    assert columns(map_picture(browser), FOUND).mean() == pytest.approx(x, abs=3)
    browser.tap("#map", x, y)
    assert browser.text("#panel-title") == "17 finds at this spot"
    for number in range(1, 18):
        browser.press(DOWN)
        assert browser.text("#panel-title b") == f"No. {number}"
        if number == 10:
            browser.wait("document.querySelector('#look img')")
            assert browser.screenshot("#look .crop").getpixel((70, 70)) == pytest.approx((255, 0, 0), abs=9)
    browser.wait("document.querySelector('#look .crop.absent')")
    assert "where the drone was" in browser.text("#position") and f"{at.lon_deg:.5f}" in browser.text("#position")
    browser.press(ESCAPE)
    assert browser.text("#panel-title") == "17 finds at this spot"
    browser.type("#words", "uncr")
    assert browser.text("#find-counts") == "17 finds: 17 to judge, 10 hidden by the filter"


def test_the_scale_bar_is_true_and_every_layer_is_drawn_in_its_place(browser, open_report):
    def reading(east_m):
        at = position(east_m, 40)
        return MapReading("lte", at.lat_deg, at.lon_deg, 0.0, float(not 400 < east_m < 600), 20.0)

    def with_layer(choice):
        browser.tap("#open-layers")
        browser.click(choice)
        assert browser.sees("#legend")
        browser.press(ESCAPE)
        return map_picture(browser)

    open_report([*leg(0, 101), sample(50.5, None, link_map=[reading(east_m) for east_m in range(0, 1000, 30)])])
    image = map_picture(browser)
    flown, metres = columns(image, WIFI), int(browser.text("#scale").removesuffix(" m"))
    assert (flown[-1] - flown[0]) / browser.box("#scale .scale")["width"] * metres == pytest.approx(1000, rel=0.02)
    assert not columns(image, DEAD, 1).size
    dead = columns(with_layer("#links [value=lte]"), DEAD, 1)
    assert (dead[[0, -1]] - flown[0]) / (flown[-1] - flown[0]) == pytest.approx([0.4, 0.6], abs=0.04)
    for colouring, colour in {"latency": (0x7F, 0xCD, 0xBB), "lte": (0xB9, 0xA6, 0xD1)}.items():
        assert len(columns(with_layer(f"#colour [value={colouring}]"), colour, 12)) >= len(flown) - 4


def test_names_stay_text_and_what_has_no_position_is_listed(browser, open_report):
    records = [task(1, 0, None, output=found(NASTY), picture=NASTY), task(2, 1, None, "failed", error=NASTY)]
    open_report(records, drone=NASTY, run=NASTY, emulated=True)
    assert "emulated" in browser.text("#summary") and "No position has been recorded" in browser.text("#frame")
    browser.tap(row(1))
    assert browser.text("#finds").count(NASTY) == 2 and "position unknown" in browser.text("#finds")
    browser.wait_for_text("#facts", NASTY)
    for tab, part in {"ground": "#gaps", "flights": "#flights", "fleet": "#drones", "figures": "#reasons"}.items():
        open_tab(browser, tab)
        browser.wait_for_text(part, NASTY)
    assert "<img src=x" in printed(browser)[1] and browser.run("return document.images.length") == 0


def test_right_to_left_names_do_not_reorder_what_is_beside_them(browser, open_report):
    open_report([*leg(0, 5), spotted(9, 2.5, "אדם\u202e", 0.75)], drone="\u2069\u202eطائرة 2")
    lefts = """const lefts = [], walker = document.createTreeWalker(document.querySelector('#finds .row'), 4);
        const words = /אדם|0\\.75|UTC|طائرة|2(?=\\u2069)/g;
        while (walker.nextNode()) for (const { index } of walker.currentNode.data.matchAll(words)) {
            const range = new Range();
            range.setStart(walker.currentNode, index), range.setEnd(walker.currentNode, index + 1);
            lefts.push(range.getBoundingClientRect().left);
        }
        return lefts"""
    label, score, clock, name, its_number = browser.run(lefts)
    assert label < score and clock < its_number < name


def test_gaps_are_called_unknown_without_a_track_and_perhaps_more_in_a_damaged_log(browser, open_report, tmp_path):
    open_report([task(n, n, position(10 * n)) for n in range(5)])
    open_tab(browser, "ground")
    assert browser.text("#gap-count") == "Gaps (unknown)" and "Coverage is unknown" in browser.text("#alerts")
    zero(write_log(tmp_path / "logs", numbered(leg(0, 60)), "drone-2"), 20, 28)
    open_report()
    open_tab(browser, "ground")
    assert browser.text("#gap-count") == "Gaps (2 or more)" and "is damaged" in browser.text("#alerts")
    assert "Records missing\n8 pictures" in browser.text("#gaps")


def test_namesakes_keep_their_crops_and_a_flight_is_shown_alone(browser, open_report, tmp_path):
    write_log(tmp_path / "logs", numbered([*leg(0, 20), spotted(0, 5.5, crops=sheet_of("red"))]), run="a")
    open_report([*leg(0, 30), spotted(0, 5.5, crops=sheet_of("red"))], run="b")
    browser.wait("document.querySelectorAll('#finds .crop img').length === 2")
    assert "2 aircraft are named drone-1" in browser.text("#alerts") and "52 pictures" in browser.text("#summary")
    open_tab(browser, "flights")
    assert "drone-1 #2" in browser.text("#flights") and "29 s\n31 pictures · 1 find" in browser.text("#flights")
    browser.tap("#flights [value^='b ']")
    assert all(words in browser.text("#summary") for words in ("Only drone-1 #", "1 find:", "31 pictures"))
    browser.tap("#alone")
    assert "2 finds" in browser.text("#summary")


def test_a_flight_over_the_antimeridian_is_drawn_in_one_piece(browser, open_report):
    open_report(over_antimeridian(leg(0, 101, missed=range(45, 55))))
    image = map_picture(browser)
    examined, missed = columns(image, WIFI), columns(image, MISSED)
    assert browser.text("#scale").endswith(" m")
    assert (missed.mean() - examined[0]) / (examined[-1] - examined[0]) == pytest.approx(0.5, abs=0.02)


def test_a_briefing_from_a_phone_has_every_find_the_gaps_the_filter_and_a_true_scale(browser, open_report):
    browser.use("phone")
    finds = [spotted(0, 60 + n / 4, f"thing-{n}", 0.9 if n % 10 else 0.2) for n in range(1, 60)]
    open_report([*leg(0, 101, missed=range(40, 50)), *finds])
    last = flying(100)
    assert on_map(browser, (last.lon_deg, last.lat_deg))[0] < browser.box("#fit")["left"]
    browser.tap("#more-filters")
    browser.type("#score", "0.5")
    pages, text = printed(browser)
    listed, hidden = text.split("Hidden by the filter (5)")
    assert sorted(map(int, re.findall(r"No\. \d+ thing-(\d+)", listed))) == [n for n in range(1, 60) if n % 10]
    assert hidden.startswith(" No. 10, No. 20, No. 30, No. 40, No. 50") and "Pictures missed 10 pictures" in hidden
    assert "Filter: kept or not judged; score at least 0.5; all flights" in text
    chart = max((each.image for each in pages[0].images), key=lambda image: image.width)
    flown = columns(chart.convert("RGB"), WIFI)  # but for the last 15 m, under the drone's marker
    browser.devtools("Emulation.setEmulatedMedia", media="print")
    drawn, bar, metres = browser.box(".chart canvas"), browser.box(".chart .scale"), browser.text(".chart .scale")
    browser.devtools("Emulation.setEmulatedMedia", media="")
    assert drawn["width"] / drawn["height"] == pytest.approx(chart.width / chart.height, rel=0.01)
    flown_m = np.ptp(flown) / chart.width * drawn["width"] / bar["width"] * int(metres.removesuffix(" m"))
    assert flown_m == pytest.approx(985, rel=0.01) and f" {metres} " in text
