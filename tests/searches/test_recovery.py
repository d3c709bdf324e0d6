"""A store that lacks a search gets it back from the drones."""

import shutil
import sqlite3

import pytest
from click.testing import CliRunner

from benchmarks.made_up_flights import sample
from tests.report.flights import caught_up, labels, write_log
from tests.searches.rig import crops_of, until
from uav_runtime.cli import main
from uav_runtime.drone.delivery.courier import AGAIN_BYTES
from uav_runtime.drone.delivery.record_queue import TRACK, OutboxRow
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.install.fleet.setup import create_fleet
from uav_runtime.protocol import notes
from uav_runtime.protocol.search_notes import Delivery
from uav_runtime.report.gather import gather
from uav_runtime.report.live.updates import PageUpdates
from uav_runtime.report.sources import find_sources
from uav_runtime.report.storage import decisions
from uav_runtime.report.storage.decided import Judged


def tasks(edge, search=None):
    sources = find_sources([edge.folder], [], search)
    return sorted((each.run.drone, at.id) for each in sources for at in each.records() if isinstance(at, TaskRecord))


def crops(edge):
    sources = find_sources([edge.folder], [])
    return [[dict(each.sheets()), dict(each.overviews())] for each in sources]


def judged(edge):
    return {each.label: (each.number, each.verdict) for each in gather([edge.folder]).finds}


def judge(edge, label, verdict):
    caught_up(PageUpdates(edge.archive.store))
    number, _ = judged(edge)[label]
    edge.archive.store.write(lambda database: decisions.append(database, [Judged(number, verdict, 1)]))


async def has_decisions(drone, edge):
    await until(lambda: drone.courier._decided == edge.archive.store.use(decisions.latest_version))


async def fly(field, link="wifi"):
    edge, drone = field.edge(), field.drone()
    edge.catalogue.start("Ridge")
    drone.connect(edge, link)
    await drone.settled()
    for number in range(1, 61):
        drone.picture(f"find {number}" if number % 2 else None, crops_of(number) if number % 2 else None)
    await until(lambda: drone.outbox.all_delivered)
    judge(edge, "find 3", "kept")
    judge(edge, "find 5", "dismissed")
    await has_decisions(drone, edge)
    return edge, drone


def test_a_spare_gets_the_name_records_crops_numbers_and_verdicts_after_the_drone_restarts(field):
    async def scenario():
        edge, drone = await fly(field)
        await drone.settled()
        await drone.close()
        spare, drone = field.edge("spare"), field.drone()
        drone.connect(spare)
        await drone.settled()
        assert spare.catalogue.current() == edge.catalogue.current()
        assert (tasks(spare), judged(spare)) == (tasks(edge), judged(edge)) and len(tasks(spare)) == 60
        assert crops(spare) == crops(edge) and [len(each) for each in crops(spare)[0]] == [30, 30]
        drone.picture("new")
        await until(lambda: drone.outbox.all_delivered)
        caught_up(PageUpdates(spare.archive.store))
        assert judged(spare)["new"][0] > 1000  # The first edge may have given more numbers than the drone heard of.

    field.run(scenario)


def test_lte_brings_back_finds_with_their_sheets_and_the_rest_waits_for_wifi(field, monkeypatch):
    monkeypatch.setattr("uav_runtime.edge.archive.LTE_DECISIONS_S", 0.0)

    async def scenario():
        edge, drone = await fly(field, "lte")
        assert drone.bytes["lte"] < 30 * crops_of(10).size / 2
        spare = field.edge("spare")
        drone.connect(spare, "lte")
        await until(lambda: drone.outbox.kept.owed and drone.outbox.kept.owed[0][1].rank < TRACK)
        assert judged(spare) == judged(edge) and len(tasks(spare)) == 30
        assert crops(spare) == [[crops(edge)[0][0], {}]]
        assert "still to come back from drone" in spare.part.notices()[0] and not drone.outbox.all_delivered
        drone.connect(spare, "wifi")
        await drone.settled()
        await until(lambda: not spare.part.notices())
        assert tasks(spare) == tasks(edge)

    field.run(scenario)


def test_a_sheet_that_would_add_much_to_lte_waits_for_wifi(field):
    async def scenario():
        edge, drone = field.edge(), field.drone()
        drone.connect(edge, "lte")
        drone.picture("person", crops_of(1), size=20_000)
        await until(lambda: drone.outbox.all_delivered and drone.courier._wants_crops)
        assert drone.bytes["lte"] < len(crops_of(1).sheet)
        drone.connect(edge, "wifi")
        await drone.settled()
        drone.connect(spare := field.edge("spare"))
        await drone.settled()
        assert crops(spare) == [[{1: crops_of(1).sheet}, {1: crops_of(1).overview}]]

    field.run(scenario)


def resent(drone):
    return [each for topic, body in drone.posted if (each := notes.decode(body, Delivery)).resent]


def test_the_first_edge_gets_only_what_it_missed_and_nothing_goes_twice(field):
    async def scenario():
        edge, drone = await fly(field)
        await drone.settled()
        await edge.close()
        drone.connect(spare := field.edge("spare"))
        drone.picture("at the spare", crops_of(61))
        await drone.settled()
        judge(spare, "find 3", "dismissed")
        await has_decisions(drone, spare)
        drone.posted.clear()
        drone.connect(edge := field.edge())
        await drone.settled()
        assert (tasks(edge), judged(edge), crops(edge)) == (tasks(spare), judged(spare), crops(spare))
        assert judged(edge)["find 3"][1] == "dismissed"
        assert len([each for each in resent(drone) if each.records]) == 2  # the find, and its overview
        await edge.close()
        drone.posted.clear()
        drone.connect(field.edge())
        await drone.settled()
        assert not resent(drone)

    field.run(scenario)


