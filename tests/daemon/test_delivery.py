"""Results and logs reach the edge."""

import asyncio
import signal
import time

import pytest

from tests.daemon.fleets import fleet, payload, records_at, stored, wait_until_delivered
from uav_runtime.drone.delivery.journal import Journal
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.delivery.record_queue import FIND, OVERVIEW, ROUTINE, TRACK, OutboxRow
from uav_runtime.flightlog.files import log_files
from uav_runtime.flightlog.records import Sample
from uav_runtime.report.sources import find_sources
from uav_sitl.flights.scenes import scene
from uav_sitl.processes import wait_for


def labels(bench):
    return sorted(found["label"] for record in stored(bench) for found in record.result.output["detections"])


def test_finds_outlast_an_outage_a_power_cut_and_an_edge_restart(tmp_path):
    with fleet(tmp_path) as bench:
        drone = bench.drones[0]
        with drone.client() as client:
            client.run("finder", b"find 0", route="wifi")
            for link in drone.relays:
                bench.set_link(drone, link, 0)
            for index in range(1, 5):
                assert client.run("finder", b"find %d" % index, route="local").status == "ok"
            assert client.status()["delivery"]["pending_finds"] >= 4
            assert not client.status()["delivery"]["all_delivered"]
            wal = drone.folder / "state" / "outbox.sqlite-wal"
            wait_for(
                lambda: b"find 4" in wal.read_bytes() and len(records_at(drone.folder)) == 5, "the finds to be written"
            )
            drone.kill()
            bench.edge.kill()
            drone.start()
            bench.edge.start()
            client.run("finder", b"find 5", route="local")
        bench.set_link(drone, "lte", 5)
        wait_until_delivered(drone)
        assert labels(bench) == [f"find {index}" for index in range(6)]
        assert not log_files(bench.edge.folder)[1:]  # this run's log has not gone over LTE

        bench.set_link(drone, "wifi", 40)

        def contents(folder):
            return [file.read_bytes() for file in log_files(folder)]

        wait_for(lambda: contents(bench.edge.folder) == contents(drone.folder), "the logs to follow")


def test_crops_reach_the_edge_from_every_route(tmp_path):
    with fleet(tmp_path, radios=False) as bench:
        with bench.drones[0].client() as client:
            for route in ("local", "wifi"):
                client.run("anomaly", scene(3).jpeg, route=route)
        wait_until_delivered(bench.drones[0])
        [source] = find_sources([bench.edge.folder / "state" / "results.sqlite"], [])
        sheets = dict(source.sheets())
    assert sheets.keys() == {1, 2}
    assert sheets[1] == sheets[2]
    assert sheets[1].startswith(b"\xff\xd8")


def test_the_last_of_the_lte_budget_is_kept_for_finds(tmp_path):
    links = {"wifi": None, "lte": {"budget_mb": 1.0}}
    with fleet(tmp_path, drone={"links": links}, radios=False) as bench, bench.drones[0].client() as client:
        for size in (300_000, 30_000, 3_000, 300):
            while client.run("finder", payload(size), route="lte").status == "ok":
                pass
        wait_for(lambda: "lte.budget_spent" in [fault["code"] for fault in client.status()["faults"]], "the fault")
        client.run("finder", b"find me")
        wait_for(
            lambda: any(record.result.output and record.result.output["detections"] for record in stored(bench)),
            "the find",
        )


def test_a_budget_that_runs_low_carries_a_find_but_not_its_overview(tmp_path):
    links = {"wifi": None, "lte": {"budget_mb": 1.0}}
    with fleet(tmp_path, drone={"links": links}, radios=False) as bench, bench.drones[0].client() as client:
        assert client.run("finder", payload(820_000), 30, "lte").status == "ok"
        wait_for(lambda: "lte.budget_low" in [fault["code"] for fault in client.status()["faults"]], "the fault")
        client.run("anomaly", scene(3).jpeg, 30, "local")
        client.run("finder", b"nothing", 30, "local")
        wait_for(lambda: len(stored(bench)) == 3 and client.status()["delivery"]["pending"] == 1, "the records")
        [source] = find_sources([bench.edge.folder / "state" / "results.sqlite"], [])
        assert (len(dict(source.sheets())), dict(source.overviews())) == (1, {})


async def drain(outbox):
    rows = []
    while batch := await outbox.take(OVERVIEW):
        rows += batch.rows
        await outbox.delivered(batch)
    return rows


def with_outbox(folder, use, max_bytes=10**6):
    async def main():
        outbox = Outbox(folder, max_bytes, Journal(folder / "tasks.sock"))
        running = asyncio.create_task(outbox.run())
        try:
            return await use(outbox)
        finally:
            running.cancel()
            await outbox.close()

    return asyncio.run(main())


async def stock(outbox, rows):
    for row in rows:
        outbox.add(row)
    outbox.stocked.clear()
    await outbox.stocked.wait()


def test_a_full_outbox_lets_finds_go_last_and_says_so(tmp_path):
    rows = [
        OutboxRow(rank, "run", False, bytes([index]) * 100) for index in range(20) for rank in (ROUTINE, TRACK, FIND)
    ]

    async def use(outbox):
        await stock(outbox, rows)
        first = outbox.discarded, outbox.faults()[1].level
        await stock(outbox, [OutboxRow(FIND, "run", False, bytes(1000))])
        return first, outbox.discarded, outbox.faults()[1].level, await drain(outbox), outbox.pending

    first, discarded, level, left, pending = with_outbox(tmp_path, use, 2500)
    assert (first, discarded, level, pending) == (([20, 15, 0], "warn"), [20, 20, 5], "fail", 0)
    assert [row.record[0] for row in left] == [*range(5, 20), 0]
    assert with_outbox(tmp_path, drain) == []


