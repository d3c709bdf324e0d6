"""A real follower and a real edge's offers, with the radios and the worker processes left out."""

import asyncio
import contextlib
import errno
import itertools
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.workloads.graphs import classifier
from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig, EdgeConfig, load_config
from uav_runtime.drone import setup as loading
from uav_runtime.drone.offers import follower as follower_module
from uav_runtime.drone.offers import trial
from uav_runtime.drone.offers.follower import Follower
from uav_runtime.drone.policy.installed import InstalledActors, load_actor
from uav_runtime.drone.setup import load_setup
from uav_runtime.edge.offers.part import Offers
from uav_runtime.edge.offers.stock import Stock
from uav_runtime.protocol.offers import SMALL_BYTES
from uav_runtime.routing.local import LocalQueue
from uav_runtime.system.shipped import shipped_model
from uav_runtime.transport.partial_files import WholeFile
from uav_runtime.workloads import anomaly, model
from uav_runtime.workloads.pool import WorkloadError

ACTORS = [shipped_model(name) for name in ("actor.onnx", "actor-0.1.0.onnx")]


class InProcessWorkers:
    def __init__(self, workloads, *_, **__):
        self._workloads, self.infos = workloads, {}

    async def start(self, optional=None):
        for name, table in self._workloads.items():
            try:
                if not table.call:
                    self.infos[name] = (
                        model.load(table, threads=1, gpu=False) if table.model else anomaly.load(table)
                    ).info
            except UserError as error:
                raise WorkloadError(name, str(error)) from None

    async def close(self):
        pass


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    monkeypatch.setattr(loading, "Workers", InProcessWorkers)
    monkeypatch.setattr(follower_module, "LOOK_S", 0.005)
    monkeypatch.setattr(follower_module, "FIRST_PAUSE_S", 0.005)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


class Wire:
    """One end of a connection, and at the edge its run too."""

    peer, transport = "drone-1", True

    def __init__(self, deliver):
        self.run, self._deliver = self, deliver

    def post(self, topic, body):
        return asyncio.get_running_loop().call_soon(self._deliver, body)


class Pair:
    """An edge and a drone. `fly` runs the drone from its card, through any switches, until a condition holds."""

    def __init__(self, folder, own=""):
        self.folder, self.wifi, self.fetched, self.switches = folder, True, [], 0
        for side in ("edge", "drone"):
            (folder / side).mkdir(parents=True)
        (folder / "drone/state").mkdir()
        (folder / "drone/config.toml").write_text("follow_edge = true\n" + own)
        self.own = load_config(folder / "drone/config.toml", DroneConfig)
        self.offers = self.follower = self.setup = None

    async def publish(self, gain, more="", padding=0):
        path = self.folder / "edge/m.onnx"
        path.with_suffix(".data").unlink(missing_ok=True)
        options = {"save_as_external_data": True, "location": "m.data", "size_threshold": 0}
        classifier(path, gain, metadata={"padding": " " * padding}, **options)
        (self.folder / "edge/config.toml").write_text(
            f'listen = "127.0.0.1:1"\n[workloads.detect]\nmodel = "m.onnx"\n{more}'
        )
        config = load_config(self.folder / "edge/config.toml", EdgeConfig)
        stock, self.edge_workers = Stock(config), InProcessWorkers(config.workloads)
        await stock.start(self.edge_workers)
        self.offers = self.offers or Offers(config.state_dir)
        self.offers.publish(stock, self.edge_workers.infos)
        return self.edge_workers.infos["detect"].fingerprint

    async def command(self, command, **arguments):
        return await self.offers.commands()[command](arguments)

    async def fetch(self, sha256, to, lte, progress):
        while not (self.wifi or lte()):
            progress.waiting = "it waits for Wi-Fi"
            await asyncio.sleep(0.005)
        self.fetched.append(data := self.offers.path_of(sha256).read_bytes())
        destination = WholeFile(to, lambda size: None, sha256)
        destination.append(data[destination.begin(len(data), None) :])
        assert destination.finish()

    async def follow(self, content):
        self.setup.active_policy.fly(self.setup.active_policy.models.follow(content))

    def flying(self):
        return getattr(self.setup.workers.infos.get("detect"), "fingerprint", None)

    async def fly(self, until="current", meanwhile=None):
        self.setup, self.follower = await load_setup(self.own), None
        while not await self._serve(until, meanwhile):
            self.switches += 1
        return self.follower.status()

    async def _serve(self, until, meanwhile):
        readers, prepared = {}, []

        async def change(prepare):
            prepared.append(await prepare())

        at_edge = Wire(lambda body: readers["offer"](memoryview(body)))
        connection = Wire(lambda body: self.offers.readers()["offer"](at_edge, body))
        uplinks = type("Uplinks", (list,), {"subscribe": staticmethod(readers.__setitem__)})()
        uplinks.append(SimpleNamespace(connection=connection, welcome=SimpleNamespace(topics=["offer"])))
        router = SimpleNamespace(tasks={}, local=LocalQueue())
        self.follower = Follower(self.setup, uplinks, self, self, router, self.follower)
        running = asyncio.create_task(self.follower.run(change))
        try:
            async with asyncio.timeout(60):
                while not prepared and not running.done():
                    if self.follower.status().state == until and not (meanwhile and await meanwhile()):
                        return True
                    await asyncio.sleep(0.002)
        finally:
            running.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await running
        self.setup = prepared[0]
        return False


