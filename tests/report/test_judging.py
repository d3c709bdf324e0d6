"""Keeping, dismissing, noting and splitting finds, on the live page and on a spare edge."""

import contextlib
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from PIL import Image, ImageDraw
from shapely import box as rectangle

from tests.report.flights import caught_up
from tests.report.sweeps import CAMERA, CHART, ground_with, picture
from uav_runtime.common.detections import detections_in
from uav_runtime.common.errors import UserError
from uav_runtime.common.picture_check import Crops
from uav_runtime.report.coverage.area_files import area_bytes
from uav_runtime.report.finds import keeper
from uav_runtime.report.finds.numbering import Numbering
from uav_runtime.report.gather import gather
from uav_runtime.report.live.finds import OutOfDate
from uav_runtime.report.live.updates import PageUpdates
from uav_runtime.report.storage import decisions
from uav_runtime.report.storage.store import Store
from uav_runtime.workloads.crops import sheet
from uav_runtime.workloads.pictures import DecodedPicture
from uav_sitl.scenery.camera import Pose

SPOT, BESIDE = (100, 5), (100, 7)
ROCK, PERSON = [(215, 215, 210)] * 2, [(200, 40, 40), (40, 40, 70)]


def look(number, things, east_m=None, yaw_deg=90.0, bare=False, **changes):
    """`things` has each one's two colours, by its place. All are of one size, and the detector calls all people."""
    east_m = 80 + 7 * number if east_m is None else east_m
    record = picture(number, ground_with(*things), east_m, 0, yaw_deg=yaw_deg, bare=bare)
    pose = Pose(CHART.place(east_m, 0), 60.0, yaw_deg, 0.0, 0.0)
    image = Image.fromarray(CAMERA.picture(ground_with(), pose, number).rgb)
    for detection, colours in zip(record.result.output["detections"], things.values(), strict=True):
        x0, y0, x1, y1 = detection["box"]
        x, y = round((x0 + x1) / 2), round((y0 + y1) / 2)
        detection["box"] = [x - 5.0, y - 5.0, x + 5.0, y + 5.0]
        for half, colour in enumerate(colours):
            ImageDraw.Draw(image).pieslice((x - 5, y - 5, x + 4, y + 4), 180 * half, 180 * half + 180, colour)
    crops = sheet(DecodedPicture(image, *image.size), detections_in(record.result.output))
    return replace(record, **{"crops": crops, "picture_id": str(number), **changes})


class Edge:
    def __init__(self, store):
        self.store, self.updates = store, PageUpdates(store)
        self.finds = self.updates.finds

    def add(self, *records):
        self.store.add("drone-1", "run", records)
        return self.shown()

    def shown(self):
        """Each find's verdict and tasks, by its number."""
        self.updates.work(whole=True)
        return {find.number: (find.verdict, *sorted(at.task for at in find.sightings)) for find in self.finds.all()}

    def judge(self, number, verdict):
        self.finds.judge(number, verdict, None, None)

    def split(self, number, *tasks):
        sightings = [each for each in self.finds.find(number).sightings if each.task in tasks]
        return self.finds.split(number, sightings, None)[0].number

    def piece(self):
        return self.store.use(lambda database: decisions.changes_since(database, 0))[0]

    def restore(self, piece):
        self.store.use(lambda database: decisions.restore(database, piece))
        return self.shown()


@pytest.fixture
def edge(store):
    return Edge(store)


@pytest.fixture
def dismissed(edge):
    assert edge.add(look(1, {SPOT: ROCK})) == {1: (None, 1)}
    edge.judge(1, "dismissed")
    return edge


@pytest.fixture
def spare(tmp_path):
    with contextlib.closing(Store(tmp_path / "spare")) as store:
        store.use(decisions.take_over)
        yield Edge(store)


def test_a_dismissed_rock_stays_dismissed_when_it_is_seen_again_from_another_side(dismissed):
    assert dismissed.add(look(2, {SPOT: ROCK}), look(3, {SPOT: ROCK}, yaw_deg=230.0)) == {1: ("dismissed", 1, 2, 3)}


