"""The searches in an edge's state folder. Each has a small file of its own, so any process may start one."""

import contextlib
import secrets
import time
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from uav_runtime.common.errors import UserError
from uav_runtime.protocol.search_notes import FIRST, MAX_NAME_CHARS, Search
from uav_runtime.system.storage import StateFile

SEARCHES_FOLDER = "searches"  # in the state folder
SETTLED_S = 2.5  # A folder's time may be as coarse as 2 s, so one that changed lately is read again.


def title(search: Search) -> str:
    return search.name or ("First search" if search.id == FIRST else "Unnamed search")


def in_order(searches: Iterable[Search]) -> list[Search]:
    """From the first, each once, and under its latest name."""
    latest = {each.id: each for each in sorted([Search(FIRST), *searches], key=_naming)}
    return sorted(latest.values(), key=lambda each: (each.id != FIRST, each.order_s, each.id))


def named(searches: list[Search], name: str) -> Search:
    """By its id, or else by its name in any case."""
    found = [each for each in searches if each.id == name]
    found = found or [each for each in searches if title(each).casefold() == _plain(name).casefold()]
    if len(found) > 1:
        raise UserError(f"{len(found)} searches are called {name!r}; give one's id: {_listed(found, ids=True)}")
    if not found:
        raise UserError(f"there is no search {name!r}; the edge has {_listed(searches)}")
    return found[0]


class Catalogue:
    """Its methods block on the disk, briefly. Those that write raise `UserError`."""

    def __init__(self, state_dir: Path) -> None:
        self.state_dir = state_dir
        self._files = state_dir / SEARCHES_FOLDER
        self._read: tuple[int | None, list[Search]] = None, []  # with the folder's time, if that can be relied on

    def all(self) -> list[Search]:
        """Oldest first. Each ended when the next began."""
        try:
            changed_ns = self._files.stat().st_mtime_ns
        except OSError:
            return [Search(FIRST)]
        read_at_ns, searches = self._read
        if changed_ns != read_at_ns:
            names = {path.name.partition(".")[0] for path in self._files.glob("[!.]*.json*")}
            searches = in_order(filter(None, (self._file(name).load() for name in names)))
            self._read = changed_ns if abs(time.time() - changed_ns / 1e9) > SETTLED_S else None, searches
        return searches

    def current(self) -> Search:
        return self.all()[-1]

    def folder(self, search: Search) -> Path:
        return self.state_dir if search.id == FIRST else self._files / search.id

    def start(self, name: str) -> Search:
        return self._begin(self._checked(name, self.all()))

    def end(self) -> Search:
        """Returns the unnamed search that takes whatever is flown next."""
        return self._begin("")

    def rename(self, name: str) -> Search:
        *earlier, current = self.all()
        return self._save(replace(current, name=self._checked(name, earlier), renamed=current.renamed + 1))

    def learn(self, search: Search) -> None:
        """Of a search that another edge began or renamed."""
        known = next((each for each in self.all() if each.id == search.id), None)
        if known is None or _naming(search) > _naming(known):
            self._save(search)

    def _begin(self, name: str) -> Search:
        now_s = time.time()
        search_id = f"{time.strftime('%Y%m%d')}-{secrets.token_hex(3)}"
        return self._save(Search(search_id, name, now_s, max(now_s, self.current().order_s + 0.001)))

    def _checked(self, name: str, others: list[Search]) -> str:
        if not (name := _plain(name)):
            raise UserError("a search needs a name")
        if len(name) > MAX_NAME_CHARS:
            raise UserError(f"a search's name has at most {MAX_NAME_CHARS} characters, and this has {len(name):,}")
        if any(unicodedata.category(each) in ("Cc", "Cs") for each in name):
            raise UserError("a search's name must be text, with no control characters")
        if any(each.name.casefold() == name.casefold() for each in others):
            raise UserError(f"there is already a search called {name!r}")
        return name

    def _save(self, search: Search) -> Search:
        with contextlib.suppress(OSError):  # Saving fails too, and says why.
            self.state_dir.mkdir(0o750, parents=True, exist_ok=True)
            self._files.mkdir(exist_ok=True)
        file = self._file(search.id)
        file.save(search)
        self._read = None, []
        if file.fault and search not in self.all():
            raise UserError(f"{file.fault.message}; {file.fault.fix}")
        return search

    def _file(self, search_id: str) -> StateFile[Search]:
        return StateFile(self._files / f"{search_id}.json", Search)


def _naming(search: Search) -> tuple[int, str]:
    return search.renamed, search.name


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def _listed(searches: list[Search], ids: bool = False) -> str:
    return ", ".join(each.id if ids else repr(title(each)) for each in searches[-20:])
