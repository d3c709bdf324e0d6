"""Real daemons, with a short interval."""

import base64
import json
import signal
import threading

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


def test_adapted_decisions_replay_and_what_was_learned_outlasts_a_restart(tmp_path, actor):
    with fleet(tmp_path, 1, QUICK, start=False) as bench:
        drone, learned = bench.drones[0], perturbed(actor, 0)
        learned.head = favouring(actor, LTE)
        plant(drone, learned, frozen=True)
        bench.start()
        with drone.client() as client:
            assert "lte" in [client.run("slow", payload(2000), 5).route for _ in range(6)]
            assert client.status()["learning"]["updates"] == 0
            assert model(drone, "resume")["learning"] == "learning"
            wait_for(
                lambda: client.run("checksum", payload(2000)) and client.status()["learning"]["updates"] > 8, "more"
            )
        kept = ask(drone, "learning", "freeze") and ask(drone, "learned")
        drone.stop()
        replayed = list(replay(log_files(drone.folder), actor))
        assert len(replayed) == len(records_at(drone.folder / "state/log"))
        assert all(record.decision == again for record, again in replayed)
        assert "adapted" in {record.reason for record, _ in replayed}

        drone.start()
        assert ask(drone, "learned") == kept and drone.status()["learning"]["state"] == "frozen"
        assert model(drone, "reset")["updates"] == 0
        assert (drone.status()["learning"]["drift"], drone.status()["learning"]["adapted"]) == (0, False)


def test_models_change_under_load_and_a_bad_one_is_refused(tmp_path, actor):
    wide, damaged = tmp_path / "wide.onnx", tmp_path / "damaged.onnx"
    wide.write_bytes(small_model(LTE, hidden=6000))  # several pieces
    damaged.write_bytes(small_model(LOCAL)[:-200])
    with fleet(tmp_path / "fleet", 1, QUICK, radios=False) as bench, bench.drones[0].client() as client:
        drone, results, stop = bench.drones[0], [], threading.Event()

        def camera():
            while not stop.wait(0.01):
                results.append(client.run("checksum", b"picture", 20))

        thread = threading.Thread(target=camera)
        thread.start()
        try:
            installed = model(drone, "install", wide)
            assert (installed["critics"], len(installed["features"]), installed["learning"]) == (False, 9, "no critics")
            refused = command("model", "install", damaged, "--config", drone.config)
            assert refused.returncode == 1 and "damaged.onnx is not a usable routing model" in refused.stderr
            assert drone.status()["routing"]["model_hash"] == installed["hash"] != actor.hash
        finally:
            stop.set()
            thread.join()
        assert {result.status for result in results} == {"ok"}
        wide.unlink()
        drone.stop()
        records = records_at(drone.folder / "state/log")
        assert {record.decision for record in records if record.actor == installed["hash"]} >= {"lte"}
        drone.start()
        assert drone.status()["routing"]["model_hash"] == installed["hash"]
        assert model(drone, "rollback")["hash"] == actor.hash == drone.status()["routing"]["model_hash"]
        with pytest.raises(Exception, match="nothing to roll back"):
            client.request("model.rollback")