@pytest.mark.parametrize(
    "later",
    [
        lambda: look(2, {SPOT: PERSON}),
        lambda: look(2, {SPOT: [ROCK[0], PERSON[1]]}),
        lambda: look(2, {BESIDE: PERSON}),
        lambda: look(2, {(100, 11): ROCK}),
        lambda: look(2, {SPOT: ROCK}, bare=True),
        lambda: look(2, {SPOT: ROCK}, crops=None),
        lambda: look(2, {SPOT: ROCK}, crops=b"damaged"),
    ],
    ids=["on the spot", "half on it", "beside it", "its twin", "by place alone", "no crop", "damaged crop"],
)
def test_a_dismissal_passes_to_nothing_else(dismissed, later):
    assert dismissed.add(later()) == {1: ("dismissed", 1), 2: (None, 2)}
    assert dismissed.finds.find(2).unread


def test_a_person_beside_a_dismissed_rock_is_a_new_find(dismissed):
    assert dismissed.add(look(2, {SPOT: ROCK, (100, 9): PERSON})) == {1: ("dismissed", 1, 2), 2: (None, 2)}


def test_a_kept_find_gains_sightings_even_by_place(edge):
    edge.add(look(1, {SPOT: PERSON}, bare=True))
    edge.judge(1, "kept")
    assert edge.add(look(2, {SPOT: PERSON}, bare=True)) == {1: ("kept", 1, 2)}


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [
        ("kept", "kept", True),
        ("kept", "dismissed", False),
        ("dismissed", "kept", False),
        (None, "dismissed", False),
        ("dismissed", "unread", True),
        ("dismissed", "read", False),
    ],
)
def test_a_late_overview_merges_only_finds_whose_verdicts_agree(edge, monkeypatch, first, second, merged):
    monkeypatch.setattr(keeper, "OVERVIEW_WAIT_S", 0.0)
    late = look(2, {SPOT: ROCK})
    assert len(edge.add(look(1, {SPOT: ROCK}), replace(late, overview=None))) == 2
    edge.judge(1, first)
    if second.endswith("read"):
        edge.finds.mark_seen([2], second == "read", None)
    else:
        edge.judge(2, second)
    edge.store.add_crops({("drone-1", "run", 2): Crops(None, late.overview)})
    assert len(edge.shown()) == (1 if merged else 2)
    assert (edge.finds.find(1).verdict, edge.finds.find(2).number) == (first, 1 if merged else 2)


def test_a_dismissal_that_comes_while_a_picture_is_compared_does_not_take_it_in(edge, monkeypatch):
    edge.add(look(1, {SPOT: ROCK}))
    decide = Numbering.decide

    def interrupted(*arguments):
        made = decide(*arguments)
        monkeypatch.undo()
        edge.judge(1, "dismissed")
        return made

    monkeypatch.setattr(Numbering, "decide", interrupted)
    assert edge.add(look(2, {SPOT: PERSON})) == {1: ("dismissed", 1), 2: (None, 2)}


def test_a_find_is_not_dismissed_with_a_sighting_that_the_operator_has_not_seen(edge):
    edge.add(look(1, {SPOT: ROCK}), look(2, {SPOT: PERSON}))
    with pytest.raises(OutOfDate, match="Find 1 has a new sighting"):
        edge.finds.judge(1, "dismissed", 1, None)
    assert edge.finds.judge(1, "kept", 1, None)[0].verdict == "kept"


def test_a_split_lasts_and_takes_a_pictures_light_copy_with_it(edge):
    person = look(2, {SPOT: PERSON})
    edge.add(look(1, {SPOT: ROCK}), person, replace(person, id=9, light=True))
    edge.judge(1, "dismissed")
    with pytest.raises(UserError, match="leave at least one"):
        edge.split(1, 1, 2)
    assert edge.split(1, 2) == 2
    assert edge.shown() == {1: ("dismissed", 1), 2: (None, 2)} and edge.finds.find(2).unread
    edge.judge(1, None)
    again = Edge(edge.store)
    assert [len(each) for each in again.add(look(3, {SPOT: ROCK})).values()] in ([3, 2], [2, 3])


