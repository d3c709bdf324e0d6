"""Ways in which results were lost or doubled, or a part never recovered, each in isolation."""

import asyncio
import contextlib
import os
import signal
import sqlite3
import time
import zlib
from pathlib import Path

import psutil
import pytest

from fuzz import frames
from tests.daemon.fleets import fleet, wait_until_delivered
from tests.daemon.sample_workloads import checksum
from tests.daemon.test_delivery import drain, labels, stock, with_outbox
from tests.report.flights import flying, found, header, sample, task
from tests.searches.rig import stand_in_drone
from uav_runtime.config.files import DroneConfig, load_config
from uav_runtime.drone.delivery.journal import Journal
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.delivery.record_queue import FIND, OutboxRow
from uav_runtime.drone.run_times import SavedRunTimes
from uav_runtime.drone.sources.reload_gate import ReloadGate
from uav_runtime.edge.archive import Archive
from uav_runtime.flightlog.writer import LogWriter
from uav_runtime.protocol import notes
from uav_runtime.protocol.client_frames import Submit
from uav_runtime.report.gather import gather
from uav_runtime.report.handover.exports import features
from uav_runtime.report.storage.store import Store
from uav_runtime.routing.runtimes import RunTimes
from uav_runtime.system import service
from uav_sitl.processes import amend_config

RUN = "0123456789abcdef"


def find(text):
    return OutboxRow(FIND, RUN, False, text)


def test_a_find_that_the_client_has_heard_of_outlasts_a_kill_though_the_card_has_stalled(tmp_path):
    with fleet(tmp_path, radios=False, start=False) as bench:
        drone = bench.drones[0]
        (drone.folder / "state").mkdir()
        with contextlib.closing(sqlite3.connect(drone.folder / "state" / "outbox.sqlite")) as stall:
            stall.execute("BEGIN EXCLUSIVE")
            drone.start()
            with drone.client() as client:
                assert client.run("finder", b"find me").status == "ok"
            drone.kill()
        bench.start()
        wait_until_delivered(drone)
        assert labels(bench) == ["find me"]
        drone.stop()
        assert not list(drone.folder.glob(".*finds*"))


def test_a_torn_journal_keeps_its_whole_finds_and_takes_more(tmp_path):
    def reopened():
        journal = Journal(tmp_path / "tasks.sock")
        return journal, journal.recover()

    journal, _ = reopened()
    journal.append(find(b"whole"))
    journal.append(find(b"torn" * 20))
    [file] = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-10])
    reopened()[0].append(find(b"next"))
    assert reopened()[1] == [find(b"whole"), find(b"next")]


def test_results_held_in_memory_go_to_the_disk_when_it_returns(tmp_path):
    (tmp_path / "outbox.sqlite").mkdir()

    async def use(outbox):
        await stock(outbox, [find(b"first")])
        (tmp_path / "outbox.sqlite").rmdir()
        await stock(outbox, [find(b"second")])
        return outbox.pending, outbox.faults()

    assert with_outbox(tmp_path, use) == (2, [None, None])
    assert with_outbox(tmp_path, drain) == [find(b"first"), find(b"second")]


def test_an_outbox_that_was_deleted_to_free_space_loses_no_later_result(tmp_path):
    async def use(outbox):
        await stock(outbox, [find(b"old")] * 3)
        await drain(outbox)
        await outbox._on_thread(outbox._disk.database.close)  # as after a write that failed
        (tmp_path / "outbox.sqlite").unlink()
        await stock(outbox, [find(b"new")])
        return await drain(outbox), outbox.pending

    assert with_outbox(tmp_path, use) == ([find(b"new")], 0)


def test_all_is_not_delivered_before_the_backlog_has_been_read(tmp_path):
    with_outbox(tmp_path, lambda outbox: stock(outbox, [find(b"backlog")]))

    async def just_started():
        outbox = Outbox(tmp_path, 10**6, Journal(tmp_path / "tasks.sock"))
        delivered = outbox.all_delivered
        await outbox.close()
        return delivered

    assert not asyncio.run(just_started())


def test_damaged_rows_block_neither_the_start_nor_the_rest(tmp_path):
    sound = notes.encode(task(1, 0.0, None, output=found("person")))

    async def use(outbox):
        outbox.note_picture(b"a.jpg", b"\xc1")
        await stock(outbox, [find(bytes(50)), OutboxRow(FIND, "\0\0", False, sound), find(sound)])

    with fleet(tmp_path, radios=False, start=False) as bench:
        drone = bench.drones[0]
        amend_config(drone.config, {"watch": {"folder": "."}})
        (drone.folder / "state").mkdir()
        with_outbox(drone.folder / "state", use)
        bench.start()
        wait_until_delivered(drone)
        assert labels(bench) == ["person"]


def test_a_still_that_was_examined_twice_is_one_find(tmp_path):
    with contextlib.closing(Store(tmp_path)) as store:
        for run, at_s in (("a", 1.0), ("b", 1.0), ("c", 90.0)):  # the third is another picture of the same name
            store.add("drone", run, [task(1, at_s, flying(at_s), output=found("person"), picture="1.jpg")])
    assert sorted(row["run"] for row, _ in features(gather([tmp_path])) if row["kind"] == "detection") == ["b", "c"]