def test_a_trickle_of_new_finds_does_not_hold_up_an_earlier_runs_records(tmp_path):
    async def use(outbox):
        await stock(outbox, [OutboxRow(ROUTINE, "earlier", False, bytes(30_000))] * 2)
        ranks = []
        for _ in range(4):
            await stock(outbox, [OutboxRow(FIND, "run", False, b"find")])
            await outbox.delivered(batch := await outbox.take(OVERVIEW))
            ranks.append([row.rank for row in batch.rows])
        return ranks

    assert with_outbox(tmp_path, use) == [[FIND], [ROUTINE], [FIND, FIND], [ROUTINE]]


def test_overviews_go_last_and_give_way_first_and_no_record_is_lost_with_them(tmp_path):
    sizes = {OVERVIEW: 1000, ROUTINE: 100, FIND: 100}
    rows = [OutboxRow(rank, "run", False, bytes(size)) for _ in range(5) for rank, size in sizes.items()]

    async def use(outbox):
        await stock(outbox, rows)
        first = [row.rank for row in (await outbox.take(OVERVIEW)).rows]
        return first, [row.rank for row in await drain(outbox)], outbox.faults(), outbox.all_delivered

    records = [FIND] * 5 + [ROUTINE] * 5
    assert with_outbox(tmp_path, use, 2500) == (records, [*records, OVERVIEW], [None, None], True)


@pytest.mark.parametrize("damage", [b"", b"not a database" * 100, bytes(8192), None])
def test_an_unusable_outbox_file_stops_no_delivery(tmp_path, damage):
    if damage is None:
        (tmp_path / "outbox.sqlite").mkdir()
    else:
        (tmp_path / "outbox.sqlite").write_bytes(damage)
    row = OutboxRow(FIND, "run", False, b"find")

    async def use(outbox):
        await stock(outbox, [row])
        return await drain(outbox), outbox.faults()[0]

    rows, fault = with_outbox(tmp_path, use)
    assert rows == [row]
    assert (fault and fault.code) == {b"": None, None: "disk.write"}.get(damage, "state.damaged")


def test_a_classifiers_hit_is_kept_and_sent_as_a_find(tmp_path):
    with fleet(tmp_path, start=False) as bench:
        bench.drones[0].start()
        with bench.drones[0].client() as client:
            client.run("classifier", b"x")
            # A record may count twice for the moment in which it is being saved.
            wait_for(lambda: client.status()["delivery"]["pending_finds"] == 1, "one unsent find")


def test_a_reload_with_a_full_card_and_no_edge_keeps_every_record(tmp_path):
    with fleet(tmp_path, radios=False, start=False) as bench:
        drone = bench.drones[0]
        (drone.folder / "state" / "outbox.sqlite").mkdir(parents=True)  # It cannot be written, as on a full card.
        drone.start()
        with drone.client() as client:
            for index in range(30):
                client.run("finder", (b"find %d" if index % 3 == 0 else b"nothing %d") % index)
            drone.signal(signal.SIGHUP)
            wait_for(lambda: drone.log.read_text().count("takes tasks") == 2, "the reload")
        bench.edge.start()
        wait_until_delivered(drone)
        assert (len(stored(bench)), len(labels(bench))) == (30, 10)


def test_a_reload_with_a_full_card_keeps_the_count_of_data_used(tmp_path):
    with fleet(tmp_path, radios=False, start=False) as bench:
        drone = bench.drones[0]
        for name in (".lte-usage.json.partial", ".lte-usage.json.copy.partial"):
            (drone.folder / "state" / name).mkdir(parents=True)
        bench.start()
        with drone.client() as client:
            client.run("checksum", payload(2_000_000), route="lte")
            drone.signal(signal.SIGHUP)
            wait_for(lambda: drone.log.read_text().count("takes tasks") == 2, "the reload")
            assert client.status()["links"]["lte"]["budget"]["used_mb"] >= 2


def test_all_is_not_delivered_once_a_record_has_been_discarded(tmp_path):
    async def use(outbox):
        await stock(outbox, [OutboxRow(FIND, "run", False, bytes(1000))] * 3)
        await drain(outbox)
        return outbox.pending, outbox.all_delivered

    assert with_outbox(tmp_path, use, 2500) == (0, False)


def test_the_latest_position_overtakes_a_backlog_of_large_finds_on_a_slow_link(tmp_path):
    with fleet(tmp_path, drone={"links": {"wifi": None}}) as bench, bench.drones[0].client() as client:
        bench.set_link(bench.drones[0], "lte", 0.2)
        behind = []  # samples that the drone has made and the edge lacks, at the newest end

        def keep_finding():
            assert client.run("echo", payload(400_000, len(behind)), route="local").status == "ok"
            newest_s = max((sample.at_s for sample in stored(bench, Sample)), default=0)
            made = records_at(bench.drones[0].folder, Sample) if log_files(bench.drones[0].folder) else []
            behind.append(sum(sample.at_s > newest_s for sample in made))
            time.sleep(0.5)
            return len(made) >= 8

        wait_for(keep_finding, "eight samples", 60)
        assert client.status()["delivery"]["pending_finds"] >= len(behind) - 1
    assert max(behind) < 5
