import xml.etree.ElementTree as ET

import pytest

from tests.sitl.commands import said, summary_of
from uav_sitl.commands.demo import LTE_RANGE_M


def test_the_demo_answers_every_task_by_all_three_routes_through_the_real_drivers(tmp_path):
    # A lenient deadline, so that a loaded machine misses nothing.
    (tmp_path / "mine.toml").write_text("[workloads.anomaly]\ndeadline_s = 2.0\n")
    summary = summary_of(tmp_path, "demo", "--duration", 16, "--config", "mine.toml")

    assert summary["submitted"] == summary["answered"] > 10
    assert all(summary["routes"][route] for route in ("local", "wifi", "lte")), said(tmp_path)
    assert summary["targets"]["found"] > summary["targets"]["planted"] / 2
    assert summary["farthest_m"] > LTE_RANGE_M
    assert list(summary["policies"]) == ["actor", "wifi-first", "local"]
    assert {policy["submitted"] for policy in summary["policies"].values()} == {summary["submitted"]}
    local = summary["policies"]["local"]
    assert local["routes"]["local"] == local["ok"] > 0

    search = summary["search"]
    assert search["targets"] / 2 < search["found"] <= search["finds"] < search["detections"]
    assert 0 < search["error_median_m"] < 10 and search["unexamined_m2"] < search["area_m2"] / 2
    assert search["area_m2"] == pytest.approx(600 * 220, rel=0.01) and search["coverage"] in said(tmp_path)

    status = summary["drones"]["drone-1"]["status"]
    assert status["sensors"]["modem"]["age_s"] is not None and status["flight"]["origin"] == "home"
    assert (status["energy"]["source"], status["energy"]["emulated"]) == ("dvfs", True)

    folder = tmp_path / summary["folder"]
    assert folder.parent == tmp_path / "runs" and any((folder / "drone-2/state/log").iterdir())
    assert len(ET.parse(folder / "routes.svg").findall(".//{*}circle")) > summary["ok"]
    assert "drone-2" in (folder / "report.html").read_text("utf-8")
    assert "all-local" in said(tmp_path) and "Emulated" in said(tmp_path)
