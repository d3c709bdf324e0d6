"""Transfers between a fetcher and a holder, over connections in memory and with real files."""

import asyncio
import contextlib
import hashlib
import random
import types
import unittest.mock
from collections import deque
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.frames import Wire
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.engine import make_router
from uav_runtime.edge.connection import DroneConnection
from uav_runtime.edge.drones import Drones
from uav_runtime.edge.transfers import Transfers
from uav_runtime.protocol import notes
from uav_runtime.protocol.framing import FrameError, pack
from uav_runtime.protocol.pacing import Pacer
from uav_runtime.protocol.radio_frames import MAX_NOTE_BYTES, PROTOCOL, Hello, Note, Welcome
from uav_runtime.protocol.sender import PacedSender
from uav_runtime.protocol.transfer import MAX_ASKED_BYTES, MAX_PIECE_BYTES, Ask, Attempt, Open, Piece, TransferNote
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.transport import transfer
from uav_runtime.transport.partial_files import GrowingLog, WholeFile
from uav_runtime.transport.transfer import Fetcher, HeldFile, Holder, Line, Progress, TransferError

DATA = random.Random(1).randbytes(300_000)
OPEN = Open(1, False, "file", "x")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(transfer, "LOOK_S", 0.001)


def any_room(size):
    pass


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def pull(attempt, bps, rtt_s):
    """Through a queue that drains at `bps`. Gives the time that it took, and each piece's wait in the queue."""
    now, free_at, coming, waits = 0.0, 0.0, deque(), []
    while not attempt.finished:
        for ask in attempt.asks(now):
            waits.append(max(free_at - now, 0))
            free_at = max(free_at, now) + ask.size / bps
            coming.append((free_at + rtt_s, Piece(1, ask.offset, bytes(ask.size))))
        assert attempt.pacer.in_flight < MAX_ASKED_BYTES + MAX_PIECE_BYTES
        now = min(attempt.resume_at + 1e-9, coming[0][0] if coming else 1e9)
        if coming and coming[0][0] <= now:
            attempt.arrived(coming.popleft()[1], now)
    return now, waits


@pytest.mark.parametrize(("mbps", "rtt_s"), [(2, 0.08), (15, 0.06), (40, 0.01), (200, 0.003)])
def test_the_asking_fills_a_link_and_keeps_its_queue_short(mbps, rtt_s):
    bps = mbps * 125_000
    took_s, waits = pull(Attempt(OPEN, 0, 20 * bps, Pacer(0.1, rtt_s, 0.0)), bps, rtt_s)
    assert took_s < 20 / 0.85 and max(waits) < 0.1


@pytest.mark.parametrize("piece", [Piece(1, 0, b"short"), Piece(1, 8_000, bytes(8_000))])
def test_a_piece_that_was_not_asked_for_is_refused(piece):
    attempt = Attempt(OPEN, 0, 100_000, Pacer(0.1, 0.01, 0.0))
    attempt.asks(0.0)
    with pytest.raises(FrameError):
        attempt.arrived(piece, 0.1)


class End:
    def __init__(self, deliver):
        self._deliver = deliver

    def post(self, topic, body):
        asyncio.get_running_loop().call_soon(self._deliver, notes.decode(body, TransferNote))


class Pair:
    """`mishaps` says what happens after each of so many notes: the link is cut, or either end is restarted."""

    def __init__(self, folder, data=DATA, mishaps=(), forbid=lambda lte, size: None):
        self.source, self.to = folder / "source", folder / "fetched" / "file"
        self.source.write_bytes(data)
        self.mishaps, self.forbid = deque(mishaps), forbid
        self.progress, self.moved, self.passed, self.lte = Progress(), 0, 0, False
        self.restart_holder()

    def restart_holder(self):
        async def find(name):
            data = self.source.read_bytes()
            return HeldFile(self.source, len(data), sha256(data))

        self.holder = Holder(self.forbid)
        self.holder.finders["file"] = find
        self.cut()

    def cut(self):
        def carry(note):
            if self.line is not line:
                return
            if isinstance(note, Open | Ask):
                self.holder.read(note, back)
            else:
                self.moved += len(getattr(note, "data", b""))
                self.fetcher.read(note)
            self.passed += 1
            if self.mishaps and self.passed >= self.mishaps[0][0]:
                self.passed = 0
                getattr(self, self.mishaps.popleft()[1])()

        back = End(carry)
        line = self.line = Line(End(carry), self.lte, 0.1)

    def restart_fetcher(self):
        self.cut()
        self.fetching.cancel()

    async def fetch(self, destination=None):
        while True:
            self.fetcher = Fetcher()
            to = destination or WholeFile(self.to, any_room)
            self.fetching = asyncio.create_task(self.fetcher.fetch("file", "x", to, lambda _: self.line, self.progress))
            await asyncio.wait([self.fetching])
            if not self.fetching.cancelled():
                return self.fetching.result()
            assert not self.to.exists() or self.to.read_bytes() == self.source.read_bytes()


MISHAPS = st.lists(
    st.tuples(st.integers(1, 12), st.sampled_from(["cut", "restart_holder", "restart_fetcher"])), max_size=8
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from([0, 1, 8_000, 8_001, len(DATA)]), MISHAPS)
def test_whatever_is_cut_or_restarted_the_file_comes_whole_or_not_at_all(tmp_path_factory, size, mishaps):
    pair = Pair(tmp_path_factory.mktemp("transfer"), DATA[:size], mishaps)
    asyncio.run(pair.fetch())
    assert [(path.name, path.read_bytes()) for path in pair.to.parent.iterdir()] == [("file", DATA[:size])]


