"""Real daemons, with a short interval."""

import base64
import json
import signal
import threading
from types import SimpleNamespace

import pytest

from tests.daemon.fleets import command, fleet, payload, records_at
from tests.learning.made import favouring, perturbed, small_model, spread
from uav_runtime.drone.policy.installed import learning_file
from uav_runtime.flightlog.files import log_files
from uav_runtime.flightlog.replay import replay
from uav_runtime.learning.network import unpack
from uav_runtime.learning.saved import Saved
from uav_runtime.routing.routes import LOCAL, LTE
from uav_sitl.devices.radio import Air, Radio, Relay
from uav_sitl.processes import amend_config, free_port, wait_for

QUICK = {"learning": {"interval_s": 0.15}}


def ask(drone, *request):
    with drone.client() as client:
        return client.request(*request)


def model(drone, *words):
    done = command("model", *words, "--config", drone.config, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def plant(drone, learned, frozen=False):
    (drone.folder / "state").mkdir(exist_ok=True)
    learning_file(drone.folder / "state").save(Saved(frozen, learned))


def spread_of(drones):
    return spread([unpack(base64.b64decode(ask(drone, "learned")["drift"])) for drone in drones])


def wait_for_peers(drones, count):
    wait_for(lambda: all(drone.status()["learning"]["peers"] == count for drone in drones), f"{count} peers each", 90)


def spread_after_twenty_rounds(drones):
    """Of frozen drones, which are frozen again at the end. As a share of their first spread."""
    first, rounds = spread_of(drones), [drone.status()["learning"]["rounds"] for drone in drones]
    assert first > 0.3
    for drone in drones:
        ask(drone, "learning", "resume")
    last = first
    while True:
        now = spread_of(drones)
        if any(drone.status()["learning"]["rounds"] > began + 20 for drone, began in zip(drones, rounds, strict=True)):
            break
        if (last := now) < first / 1e4:
            break
    for drone in drones:
        ask(drone, "learning", "freeze")
    print(
        f"spread {last / first:.2g}",
        [d.status()["learning"]["rounds"] - r for d, r in zip(drones, rounds, strict=True)],
    )
    return last / first


def test_five_perturbed_drones_agree_with_the_edge_and_without_it(tmp_path, actor):
    with fleet(tmp_path, 5, QUICK, radios=False, start=False) as bench:
        drones = bench.drones
        for seed, drone in enumerate(drones):
            amend_config(drone.config, {"learning": {"listen": f"127.0.0.1:{free_port()}"}})
            plant(drone, perturbed(actor, seed), frozen=True)
        bench.start()
        wait_for_peers(drones, 4)
        assert spread_after_twenty_rounds(drones) < 0.01

        wait_for(
            lambda: all((d.folder / "state/roster.json").read_text().count("drone-") == 5 for d in drones), "rosters"
        )
        bench.edge.stop()
        for seed, drone in enumerate(drones, 5):
            plant(drone, perturbed(actor, seed), frozen=True)
            drone.signal(signal.SIGHUP)
        wait_for(lambda: all(drone.status()["learning"]["rounds"] == 0 for drone in drones), "the reloads", 90)
        wait_for_peers(drones, 4)
        assert spread_after_twenty_rounds(drones) < 0.01


async def cut_bridge(port):
    bridge = Relay(Radio(Air(), 0.0, 2.0), port)
    await bridge.start()
    return bridge


def test_they_agree_after_a_partition_heals(tmp_path, actor):
    with fleet(tmp_path, 5, QUICK, radios=False, start=False) as bench:
        drones, ports = bench.drones, [free_port() for _ in range(5)]
        bridges = [bench.run(cut_bridge(port)) for port in ports[:2]]  # the last three's way to the first two
        for number, drone in enumerate(drones):
            others = ports[:2] if number < 2 else [*ports[2:], bridges[number % 2].port, bridges[1 - number % 2].port]
            peers = [f"127.0.0.1:{port}" for port in others]
            amend_config(drone.config, {"learning": {"listen": f"127.0.0.1:{ports[number]}", "peers": peers}})
            plant(drone, perturbed(actor, number))
            drone.launch()
        try:
            for drone in drones:
                drone.wait_until_ready()
            wait_for(lambda: max(spread_of(drones[:2]), spread_of(drones[2:])) < 1e-3, "each side to agree", 90)
            for drone in drones:
                ask(drone, "learning", "freeze")
            for bridge in bridges:
                bench.call(bridge.radio.set, 40.0)
            wait_for(lambda: all(drone.status()["learning"]["peers"] >= 3 for drone in drones), "the bridges", 90)
            assert spread_after_twenty_rounds(drones) < 0.01
        finally:
            for bridge in bridges:
                bench.call(bridge.close)


def test_over_lte_alone_sync_goes_through_the_edge_as_the_budget_allows(tmp_path, actor):
    with fleet(tmp_path, 3, QUICK | {"links": {"wifi": None}}, radios=False, start=False) as bench:
        *rich, poor = bench.drones
        amend_config(poor.config, {"links": {"lte": {"budget_mb": 20}}})
        for seed, drone in enumerate(bench.drones):
            plant(drone, perturbed(actor, seed))
        bench.start()
        first = spread_of(rich)
        for drone in bench.drones:
            with drone.client() as client:
                assert client.run("checksum", b"sync runs while tasks flow", 10).status == "ok"
        before = poor.status()["links"]["lte"]["bytes_sent"]
        wait_for(lambda: spread_of(rich) < first / 4, "the two with data to draw together")
        status = poor.status()
        assert status["learning"]["rounds"] > 10 and rich[0].status()["learning"]["peers"] >= 1
        assert status["links"]["lte"]["bytes_sent"] - before < 15_000  # ten messages alone would be more


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, actor):
    """One drone starts frozen on adapted weights, learns, is restarted and is reset. This is what it showed."""
    seen = SimpleNamespace()
    with fleet(tmp_path_factory.mktemp("adapted"), 1, QUICK, start=False) as bench:
        drone, learned = bench.drones[0], perturbed(actor, 0)
        learned.head = favouring(actor, LTE)
        plant(drone, learned, frozen=True)
        bench.start()
        with drone.client() as client:
            seen.frozen_routes = [client.run("slow", payload(2000), 5).route for _ in range(6)]
            seen.frozen_updates = client.status()["learning"]["updates"]
            seen.resumed = model(drone, "resume")
            wait_for(
                lambda: client.run("checksum", payload(2000)) and client.status()["learning"]["updates"] > 8, "more"
            )
        seen.learned = ask(drone, "learning", "freeze") and ask(drone, "learned")
        drone.stop()
        seen.replayed = list(replay(log_files(drone.folder), actor))
        seen.records = records_at(drone.folder / "state/log")
        drone.start()
        seen.learned_after_restart, seen.after_restart = ask(drone, "learned"), drone.status()["learning"]
        seen.reset, seen.after_reset = model(drone, "reset"), drone.status()["learning"]
    return seen


