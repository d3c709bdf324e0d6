"""A spare edge gets a search back from two drones, with real processes: python -m benchmarks.spare [PICTURES]...

Every picture runs at the edge and has a find, and one find in ten is judged. The edge is then killed, and another is
started with its credentials and no state. The drones reach it over LTE alone until the finds are back, and then Wi-Fi.
"""

import contextlib
import io
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from uav_runtime.cli.running_edge import ask_edge
from uav_runtime.config.files import EdgeConfig, load_config
from uav_runtime.drone.delivery.kept import KEPT_FOLDER
from uav_runtime.protocol import notes
from uav_runtime.protocol.search_notes import Delivery, DeliveryAnswer
from uav_runtime.report.gather import gather
from uav_runtime.report.searches.catalogue import Catalogue
from uav_runtime.report.storage.database import STORE_FILE, ResultsDatabase
from uav_runtime.report.storage.decisions import changes_since, latest_version
from uav_sitl.bench import LINKS, Bench
from uav_sitl.processes import Service, wait_for

WORKLOADS = {"boxer": {"call": "benchmarks.spare:boxer", "path": str(Path(__file__).parents[1]), "deadline_s": 60}}
PATIENCE_S = 600
COUNTED = {
    "results": "records WHERE key NOT GLOB '@*'",
    "sheets": "crops",
    "overviews": "overviews",
    "decisions": "decisions",
}


class Recovery(NamedTuple):
    first: dict  # what the first edge had, and what the spare then has
    spare: dict
    lte_s: float  # until the finds, their sheets and the decisions are back
    lte_bytes: int
    wifi_s: float  # for the rest
    wifi_bytes: int  # with the flight logs, which the spare fetches too
    kept_bytes: int  # on the drones' cards
    decision_bytes: int  # as one drone is sent them, in large pieces


def boxer(payload):
    return {"detections": [{"label": "thing", "score": 0.9, "box": [200, 150, 240, 190]}]}


def picture(number):
    """As textured as a field, so that its overview has the usual size. No two are alike."""
    rng = np.random.default_rng(number)
    image = Image.fromarray(rng.integers(60, 200, (60, 80, 3), np.uint8)).resize((480, 360), Image.Resampling.BICUBIC)
    image.save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def ask(edge, path, body=None):
    return ask_edge(load_config(edge.config, EdgeConfig), path, body)


@contextlib.contextmanager
def store_of(edge):
    catalogue = Catalogue(edge.folder / "state")
    with contextlib.closing(ResultsDatabase(catalogue.folder(catalogue.current()) / STORE_FILE, False)) as database:
        yield database


def counts(edge):
    time.sleep(0.05)
    with contextlib.suppress(Exception), store_of(edge) as database:  # It may be in the making.
        return {name: database.sql.execute(f"SELECT count(*) FROM {of}").fetchone()[0] for name, of in COUNTED.items()}
    return dict.fromkeys(COUNTED, 0)


def contents(edge):
    state = edge.folder / "state"
    finds = {each.number: (each.verdict, each.sightings) for each in gather([state]).finds}
    return {"name": Catalogue(state).current().name, "finds": finds, **counts(edge), "decisions": None}


def link_bytes(bench, link):
    links = (drone.status()["links"][link] for drone in bench.drones)
    return sum(each["bytes_sent"] + each["bytes_received"] for each in links)


def size_kept(drone):
    return sum(path.stat().st_size for path in (drone.folder / "state" / KEPT_FOLDER).iterdir())


