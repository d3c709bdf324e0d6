"""The backlog of real daemons: added pictures, kills, a full card, and a card that is brought to the edge."""

import contextlib
import csv
import random
import shutil
import signal
import threading
import time
import zlib
from collections import Counter

import pytest

from tests.capture.photos import SYDNEY, photo
from tests.daemon.fleets import command, fleet, stored, wait_until_delivered
from uav_runtime import DaemonError, RefusedError
from uav_runtime.drone.backlog.copies import RECOUNT_S
from uav_sitl.processes import amend_config, wait_for


class Gate:
    """Nothing that it has made is examined by the `held` workload until it opens."""

    def __init__(self, folder):
        self._path = folder / "gate"
        self.close()

    def picture(self, tag, size=1000):
        return f"{tag}|{self._path}|".encode().ljust(size)

    def open(self):
        self._path.unlink()

    def close(self):
        self._path.touch()


def backlog(drone):
    return drone.status()["backlog"]


def faults(drone):
    return {fault["code"]: fault["level"] for fault in drone.status()["faults"]}


def examined(records):
    return Counter(each.result.output["crc"] for each in records if each.result.status == "ok")


def test_every_added_picture_is_examined_once_whenever_the_daemon_is_killed(tmp_path):
    chance, taken, doubtful = random.Random(1), [], []
    with fleet(tmp_path, radios=False) as bench:
        drone = bench.drones[0]

        def add_until_it_dies(client):
            with contextlib.suppress(DaemonError):
                while True:
                    doubtful.append(picture := chance.randbytes(20_000))
                    client.add("checksum", picture)
                    taken.append(picture)

        for signal_first in (None, signal.SIGHUP, None):
            with drone.client() as client:
                count, camera = len(taken), threading.Thread(target=add_until_it_dies, args=[client])
                camera.start()
                wait_for(lambda count=count: len(taken) > count + 5, "some pictures")
                if signal_first:
                    starts = drone.log.read_text().count("takes tasks")
                    drone.signal(signal_first)
                    wait_for(lambda starts=starts: drone.log.read_text().count("takes tasks") > starts, "the reload")
                time.sleep(chance.uniform(0, 0.1))
                drone.kill()
                camera.join()
            drone.start()
        wait_until_delivered(drone)
        records, last = stored(bench), backlog(drone)
    counts = examined(records)
    assert set(counts.values()) == {1} and len(counts) == len(records)
    assert set(map(zlib.crc32, taken)) <= counts.keys() <= set(map(zlib.crc32, doubtful))
    assert (last["pictures"], last["missed"], last["safe_to_switch_off"]) == (0, 0, True)
    assert {each.purpose for each in records} <= {"first_look", "backlog"}


def test_a_full_card_gives_up_empty_pictures_then_refuses_and_keeps_the_finds(tmp_path):
    gate, config = Gate(tmp_path), {"backlog_mb": 1, "routing": {"within_s": 1}}
    with fleet(tmp_path / "fleet", drone=config, radios=False) as bench, bench.drones[0].client() as client:
        drone = bench.drones[0]
        copies = drone.folder / "state" / "pictures"
        gate.open()
        for tag in ("find 1", "empty 1", "empty 2", "find 2"):
            client.add("held", gate.picture(tag, 240_000))
        wait_until_delivered(drone)
        (copies / "mine.jpg").write_bytes(b"the user's")

        gate.close()
        for tag in ("waits 1", "waits 2"):
            client.add("held", gate.picture(tag, 240_000))
        with pytest.raises(RefusedError, match=r"no room .* backlog_mb"):
            client.add("held", gate.picture("refused", 240_000))
        held = sorted(path.read_bytes().partition(b"|")[0] for path in copies.iterdir())
        assert held == [b"find 1", b"find 2", b"the user's", b"waits 1", b"waits 2"]
        assert faults(drone)["backlog.full"] == "fail"
        wait_for(lambda: "backlog.late" in faults(drone), "the ground to be late")
        status = drone.status()
        assert [status["backlog"][key] for key in ("pictures", "late", "missed")] == [2, 2, 1]
        assert not status["delivery"]["all_delivered"]
        assert "2 waiting, 2 of them first looks, 2 late" in command("status", "--config", drone.config).stdout

        min(copies.glob("0*")).rename(tmp_path / "fetched")
        time.sleep(RECOUNT_S)  # The folder is listed no more often than this.
        client.add("held", gate.picture("fits again", 240_000))
        for workload, payload, why in (("absent", b"1", "unknown workload"), ("held", b"", "empty")):
            with pytest.raises(RefusedError, match=why):
                client.add(workload, payload)
        gate.open()
        wait_until_delivered(drone)
        records = stored(bench)
    assert list(examined(records).values()) == [1] * 7
    assert sum("no room" in (each.result.error or "") for each in records) == 1
    assert max(each.late_s for each in records) > 0


