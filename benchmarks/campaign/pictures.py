"""The campaign of backlog, stream, transfers and page: python -m benchmarks.campaign.pictures [ROUNDS [SEED]]

One drone's cameras fill its backlog, from a folder, a client and a stream. An operator judges each find, and asks once
for its picture, over radios so slow that one is nearly always on its way. Midway the operator has everything examined
again. The faults come one after another.
"""

import contextlib
import itertools
import random
import shutil
import sys
import tempfile
import threading
from collections import Counter
from functools import partial
from pathlib import Path

import msgspec
import psutil

from benchmarks.campaign import catalogue
from benchmarks.campaign.catalogue import Fault
from benchmarks.campaign.fleet import PATIENCE_S, BreakableFleet, patient_client
from benchmarks.campaign.stream import StreamingCamera
from benchmarks.served import request
from benchmarks.stand_ins import TAG_BYTES, witness
from uav_runtime.common.errors import UserError
from uav_runtime.flightlog.files import log_files
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.report.finds.located import Find
from uav_runtime.report.sources import find_sources
from uav_runtime.system.page_link import read_link
from uav_sitl.processes import wait_for

PICTURE_BYTES, EVERY_S, SLOW_MBPS = 60_000, 0.3, 1.5


def _both_cut(fleet, drone, rng):
    catalogue.cut(fleet, drone, rng, "wifi", lambda rng: catalogue.cut(fleet, drone, rng, "lte"))


def _child_killed(module, fleet, service, rng):
    def child():
        with contextlib.suppress(psutil.Error):
            return next((each for each in psutil.Process(service.pid).children() if module in each.cmdline()), None)

    with contextlib.suppress(psutil.NoSuchProcess):
        wait_for(child, module, PATIENCE_S).kill()


def _stream(state, fleet, drone, rng):
    fleet.camera.state = state
    catalogue.hold(rng)
    fleet.camera.state = "on"


def _writing(what, path):
    return Fault(f"killed writing {what}", partial(catalogue.killed_writing, path, None))


_EITHER = [
    Fault("killed", catalogue.killed),
    Fault("reloaded", catalogue.reloaded),
    Fault("disk full", catalogue.disk_full, "mounts"),
]
_BY_PART = {
    "drone": [
        Fault("Wi-Fi flapping", partial(catalogue.flapping, link="wifi")),
        Fault("Wi-Fi reset", partial(catalogue.reset, link="wifi")),
        Fault("both radios cut", _both_cut),
        Fault("stream cut", partial(_stream, "off")),
        Fault("stream silent", partial(_stream, "silent")),
        Fault("stream's reader killed", partial(_child_killed, "uav_runtime.drone.sources.stream.reader")),
        _writing("a copy", "state/pictures"),
        _writing("its ledger", "state/outbox.sqlite-wal"),
        *_EITHER,
    ],
    "edge": [
        Fault("page killed", partial(_child_killed, "uav_runtime.report.web")),
        _writing("results and verdicts", "state/results.sqlite-wal"),
        _writing("a fetched picture", "state/pictures/found/drone-1"),
        _writing("its requests", "state/picture-requests.json"),
        *_EITHER,
    ],
}
FAULTS = {f"{part}: {fault.name}": fault for part, faults in _BY_PART.items() for fault in faults}


