"""A real edge and daemon: a find's full picture reaches the page, and the card's pictures are examined again."""

import contextlib
import io
import json
import random
import signal
from collections import Counter

import pytest
from PIL import Image

from benchmarks.served import request
from tests.daemon.fleets import command, fleet, stored, wait_until_delivered
from uav_runtime import Frame
from uav_runtime.report.storage.store import Store
from uav_runtime.system.page_link import read_link
from uav_sitl.processes import amend_config, wait_for


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    (folder / "photos").mkdir()
    config = {
        "watch": {"folder": folder / "photos", "workload": "boxer"},
        "routing": {"policy": "local"},
        "links": {"lte": {"budget_mb": 2}},
    }
    with fleet(folder / "fleet", drone=config) as bench:
        bench.photos = folder / "photos"
        yield bench


def noise(seed, size=(320, 240)):
    file = io.BytesIO()
    Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1])).save(file, "JPEG", quality=95)
    return file.getvalue()


def page(bench, path, body=None):
    link = read_link(bench.edge.folder / "state")
    return request(link.url, path, body, Authorization=f"Bearer {link.secret}")


def path_of(bench, make):
    """Of the picture of the find that `make` brings about."""

    def paths():
        query = "SELECT name, task FROM pictures JOIN runs ON run = id"
        with contextlib.closing(Store(bench.edge.folder / "state")) as store:
            rows = store.use(lambda database: database.sql.execute(query).fetchall())
        return {f"/pictures/drone-1/{run}/{task}" for run, task in rows}

    before = paths()
    make()
    return wait_for(lambda: paths() - before, "the find").pop()


def run(bench, picture, route):
    with bench.drones[0].client() as client:
        return path_of(bench, lambda: client.run("boxer", picture, 60.0, route))


def watched(bench, name, picture):
    return path_of(bench, lambda: (bench.photos / name).write_bytes(picture))


def reaches(bench, path, state, reason=""):
    def reached():
        now = page(bench, path).json()
        return now if now["state"] == state and reason in (now["reason"] or "") else None

    return wait_for(reached, f"{state} {reason}", 60)


def original(bench, path):
    return page(bench, reaches(bench, path, "here")["original"]).body


def test_a_picture_that_ran_at_the_edge_is_there(bench):
    path = run(bench, noise(1), "wifi")
    assert original(bench, path) == noise(1)
    state = page(bench, path).json()
    assert page(bench, state["image"]).body == noise(1)
    assert state["boxes"] == [{"index": 0, "label": "thing", "box": [10 / 320, 20 / 240, 30 / 320, 40 / 240]}]
    assert [page(bench, path + rest).status for rest in ("999", "x")] == [404, 404]


def test_a_shared_frame_is_kept_as_it_was_when_it_ran(bench):
    frame = Frame(200, 100)
    frame.payload[-3:] = b"\x01\x02\x03"
    path = run(bench, frame, "local")
    frame.payload[-3:] = bytes(3)
    assert page(bench, path).json()["state"] == "absent"
    page(bench, path, {})
    shown = Image.open(io.BytesIO(page(bench, reaches(bench, path, "here")["image"]).body))
    assert (shown.format, shown.getpixel((199, 99))) == ("PNG", (1, 2, 3))


def test_a_watched_picture_is_found_under_a_new_name_but_not_once_it_has_gone(bench):
    moved, gone = watched(bench, "moved.jpg", noise(2)), watched(bench, "gone.jpg", noise(3))
    (bench.photos / "moved.jpg").rename(bench.photos / "renamed.jpg")
    (bench.photos / "gone.jpg").unlink()
    page(bench, gone, {})

    def comes():  # It cannot until the daemon has seen the new name.
        state = page(bench, moved).json()["state"]
        if state in ("absent", "failed"):
            page(bench, moved, {})
        return state == "here"

    wait_for(comes, "the renamed picture")
    assert original(bench, moved) == noise(2)
    reaches(bench, gone, "failed", "no longer on the drone's card")


def test_a_picture_outlasts_the_reuse_of_its_name(bench):
    _, second, _ = (watched(bench, "latest.jpg", noise(seed)) for seed in (5, 6, 7))
    page(bench, second, {})
    assert original(bench, second) == noise(6)


def test_a_request_keeps_to_the_lte_budget_and_outlasts_kills_of_both_ends(bench):
    drone, pictures = bench.drones[0], [noise(8, (1600, 1200)), noise(9), noise(10)]
    large, small, withdrawn = (run(bench, picture, "local") for picture in pictures)
    bench.set_link(drone, "wifi", 0)
    page(bench, withdrawn, {"lte": False})
    reaches(bench, withdrawn, "waiting", "out of Wi-Fi range")
    assert page(bench, withdrawn, {"cancel": True}).json()["state"] == "absent"
    page(bench, small, {})
    assert original(bench, small) == pictures[1]
    page(bench, large, {})
    assert reaches(bench, large, "waiting", "LTE budget")["size"] == len(pictures[0]) > 2e6
    assert drone.status()["links"]["lte"]["budget"]["used_mb"] < 1

    drone.kill()
    bench.edge.kill()
    bench.edge.start()
    reaches(bench, large, "waiting", "drone-1 is silent")
    bench.set_link(drone, "wifi", 40)
    drone.start()
    assert original(bench, large) == pictures[0]
    assert page(bench, withdrawn).json()["state"] == "absent"


def test_pictures_are_examined_again_once_and_only_by_the_edges_workload(bench):
    def order(*arguments):
        return command("examine-again", "--config", bench.edge.config, *arguments)

    def examinations():
        wait_until_delivered(drone)
        return Counter(each.picture_id for each in stored(bench) if each.result.workload == "anomaly")

    def status():
        return page(bench, "/edge/examine_again_status", {}).json()["drones"]

    drone = bench.drones[0]
    with drone.client() as client:
        for seed in (11, 12, 13):
            client.add("anomaly", noise(seed))
    assert list(examinations().values()) == [1, 1, 1]
    amend_config(drone.config, {"follow_edge": False, "workloads": {"anomaly": {"threshold": 0.77}}})
    drone.stop()
    assert "no workload 'x'" in page(bench, "/edge/examine_again", {"workload": "x"}).text
    assert page(bench, "/edge/examine_again", {"workload": "anomaly"}).json()["drones"][0]["state"] == "waiting"
    drone.start()
    wait_for(lambda: "not yet the same" in status()[0]["reason"], "the drone to wait")
    assert list(examinations().values()) == [1, 1, 1]

    amend_config(bench.edge.config, {"workloads": {"anomaly": {"threshold": 0.77}}})
    bench.edge.signal(signal.SIGHUP)
    wait_for(lambda: status()[0]["state"] == "taken", "the order to be taken", 60)
    assert list(examinations().values()) == [2, 2, 2]
    assert json.loads(order("--status", "--json").stdout)["drones"][0]["pictures"] == 3
    assert drone.status()["backlog"]["missed"] == 0