def test_a_frozen_drone_flies_its_adapted_weights_and_learns_nothing(adapted):
    assert "lte" in adapted.frozen_routes and adapted.frozen_updates == 0


def test_a_frozen_drone_learns_again_when_it_is_resumed(adapted):
    assert adapted.resumed["learning"] == "learning"


def test_adapted_decisions_replay(adapted):
    assert len(adapted.replayed) == len(adapted.records)
    assert all(record.decision == again for record, again in adapted.replayed)
    assert "adapted" in {record.reason for record, _ in adapted.replayed}


def test_what_was_learned_outlasts_a_restart(adapted):
    assert adapted.learned_after_restart == adapted.learned and adapted.after_restart["state"] == "frozen"


def test_a_reset_goes_back_to_the_installed_weights(adapted):
    assert (adapted.reset["updates"], adapted.after_reset["drift"], adapted.after_reset["adapted"]) == (0, 0, False)


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """One busy drone is given a model and then a damaged one, is restarted and rolls back. This is what it showed."""
    folder, seen = tmp_path_factory.mktemp("changed"), SimpleNamespace(results=[])
    wide, damaged = folder / "wide.onnx", folder / "damaged.onnx"
    wide.write_bytes(small_model(LTE, hidden=6000))  # several pieces
    damaged.write_bytes(small_model(LOCAL)[:-200])
    with fleet(folder / "fleet", 1, QUICK, radios=False) as bench, bench.drones[0].client() as client:
        drone, stop = bench.drones[0], threading.Event()

        def camera():
            while not stop.wait(0.01):
                seen.results.append(client.run("checksum", b"picture", 20))

        thread = threading.Thread(target=camera)
        thread.start()
        try:
            seen.installed = model(drone, "install", wide)
            seen.refused = command("model", "install", damaged, "--config", drone.config)
            seen.hash_after_refusal = drone.status()["routing"]["model_hash"]
        finally:
            stop.set()
            thread.join()
        wide.unlink()
        drone.stop()
        seen.records = records_at(drone.folder / "state/log")
        drone.start()
        seen.hash_after_restart = drone.status()["routing"]["model_hash"]
        seen.rolled_back, seen.hash_after_rollback = model(drone, "rollback"), drone.status()["routing"]["model_hash"]
        seen.rolled_back_again = command("model", "rollback", "--config", drone.config)
    return seen


def test_a_model_of_several_pieces_is_installed_and_decides(changed):
    installed = changed.installed
    assert (installed["critics"], len(installed["features"]), installed["learning"]) == (False, 9, "no critics")
    assert "lte" in {record.decision for record in changed.records if record.actor == installed["hash"]}


def test_no_task_is_lost_while_the_model_changes(changed):
    assert {result.status for result in changed.results} == {"ok"}


def test_a_damaged_model_is_refused_and_the_old_one_flies_on(changed, actor):
    assert changed.refused.returncode == 1 and "damaged.onnx is not a usable routing model" in changed.refused.stderr
    assert changed.hash_after_refusal == changed.installed["hash"] != actor.hash


def test_an_installed_model_outlasts_its_file_and_a_restart(changed):
    assert changed.hash_after_restart == changed.installed["hash"]


def test_a_rollback_flies_the_model_before(changed, actor):
    assert changed.rolled_back["hash"] == actor.hash == changed.hash_after_rollback


def test_a_rollback_past_the_first_model_is_refused(changed):
    assert "nothing to roll back" in changed.rolled_back_again.stderr
