"""Searches with real edges and daemons."""

import os

from benchmarks.spare import picture, recover
from tests.daemon.fleets import command, fleet, wait_until_delivered
from tests.report.flights import labels
from tests.searches.test_apart import lost
from uav_runtime.report.gather import gather
from uav_sitl.processes import amend_config, wait_for


def test_a_spare_gets_the_whole_search_back_after_every_process_was_killed(tmp_path):
    got = recover(tmp_path, pictures=12, drones=1)
    assert got.spare == got.first and (got.spare["name"], got.spare["overviews"]) == ("Ridge", 12)
    assert [got.spare["finds"][number][0] for number in (1, 2, 11)] == ["kept", None, "dismissed"]


def test_a_picture_that_is_examined_after_a_restart_goes_to_the_search_it_was_taken_in(tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    with fleet(tmp_path, radios=False, start=False) as bench:
        drone, state = bench.drones[0], bench.edge.folder / "state"
        amend_config(drone.config, {"watch": {"folder": str(photos), "workload": "boxer"}})
        drone.start()
        with drone.client() as client:
            client.run("finder", b"find old")
        drone.stop()
        (photos / "old.jpg").write_bytes(picture(1))
        assert command("search", "start", "New", "--config", bench.edge.config).returncode == 0
        bench.start()
        (tmp_path / "copy.jpg").write_bytes(picture(2))
        os.utime(tmp_path / "copy.jpg", (1e9, 1e9))
        (tmp_path / "copy.jpg").rename(photos / "copy.jpg")
        with drone.client() as client:
            client.run("finder", b"find new")
        wait_for(lambda: drone.status()["watch"]["done"] == 2, "both pictures")
        wait_until_delivered(drone)
        for paths in ([state], [tmp_path]):
            new, old = gather(paths), gather(paths, search="first")
            assert (labels(new), labels(old), lost(new)) == (["find new", "thing"], ["find old", "thing"], [])
            assert {each.picture for section in new.sections for each in section.with_detections} == {None, "copy.jpg"}