def run_async(test):
    def run(tmp_path, monkeypatch):
        asyncio.run(test(tmp_path, monkeypatch))

    return run


@run_async
async def test_a_large_model_waits_for_wifi_until_the_operator_allows_lte_and_a_small_one_does_not(folder, _):
    pair = Pair(folder)
    pair.wifi = False
    small = await pair.publish(1.0)
    await pair.fly()
    large = await pair.publish(2.0, "[workloads.anomaly]\nthreshold = 0.7", padding=SMALL_BYTES)

    async def threshold_is_awaited():
        return "0.7" not in pair.setup.workers.infos["anomaly"].settings

    status = await pair.fly("waiting_for_wifi", threshold_is_awaited)
    assert (str(status), pair.flying()) == ("waiting for Wi-Fi to fetch detect: 0.0 of 2.0 MB", small)
    await pair.command("offer.lte")
    await pair.fly()
    assert pair.flying() == large


@run_async
async def test_a_drone_with_the_edges_files_fetches_nothing_and_switches_only_for_a_change(folder, _):
    pair = Pair(folder, '[workloads.detect]\nmodel = "m.onnx"')
    await pair.publish(1.0)
    for name in ("m.onnx", "m.data"):
        shutil.copy(folder / "edge" / name, folder / "drone")
    await pair.fly()
    assert pair.switches == 0
    stricter = await pair.publish(1.0, "threshold = 0.5")
    await pair.fly()
    assert (pair.flying(), pair.switches, pair.fetched) == (stricter, 1, [])


@run_async
async def test_a_function_is_never_offered(folder, _):
    pair = Pair(folder)
    await pair.publish(1.0, '[workloads.mine]\ncall = "json:loads"')
    await pair.fly()
    assert (
        sorted(pair.setup.config.workloads)
        == sorted((await pair.command("offer"))["workloads"])
        == ["anomaly", "detect"]
    )


@run_async
async def test_one_that_fails_its_trial_is_tried_once_and_again_only_when_asked(folder, monkeypatch):
    pair, trials, rounds = Pair(folder), [], itertools.count()
    old = await pair.publish(1.0)
    await pair.fly()
    await pair.publish(2.0, "[workloads.anomaly]\nthreshold = 0.7")

    def check(info, expected):
        if info.provider:
            trials.append(info)
            raise UserError("this board computes wrongly")

    async def keep_flying():
        if "0.7" not in pair.setup.workers.infos["anomaly"].settings:  # Its switch must not bring another trial.
            return True
        if (number := next(rounds)) == 20:
            assert len(trials) == 1
            await pair.command("offer.retry")
        return number <= 20 or len(trials) < 2

    monkeypatch.setattr(trial, "check", check)
    assert str(await pair.fly("failed", keep_flying)) == "could not load detect: this board computes wrongly"
    assert [fault.code for fault in pair.follower.faults()] == ["fleet.failed"]
    assert pair.flying() == old
    await pair.fly("failed")
    assert pair.flying() == old


