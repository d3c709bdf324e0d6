"""One search area, as different programs and people write it."""

import json
import zipfile

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from uav_runtime.common.errors import UserError
from uav_runtime.report.coverage.area_files import parse_area, read_area

CORNERS = [(47.0, 8.0), (47.0, 8.01), (47.01, 8.01), (47.01, 8.0)]
RING = [[lon, lat] for lat, lon in [*CORNERS, CORNERS[0]]]
HOLE = [[8.002, 47.002], [8.004, 47.002], [8.004, 47.004], [8.002, 47.002]]
POLYGON = {"type": "Polygon", "coordinates": [RING]}


def each(template, corners=CORNERS):
    return "".join(template.format(lat=lat, lon=lon, n=n) for n, (lat, lon) in enumerate(corners, 1))


def kml(body):
    return f'<?xml version="1.0" encoding="UTF-8"?><kml xmlns="http://www.opengis.net/kml/2.2">{body}</kml>'


def ring(points):
    return f"<LinearRing><coordinates>{' '.join(f'{lon},{lat},0' for lon, lat in points)}</coordinates></LinearRing>"


def plan(**parts):
    return json.dumps({"fileType": "Plan", "version": 1, "mission": {"items": []}, **parts})


KML = kml(f"<Placemark><Polygon><outerBoundaryIs>{ring(RING)}</outerBoundaryIs></Polygon></Placemark>")
HOME = "QGC WPL 110\n0\t1\t0\t16\t0\t0\t0\t0\t46.9\t7.9\t500\t1\n"
FILES = {
    "geojson": json.dumps(POLYGON),
    "geojson with a pin": json.dumps(
        {
            "type": "FeatureCollection",
            "features": [
                {"geometry": {"type": "Point", "coordinates": [1, 2]}},
                {"geometry": None},
                {"geometry": POLYGON},
            ],
        }
    ),
    "geojson line": json.dumps({"type": "LineString", "coordinates": [[*point, 500, 0] for point in RING]}),
    "kml": KML,
    "kml path": kml(f"<LineString><coordinates>\n{each('{lon}, {lat} ')}</coordinates></LineString>"),
    "gpx track": '<gpx version="1.1"><trk><trkseg>'
    + each('<trkpt lat="{lat}" lon="{lon}"/>')
    + "</trkseg></trk></gpx>",
    "gpx route": '<gpx version="1.1"><rte>' + each('<rtept lat="{lat}" lon="{lon}"/>') + "</rte></gpx>",
    "poly": "#saved by Mission Planner 1.3.80\r\n" + each("{lat} {lon}\r\n", [*CORNERS, CORNERS[0]]),
    "poly with decimal commas": each("{lat} {lon}\n").replace(".", ","),
    "fen": "47.005 8.005\n" + each("{lat} {lon}\n", [*CORNERS, CORNERS[0]]),
    "typed": "Sector 4\n\n" + each("{lat}, {lon}\n\n"),
    "csv with the longitude first": "Longitude;Latitude\n" + each("{lon};{lat}\n"),
    "table": "name,lat,lon,note\r" + each("corner{n},{lat},{lon},checked\r"),
    "fence": HOME + each("{n}\t0\t0\t5001\t4\t0\t0\t0\t{lat}\t{lon}\t0\t1\n"),
    "mission": HOME + each("{n}\t0\t3\t16\t0\t0\t0\t0\t{lat}\t{lon}\t60\t1\n", [CORNERS[i] for i in (0, 2, 1, 3)]),
    "plan's survey": plan(mission={"items": [{"complexItemType": "survey", "polygon": CORNERS}]}),
    "plan's fence": plan(geoFence={"polygons": [{"inclusion": True, "polygon": CORNERS}]}),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_area(tmp_path, name):
    (tmp_path / "area").write_text(FILES[name], "utf-8-sig", newline="")
    assert read_area(tmp_path / "area").symmetric_difference(shapely.Polygon(RING)).area < 1e-12


def test_a_kmz_and_its_holes(tmp_path):
    with zipfile.ZipFile(tmp_path / "area.KMZ", "w") as archive:
        archive.writestr(
            "doc.kml", KML.replace("</Polygon>", f"<innerBoundaryIs>{ring(HOLE)}</innerBoundaryIs></Polygon>")
        )
    assert read_area(tmp_path / "area.KMZ").area == pytest.approx(shapely.Polygon(RING, [HOLE]).area)


def test_an_area_across_the_antimeridian_stays_small():
    assert parse_area("0 179.99\n0 -179.99\n0.01 -179.99\n0.01 179.99").area == pytest.approx(0.0002)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "no polygon"),
        ('{"type": "Point", "coordinates": [8, 47]}', "no polygon"),
        ("47 8\n47 8.01", "at least 3"),
        ("47 8\n47 8.01\n47 8.02", "no ground"),
        ("47 8\n47.01 8.01\n47 8.01\n47.01 8", "crosses itself"),
        ("47 8\n47 8.01\n47.01 north\n47.01 8", "line 3"),
        ("lat,lon\nn/a,8.0\n47,8.01\n47.01,8.01\n47.01,8", "line 2"),
        ("47.0 8.0 x\n47 8.01\n47.01 8.01\n47.01 8", "line 1"),
        (json.dumps({"type": "Polygon", "coordinates": [[[5e5, 5e6], [6e5, 5e6], [6e5, 6e6]]]}), "not a latitude"),
        ("<kml><Polygon>", "no element found"),
        ('{"type": "Polygon", "coordinates": [7]}', "not laid out"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, why):
    (tmp_path / "area").write_text(text)
    with pytest.raises(UserError, match=why):
        read_area(tmp_path / "area")


@given(
    st.sampled_from(list(FILES.values())),
    st.integers(0, 400),
    st.integers(0, 9),
    st.text('0189e.,-[]{}<>" \nnaf', max_size=4),
)
@settings(max_examples=400, derandomize=True, deadline=None)
def test_a_damaged_file_gives_a_sound_area_or_a_cause(text, start, length, new):
    try:
        area = parse_area(text[:start] + new + text[start + length :])
    except ValueError as error:
        assert str(error)
    else:
        assert area.is_valid and area.area > 0