def test_a_picture_that_waits_outlasts_the_reuse_of_its_name_and_a_kill(tmp_path):
    gate, photos = Gate(tmp_path), tmp_path / "photos"
    photos.mkdir()
    with fleet(tmp_path / "fleet", drone={"watch": {"folder": photos, "workload": "held"}}, radios=False) as bench:
        drone, pictures = bench.drones[0], [gate.picture(number) + b"\xff\xd9" for number in range(5)]
        for count, picture in enumerate(pictures, 1):
            (photos / "latest.jpg").write_bytes(picture)
            wait_for(lambda count=count: (now := backlog(drone))["pictures"] == count and now["safe_to_switch_off"], "")
        drone.kill()
        gate.open()
        drone.start()
        wait_until_delivered(drone)
        assert [drone.status()["watch"][key] for key in ("done", "missed")] == [5, 0]
        records = stored(bench)
    assert examined(records) == Counter(map(zlib.crc32, pictures))
    assert {each.picture for each in records} == {"latest.jpg"}


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def report(bench, folder):
    done = command("report", "--config", bench.edge.config, "--out", folder / "r.html", "--csv", folder / "r.csv")
    with (folder / "r.csv").open(encoding="utf-8-sig") as file:
        return done.stdout, [row for row in csv.DictReader(file) if row["kind"] == "detection"]


def test_the_edge_examines_a_card_and_nothing_counts_twice_when_the_drone_does_too(tmp_path):
    gate = Gate(tmp_path)
    with fleet(tmp_path / "fleet", radios=False, start=False) as bench:
        drone, card = bench.drones[0], tmp_path / "card"
        (photos := drone.folder / "photos").mkdir()
        amend_config(drone.config, {"watch": {"folder": "photos", "workload": "boxer"}})
        drone.start()
        with drone.client() as client:
            client.add("held", gate.picture("find added"))
            client.add("boxer", photo(SYDNEY, shade=1))
        (photos / "seen.jpg").write_bytes(photo(SYDNEY, shade=2))
        wait_for(lambda: (now := backlog(drone))["pictures"] == 3 and now["safe_to_switch_off"], "the still")
        logs = drone.folder / "state" / "log"
        wait_for(lambda: any('"waiting":3' in log.read_text() for log in logs.glob("flight*")), "a sample")
        drone.kill()
        gate.open()
        (photos / "unseen.jpg").write_bytes(photo(SYDNEY, shade=3))
        shutil.copytree(drone.folder, card, ignore=shutil.ignore_patterns("*.sock"))
        (card / "photos").rename(card / "elsewhere")
        before, importing = snapshot(card), ("import", "--config", bench.edge.config, card)

        first = command(*importing)
        assert first.returncode == 1 and "2 examined" in first.stdout and "1 left" in first.stdout, first
        assert "3 picture(s) were still waiting" in report(bench, tmp_path)[0]
        second = command(*importing, "--photos", card / "elsewhere")
        assert second.returncode == 0 and "2 examined, 2 of them with finds" in second.stdout, second
        assert snapshot(card) == before
        assert "examining" not in command(*importing[:-1], drone.folder).stdout
        summary, rows = report(bench, tmp_path)
        assert "waiting" not in summary and "lost" not in summary
        assert sorted(row["drone_lon"][:5] for row in rows) == ["", "151.2", "151.2", "151.2"]

        bench.start()
        wait_until_delivered(drone)
        assert len(stored(bench)) == 8
        assert sorted(row["picture"] for row in report(bench, tmp_path)[1]) == sorted(row["picture"] for row in rows)
