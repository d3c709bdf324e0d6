"""What the live page shows, kept as JSON so that each browser can be sent only what is new to it."""

import contextlib
import secrets
import threading
from collections.abc import Callable, Hashable, Iterator
from itertools import takewhile
from typing import Literal, NamedTuple, get_args

import msgspec

Kind = Literal["finds", "coverage", "sections"]  # in the order in which a browser gets them
KINDS: tuple[Kind, ...] = get_args(Kind)
MAX_REPLY_BYTES = 2_000_000


class FeedNews(NamedTuple):
    epoch: str
    version: str
    more: bool
    by_kind: dict[Kind, list[msgspec.Raw]]


class Feed:
    """Thread-safe, and never slow."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watchers: set[Callable[[], object]] = set()
        self.restart()

    def restart(self) -> None:
        """Forgets everything. The new epoch tells each browser that it must start again too."""
        with self._lock:
            self._epoch = secrets.token_hex(8)
            self._versions = dict.fromkeys(KINDS, 0)
            # Each thing's version and JSON, with the latest last.
            self._published: dict[Kind, dict[Hashable, tuple[int, bytes]]] = {kind: {} for kind in KINDS}

    def publish(self, kind: Kind, key: Hashable, value: object) -> None:
        text = msgspec.json.encode(value)
        with self._lock:
            self._versions[kind] += 1
            self._published[kind].pop(key, None)
            self._published[kind][key] = self._versions[kind], text

    def announce(self) -> None:
        """Wakes those who wait for what has been published."""
        for watcher in list(self._watchers):
            watcher()

    @contextlib.contextmanager
    def watched(self, watcher: Callable[[], object]) -> Iterator[None]:
        """`watcher` is called on other threads."""
        self._watchers.add(watcher)
        try:
            yield
        finally:
            self._watchers.discard(watcher)

    def has_news(self, epoch: str, version: str) -> bool:
        with self._lock:
            return (epoch, version) != (self._epoch, _written(self._versions))

    def news(self, epoch: str, version: str) -> FeedNews:
        """For a browser that has everything up to `version` of `epoch`. Raises ValueError if that is malformed."""
        had = [int(each or 0) for each in version.split(".")]
        with self._lock:
            had = had if epoch == self._epoch else [0] * len(KINDS)
            reached, size = dict(zip(KINDS, had, strict=True)), 0
            by_kind: dict[Kind, list[msgspec.Raw]] = {kind: [] for kind in KINDS}
            for kind in KINDS:
                for each, text in reversed(self._since(kind, reached[kind])):
                    if size >= MAX_REPLY_BYTES:
                        break
                    by_kind[kind].append(msgspec.Raw(text))
                    reached[kind], size = each, size + len(text)
            return FeedNews(self._epoch, _written(reached), reached != self._versions, by_kind)

    def _since(self, kind: Kind, version: int) -> list[tuple[int, bytes]]:
        """With the latest first."""
        return list(takewhile(lambda each: each[0] > version, reversed(self._published[kind].values())))


def _written(versions: dict[Kind, int]) -> str:
    return ".".join(map(str, versions.values()))
