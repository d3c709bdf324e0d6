import asyncio
import contextlib
import functools
import os
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path
from types import SimpleNamespace

import msgspec
import psutil
import pytest

from tests.workloads import graphs
from uav_runtime.common.errors import UserError
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.system import service
from uav_runtime.workloads import pool, worker
from uav_runtime.workloads.base import Workload

ACT = WorkloadConfig(call="callables:act", path=str(Path(__file__).parent))
posix = pytest.mark.skipif(os.name != "posix", reason="sends signals")


def synchronous(test):
    return functools.wraps(test)(lambda **fixtures: service.run(test(**fixtures)))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


class Pool(pool.Workers):
    def __init__(self, workloads, count=1, **options):
        self.events = []
        super().__init__(workloads, count, threads=1, on_idle=lambda: self.events.append("idle"), **options)

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *error):
        await self.close()

    async def begin(self, payload, name="act"):
        await until(lambda: self.idle)
        outcome = asyncio.get_running_loop().create_future()
        call = self.run(name, payload, lambda result: (self.events.append(result.kind), outcome.set_result(result)))
        return call, outcome

    async def ask(self, payload, name="act"):
        return await (await self.begin(payload, name))[1]


@pytest.mark.parametrize("shared", [True, False])
@synchronous
async def test_payloads_of_any_size_and_type_arrive_as_bytes(shared, monkeypatch):
    if not shared:  # as on macOS and Windows
        monkeypatch.setattr(pool, "INLINE_BYTES", 10**9)
    async with Pool({"act": ACT}) as workers:
        for size, kind in [
            (0, bytes),
            (9, memoryview),
            (17_000_000, bytearray),
            (100_000, memoryview),
            (20_000, bytes),
        ]:
            payload = os.urandom(size)
            outcome = await workers.ask(kind(payload))
            assert msgspec.msgpack.decode(outcome.output) == ["bytes", zlib.crc32(payload)]
        assert msgspec.msgpack.decode((await workers.ask(b"big")).output) == "x" * 3_000_000
        assert workers.events == ["idle"] + ["ok", "idle"] * 6


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux uses the shared mapping")
@synchronous
async def test_the_shared_mapping_is_given_back(monkeypatch):
    def held():
        return sum(each.rss for each in psutil.Process().memory_maps() if "uav-payload" in each.path)

    async with Pool({"act": ACT}) as workers:
        monkeypatch.setattr(pool, "KEEP_SHARED_S", 0.1)
        _, outcome = await workers.begin(bytes(5_000_000))
        assert held() >= 5_000_000
        await outcome
        await until(lambda: held() == 0)
        monkeypatch.setattr(pool, "KEEP_SHARED_S", 1000)
        await workers.ask(bytes(64_000_000))
        assert held() == 0


@posix
@synchronous
async def test_ctrl_c_leaves_the_worker_running():
    async with Pool({"act": ACT}) as workers:
        (pid,) = workers.pids
        os.kill(pid, signal.SIGINT)
        assert (await workers.ask(b"")).kind == "ok"
        assert workers.pids == [pid]


@synchronous
async def test_a_callable_that_raises_or_exits_fails_and_leaves_the_worker_running():
    async with Pool({"act": ACT}) as workers:
        pids = workers.pids
        outcomes = [await workers.ask(payload) for payload in (b"raise", b"exit", b"")]
        assert [each.error for each in outcomes] == ["ValueError: no good", "SystemExit: 3", None]
        assert [each.kind for each in outcomes] == ["failed", "failed", "ok"]
        assert workers.pids == pids


@synchronous
async def test_what_a_callable_prints_goes_to_the_log(capfd):
    async with Pool({"act": ACT}) as workers:
        assert (await workers.ask(b"print")).kind == "ok"
    assert capfd.readouterr() == ("", "chatter \n")


@synchronous
async def test_a_death_costs_its_own_call_and_not_another_workers():
    async with Pool({"act": ACT}, count=2) as workers:
        _, other = await workers.begin(b"sleep 1000")
        died = await workers.ask(b"die")
        assert (died.kind, died.error) == ("crashed", "the worker died (exit code 7)")
        assert (await workers.ask(b"")).kind == "ok"
        assert not other.done()


@synchronous
async def test_a_call_that_hangs_is_answered_once_and_its_worker_replaced(tmp_path):
    async with Pool({"act": ACT}) as workers:
        call, hung = await workers.begin(f"hang {tmp_path / 'began'}".encode())
        await until((tmp_path / "began").exists)
        call.cancel()
        call.cancel()
        assert not hung.done()
        assert "hung" in (await hung).error
        await until(lambda: workers.idle)
    assert workers.events == ["idle", "crashed", "idle"]


@synchronous
async def test_an_idle_worker_that_dies_is_replaced():
    async with Pool({"act": ACT}) as workers:
        psutil.Process(victim := workers.pids[0]).kill()
        await until(lambda: workers.idle and victim not in workers.pids)
    assert workers.events == ["idle", "idle"]


@synchronous
async def test_closing_cancels_what_runs_and_ends_every_worker():
    async with Pool({"act": ACT}, count=2) as workers:
        pids = workers.pids
        await workers.begin(b"sleep 1000")
    assert workers.events == ["idle", "idle", "cancelled"]
    assert not any(map(psutil.pid_exists, pids))


@posix
@synchronous
async def test_a_call_given_to_a_worker_that_has_just_died_is_answered():
    async with Pool({"act": ACT}) as workers:
        for turns in range(4):  # of the loop, in which the pool learns of the death step by step
            await until(lambda: workers.idle)
            (process,) = map(psutil.Process, workers.pids)
            process.kill()
            while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                time.sleep(0.001)
            for _ in range(turns):
                await asyncio.sleep(0)
            if workers.idle:
                outcome = asyncio.Future()
                workers.run("act", b"x", outcome.set_result)
                assert (await outcome).kind == "crashed"


