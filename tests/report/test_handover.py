"""Downloads, the search area and the mission, through the page's routes. GDAL is the reader."""

import csv
import io
import json
import zipfile
from pathlib import Path

import pyogrio.raw
import pytest
import shapely
from click.testing import CliRunner

from benchmarks.made_up_flights import numbered, task
from benchmarks.served import ServedPage
from tests.report.flights import flying, found, leg
from tests.report.sweeps import CHART, lanes
from uav_runtime.cli import main
from uav_runtime.missions.files import parse_mission

ODD = 'Zoë <b>&"\x01 שלום'
NOTE = "=1+1 <script>\nby the gate"


def run_report(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uav_runtime.cli.report.log_to_stderr", lambda: None)
        return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False).output


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """Find 1 is kept, 2 dismissed and 3 not judged. The second drone has find 4, which has no position."""
    with ServedPage(tmp_path_factory.mktemp("edge")) as served:
        finds = [
            task(0, at_s, flying(at_s), output=found(label)) for at_s, label in [(2, "person"), (9, "rock"), (16, ODD)]
        ]
        for each in finds:
            each.result.made_by = "detect 9be01c44 threshold=0.4"
        served.store.add("drone-1", "run", numbered([*leg(0, 20, missed=[5]), *finds]))
        served.post("/export/csv", {})  # which numbers them
        served.store.add("drone-2", "other", [task(1, 0, None, output=found("cat"))])
        served.post("/export/csv", {})
        served.post("/finds/1/verdict", {"verdict": "kept"}).json()
        served.post("/finds/1/note", {"note": NOTE}).json()
        served.post("/finds/2/verdict", {"verdict": "dismissed"}).json()
        yield served


def in_gdal(served, folder, kind, **shown):
    """The download's features, each with its fields in lower case and its shape."""
    reply = served.post(f"/export/{kind}", shown)
    (path := folder / reply.headers.get_filename()).write_bytes(reply.body)
    meta, _, shapes, columns = pyogrio.raw.read(path, layer=0)
    rows = [dict(zip(map(str.lower, meta["fields"]), row, strict=True)) for row in zip(*columns, strict=True)]
    return [row | {"shape": None if shapes is None else shapely.from_wkb(shapes[at])} for at, row in enumerate(rows)]


@pytest.mark.parametrize(("kind", "about"), [("gpx", "desc"), ("kml", "description")])
def test_a_dismissed_find_gets_no_waypoint_unless_it_is_asked_for(judged, tmp_path, kind, about):
    person, odd = in_gdal(judged, tmp_path, kind)
    assert (person["name"], odd["name"]) == ("1 person", "3 " + ODD.replace("\x01", "\ufffd"))
    assert person["shape"].distance(shapely.Point(flying(2).lon_deg, flying(2).lat_deg)) < 1e-7
    assert person[about].startswith("Kept. Within ") and odd[about].startswith("Not judged.")
    note = NOTE.replace("<script>", "&lt;script&gt;") if kind == "kml" else NOTE  # KML's descriptions are HTML.
    assert person[about].endswith(f"Detector: detect 9be01c44 threshold=0.4. Note: {note}")
    assert [each["name"] for each in in_gdal(judged, tmp_path, kind, finds=[2, 4, 99])] == ["2 dismissed rock"]
    assert judged.post(f"/export/{kind}", {}).headers["X-Unplaced"] == "1"


@pytest.mark.parametrize("kind", ["geojson", "csv"])
def test_the_record_keeps_every_detection_with_its_verdict(judged, tmp_path, kind):
    person, rock, odd, cat, *gaps = in_gdal(judged, tmp_path, kind)
    assert [each["title"] for each in (person, rock, cat)] == ["1 person", "2 dismissed rock", "4 cat"]
    assert [each["verdict"] or None for each in (person, rock, odd)] == ["kept", "dismissed", None]
    assert (person["note"], person["made_by"]) == ("'" * (kind == "csv") + NOTE, "detect 9be01c44 threshold=0.4")
    assert [each["title"] for each in gaps] == ["missed", "no position"]