def leave_partial(pair, data, of=DATA):
    earlier = WholeFile(pair.to, any_room)
    earlier.begin(len(of), sha256(of))
    earlier.append(data)


@pytest.mark.parametrize(
    ("held", "of", "moved"),
    [
        (DATA[:200_000], DATA, 100_000),
        (DATA, DATA, 0),
        (bytes(200_000), DATA, 400_000),
        (DATA + b"more", DATA, 300_000),
        (b"another", b"another file", 300_000),
    ],
    ids=["resumed", "whole already", "zeroed by a power cut", "too long", "of another file"],
)
def test_only_what_is_lacking_is_sent(tmp_path, held, of, moved):
    pair = Pair(tmp_path)
    leave_partial(pair, held, of)
    asyncio.run(pair.fetch())
    assert (pair.moved, pair.to.read_bytes(), len(list(pair.to.parent.iterdir()))) == (moved, DATA, 1)


def test_a_file_with_another_hash_never_appears(tmp_path):
    pair = Pair(tmp_path)
    with pytest.raises(TransferError, match="hash"):
        asyncio.run(pair.fetch(WholeFile(pair.to, any_room, sha256(b"what was wanted"))))
    assert not list(pair.to.parent.iterdir())


def test_a_full_disk_is_named_and_what_had_come_is_kept(tmp_path):
    def no_room(size):
        raise OSError(f"no room for {size}")

    pair = Pair(tmp_path)
    leave_partial(pair, DATA[:100_000])
    with pytest.raises(OSError, match="no room for 200000"):
        asyncio.run(pair.fetch(WholeFile(pair.to, no_room)))
    asyncio.run(pair.fetch())
    assert (pair.moved, pair.to.read_bytes()) == (200_000, DATA)


@pytest.mark.parametrize(("left", "why"), [(None, "No such file"), (b"short", "changed while")])
def test_a_file_that_goes_as_it_is_sent_is_named(tmp_path, left, why):
    pair = Pair(tmp_path, mishaps=[(4, "spoil")])
    pair.spoil = lambda: pair.source.write_bytes(left) if left else pair.source.unlink()
    with pytest.raises(TransferError, match=why):
        asyncio.run(pair.fetch())


def test_a_spent_budget_is_waited_out_until_another_link_comes(tmp_path):
    async def main():
        pair.lte = True
        pair.cut()
        fetching = asyncio.create_task(pair.fetch())
        while pair.progress.waiting != "no budget":
            await asyncio.sleep(0.001)
        assert (pair.moved, pair.progress.size) == (0, len(DATA))
        pair.lte = False
        pair.cut()
        await fetching

    pair = Pair(tmp_path, forbid=lambda lte, size: "no budget" if lte else None)
    asyncio.run(main())
    assert pair.to.read_bytes() == DATA


@settings(max_examples=20, deadline=None, derandomize=True)
@given(MISHAPS)
def test_a_log_grows_by_whole_lines_and_none_comes_twice(tmp_path_factory, mishaps):
    class Watched(GrowingLog):
        def append(self, data):
            super().append(data)
            with contextlib.suppress(FileNotFoundError):
                assert self.path.read_bytes()[-1:] in b"\n"

    text = b"".join(b"%d %s\n" % (n, b"x" * (n * 37 % 20_000)) for n in range(100)) + b"torn"
    pair = Pair(tmp_path_factory.mktemp("log"), text, [each for each in mishaps if each[1] != "restart_fetcher"])
    asyncio.run(pair.fetch(Watched(pair.to, any_room)))
    assert pair.to.read_bytes() == text


@pytest.mark.parametrize(("route", "spare", "first"), [(WIFI, False, 0), (WIFI, True, 2), (LTE, False, 1)])
def test_its_notes_wait_for_a_task_but_not_for_spare_work_and_asks_do_not_on_lte(route, spare, first):
    links = {name: {"edge": "127.0.0.1:1"} for name in ("wifi", "lte")}
    router = make_router(msgspec.convert({"links": links}, DroneConfig), RULES["greedy"], 5)
    router.link_up(route, 1, {"w"}, 0.01, 0.0)
    sender, posted = PacedSender(router, route, Pacer(0.1, 0.01, 0.0), None), [b"an ask", b"a piece" * 100]
    router.submit("w", len(DATA), 60.0, 0.0, route, types.SimpleNamespace(payload=DATA, inspect=False)).spare = spare
    assert all(sender.post("transfer", body) for body in posted)
    assert [bytes(each.body) for each in sender.pump(0.0) if isinstance(each.head, Note)] == posted[:first]


def test_the_log_of_a_drone_of_release_0_1_0_is_passed_over_without_hanging_up():
    async def main():
        drones, others = Drones(), unittest.mock.MagicMock(**{"refuses.return_value": False})
        readers = Transfers(drones, Path("unused"), lambda size: None, lambda sha256: None).readers()
        wire = Wire(DroneConnection(Welcome(PROTOCOL, 1, {}), drones, others, others, others, readers))
        wire.feed(pack(Hello(PROTOCOL, 1, "wifi", {})))
        for _ in range(3 * MAX_NOTE_BYTES // len(DATA)):
            wire.feed(pack(Note("log"), len(DATA)) + DATA)
        return wire.is_closing()

    assert not asyncio.run(main())