@synchronous
async def test_a_cancelled_model_stops_and_stays_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "GRACE_S", 60)
    async with Pool({"m": WorkloadConfig(model=graphs.endless(tmp_path / "m.onnx"))}) as workers:
        (pid,) = workers.pids
        for after_cpu_s in (0, 0.1):  # the cancellation may overtake the call
            began_cpu_s = psutil.Process(pid).cpu_times().user
            call, outcome = await workers.begin(graphs.picture((8, 8), ground="white"), "m")
            await until(lambda goal_s=began_cpu_s + after_cpu_s: psutil.Process(pid).cpu_times().user >= goal_s)
            call.cancel()
            assert (await outcome).kind == "cancelled"
            _, following = await workers.begin(graphs.picture((8, 8)), "m")
            call.cancel()  # too late, and not meant for the next call
            assert (await following).kind == "ok"
        assert workers.pids == [pid]


def test_slowdown_stretches_the_work_and_not_the_wait_for_a_core(monkeypatch):
    worked_s, waited_s, slept_s = [], [], []
    clock = SimpleNamespace(perf_counter=lambda: sum(worked_s + waited_s + slept_s), process_time=lambda: sum(worked_s))
    monkeypatch.setattr(worker, "time", clock)
    monkeypatch.setattr(worker, "_queued_s", lambda: sum(waited_s))
    workload = Workload(lambda *_: (worked_s.append(2), waited_s.append(1)), None)
    request = worker._Request(b"", pool.Action.RUN, False, ACT)
    outcome = worker._run(workload, request, SimpleNamespace(check=lambda: None, sleep=slept_s.append), slowdown=4)
    assert (outcome.kind, outcome.run_s, outcome.cpu_s) == ("ok", 8, 8)


@synchronous
async def test_a_slowed_run_can_be_cancelled(monkeypatch):
    monkeypatch.setattr(pool, "CALLABLE_GRACE_S", 60)
    async with Pool({"act": ACT}, slowdown=1e6) as workers:
        call, outcome = await workers.begin(b"sleep 0.01")
        asyncio.get_running_loop().call_later(0.1, call.cancel)
        assert (await outcome).kind == "cancelled"


@synchronous
async def test_a_changed_model_never_answers_under_the_old_hash(tmp_path):
    path, payload = graphs.classifier(tmp_path / "m.onnx"), graphs.picture((8, 8), ground="red")
    async with Pool({"m": WorkloadConfig(model=path), "act": ACT}) as workers:
        before = await workers.ask(payload, "m")
        graphs.classifier(path, gain=-1.0)
        assert (await workers.ask(payload, "m")).output == before.output is not None
        await workers.ask(b"die")
        after = await workers.ask(payload, "m")
        assert (after.kind, after.output) == ("crashed", None)
        assert "changed on disk" in after.error
        assert (await workers.ask(b"")).kind == "ok"


@synchronous
async def test_a_callable_is_known_by_its_source(tmp_path):
    infos = []
    for folder, source in enumerate([b"def f(p):\n  return 1\n", b"def f(p):\r\n  return 1\r\n", b"f = len\n"]):
        (tmp_path / str(folder)).mkdir()
        (tmp_path / str(folder) / "mine.py").write_bytes(source)
        async with Pool({"f": WorkloadConfig(call="mine:f", path=str(tmp_path / str(folder)))}) as workers:
            infos.append(workers.infos["f"])
    assert infos[0] == infos[1] != infos[2]


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("call", "absent:f", "No module named 'absent'"),
        ("call", "json:absent", "has no `absent`"),
        ("call", "fatal:f", r"killed the worker \(exit code 5\)"),
        ("model", "fatal.py", "not an ONNX model"),
    ],
)
@synchronous
async def test_a_workload_that_cannot_load_is_named(tmp_path, monkeypatch, key, value, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fatal.py").write_text("import os; os._exit(5)")
    workers = Pool({"act": ACT, "bad": WorkloadConfig(path=str(tmp_path), **{key: value})}, count=2)
    with pytest.raises(UserError, match=rf"^\[workloads.bad\]: .*{complaint}"):
        await workers.start()
    assert workers.pids == []


PARENT = """
import asyncio, sys
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.workloads.pool import Workers

async def main():
    act = WorkloadConfig(call="callables:act", path=sys.argv[1])
    workers = Workers({"anomaly": WorkloadConfig(), "act": act}, 2, threads=1)
    await workers.start()
    workers.run("act", b"hang " + sys.argv[2].encode(), print)
    print(sorted({"numpy", "PIL", "onnxruntime"} & set(sys.modules)), flush=True)
    await asyncio.sleep(100)

asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child that hangs holding the GIL")
@synchronous
async def test_the_parent_stays_light_and_its_workers_die_with_it(tmp_path):
    def running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    command = [sys.executable, "-c", PARENT, ACT.path, tmp_path / "began"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as parent:
        try:
            assert parent.stdout.readline() == "[]\n"
            await until((tmp_path / "began").exists)
            children = psutil.Process(parent.pid).children()
        finally:
            parent.kill()
    assert len(children) == 2
    await until(lambda: not any(map(running, children)))


@synchronous
async def test_a_callables_tuple_of_detections_gets_crops():
    async with Pool({"act": msgspec.structs.replace(ACT, call="callables:one_find")}) as workers:
        assert (await workers.ask(graphs.picture((64, 64)))).crops.sheet.startswith(b"\xff\xd8")
