"""Follows the workloads and the actor that the edge offers. The drone flies what it has until a new one has passed."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError
from uav_runtime.drone.delivery.transfers import Transfers
from uav_runtime.drone.links.edge_connection import EdgeConnection
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.drone.offers import trial
from uav_runtime.drone.offers.fetching import Fetches, OfferFetcher
from uav_runtime.drone.policy.learner import FlightLearner
from uav_runtime.drone.setup import Setup
from uav_runtime.protocol import notes
from uav_runtime.protocol.offers import ACTOR, Following, Holdings, Offered, OfferList
from uav_runtime.routing.router import Router
from uav_runtime.system.policy_models import read_model
from uav_runtime.system.service import wait_at_most
from uav_runtime.workloads.adopted import Adopted, save_adopted, with_offer
from uav_runtime.workloads.pool import WorkloadError

log = logging.getLogger(__name__)

LOOK_S = 0.25  # for new connections
FIRST_PAUSE_S, LONGEST_PAUSE_S = 2.0, 60.0  # before a card that could not be written is tried again
MOST_WORTH_TELLING = ("failed", "kept", "waiting_for_wifi", "fetching", "trying")

Change = Callable[[Callable[[], Awaitable[Setup]]], Awaitable[None]]  # replaces the daemon, as a reload does


@dataclass
class _Adoption:
    offered: Offered
    fetches: Fetches | None = None  # None while it is on trial
    error: str | None = None
    task: asyncio.Task[None] | None = None


def _try_of(offered: Offered) -> tuple[str, str | None]:
    """Each is made once. An upgrade of the edge changes the fingerprint, and not the edition."""
    return offered.edition.id, offered.expected.fingerprint if offered.expected else None


def _cause(name: str, error: UserError | OSError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return (error.cause if isinstance(error, WorkloadError) and error.name == name else str(error))[:500]


class Follower:
    def __init__(
        self,
        setup: Setup,
        uplinks: Uplinks,
        transfers: Transfers,
        learner: FlightLearner,
        router: Router,
        before: "Follower | None",
    ) -> None:
        """`before` is what a reload replaces. What it refused is tried again only if the config was read anew."""
        self._setup, self._uplinks, self._learner, self._router = setup, uplinks, learner, router
        self._adopted, self._lost = setup.adopted, dict(setup.lost)
        if ACTOR in self._adopted and (fault := setup.active_policy.fault):
            self._lost[ACTOR] = fault.message
        self._fetcher = OfferFetcher(setup.own, transfers)
        self._answer: OfferList | None = None
        self._adoptions: dict[str, _Adoption] = {}
        self._refused: dict[tuple[str, str | None], str] = {}
        if before and before._setup.own is setup.own:
            self._refused = before._refused
        self._told = WeakKeyDictionary[EdgeConnection, bytes]()
        self._news, self._changing = asyncio.Event(), asyncio.Lock()
        if setup.own.follow_edge:
            uplinks.subscribe("offer", self._read)

    def status(self) -> Following:
        if not self._setup.own.follow_edge:
            return Following("off")
        settled = Following("current" if self._answer else "unknown")
        return min(self._standings(), key=lambda each: MOST_WORTH_TELLING.index(each.state), default=settled)

    def faults(self) -> Iterator[Diagnosis]:
        for each in self._standings():
            if each.state == "failed":
                fix = "correct it at the edge and reload, or run `uav-runtime offer retry` there"
                yield Diagnosis("fleet.failed", "fail", str(each), fix)
            elif each.state == "kept":
                command = "model install" if each.what == ACTOR else "offer insist"
                fix = f"give the edge the drone's files or, to fly the edge's, run `uav-runtime {command}` there"
                yield Diagnosis("fleet.kept", "warn", str(each), fix)
        for name in sorted(self._setup.own.workloads.keys() - self._setup.config.workloads.keys()):
            message = f"the workload {name!r} has not come from the edge"
            yield Diagnosis("workload.awaited", "fail", message, "give the edge a table for it, and connect the drone")

    def _standings(self) -> Iterator[Following]:
        for name, adoption in self._adoptions.items():
            if adoption.error:
                yield Following("failed", name, why=adoption.error)
            elif not (fetches := adoption.fetches) or not fetches.files:
                yield Following("trying", name)
            elif fetches.waiting and not fetches.over_lte():
                yield Following("waiting_for_wifi", name, fetches.done_bytes, fetches.total_bytes)
            else:
                yield Following("fetching", name, fetches.done_bytes, fetches.total_bytes, fetches.waiting or "")
        yield from (
            Following("failed", name, why=why) for name, why in self._lost.items() if name not in self._adoptions
        )
        for name in self._answer.kept if self._answer else ():
            yield Following("kept", name, why="this edge's is different, and may be older")
        if (item := self._adopted.get(ACTOR)) and ACTOR not in self._adoptions.keys() | self._lost.keys():
            actor, content = self._setup.active_policy.actor, item.offered.content
            if actor and content and content.model and not content.model.sha256.startswith(actor.hash):
                yield Following("kept", ACTOR, why="it was installed on this drone, after the edge's")

    async def run(self, change: Change) -> None:
        if not self._setup.own.follow_edge:
            return
        async with asyncio.TaskGroup() as group:
            while True:
                self._tell()
                await wait_at_most(self._news, LOOK_S)
                if self._news.is_set():
                    async with self._changing:  # A switch that has begun is seen through.
                        self._news.clear()
                        await self._keep_up(group, change)

    def _read(self, body: memoryview) -> None:
        if (answer := notes.decode(body, OfferList)) != self._answer:
            self._answer = answer
            self._news.set()
            for name, offered in self._wanted().items():  # so that the status never runs ahead
                self._adoptions.setdefault(name, _Adoption(offered))

    def _tell(self) -> None:
        editions = {name: item.offered.edition for name, item in self._adopted.items()}
        body = notes.encode(Holdings(editions, list(self._lost)))
        for uplink in self._uplinks:
            connection = uplink.connection if uplink.welcome and "offer" in uplink.welcome.topics else None
            if connection and self._told.get(connection) != body and connection.post("offer", body):
                self._told[connection] = body

    def _wanted(self) -> dict[str, Offered]:
        """An answer over a slow link may come after a later one has been acted on."""

        def is_new(name: str, offered: Offered) -> bool:
            if not (item := self._adopted.get(name)):
                return True
            held = item.offered.edition
            return offered.edition.id not in held.lineage or (name in self._lost and offered.edition.id == held.id)

        offers = self._answer.offers if self._answer else {}
        return {name: offered for name, offered in offers.items() if is_new(name, offered)}

    async def _keep_up(self, group: asyncio.TaskGroup, change: Change) -> None:
        wanted = self._wanted()
        for name, adoption in list(self._adoptions.items()):
            if name not in wanted or _try_of(wanted[name]) != _try_of(adoption.offered):
                if adoption.task:
                    adoption.task.cancel()
                del self._adoptions[name]
        for name, offered in wanted.items():
            adoption = self._adoptions.setdefault(name, _Adoption(offered))
            adoption.offered = offered
        kept = [content for item in self._adopted.values() for content in (item.offered.content, item.before)]
        contents = filter(None, [*kept, *(offered.content for offered in wanted.values())])
        with contextlib.suppress(OSError):
            await asyncio.to_thread(self._fetcher.files.keep_only, contents)
        for name, adoption in self._adoptions.items():
            adoption.task = adoption.task or group.create_task(self._take(name, adoption, change))

    async def _take(self, name: str, adoption: _Adoption, change: Change) -> None:
        """Only trouble with the card is waited out."""
        pause_s, logged = FIRST_PAUSE_S, None
        while _try_of(adoption.offered) not in self._refused:
            adoption.error = None
            try:
                await self._try(name, adoption, change)
                return
            except (UserError, OSError) as error:
                adoption.error = _cause(name, error)
                if adoption.error != logged:
                    log.error("could not load %s from the edge: %s", name, logged := adoption.error)
                if not isinstance(error.__cause__ or error, OSError):
                    self._refused[_try_of(adoption.offered)] = adoption.error
                    return
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
        adoption.error = self._refused[_try_of(adoption.offered)]

    async def _try(self, name: str, adoption: _Adoption, change: Change) -> None:
        offered, own, files = adoption.offered, self._setup.own, self._fetcher.files
        if bool(offered.content and name != ACTOR) != bool(offered.expected):
            raise UserError("the offer is malformed")
        if content := offered.content:
            if name != ACTOR:
                files.table(name, content)  # Nothing is fetched for an offer that would be refused.
            adoption.fetches = Fetches(lambda: adoption.offered.over_lte)
            await self._fetcher.fetch(content, adoption.fetches)
            adoption.fetches = None
        async with self._changing:
            adopted = with_offer(own, self._adopted, name, offered)
            if name == ACTOR:
                path = files.path(content.model.sha256) if content and content.model else None
                await self._learner.follow(await asyncio.to_thread(read_model, path, "routing") if path else None)
            else:
                if content:
                    await asyncio.to_thread(files.lay_out, content)
                new = Setup(own, adopted, {key: why for key, why in self._setup.lost.items() if key != name})
                if name in self._lost or not trial.changes_nothing(self._setup, new, name):
                    await asyncio.to_thread(save_adopted, own, self._adopted)  # A trial is no use if the card is full.
                    await change(lambda: self._passed(new, name, adopted))
                    await asyncio.Future()  # The next daemon goes on from here.
            await asyncio.to_thread(save_adopted, own, adopted)
            self._adopted = adopted
        self._lost.pop(name, None)
        del self._adoptions[name]
        self._news.set()

    async def _passed(self, new: Setup, name: str, adopted: Adopted) -> Setup:
        await new.load()
        try:
            if expected := adopted[name].offered.expected:
                trial.check(new.workers.infos[name], expected)
            await asyncio.to_thread(save_adopted, new.own, adopted)
            await trial.quiet_moment(self._router)
        except BaseException:
            await new.workers.close()
            raise
        info = new.workers.infos.get(name)
        log.info("following the edge: %s", info.made_by(name) if info else f"{name} is withdrawn")
        return new