def test_the_filter_limits_finds_and_gaps(judged):
    def titles(**shown):
        text = judged.post("/export/csv", shown).body.decode("utf-8-sig")
        return [row["title"] for row in csv.DictReader(io.StringIO(text, newline=""))]

    assert titles(runs=[["drone-2", "other"]]) == ["4 cat", "no position"]
    assert titles(finds=[1], runs=[["drone-1", "run"]]) == ["1 person", "missed"]
    assert titles(finds=[], runs=[]) == []
    assert judged.post("/export/csv", {"numbers": [1]}).status == 400


def test_the_geojson_has_what_caltopo_reads(judged):
    reply = judged.post("/export/geojson", {})
    person, rock = (each["properties"] for each in reply.json()["features"][:2])
    assert reply.headers.get_filename().endswith(".json") and person["description"].endswith(NOTE)
    assert (person["marker-color"], rock["marker-color"]) == ("#FF0000", "#999999")


def test_the_command_writes_the_same_files(judged, tmp_path):
    kinds = ["gpx", "kml", "geojson", "csv"]
    options = [each for kind in kinds for each in (f"--{kind}", tmp_path / kind)]
    said = run_report(judged.config.state_dir, "--out", tmp_path / "page", *options)
    assert "1 kept, 1 dismissed" in said and "1 find(s) have no position" in said
    for kind in kinds:
        assert (tmp_path / kind).read_bytes() == judged.post(f"/export/{kind}", {}).body


CORNERS = [CHART.place(*each)[::-1] for each in [(0, 0), (400, 0), (400, 200), (0, 200)]]


@pytest.fixture
def swept(tmp_path):
    with ServedPage(tmp_path / "edge") as served:
        served.store.add("drone-1", "run", lanes(0, 50))
        yield served


def kmz():
    ring = " ".join(f"{lon},{lat}" for lon, lat in CORNERS)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("doc.kml", f"<kml><LinearRing><coordinates>{ring}</coordinates></LinearRing></kml>")
    return file.getvalue()


@pytest.mark.parametrize(
    ("path", "body"), [("/area", {"corners": CORNERS}), ("/area?name=Sector.KMZ", kmz())], ids=["drawn", "loaded"]
)
def test_the_area_is_kept_for_the_mission_and_the_command(swept, tmp_path, path, body):
    assert swept.post("/refly", {}).json()["missions"] == []
    assert swept.post(path, body).json()["area_m2"] == pytest.approx(80_000, rel=0.005)
    (mission,) = swept.post("/refly", {}).json()["missions"]
    assert len(parse_mission(mission["text"]).items) > 8
    said = run_report(tmp_path / "edge", "--out", tmp_path / "page", "--refly", tmp_path / "gaps")
    assert "8.0 ha in the search area" in said and Path(tmp_path / "gaps").read_text() == mission["text"]
    assert swept.post("/area", {"clear": True}).json() == {"area_m2": None}
    assert "between the lanes" in run_report(tmp_path / "edge", "--out", tmp_path / "page")


def test_a_bad_area_is_refused_and_the_one_before_stays(swept):
    swept.post("/area", {"corners": CORNERS}).json()
    for path, body, why in [
        ("/area", {}, "it has no polygon"),
        ("/area", {"corners": CORNERS[:2]}, "needs at least 3"),
        ("/area", {"corners": [CORNERS[at] for at in (0, 2, 1, 3)]}, "crosses itself"),
        ("/area?name=a.kmz", kmz()[:50], "a.kmz is not a usable search area"),
        ("/area?name=a.jpg", b"\xff\xd8\xff", "not UTF-8"),
        ("/area?name=empty.kml", b"", "it has no polygon"),
    ]:
        reply = swept.post(path, body)
        assert reply.status == 400 and why in reply.text
    features = json.loads(swept.post("/export/geojson", {}).body)["features"]
    assert sum(each["properties"].get("area_m2", 0) for each in features) > 45_000