def fly(bench, pictures):
    def run(index):
        with bench.drones[index].client() as client:
            for number in range(index, pictures, len(bench.drones)):
                assert client.run("boxer", picture(number), route="wifi").status == "ok"

    ask(bench.edge, "/edge/search-start", {"name": "Ridge"})
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, range(len(bench.drones))))
    wait_for(lambda: counts(bench.edge)["decisions"] >= pictures, "the finds' numbers", PATIENCE_S)
    for number in range(1, pictures + 1, 10):
        ask(bench.edge, f"/finds/{number}/verdict", {"verdict": "kept" if number % 20 == 1 else "dismissed"})

    def shared():
        return ask(bench.edge, "/edge/searches", {})["behind"] == []

    wait_for(shared, "the drones to have the verdicts", PATIENCE_S)
    for drone in bench.drones:
        wait_for(lambda drone=drone: drone.status()["delivery"]["all_delivered"], "the results", PATIENCE_S)


def set_links(bench, link, on):
    for drone in bench.drones:
        bench.set_link(drone, link, LINKS[link][0] if on else 0)


def recover(folder, pictures, drones=2):
    with Bench(folder, drones, common={"workloads": WORKLOADS}) as bench, contextlib.ExitStack() as cleanup:
        bench.start()
        fly(bench, pictures)
        had = counts(bench.edge)
        with store_of(bench.edge) as database:
            version, decision_bytes = 0, 0
            while version < latest_version(database):
                piece, version = changes_since(database, version)
                decision_bytes += len(piece)
        bench.edge.process.kill()
        bench.edge.process.wait()
        set_links(bench, "wifi", False)
        for drone in bench.drones:  # a battery change
            drone.process.kill()
            drone.process.wait()
        kept_bytes = sum(map(size_kept, bench.drones))
        shutil.copytree(bench.edge.folder, folder / "spare", ignore=shutil.ignore_patterns("state"))
        cleanup.callback((spare := Service("edge", folder / "spare")).stop)
        set_links(bench, "lte", False)
        for service in (spare, *bench.drones):
            service.launch()
        for service in (spare, *bench.drones):
            service.wait_until_ready()

        def timed(link, names):
            set_links(bench, link, True)
            wait_for(lambda: any(each.status()["links"][link]["up"] for each in bench.drones), link, PATIENCE_S)
            began = time.monotonic()
            wait_for(lambda: all(counts(spare)[each] >= had[each] for each in names), str(names), PATIENCE_S)
            return time.monotonic() - began

        lte_s = timed("lte", ["results", "sheets", "decisions"])
        wifi_s = timed("wifi", ["overviews"])
        time.sleep(0.6)  # The daemons count their bytes twice a second.
        lte_bytes, wifi_bytes = (link_bytes(bench, link) for link in ("lte", "wifi"))
        figures = lte_s, lte_bytes, wifi_s, wifi_bytes, kept_bytes, decision_bytes
        return Recovery(contents(bench.edge), contents(spare), *figures)


def added_to_a_delivery():
    """In bytes, there and back, an hour into a flight."""
    batch, run = notes.ResultBatch(3600, notes.run_name(1), False, b""), notes.run_name(1)
    now = Delivery(3600, run, False, b"", epoch=2**32 - 1, decided=2000), DeliveryAnswer(3600, count=40_000)
    return sum(len(notes.encode(each)) for each in now) - len(notes.encode(batch) + notes.encode(notes.Stored(3600)))


def main(*sizes):
    print(f"In flight, each delivery and its answer gain {added_to_a_delivery()} bytes")
    for pictures in sizes or (414, 4140):
        with tempfile.TemporaryDirectory() as folder:
            got = recover(Path(folder), pictures)
        print(
            f"{pictures:,} pictures: {got.spare['sheets']:,} sheets and {got.spare['overviews']:,} overviews came back;"
            f" the name, numbers and verdicts {'are the same' if got.spare == got.first else 'DIFFER'}\n"
            f"  finds and verdicts over LTE: {got.lte_s:.1f} s, {got.lte_bytes / 1e6:.2f} MB;"
            f" the rest over Wi-Fi: {got.wifi_s:.1f} s, {got.wifi_bytes / 1e6:.1f} MB\n"
            f"  kept on the cards: {got.kept_bytes / 1e6:.1f} MB; decisions: {got.decision_bytes / 1e3:.1f} kB a drone"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