def test_a_provisional_find_goes_only_when_it_is_dismissed_and_stays_so_when_it_is_confirmed(edge):
    exact = look(1, {SPOT: ROCK, (100, -15): PERSON})
    edge.add(replace(exact, id=9, light=True))
    edge.judge(1, "dismissed")
    del exact.result.output["detections"][1]
    assert edge.add(exact) == {1: ("dismissed", 1), 2: (None, 9)}


def examined_again(record, number, change):
    detections = change([dict(each) for each in record.result.output["detections"]])
    result = replace(record.result, output={"detections": detections}, made_by="detect 2 threshold=0.7")
    return replace(record, id=number, result=result, overview=None)


@pytest.mark.parametrize("again_first", [False, True])
@pytest.mark.parametrize(
    "change",
    [list, lambda found: found[1:], lambda _: [], lambda found: [each | {"label": "human"} for each in found[::-1]]],
    ids=["the same", "fewer", "none", "renamed"],
)
def test_a_changed_detector_doubles_no_find_and_loses_no_verdict(edge, change, again_first):
    first = look(1, {SPOT: ROCK, (100, -15): PERSON})
    edge.add(first)
    edge.judge(1, "dismissed")
    edge.judge(2, "kept")
    edge.store.add("drone-1", "a run" if again_first else "the next run", [examined_again(first, 5, change)])
    assert {number: each[0] for number, each in edge.shown().items()} == {1: "dismissed", 2: "kept"}
    report = gather([edge.store.path])
    assert [(find.number, find.verdict) for find in report.finds] == [(1, "dismissed"), (2, "kept")]
    assert report.coverage.detectors == ["detect", "detect 2 threshold=0.7"]
    assert sum(section.totals.repeated for section in report.sections) == 1


@pytest.mark.parametrize(("right", "verdicts"), [(117.0, ["dismissed"]), (220.0, ["dismissed", None])])
def test_a_box_that_has_shrunk_stays_dismissed_but_not_one_that_has_outgrown_its_crop(edge, right, verdicts):
    def boxed(right):
        return lambda found: [found[0] | {"box": [100.0, 100.0, right, 160.0]}]

    first = look(1, {SPOT: ROCK})
    first.result.output["detections"] = boxed(160.0)(first.result.output["detections"])
    edge.add(first)
    edge.judge(1, "dismissed")
    edge.store.add("drone-1", "a run", [examined_again(first, 2, boxed(right))])
    assert [verdict for verdict, *_ in edge.shown().values()] == verdicts


def test_the_report_and_a_restarted_edge_have_what_was_decided(edge):
    edge.add(look(1, {SPOT: ROCK}), look(2, {SPOT: PERSON}), look(3, {(100, -15): PERSON}))
    edge.judge(edge.split(1, 2), "kept")
    edge.finds.note(2, "<b>ask Ana</b>", None)
    edge.finds.mark_seen([1, 2], True, None)
    corners = CHART.place(0, 0)[::-1] + CHART.place(200, 50)[::-1]
    edge.updates.set_area(area_bytes(rectangle(*corners)))
    live, again, report = edge.updates.report(), Edge(edge.store).updates.report(), gather([edge.store.path])
    assert [(each.verdict, each.note) for each in live.finds] == [(None, ""), (None, "<b>ask Ana</b>"), ("kept", "")]
    assert live.finds == again.finds == report.finds and edge.updates.kept() == live.finds[2:]
    assert "in the search area" in live.coverage.summary == report.coverage.summary
    assert caught_up(edge.updates)["coverage"][-1]["shown"]["area"]


