"""The edge's editions of each item, and which of them a drone is offered. It touches no clock, socket or file."""

import secrets
from collections.abc import Iterator, Mapping

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.protocol.offers import (
    ACTOR,
    LINEAGE,
    MAX_ITEMS,
    Content,
    Edition,
    Expected,
    File,
    Holdings,
    Offered,
    OfferList,
    digest_of,
    earlier_name,
)

REMEMBERED = 2000  # earlier editions of an item
KEPT_ACTORS = 10  # that rollbacks can reach
MOST_EARLIER = 4  # replaced workloads that are still run, since each takes memory in every worker
FORGET_AFTER = 5  # reloads or starts, if a drone has not been heard in any of them


class WorkloadVersion(msgspec.Struct):
    content: Content
    expected: Expected


class _Item(msgspec.Struct):
    content: Content | None = None
    expected: Expected | None = None
    ids: list[str] = []  # Its edition's, and then those of other edges' editions with the same content.
    past: list[str] = []  # of the editions that it replaces, the oldest first
    over_lte: bool = False

    def renew(self) -> None:
        ids, self.ids = self.ids, [secrets.token_hex(6)]
        self.replaces(ids)

    def replaces(self, ids: list[str]) -> None:
        self.past = [each for each in dict.fromkeys(self.past + ids) if each not in self.ids][-REMEMBERED:]

    def knows(self, edition: Edition) -> bool:
        return edition.id in self.ids or edition.id in self.past

    def offered(self) -> Offered:
        edition = Edition(digest_of(self.content), [*self.past, self.ids[0]][-LINEAGE:])
        return Offered(edition, self.content, self.expected, self.over_lte)


class _Drone(msgspec.Struct):
    editions: dict[str, Edition]
    unheard: int = 0


class Editions(msgspec.Struct):
    home: str = ""  # the machine and folder in which the workloads were last published
    items: dict[str, _Item] = {}
    actors: list[File] = []  # those that were installed, the oldest first
    drones: dict[str, _Drone] = {}  # by name: what each last said that it holds
    earlier: list[tuple[str, WorkloadVersion]] = []  # replaced ones that a drone may still hold, the oldest first

    def publish(self, workloads: Mapping[str, WorkloadVersion], home: str) -> None:
        """These are the edge's workloads from now on.

        In a state folder that was copied from another edge, different files may well be older. They replace nothing.
        """
        self.earlier = self.still_flown({name: each.content for name, each in workloads.items()})
        for name in (self.items.keys() | workloads.keys()) - {ACTOR}:
            version = workloads.get(name)
            content = version.content if version else None
            if home != self.home and name in self.items and digest_of(content) != digest_of(self.items[name].content):
                del self.items[name]
            if version or name in self.items:
                self._set(name, content).expected = version.expected if version else None
        withdrawn = [name for name, item in self.items.items() if not item.content and name != ACTOR]
        for name in withdrawn[: max(len(self.items) - MAX_ITEMS // 2, 0)]:
            del self.items[name]
        for drone in self.drones.values():
            drone.unheard += 1
        self.drones = {name: drone for name, drone in self.drones.items() if drone.unheard <= FORGET_AFTER}
        self.home = home

    def still_flown(self, contents: Mapping[str, Content]) -> list[tuple[str, WorkloadVersion]]:
        """Those of the workloads so far that drones may hold, and that differ from these."""
        flown = {(name, each.digest) for drone in self.drones.values() for name, each in drone.editions.items()}
        if self.drones:  # One may have switched, and not yet have said so.
            flown |= {(name, digest_of(each.content)) for name, each in self.versions()}
        flown -= {(name, digest_of(content)) for name, content in contents.items()}
        versions = self.earlier + [(name, each) for name, each in self.versions() if name in contents]
        wanted = [(name, each) for name, each in versions if (name, digest_of(each.content)) in flown]
        distinct = {earlier_name(name, each.expected.fingerprint): (name, each) for name, each in wanted}
        return list(distinct.values())[-MOST_EARLIER:]

    def contents(self) -> list[Content]:
        """Of every workload that is offered or still run."""
        return [version.content for _, version in (*self.versions(), *self.earlier)]

    def install_actor(self, file: File) -> None:
        self.actors = self.actors if self.actors[-1:] == [file] else [*self.actors, file][-KEPT_ACTORS:]
        self._offer_actor()

    def roll_back_actor(self) -> None:
        if not self.actors:
            raise UserError("there is nothing to roll back: no actor was installed at this edge")
        self.actors.pop()
        self._offer_actor()

    def hear(self, drone: str, holdings: Holdings) -> bool:
        """Says whether that was news. Another edge's edition with the same content as ours is as good as ours."""
        news = self.drones.get(drone) != _Drone(holdings.editions)
        self.drones[drone] = _Drone(holdings.editions)
        for name, edition in holdings.editions.items():
            item = self.items.get(name)
            if item and not item.knows(edition) and edition.digest == digest_of(item.content):
                item.ids.insert(0 if item.ids[0] in edition.lineage else len(item.ids), edition.id)  # the latest leads
                del item.ids[REMEMBERED:]
                item.replaces(edition.lineage)
                news = True
        return news

    def answer(self, holdings: Holdings) -> OfferList:
        answer = OfferList(kept=self.kept(holdings.editions))
        for name, item in self.items.items():
            if held := holdings.editions.get(name):
                wanted = held.id in item.past or (held.id in item.ids and name in holdings.lost)
            else:
                wanted = item.content is not None
            if wanted:
                answer.offers[name] = item.offered()
        return answer

    def kept(self, editions: Mapping[str, Edition]) -> list[str]:
        """The items of which a drone has another edge's edition. An edge with no actor has no view on it."""
        return [
            name
            for name, edition in editions.items()
            if (item := self.items.get(name) or (None if name == ACTOR else _Item()))
            and not item.knows(edition)
            and edition.digest != digest_of(item.content)
        ]

    def insist(self) -> None:
        """Ours replace whatever the drones have said that they hold."""
        for name in {name for drone in self.drones.values() for name in self.kept(drone.editions)}:
            self._overrule(name)

    def retry(self) -> None:
        """A drone tries each edition once, so it is given a new one."""
        for name, item in self.items.items():
            held = [drone.editions.get(name) for drone in self.drones.values()]
            if not all(edition and edition.id in item.ids for edition in held):
                item.renew()

    def allow_lte(self) -> None:
        for item in self.items.values():
            item.over_lte = True

    def versions(self) -> Iterator[tuple[str, WorkloadVersion]]:
        for name, item in self.items.items():
            if item.content and item.expected:
                yield name, WorkloadVersion(item.content, item.expected)

    def _set(self, name: str, content: Content | None) -> _Item:
        """Leave to use LTE lasts as long as the files that it was given for."""
        item = self.items.setdefault(name, _Item())
        if not item.ids or digest_of(content) != digest_of(item.content):
            item.over_lte &= bool(content and item.content and content.files == item.content.files)
            item.content = content
            item.renew()
        return item

    def _offer_actor(self) -> None:
        """The operator has asked for this one by name."""
        self._set(ACTOR, Content(model=self.actors[-1]) if self.actors else None)
        self._overrule(ACTOR)

    def _overrule(self, name: str) -> None:
        item = self.items.setdefault(name, _Item())
        for drone in self.drones.values():
            if edition := drone.editions.get(name):
                item.replaces(edition.lineage)
        item.renew()
