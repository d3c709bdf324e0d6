import xml.etree.ElementTree as ET

import pytest

from tests.sitl.commands import said, summary_of
from uav_sitl.commands.demo import LANE_M, LTE_RANGE_M
from uav_training.recordings.flight_logs import read_runs, scenario_of


@pytest.mark.timeout(400)  # On a busy machine the demo flies slower.
def test_the_demo_examines_every_picture_by_all_three_routes_through_the_real_drivers(tmp_path):
    summary = summary_of(tmp_path, "demo")

    assert summary["submitted"] == summary["answered"] == summary["ok"] > 50
    assert all(summary["routes"][route] for route in ("local", "wifi", "lte")), said(tmp_path)
    assert summary["targets"]["found"] > summary["targets"]["planted"] / 2
    assert summary["farthest_m"] > LTE_RANGE_M
    assert list(summary["policies"]) == ["actor", "every-picture", "local"]
    assert {policy["submitted"] for policy in summary["policies"].values()} == {summary["submitted"]}
    ours, every, local = summary["policies"].values()
    assert local["routes"]["local"] == local["ok"] > 0
    assert 0 < ours["sweep"]["lte_mb"] < every["sweep"]["lte_mb"] / 2
    assert ours["sweep"]["waiting"] == 0 and ours["sweep"]["finding_median_s"] > 0

    search = summary["search"]
    assert search["targets"] / 2 < search["found"] <= search["finds"] < search["detections"]
    assert 0 < search["error_median_m"] < 10 and search["unexamined_m2"] < search["area_m2"] / 2
    assert search["area_m2"] == pytest.approx(LANE_M * 220, rel=0.01) and search["coverage"] in said(tmp_path)

    status = summary["drones"]["drone-1"]["status"]
    assert status["sensors"]["modem"]["age_s"] is not None and status["flight"]["origin"] == "home"
    assert (status["energy"]["source"], status["energy"]["emulated"]) == ("dvfs", True)

    folder = tmp_path / summary["folder"]
    assert folder.parent == tmp_path / "runs" and any((folder / "drone-2/state/log").iterdir())
    assert len(ET.parse(folder / "routes.svg").findall(".//{*}circle")) > summary["ok"]
    assert "drone-2" in (folder / "report.html").read_text("utf-8")
    assert all(words in said(tmp_path) for words in ("all-local", "Emulated", "Ground examined within 30 s"))

    retrained_for = scenario_of(read_runs(folder))[0]
    assert retrained_for.drones == 2 and retrained_for.sweep