def damage(store):
    with store.open("r+b") as file:
        file.write(bytes(4096))


@pytest.mark.parametrize("harm", ["deleted", "deleted while running", "damaged", "an old copy"])
def test_a_store_heals(field, harm):
    async def scenario():
        edge, drone = await fly(field)
        store = edge.archive.store.path
        with sqlite3.connect(field.folder / "copy") as copy:
            edge.archive.store.use(lambda database: database.sql.backup(copy))
        drone.picture("later", crops_of(61))
        await drone.settled()
        judge(edge, "later", "kept")
        await has_decisions(drone, edge)
        before, epoch = (tasks(edge), judged(edge), crops(edge)), edge.archive.deliveries.epoch
        if harm == "deleted while running":
            store.unlink()
            await until(lambda: edge.archive.deliveries.epoch != epoch)
        else:
            await edge.close()
            {"deleted": store.unlink, "damaged": lambda: damage(store)}.get(
                harm, lambda: shutil.copyfile(field.folder / "copy", store)
            )()
            drone.connect(edge := field.edge())
        await drone.settled()
        assert (tasks(edge), judged(edge), crops(edge)) == before

    field.run(scenario)


def test_a_new_find_goes_ahead_of_what_is_sent_again(field, monkeypatch):
    monkeypatch.setitem(AGAIN_BYTES, "wifi", 1)

    async def scenario():
        _, drone = await fly(field)
        await drone.settled()
        drone.disconnect()
        drone.picture("new")
        drone.outbox.stocked.clear()
        await drone.outbox.stocked.wait()
        drone.posted.clear()
        drone.connect(field.edge("spare"))
        await drone.settled()
        sent = [notes.decode(body, Delivery) for _, body in drone.posted]
        stored = [each for each in sent[1:] if each.records or each.resent]
        assert not stored[0].resent and stored[1].resent.decisions and len(stored) > 4

    field.run(scenario)


def test_an_ended_search_is_let_go_only_once_the_edge_has_it_all(field):
    async def scenario():
        edge, drone = await fly(field)
        await drone.settled()
        spare = field.edge("spare")
        spare.catalogue.start("Begun before the drone came")
        drone.connect(spare)
        await drone.settled()
        assert tasks(spare, "Ridge") == tasks(edge)
        kept = {path.name.partition(".")[0] for path in (field.folder / "drone/kept").iterdir()}
        assert kept == {spare.catalogue.current().id}

    field.run(scenario)


def test_what_is_kept_stays_within_outbox_mb_and_finds_are_given_up_last(field):
    async def scenario():
        edge, drone = field.edge(), field.drone(outbox_bytes=150_000)
        drone.connect(edge)
        for number in range(1, 41):
            drone.picture(f"find {number}", crops_of(number))
        await drone.settled()
        drone.picture()
        await drone.settled()
        await drone.close()
        assert sum(path.stat().st_size for path in (field.folder / "drone/kept").iterdir()) <= 150_000
        (drone := field.drone()).connect(spare := field.edge("spare"))
        await drone.settled()
        [[sheets, overviews]] = crops(spare)
        assert len(labels(gather([spare.folder]))) == len(sheets) == 40 and 0 < len(overviews) < 15

    field.run(scenario)


def test_a_card_that_is_brought_to_a_spare_gives_the_same(field):
    async def scenario():
        edge, drone = await fly(field)
        await drone.settled()
        await drone.close()
        write_log(field.folder / "drone/log", [], "drone", drone.start.run)
        create_fleet(field.folder / "fleet", 1)
        arguments = ["import", "--config", field.folder / "fleet/edge/config.toml", field.folder / "drone"]
        assert "60 new record(s) went to Ridge" in CliRunner().invoke(main, list(map(str, arguments))).output
        spare = field.edge("fleet/edge/state")
        assert (tasks(spare), judged(spare), crops(spare)) == (tasks(edge), judged(edge), crops(edge))

    field.run(scenario)


def test_a_damaged_kept_file_stops_no_delivery(field):
    async def scenario():
        edge, drone = await fly(field)
        await drone.close()
        damage(next((field.folder / "drone/kept").glob("*.sqlite")))
        (drone := field.drone()).connect(edge)
        drone.picture("after")
        await drone.settled()
        drone.connect(spare := field.edge("spare"))
        await drone.settled()
        assert labels(gather([spare.folder])) == ["after"] and spare.catalogue.current().name == "Ridge"

    field.run(scenario)


def test_samples_are_not_sent_twice_for_good_after_the_outbox_discarded_some(field):
    def row(at_s):
        return OutboxRow(TRACK, drone.start.run, False, notes.encode(sample(at_s, None)))

    async def scenario():
        nonlocal drone
        (drone := field.drone()).connect(field.edge())
        await drone.settled()
        for at_s in (1.0, 2.0, 3.0):  # These never come out of the outbox.
            drone.courier.sampled(row(at_s))
        assert drone.posted[-1][0] == "state"
        drone.outbox.add(row(4.0))
        drone.courier.sampled(row(4.0))
        await drone.settled()
        drone.posted.clear()
        drone.courier.sampled(row(5.0))
        assert not drone.posted

    drone = None
    field.run(scenario)
