"""Drives transfers with real connections and files. The drone and the edge each have a `Fetcher` and a `Holder`."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

from uav_runtime.common.errors import UserError
from uav_runtime.protocol import notes
from uav_runtime.protocol.framing import FrameError
from uav_runtime.protocol.pacing import Pacer
from uav_runtime.protocol.radio_frames import Topic
from uav_runtime.protocol.transfer import Ask, Attempt, Denied, Kind, Open, Opened, Piece, Reply, TransferNote
from uav_runtime.transport.partial_files import Destination

LOOK_S = 0.1  # how often the links are looked at
ANSWER_S = 30.0  # Then the file is opened anew.
DENIED_PAUSE_S = 60.0  # Asking again over LTE costs about 600 bytes.
MAX_OPEN = 16  # files on one connection
MAX_UNANSWERED = 256  # asks for one file: twice what a `Fetcher` has out


class TransferError(UserError):
    """The file cannot be had. What has come of it is kept."""


class Connection(Protocol):
    def post(self, topic: Topic, body: bytes) -> object: ...


class Line(NamedTuple):
    """A connection that a transfer may use."""

    connection: Connection
    lte: bool
    max_queue_s: float


# Given the bytes that are still to come (0 if unknown), it says which line to use now, or why there is none.
Choose = Callable[[int], Line | str]


@dataclass
class Progress:
    held: int = 0
    size: int | None = None
    link: str | None = None
    waiting: str | None = None  # why nothing is moving
    moved_at: float = 0.0  # when the last piece came

    @property
    def left(self) -> int:
        return max((self.size or 0) - self.held, 0)


def send(connection: Connection, note: TransferNote) -> None:
    connection.post("transfer", notes.encode(note))


class _Interrupted(Exception):
    """The attempt is over, and another may go on from where it ended."""


class _Inbox:
    """The replies of one attempt, each with the time at which it came."""

    def __init__(self, line: Line, still_chosen: Callable[[], bool]) -> None:
        self.line = line
        self.replies: list[tuple[Reply, float]] = []
        self.heard_at = time.monotonic()
        self._still_chosen = still_chosen
        self._woken = asyncio.Event()

    def put(self, reply: Reply) -> None:
        self.heard_at = time.monotonic()
        self.replies.append((reply, self.heard_at))
        self._woken.set()

    async def take(self, until: float) -> list[tuple[Reply, float]]:
        """Those that have come, once there are any or the time is up."""
        if not self.replies:
            self._woken.clear()
            timer = asyncio.get_running_loop().call_later(
                min(max(until - time.monotonic(), 0.001), LOOK_S), self._woken.set
            )
            await self._woken.wait()
            timer.cancel()
        replies, self.replies = self.replies, []
        return replies

    def check(self) -> None:
        if not self._still_chosen() or time.monotonic() - self.heard_at > ANSWER_S:
            raise _Interrupted


class Fetcher:
    def __init__(self) -> None:
        self._inboxes: dict[int, _Inbox] = {}
        self._number = secrets.randbits(31)

    def read(self, reply: Reply, connection: Connection | None = None) -> None:
        if (inbox := self._inboxes.get(reply.number)) and connection in (None, inbox.line.connection):
            inbox.put(reply)

    async def fetch(
        self, kind: Kind, name: str, to: Destination, choose: Choose, progress: Progress, up_to: int | None = None
    ) -> None:
        """Waits through any outage. Raises `TransferError`, or `OSError` if `to` cannot be written."""
        for _ in range(2):  # A power cut may have damaged what came before it, so a wrong file gets a second try.
            while not await self._attempt(kind, name, to, choose, progress, up_to):
                await asyncio.sleep(LOOK_S)
            if await asyncio.to_thread(to.finish):
                return
            progress.held = 0
        raise TransferError("the file that came does not have the hash that it should")

    async def _attempt(
        self, kind: Kind, name: str, to: Destination, choose: Choose, progress: Progress, up_to: int | None
    ) -> bool:
        """Says whether it is all here."""
        line = choose(progress.left)
        if isinstance(line, str):
            progress.link, progress.waiting = None, line
            return False
        progress.link, progress.waiting = "lte" if line.lte else "wifi", None
        self._number += 1
        opening = Open(self._number, line.lte, kind, name)
        inbox = self._inboxes[opening.number] = _Inbox(line, lambda: choose(progress.left) == line)
        try:
            with contextlib.suppress(_Interrupted):
                opened, rtt_s = await _open(opening, inbox, progress)
                progress.size = size = opened.size if up_to is None else min(opened.size, up_to)
                progress.held = await asyncio.to_thread(to.begin, size, opened.sha256)
                attempt = Attempt(opening, progress.held, size, Pacer(line.max_queue_s, rtt_s, time.monotonic()))
                await _pull(attempt, inbox, to, progress)
                return True
            return False
        except FrameError as error:
            raise TransferError(f"the other end broke the protocol: {error}") from error
        finally:
            del self._inboxes[opening.number]


async def _open(opening: Open, inbox: _Inbox, progress: Progress) -> tuple[Opened, float]:
    """The answer, and the round trip that it took."""
    sent_at = time.monotonic()
    send(inbox.line.connection, opening)
    while not (replies := await inbox.take(sent_at + ANSWER_S)):
        inbox.check()
    reply, at = replies[0]
    if not isinstance(reply, Opened):
        raise await _refusal(reply, inbox, progress)
    return reply, at - sent_at


async def _pull(attempt: Attempt, inbox: _Inbox, to: Destination, progress: Progress) -> None:
    while not attempt.finished:
        inbox.check()
        for ask in attempt.asks(time.monotonic()):
            send(inbox.line.connection, ask)
        pieces, refusal = [], None
        for reply, at in await inbox.take(attempt.resume_at):
            if not isinstance(reply, Piece):
                refusal = reply
                break
            attempt.arrived(reply, at)
            pieces.append(reply.data)
        if pieces:
            await asyncio.to_thread(to.append, b"".join(pieces))
            progress.held, progress.moved_at = attempt.offset, time.monotonic()
        if refusal:
            raise await _refusal(refusal, inbox, progress)


async def _refusal(reply: Reply, inbox: _Inbox, progress: Progress) -> Exception:
    """One that is only for now is waited out, or until another line is chosen."""
    if not isinstance(reply, Denied):
        return FrameError("it answered out of turn")
    if not reply.for_now:
        return TransferError(reply.why)
    progress.link, progress.waiting = None, reply.why
    until = time.monotonic() + DENIED_PAUSE_S
    with contextlib.suppress(_Interrupted):
        while (now := time.monotonic()) < until:
            inbox.heard_at = now
            inbox.check()
            await asyncio.sleep(LOOK_S)
    return _Interrupted()


class HeldFile(NamedTuple):
    path: Path
    size: int
    sha256: str | None


Finder = Callable[[str], Awaitable[HeldFile]]  # by name. It raises `TransferError` or `OSError`.


class _OpenFile:
    def __init__(self) -> None:
        self.source: HeldFile | None = None
        self.asks: list[Ask] = []
        self.reading = False


class Holder:
    """Answers for the files that this end holds. `forbid(lte, size)` may give a reason not to send that much now."""

    def __init__(self, forbid: Callable[[bool, int], str | None] = lambda lte, size: None) -> None:
        self.finders: dict[Kind, Finder] = {}
        self._forbid = forbid
        self._open = WeakKeyDictionary[Connection, dict[int, _OpenFile]]()  # by number, the longest unused first
        self._work: set[asyncio.Task[None]] = set()

    def read(self, note: Open | Ask, connection: Connection) -> None:
        files = self._open.setdefault(connection, {})
        if isinstance(note, Open):
            files[note.number] = file = _OpenFile()
            if len(files) > MAX_OPEN:
                del files[next(iter(files))]
            self._start(self._find(note, file, connection), note.number, connection)
        elif (file := files.pop(note.number, _OpenFile())).source:
            files[note.number] = file
            if len(file.asks) >= MAX_UNANSWERED:
                raise FrameError("it asks for pieces of a file without waiting for them")
            file.asks.append(note)
            if not file.reading:
                file.reading = True
                self._start(self._answer(file, file.source, connection), note.number, connection)

    def _start(self, work: Awaitable[None], number: int, connection: Connection) -> None:
        async def guarded() -> None:
            try:
                await work
            except TransferError as error:
                send(connection, Denied(number, str(error)))
            except OSError as error:
                send(connection, Denied(number, f"it cannot be read: {error.strerror}"))

        self._work.add(task := asyncio.create_task(guarded()))
        task.add_done_callback(self._work.discard)

    async def _find(self, note: Open, file: _OpenFile, connection: Connection) -> None:
        if not (find := self.finders.get(note.kind)):
            raise TransferError(f"the other end has no {note.kind} to give")
        file.source = source = await find(note.name)
        send(connection, Opened(note.number, source.size, source.sha256))

    async def _answer(self, file: _OpenFile, source: HeldFile, connection: Connection) -> None:
        """After a refusal the file stays marked as being read, so the asks that were on their way go unanswered."""
        while asks := file.asks:
            file.asks = []
            if why := self._forbid(asks[0].lte, source.size - asks[0].offset):
                send(connection, Denied(asks[0].number, why, for_now=True))
                return
            for piece in await asyncio.to_thread(_read_pieces, source.path, asks):
                send(connection, piece)
        file.reading = False


def _read_pieces(path: Path, asks: list[Ask]) -> list[Piece]:
    pieces = []
    with path.open("rb", buffering=0) as file:
        for ask in asks:
            file.seek(min(ask.offset, 2**62))
            pieces.append(Piece(ask.number, ask.offset, file.read(ask.size)))
            if len(pieces[-1].data) < ask.size:
                raise TransferError("the file changed while it was being sent")
    return pieces