class PictureCampaign:
    def __init__(self, folder, seed, privileged=True):
        self.caused = Counter()
        self.taken = {}  # the pictures that must be examined, by tag
        self.asked = {}  # the tags of those that the operator has asked for, by their path on the page
        self.before_the_order = set()  # the finds that had been examined by then
        self.frames = set()  # the tags of the stream's frames that have been seen on the card
        self.verdicts = {}  # those that the page has confirmed, each with its find's label, by the find's number
        self._camera = StreamingCamera()
        stream = {"source": self._camera.url, "workload": "witness"}
        self._fleet = BreakableFleet(folder, privileged, drones=1, plain=True, camera=stream)
        self._fleet.camera = self._camera
        self._rng = random.Random(seed)
        self._doubtful = set()  # The daemon died as they were added.
        self._evictable = set()  # The edge's disk has been full since they were asked for, so it may have deleted them.
        self._stop = threading.Event()

    def run(self, names):
        """Causes those faults, and returns what is wrong afterwards, by check."""
        with self._camera, self._fleet as fleet:
            [drone] = fleet.drones
            for link in drone.carriers:
                fleet.bench.set_link(drone, link, SLOW_MBPS)
            threads = [threading.Thread(target=each, daemon=True) for each in (self._cameras, self._operator)]
            for thread in threads:
                thread.start()
            try:
                wait_for(lambda: len(self.asked) > 1, "the first finds", PATIENCE_S)
                for number, name in enumerate(names):
                    if number == len(names) // 2:
                        self._order()
                    self._cause(name)
            finally:
                self._stop.set()
                for thread in threads:
                    thread.join(2 * PATIENCE_S)
            self._camera.state = "silent"
            fleet.telemetry[drone].silent = True  # A moving drone's log never stops growing.
            fleet.bench.set_link(drone, "wifi", 40)
            return self._check()

    def _cause(self, name):
        fleet, fault = self._fleet, FAULTS[name]
        if fault.needs in (None, *fleet.has):
            fault.cause(fleet, fleet.edge if name.startswith("edge") else fleet.drones[0], self._rng)
            self.caused[name] += 1
            asked, judged, frame = len(self.asked), len(self.verdicts), self._camera.last
            wait_for(lambda: len(self.asked) > asked, f"a find after {name}", PATIENCE_S)
            wait_for(lambda: len(self.verdicts) > judged, f"a verdict after {name}", PATIENCE_S)
            wait_for(lambda: "disk.write" not in str(self._status()["faults"]), "the card to work", PATIENCE_S)
            wait_for(lambda: self._newest_frame() > frame, f"a frame after {name}", PATIENCE_S)
            if name == "edge: disk full":
                self._evictable = set(self.asked.copy())

    def _newest_frame(self):
        """Notes the frames on the card, which must all be examined."""
        for path in (self._fleet.drones[0].folder / "state" / "pictures").glob("*.jpg"):
            with contextlib.suppress(FileNotFoundError):
                self.frames.add(witness(path.read_bytes())["tag"])
        return max(map(self._camera.number_of, self.frames), default=-1)

    def _status(self):
        def answer():
            with contextlib.suppress(UserError):  # On a loaded machine it may be slow to answer.
                return self._fleet.drones[0].status()

        return wait_for(answer, "the daemon's status", PATIENCE_S)

    def _order(self):
        self.before_the_order = set(self.asked.copy().values())
        self._page("/edge/examine_again", {}).json()

    def _page(self, path, body=None):
        if not (link := read_link(self._fleet.edge.folder / "state")):
            raise ConnectionRefusedError
        return request(link.url, path, body, Authorization=f"Bearer {link.secret}")

    def _cameras(self):
        [drone], rng = self._fleet.drones, random.Random(0)
        with patient_client(drone) as client:
            for number in itertools.takewhile(lambda _: not self._stop.wait(EVERY_S), itertools.count()):
                tag = f"{'bare' if number % 3 == 2 else 'find'}:{number}"
                picture = tag.ljust(TAG_BYTES).encode() + rng.randbytes(PICTURE_BYTES)
                try:
                    if number % 2:
                        client.add("witness", picture)
                    else:
                        (drone.folder / "photos" / f"{number}.jpg").write_bytes(picture)
                    self.taken[tag] = picture
                except UserError:
                    self._doubtful.add(tag)

    def _operator(self):
        while not self._stop.wait(EVERY_S):
            for path, output in self._examinations():
                if output["detections"] and output["tag"] not in self.asked.values():
                    with contextlib.suppress(Exception):  # The edge may die at any point of the request.
                        if self._page(path, {}).json()["state"] != "absent":
                            self.asked[path] = output["tag"]
            with contextlib.suppress(Exception):
                self._judge()

    def _finds(self):
        return [msgspec.convert(each, Find) for each in self._page("/updates").json().get("finds", [])]

    def _judge(self):
        """A verdict that is not confirmed is given again, as the page would ask of the operator."""
        for find in self._finds():
            if find.sightings and find.number not in self.verdicts:
                verdict = "kept" if find.number % 2 else "dismissed"
                if self._page(f"/finds/{find.number}/verdict", {"verdict": verdict}).status == 200:
                    self.verdicts[find.number] = find.label, verdict

    def _examinations(self):
        with contextlib.suppress(UserError):
            for source in find_sources([self._fleet.edge.folder / "state" / "results.sqlite"], []):
                for record in source.records():
                    if isinstance(record, TaskRecord) and record.result.status == "ok" and record.purpose != "check":
                        yield f"/pictures/drone-1/{source.run.name}/{record.id}", record.result.output

    def _check(self):
        fleet, [drone] = self._fleet, self._fleet.drones

        def settled():
            [order] = self._page("/edge/examine_again_status", {}).json()["drones"]
            return order["state"] == "taken" and self._status()["delivery"]["all_delivered"]

        def unexamined():
            crcs = {output["crc"] for _, output in self._examinations()}
            pictures = self.taken | {tag: self._camera.sent[tag] for tag in self.frames}
            return [tag for tag, picture in pictures.items() if witness(picture)["crc"] not in crcs]

        def unshown():
            labels = {find.label for find in self._finds()}
            return [tag for tag in self.taken if tag.startswith("find") and tag not in labels]

        def forgotten():
            for number, given in self.verdicts.items():
                reply = self._page(f"/finds/{number}")
                find = msgspec.convert(reply.json()["find"], Find) if reply.status == 200 else None
                if not find or (find.label, find.verdict) != given:
                    yield number, given, find

        def unfetched():
            for path, tag in self.asked.items():
                if (state := self._page(path).json())["state"] == "absent" and path in self._evictable:
                    self._page(path, {})
                if not state["original"]:
                    yield tag, state["state"], state["reason"]
                elif tag in self.taken and self._page(state["original"]).body != self.taken[tag]:
                    yield tag, "another picture came"

        def unshipped():
            copies = [path.read_bytes() for path in log_files(fleet.edge.folder)]
            logs = {path.name: path.read_bytes() for path in log_files(drone.folder)}
            return [name for name, text in logs.items() if text.count(b"\n") > 1 and text not in copies]

        wait_for(settled, "the backlog to empty", PATIENCE_S)
        wrong = {"pictures lost": _lasting(unexamined)}
        counts = Counter(output["tag"] for _, output in self._examinations())
        known = self.taken.keys() | self._doubtful | self._camera.sent.keys()
        fleet.edge.kill()  # The verdicts must then come from its disk.
        fleet.start(fleet.edge)
        return wrong | {
            "finds lost": _lasting(unshown),
            "verdicts lost": _lasting(lambda: list(forgotten())),
            "examined too often": [tag for tag, count in counts.items() if count > 2],
            "not examined again": [tag for tag in self.before_the_order if counts[tag] < 2],
            "never taken": [tag for tag in counts if tag not in known],
            "not fetched": _lasting(lambda: list(unfetched())),
            "logs not shipped": _lasting(unshipped),
            "tracebacks": [log for log in fleet.folder.glob("*/output.log") if "Traceback" in log.read_text()],
        }


def _lasting(problems):
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: not problems(), "", PATIENCE_S)
        return []
    return problems()


def main(rounds=3, seed=1):
    rng = random.Random(seed)
    folder = Path(tempfile.mkdtemp(prefix="uav-campaign-"))
    campaign = PictureCampaign(folder, seed)
    wrong = campaign.run([name for _ in range(rounds) for name in rng.sample(list(FAULTS), len(FAULTS))])
    print(f"{campaign.caused.total()} faults of {len(campaign.caused)} kinds, out of {len(FAULTS)}")
    print(f"{len(campaign.taken)} pictures, {len(campaign.asked)} of them asked for by the operator")
    print(f"{len(campaign.frames)} frames of the stream, and {len(campaign.verdicts)} verdicts")
    if any(wrong.values()):
        sys.exit(f"{wrong}\nThe logs are in {folder}")
    print(f"None of: {', '.join(wrong)}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