def test_the_edge_never_acknowledges_what_it_failed_to_store(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise MemoryError

    async def main():
        archive, answers = Archive(tmp_path), asyncio.Queue()
        monkeypatch.setattr(archive.store, "add", fail)
        drone = stand_in_drone(answers.put_nowait)
        note = notes.encode(notes.ResultBatch(1, RUN, False, zlib.compress(notes.encode([task(1, 0.0, None)]))))
        archive.results(drone, note)
        first = await answers.get()
        archive.close()
        archive.results(drone, note)
        return [notes.decode(each, notes.Stored).error for each in (first, await answers.get())]

    assert all(asyncio.run(main()))


def test_a_reload_that_cannot_start_a_worker_leaves_later_ones_possible():
    served, outcomes = [], iter(["first", OSError(24, "Too many open files"), "third"])

    async def prepare():
        if isinstance(outcome := next(outcomes), OSError):
            os.kill(os.getpid(), signal.SIGHUP)
            raise outcome
        return outcome

    async def serve(setup, stop):
        served.append(setup)
        if setup == "first":
            os.kill(os.getpid(), signal.SIGHUP)
            await service.wait_at_most(stop, 30)

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        asyncio.run(service.Reloading(prepare, lambda setup: asyncio.sleep(0)).run(serve))
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    assert served == ["first", "third"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_never_reads_its_parents_answers(tmp_path):
    def all_right(client, name):
        pictures = [b"%s %d" % (name, index) for index in range(100)]
        results = [client.run("checksum", each) for each in pictures] + [client.submit("checksum", name).result(30)]
        return [result.output for result in results] == [checksum(each) for each in (*pictures, name)]

    with fleet(tmp_path, radios=False, start=False) as bench:
        bench.drones[0].start()
        with bench.drones[0].client() as client:
            client.submit("checksum", b"x").result()
            if not (child := os.fork()):
                status = 1
                try:
                    with client:
                        status = 0 if all_right(client, b"child") else 1
                finally:
                    os._exit(status)
            assert all_right(client, b"parent")
            assert os.waitpid(child, 0)[1] == 0
            assert client.submit("checksum", b"x").result().status == "ok"


def test_a_failed_save_of_run_times_is_tried_again(tmp_path):
    with fleet(tmp_path, radios=False, start=False) as bench:
        drone = bench.drones[0]
        config = load_config(drone.config, DroneConfig)
    saved = SavedRunTimes(config, {"a": "mark"}, {("a", 1): RunTimes(1.0, 0.5)})
    asyncio.run(saved.save())
    assert saved.file.failed
    (drone.folder / "state").mkdir()
    asyncio.run(saved.save())
    assert saved.file.fault is None


def test_the_kernel_kills_a_worker_before_its_daemon(tmp_path):
    with fleet(tmp_path, radios=False, start=False) as bench:
        bench.drones[0].start()
        [worker] = psutil.Process(bench.drones[0].pid).children()
        assert Path(f"/proc/{worker.pid}/oom_score_adj").read_text() == "1000\n"


def test_a_slow_reload_keeps_deadlines_and_a_stopping_daemon_answers_at_once(tmp_path):
    async def converse(_):
        intake, answers = members.daemon.intake, asyncio.Queue()
        gate = ReloadGate(intake, {})

        def submit(deadline_s):
            request = Submit(1, "witness", deadline_s, "local", time.monotonic(), time.monotonic())
            gate.accept(members.capture(request, b"bare", lambda result, *_: answers.put_nowait(result)))

        gate.hold(None)
        submit(60.0)
        submit(0.05)
        assert (await answers.get()).error == "the daemon was reloading"
        intake._reloading = False  # stands in for the reloaded daemon's
        gate.resume(intake, {})
        assert (await answers.get()).status == "ok"
        assert (answers.empty(), intake.submitted) == (True, 2)
        gate.hold("the daemon is stopping")
        submit(3600.0)
        assert (await answers.get()).error == "the daemon is stopping"

    with frames.fleet(tmp_path) as members:
        members.runner(converse)(b"")


def test_records_that_the_log_could_not_take_are_reported(tmp_path):
    (tmp_path / "log").touch()
    with contextlib.closing(LogWriter(tmp_path / "log", header("drone"), 10**8)) as writer:
        for _ in range(12):
            writer.write(task(1, 0.0, None, output="x" * 10**6))
    assert [fault.code for fault in writer.faults()] == ["disk.write", "log.lost"]


def zero_a_page_and_leave_a_log(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 8192 * 4096)
        file.write(bytes(4096))
    Path(f"{path}-wal").touch()


def test_damage_deep_in_the_outbox_is_found_before_new_results_join_it(tmp_path):
    with_outbox(tmp_path, lambda outbox: stock(outbox, [find(bytes(500))] * 500))
    zero_a_page_and_leave_a_log(tmp_path / "outbox.sqlite")

    async def use(outbox):
        await stock(outbox, [find(b"new")])
        return await drain(outbox), outbox.faults()[0].code

    assert with_outbox(tmp_path, use) == ([find(b"new")], "state.damaged")


def test_damage_deep_in_the_edges_store_is_found_at_the_start(tmp_path):
    with contextlib.closing(Store(tmp_path)) as store:
        store.add("drone", RUN, [sample(at_s, flying(at_s)) for at_s in range(1000)])
    zero_a_page_and_leave_a_log(store.path)
    with contextlib.closing(Store(tmp_path)) as store:
        assert store.fault.code == "state.damaged"
