"""A real drone whose board is too slow, and which has only LTE until it comes home."""

import time

from tests.daemon.fleets import HERE, fleet, stored, wait_until_delivered
from tests.workloads.test_light import PHOTO
from uav_runtime.report.gather import gather
from uav_sitl.processes import amend_config, wait_for


def test_a_first_look_goes_as_a_light_copy_and_the_exact_picture_follows(tmp_path):
    table = {"workloads": {"imagines": {"call": "sample_workloads:imagines", "path": HERE, "light": True}}}
    added = []
    with fleet(tmp_path, drone={"board": {"slowdown": 20.0}, "routing": {"within_s": 5}}, start=False) as bench:
        drone = bench.drones[0]
        for service in (drone, bench.edge):
            amend_config(service.config, table)
        bench.start()
        bench.set_link(drone, "wifi", 0)
        wait_for(lambda: not drone.status()["links"]["wifi"]["up"], "Wi-Fi to go down")
        with drone.client() as client:
            assert len(client.run("imagines", PHOTO, 60, "lte").output["detections"]) == 1

            def fly_on():
                added.append(client.add("imagines", PHOTO + bytes(len(added))))
                time.sleep(0.5)
                return any(each.light for each in stored(bench))

            wait_for(fly_on, "a light copy's result", 60)
        bench.set_link(drone, "wifi", 100)
        wait_until_delivered(drone)
        records = [each for each in stored(bench) if each.purpose != "client"]
        saved = bench.edge.folder / "state" / "pictures"
        first = next(each for each in records if each.light)
        assert wait_for(lambda: next(saved.rglob(f"*-{first.id}.reduced"), None), "it").stat().st_size == first.size
        assert {path.stat().st_size >= len(PHOTO) for path in saved.rglob("*.exact")} == {True}
        finds = gather([bench.edge.folder / "state"]).finds
    light, exact = [each for each in records if each.light], [each for each in records if not each.light]
    assert len(exact) == len(added) and {each.picture_id for each in light} <= {each.picture_id for each in exact}
    assert all(each.size < len(PHOTO) / 2 and each.result.route == "lte" for each in light)
    assert sorted(find.standing for find in finds) == ["final"] * (len(added) + 1) + ["not confirmed"] * len(light)
