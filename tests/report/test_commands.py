import csv
import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from benchmarks.made_up_flights import numbered, task
from tests.report.flights import flying, found, leg, write_log
from uav_runtime.cli.common import Commands
from uav_runtime.cli.report import import_logs, report
from uav_runtime.report import gather
from uav_runtime.report.records.runs import Run

FLIGHT = numbered([*leg(0, 20, missed=[5]), task(0, 10.5, flying(10.5), output=found("person", "dog"))])


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uav_runtime.cli.report.log_to_stderr", lambda: None)
    Path("edge").mkdir(exist_ok=True)
    Path("edge/config.toml").write_text('listen = "127.0.0.1:7447"\n')
    return lambda line: CliRunner().invoke(Commands(commands=[report, import_logs]), line, catch_exceptions=False)


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_any_mix_of_sources_counts_each_record_once(run, store):
    log = write_log(Path("drone-1/state/log"), FLIGHT, emulated=True)
    write_log(Path("edge/state/logs/drone-1"), FLIGHT[:30])
    store.add("drone-1", "run", FLIGHT[10:])
    Path("drone-1/config.toml").write_text('[workloads.detect]\nmodel = "absent.onnx"\n')
    for sources in (".", f". drone-1 {log} edge/state/results.sqlite", "--config drone-1/config.toml"):
        assert "1 drone(s) (emulated), 2 find(s) in 2 detection(s), 1 gap(s)" in run(f"report {sources}").output
    assert "2 find(s) in 2 detection(s), 1 gap(s)" in run("report --config edge/config.toml").output


@pytest.fixture
def exported(run):
    write_log(Path("logs"), [*FLIGHT, task(22, 30, None, output=found("cat"))])
    run("report logs --geojson a.geojson --csv a.csv")


def test_the_geojson_has_a_shape_for_each_detection_and_gap(exported):
    features = json.loads(Path("a.geojson").read_text("utf-8"))["features"]
    shapes = [(each["properties"]["title"], each["geometry"] and each["geometry"]["type"]) for each in features]
    assert shapes == [
        ("2 person", "Point"),
        ("3 dog", "Point"),
        ("1 cat", None),
        ("missed", "LineString"),
        ("no position", None),
    ]
    where = flying(10.5)
    assert features[0]["geometry"]["coordinates"] == pytest.approx([where.lon_deg, where.lat_deg], abs=1e-7)


def test_the_csv_has_a_row_for_each_detection_and_gap(exported):
    person, _, cat, missed, _ = rows("a.csv")
    assert (person["drone_lat"], person["time"], cat["drone_lat"]) == ("47.0", "2026-09-21T14:13:30.500Z", "")
    assert missed["why"] == "expired: the deadline passed"


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =A1", "\t=A1", 'Zoë\'s "<b>",;\n=A1'])
def test_text_stays_text_in_the_csv(run, text):
    where = flying(0)
    south = type(where)(-33.5, -70.5, 0, 50)
    write_log(Path("logs"), [task(1, 0, south, output=found(text), picture=text)], drone=text)
    run("report logs --csv a.csv --geojson a.geojson")
    (row,) = rows("a.csv")
    assert {row["drone"], row["label"], row["picture"]} == {text if text.startswith("Z") else "'" + text}
    assert row["drone_lat"] == "-33.5"
    assert json.loads(Path("a.geojson").read_text("utf-8"))["features"][0]["properties"]["label"] == text


@pytest.fixture
def torn_and_foreign_files(run):
    log = write_log(Path("logs"), FLIGHT)
    log.write_bytes(log.read_bytes() + b'{"kind":"ta')
    Path("logs/flight-00000008.jsonl").write_text("")
    Path("logs/flight-00000009.jsonl").write_text("shopping list\n")
    Path("logs/results.sqlite").write_text("not a database at all")


def test_a_torn_or_foreign_file_loses_nothing_else_from_the_report(run, torn_and_foreign_files):
    assert "2 detection(s)" in run("report logs").output
    assert Path("report.html").read_text("utf-8").count("Left out of this report") == 2


def test_a_torn_or_foreign_file_loses_nothing_else_from_an_import(run, torn_and_foreign_files):
    imported = run("import --config edge/config.toml logs")
    assert imported.exit_code == 1 and "41 new" in imported.output and "2 file(s) could not be read" in imported.output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("report", "give a log file"),
        ("report absent", "absent does not exist"),
        ("report edge", "no flight logs"),
        ("report edge/config.toml", "not a flight log"),
        ("report logs --out absent/a.html", "there is no folder absent"),
        ("report logs --csv report.html", "different files"),
        ("report logs --out logs/flight-00000001.jsonl", "will not write"),
    ],
)
def test_mistakes_are_named(run, line, message):
    write_log(Path("logs"), FLIGHT)
    result = run(line)
    assert result.exit_code and message in result.output and not Path("report.html").exists()


def test_import_beside_a_running_edge(run, store):
    store.add("drone-1", "run", FLIGHT[:10], heard=Run("drone-1", "run"))
    write_log(Path("card/var/lib/uav-runtime/log"), FLIGHT)
    assert run("import --config edge/config.toml card").output == "drone-1: 31 new record(s), 10 already there\n"
    assert store.add("drone-1", "run", FLIGHT) == 0
    store.close()
    assert run("import --config edge/config.toml card").output == "drone-1: 0 new record(s), 41 already there\n"


def test_crops_past_the_bound_go_lowest_score_first_and_visibly(run, monkeypatch):
    monkeypatch.setattr(gather, "MAX_CROP_BYTES", 20)
    outputs = [{"detections": [{"label": "person", "score": score}]} for score in (0.9, 0.2, 0.5)]
    write_log(Path("logs"), [task(n, n, flying(n), output=each, crops=bytes(10)) for n, each in enumerate(outputs)])
    assert [task_id for _, _, task_id in gather.gather([Path("logs")]).sheets.kept] == [0, 2]
    assert "3 detection(s)" in run("report logs").output
    assert "lowest scores are left out" in Path("report.html").read_text("utf-8")


def test_a_store_in_a_folder_that_cannot_be_written_is_read_to_its_last_record(run, store, monkeypatch):
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))
    store.add("drone-1", "run", FLIGHT[:-1])
    store.use(lambda database: database.sql.execute("PRAGMA wal_checkpoint"))
    store.add("drone-1", "run", FLIGHT[-1:])  # only in the write-ahead log
    assert "2 detection(s)" in run("report edge").output
    store.close()
    assert "2 detection(s)" in run("report edge").output
