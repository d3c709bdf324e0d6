"""Camera programs that run throughout a campaign, and check each answer that they get."""

import contextlib
import itertools
import random
import threading
import time
from collections import Counter

from benchmarks.campaign.fleet import PATIENCE_S, patient_client
from benchmarks.stand_ins import TAG_BYTES, witness
from uav_runtime.client.connection import Connection
from uav_runtime.client.pipeline import result_of
from uav_runtime.protocol.client_frames import Submit

BURST = 8


class Cameras:
    """One drone's three cameras. `complain` is called with whatever they find wrong.

    One streams frames on a bare connection, where a second answer would show. One uses a `Client`, and one writes
    stills into the watched folder.
    """

    def __init__(self, fleet, drone, seed, frames_per_s, complain):
        self.counts = Counter()
        self.finds = set()  # those that must reach the edge
        self.latest_s = 0.0  # the longest that an answer came after its deadline
        self._drone, self._seed, self._frames_per_s, self._complain = drone, seed, frames_per_s, complain
        self._fleet = fleet
        self._numbers = itertools.count(1)
        self._counting = threading.Lock()
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._guarded, args=(camera,), daemon=True)
            for camera in (self._frames, self._client, self._stills)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join(2 * PATIENCE_S)
            if thread.is_alive():
                self._complain(f"a camera of {self._drone.name} hangs")

    def _guarded(self, camera):
        try:
            camera(random.Random(f"{self._seed} {self._drone.name} {camera.__name__}"))
        except Exception as error:
            self._complain(f"{self._drone.name}, {camera.__name__}: {error!r}")

    def _picture(self, rng, find_share=0.02):
        kind = "find" if rng.random() < find_share else "bare"
        size = rng.randrange(20_000, 200_000) if rng.random() < 0.004 else rng.randrange(1000)
        return f"{kind}:{self._drone.name}:{next(self._numbers)}".ljust(TAG_BYTES).encode() + rng.randbytes(size)

    def _judge(self, picture, result):
        with self._counting:
            self.counts[result.route if result.status == "ok" else result.status] += 1
        if result.status == "ok":
            assert result.output == witness(picture), f"{witness(picture)} was answered with {result.output}"
            self.finds.update(found["label"] for found in result.output["detections"])

    def _frames(self, rng):
        while not self._stop.is_set():
            try:
                connection = Connection(self._drone.socket, PATIENCE_S)
            except OSError:  # the daemon is being restarted
                self._stop.wait(0.05)
                continue
            pending, daemon = {}, self._drone.process
            with contextlib.closing(connection):
                try:
                    self._stream(rng, connection, pending)
                except ConnectionError:
                    daemon.wait(PATIENCE_S)  # A daemon may drop a connection only by ending.
                    self.counts["cut off"] += len(pending)

    def _stream(self, rng, connection, pending):
        next_at = time.monotonic()
        while pending or not self._stop.is_set():
            now = time.monotonic()
            if now >= next_at:
                next_at = max(next_at, now - 0.5) + BURST / self._frames_per_s
                for _ in range(0 if now < self._fleet.frames_resume_at or self._stop.is_set() else BURST):
                    picture, deadline_s = self._picture(rng), rng.choice((0.05, 0.5, 1.0, 3.0))
                    route = rng.choice((None, None, None, "local", "wifi", "lte"))
                    task = Submit(next(self._numbers), "witness", deadline_s, route, now, now)
                    connection.send(task, memoryview(picture), now + PATIENCE_S)
                    pending[task.id] = (picture, now, deadline_s)
                oldest_at = next((at for _, at, _ in pending.values()), now)
                assert now < oldest_at + PATIENCE_S, "a task was never answered"
            with contextlib.suppress(TimeoutError):
                answer, output = connection.receive(next_at)
                assert answer.id in pending, f"task {answer.id} was answered twice"
                picture, _, deadline_s = pending.pop(answer.id)
                self.latest_s = max(self.latest_s, answer.result.latency_s - deadline_s)
                self._judge(picture, result_of(answer, output))

    def _client(self, rng):
        with patient_client(self._drone) as client:
            while not self._stop.wait(0.2):
                first, second = self._picture(rng, 0.3), self._picture(rng, 0.3)
                future = client.submit("witness", first, 2.0)
                for picture, result in (second, client.run("witness", second, 2.0)), (first, future.result(PATIENCE_S)):
                    if result.status != "failed" or "daemon" not in result.error:
                        self._judge(picture, result)

    def _stills(self, rng):
        while not self._stop.wait(1.0):
            picture = self._picture(rng, 1.0)
            (self._drone.folder / "photos" / f"{next(self._numbers)}.jpg").write_bytes(picture)
            self.finds.add(witness(picture)["tag"])
