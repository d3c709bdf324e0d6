"""A real daemon with a `[camera] source`."""

import asyncio
import itertools
import json
import signal
import threading
from pathlib import Path
from urllib.parse import quote

import psutil

from tests.autopilot.bench import telemetry
from tests.daemon.fleets import command, fleet, records_at, stored
from tests.stream.cameras import SIZE, MjpegCamera, number_in, numbered, write_video
from uav_runtime.report.gather import gather
from uav_sitl.autopilot import EmulatedAutopilot
from uav_sitl.processes import amend_config, free_port, wait_for

PASSWORD = "hunter2@#/ x"


def faults(drone):
    """But for `camera.blind`, since these frames are too small to show the ground."""
    return {each["code"] for each in drone.status()["faults"] if each["code"].startswith("camera")} - {"camera.blind"}


def readers(drone):
    children = psutil.Process(drone.pid).children()
    return [each for each in children if each.status() != psutil.STATUS_ZOMBIE and "stream" in each.cmdline()[4]]


def reload(drone, **camera):
    amend_config(drone.config, {"camera": camera})
    reloads = drone.log.read_text().count("takes tasks")
    drone.signal(signal.SIGHUP)
    wait_for(lambda: drone.log.read_text().count("takes tasks") > reloads, "the reload")


def one_more_frame(drone):
    picked = drone.status()["camera"]["picked"]
    wait_for(lambda: drone.status()["camera"]["picked"] > picked, "a frame")


def doctor(drone):
    checks = json.loads(command("doctor", "--config", drone.config, "--json").stdout)["checks"]
    return {check["code"]: check["message"] for check in checks}


def test_a_stream_mends_itself_and_shows_its_password_nowhere(tmp_path):
    with MjpegCamera(f"admin:{PASSWORD}".encode()) as camera:
        source = f"http://admin:{quote(PASSWORD, safe='')}@{camera.address}/video?token=hunter2"
        with fleet(tmp_path, drone={"camera": {"source": source, "workload": "boxer"}}, radios=False) as bench:
            drone, seen = bench.drones[0], []
            one_more_frame(drone)
            assert not any(word in Path(f"/proc/{drone.pid}/maps").read_text() for word in ("libav", "cv2", "shapely"))
            seen += [str(each.cmdline()) + str(each.environ()) for each in readers(drone)]

            reload(drone, delay_s=0.2)
            one_more_frame(drone)
            assert camera.connections == 1 and not faults(drone)

            for state, code in (("silent", "camera.stalled"), ("off", "camera.open")):
                camera.state = state
                wait_for(lambda code=code: code in faults(drone), code)
                seen.append(str(drone.status()))
            camera.state = "on"
            wait_for(lambda: not faults(drone), "the stream to mend")

            readers(drone)[0].kill()
            wait_for(lambda: "camera.ended" in faults(drone), "the reader's death")
            camera.draw = lambda number: numbered(number, (320, 200))
            wait_for(lambda: faults(drone) == {"camera.size"}, "frames of the new size")
            assert "320 x 200" in (checks := doctor(drone))["camera.stream"]
            assert "320 x 200" in (text := command("status", "--config", drone.config).stdout)
            reader = readers(drone)[0]
            drone.kill()
            wait_for(lambda: not reader.is_running() or reader.status() == psutil.STATUS_ZOMBIE, "the reader to end")

    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path != drone.config]
    assert not any(b"hunter2" in each for each in [*written, str([seen, checks, text]).encode()])


def test_a_recording_is_played_once_and_its_finds_are_kept(tmp_path):
    table = {"source": "../flight.mp4", "workload": "boxer"}
    with fleet(tmp_path, drone={"camera": table}, radios=False, start=False) as bench:
        drone = bench.drones[0]
        write_video(tmp_path / "flight.mp4", 130)
        assert "{} x {}".format(*SIZE) in doctor(drone)["camera.stream"]
        bench.start()
        wait_for(lambda: drone.status()["camera"]["picked"], "the first frame")
        readers(drone)[0].kill()
        wait_for(lambda: "to its end" in str(drone.status()["faults"]), "the end")
        reload(drone, hfov_deg=60)
        assert faults(drone) == {"camera.ended"} and not readers(drone)
        picked = drone.status()["camera"]["picked"]
        reload(drone, source=None)
        assert drone.status()["camera"] is None and not faults(drone)

    records = sorted(records_at(drone.folder / "state"), key=lambda record: record.time_s)
    numbers = [number_in((drone.folder / "state" / record.picture).read_bytes()) for record in records]
    assert len(records) == picked > 1 and numbers == sorted(set(numbers))
    began_s = [record.time_s - number / 30 for record, number in zip(records, numbers, strict=True)]
    assert max(began_s) - min(began_s) < 1 / 30


def test_a_parked_drone_only_checks_its_camera_and_searches_once_it_flies(tmp_path):
    port, flying = free_port(), threading.Event()

    def packets():
        for step in itertools.count():
            aloft = flying.is_set()
            yield step / 4, telemetry(step / 4, 0, 60 * aloft, armed=aloft, fix=3 if aloft else 1)

    with MjpegCamera() as camera:
        tables = {"camera": {"source": f"http://{camera.address}/", "workload": "boxer", "hfov_deg": 60}}
        with fleet(tmp_path, drone=tables | {"mavlink": {"url": f"udpin:127.0.0.1:{port}"}}, radios=False) as bench:
            drone = bench.drones[0]
            running = asyncio.run_coroutine_threadsafe(EmulatedAutopilot(packets(), port).run(), bench.loop)
            wait_for(lambda: len(stored(bench)) >= 2, "two checks")
            assert {(each.purpose, each.result.route, each.result.output) for each in stored(bench)} == {
                ("check", "local", None)
            }
            assert drone.status()["camera"]["picked"] == 0 and not (drone.folder / "state" / "pictures").exists()
            assert not any(section.gaps for section in gather([bench.edge.folder]).sections)
            flying.set()
            wait_for(lambda: any(each.result.output and each.result.position for each in stored(bench)), "a find")
            running.cancel()