@pytest.mark.parametrize("late", [False, True])
def test_a_spare_gets_the_numbers_and_verdicts_back(dismissed, spare, late):
    dismissed.add(look(2, {(100, -15): PERSON}))
    dismissed.judge(2, "kept")
    if not late:
        assert spare.restore(dismissed.piece()) == {}
    shown = spare.add(look(1, {SPOT: ROCK}), look(2, {(100, -15): PERSON}), look(3, {SPOT: PERSON}))
    assert min(shown) > 5000 if late else min(shown) == 1
    *earlier, (new, person) = spare.restore(dismissed.piece()).items()
    assert earlier == [(1, ("dismissed", 1)), (2, ("kept", 2))] and new > 5000 and person == (None, 3)
    assert all(spare.finds.find(number) for number in shown)
    both = gather([dismissed.store.path, spare.store.path]).finds
    assert [(each.number, each.verdict) for each in both] == [(1, "dismissed"), (2, "kept"), (new, None)]


def test_a_verdict_that_cannot_be_stored_is_not_shown(dismissed):
    dismissed.store.use(lambda database: database.sql.execute("PRAGMA query_only = ON"))
    with pytest.raises(OSError):
        dismissed.judge(1, "kept")
    assert dismissed.shown() == {1: ("dismissed", 1)}
    assert caught_up(dismissed.updates)["fault"] is None  # The store has been opened again, and works.


def test_a_picture_that_cannot_be_compared_still_gets_its_number(edge, monkeypatch):
    monkeypatch.setattr(Numbering, "_compare", lambda *_: 1 / 0)
    assert edge.add(look(1, {SPOT: ROCK}), look(2, {SPOT: ROCK})) == {1: (None, 1), 2: (None, 2)}


def test_the_operator_is_answered_while_the_numbering_is_stuck(edge, monkeypatch):
    edge.add(look(1, {SPOT: ROCK}))
    comparing, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(Numbering, "_compare", lambda *_: (comparing.set(), go_on.wait(60)))
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(edge.add, look(2, {SPOT: ROCK}))
        assert comparing.wait(60)
        edge.judge(1, "kept")
        assert b'"kept"' in edge.updates.news("", "") and not adding.done()
        go_on.set()


def opened(served):
    update = {"more": True}
    while update["more"]:
        update = served.get("/updates").json()
    return update


def test_the_routes_judge_a_find_and_tell_other_devices(served):
    served.store.add("drone-1", "run", [look(1, {SPOT: ROCK}), look(2, {SPOT: PERSON})])
    update = opened(served)
    ((number, *_, sightings, _, verdict, note, unread, _),) = update["finds"]
    assert (number, len(sightings), verdict, note, unread) == (1, 2, None, "", True)
    assert [(each["drone"], each["number"]) for each in update["flights"]] == [("drone-1", 1)]

    detail = served.get("/finds/1").json()
    *_, size, (pixel_m,), _ = detail["sightings"][0]["picture"]
    assert size == list(CAMERA.size) and pixel_m == pytest.approx(80 / 480, rel=0.01) and detail["positions"]["mgrs"]
    assert Image.open(io.BytesIO(served.get("/overview?drone=drone-1&run=run&task=2").body)).size == CAMERA.size

    (kept,) = served.post("/finds/1/verdict", {"verdict": "kept", "store": update["store"]}).json()["finds"]
    assert kept[8:11] == ["kept", "", False]
    assert served.get(f"/updates?epoch={update['epoch']}&since={update['version']}&wait=1").json()["finds"] == [kept]
    assert served.post("/finds/1/note", {"note": "שלום"}).json()["finds"][0][9] == "שלום"
    assert served.post("/finds/1/split", {"sightings": sightings[1:]}).json()["number"] == 2
    assert [each[10] for each in served.post("/finds/seen", {"numbers": [1, 2, 77]}).json()["finds"]] == [False] * 2

    for path, body, status in [
        ("/finds/3/verdict", {"verdict": "kept"}, 404),
        ("/finds/1/verdict", {"verdict": "maybe"}, 400),
        ("/finds/1/verdict", {}, 400),
        ("/finds/1/verdict", {"verdict": None, "store": "another"}, 409),
        ("/finds/1/note", {"note": "x" * 2001}, 400),
        ("/finds/1/split", {"sightings": sightings[1:]}, 409),
        ("/finds/1/split", {"sightings": []}, 400),
    ]:
        assert served.post(path, body).status == status
    assert served.get("/finds/1").json()["find"][8:10] == ["kept", "שלום"]