@run_async
async def test_a_damaged_model_is_not_flown_and_is_fetched_again(folder, _):
    pair = Pair(folder)
    whole = await pair.publish(1.0)
    await pair.fly()
    weights = Path(pair.setup.config.workloads["detect"].model).with_name("m.data")
    weights.write_bytes(weights.read_bytes()[::-1])
    assert list((await load_setup(pair.own)).lost) == ["detect"]
    await pair.fly()
    assert (pair.flying(), len(pair.fetched)) == (whole, 3)


@run_async
async def test_the_card_keeps_one_earlier_model_which_needs_no_fetching(folder, _):
    pair = Pair(folder)
    for gain in (1.0, 2.0, 3.0, 4.0, 3.0):
        pair.fetched.clear()
        await pair.publish(gain)
        await pair.fly()
    await pair.fly(meanwhile=lambda: asyncio.sleep(0, len(list(folder.glob("drone/state/offers/workloads/*"))) > 2))
    assert pair.fetched == []
    assert len(list(folder.glob("drone/state/offers/files/*"))) <= 4


@run_async
async def test_a_kill_or_a_full_card_at_any_write_leaves_a_whole_old_or_new_model_and_actor(folder, monkeypatch):
    """Every write ends in an fsync. The card is copied at each, as a kill would leave it. Then each fails in turn."""
    pair, cards, outcomes = Pair(folder / "pair"), [], set()
    state = Path(pair.own.state_dir)
    fates = (step == room for room in itertools.count() for step in range(room + 1))  # It fills later each time.

    async def offer(gain, actor):
        fingerprint = await pair.publish(gain)
        await pair.command("model.install", name="a", offset=0, content=actor.read_bytes(), last=True)
        return fingerprint, load_actor(actor).hash

    def copy_card():
        cards.append(shutil.copytree(state, folder / str(len(cards))))

    def fill_card():
        if next(fates):
            copy_card()
            raise OSError(errno.ENOSPC, "No space left on device")

    def put_in(card):
        shutil.rmtree(state)
        shutil.copytree(card, state)

    async def on_the_loop(function, *arguments):  # so that nothing is written while the card is copied
        return function(*arguments)

    old = await offer(1.0, ACTORS[1])
    await pair.fly()
    new = await offer(2.0, ACTORS[0])
    monkeypatch.setattr(asyncio, "to_thread", on_the_loop)
    monkeypatch.setattr(follower_module, "LONGEST_PAUSE_S", 0.005)
    copy_card()
    for at_each_write in (copy_card, fill_card):
        put_in(cards[0])
        monkeypatch.setattr(os, "fsync", lambda descriptor, act=at_each_write: act())
        await pair.fly()
        assert (pair.flying(), pair.setup.active_policy.actor.hash) == new
    for card in cards:
        put_in(card)
        pair.setup = await load_setup(pair.own)
        assert not pair.setup.lost and not pair.setup.active_policy.fault
        outcomes |= {pair.flying(), pair.setup.active_policy.actor.hash}
    assert len(cards) > 30 and outcomes == {*old, *new}


def test_withdrawing_the_edges_actor_brings_back_the_drones_own(tmp_path):
    (tmp_path / "config.toml").write_text("follow_edge = true")
    actors = InstalledActors(load_config(tmp_path / "config.toml", DroneConfig))
    own = actors.install("own", ACTORS[1].read_bytes())
    for path in (*ACTORS, ACTORS[0]):
        assert actors.follow(path.read_bytes()).actor.hash == load_actor(path).hash
    assert actors.follow(None).path == own.path == actors.paths()[0]


@run_async
async def test_a_switch_waits_for_a_task_that_is_far_on_but_not_for_those_in_line(folder, monkeypatch):
    monkeypatch.setattr(trial, "time", SimpleNamespace(monotonic=lambda: 6.0))
    running, waiting = (SimpleNamespace(picture=None, acked=[0], submitted_at=0.0, due_at=due) for due in (10.0, 20.0))
    router = SimpleNamespace(tasks={1: running, 2: waiting}, local=LocalQueue())
    router.local.running, router.local.queue = running, [waiting]
    moment = asyncio.create_task(trial.quiet_moment(router))
    await asyncio.sleep(0)
    assert not moment.done()
    del router.tasks[1]
    router.local.running, router.local.queue, router.local.since = waiting, [], 5.99
    await asyncio.wait_for(moment, 60)
