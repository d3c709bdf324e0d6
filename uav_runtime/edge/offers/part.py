"""Tells each following drone what it is offered, and carries out the operator's commands."""

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.common.model_pieces import ArrivingModel, ModelPiece
from uav_runtime.edge.drones import DroneRun, DroneStream
from uav_runtime.edge.offers.editions import Editions, WorkloadVersion
from uav_runtime.edge.offers.stock import Stock, editions_file
from uav_runtime.edge.part import Command, EdgePart, Reader
from uav_runtime.learning.actor import Actor
from uav_runtime.protocol import notes
from uav_runtime.protocol.offers import ACTOR, Expected, File, Holdings
from uav_runtime.protocol.radio_frames import Topic
from uav_runtime.system.identity import aircraft_id
from uav_runtime.system.policy_models import MAX_MODEL_BYTES, read_model
from uav_runtime.system.storage import disk_fault, write_atomically
from uav_runtime.workloads.channel import WorkloadInfo
from uav_runtime.workloads.offered_files import OfferedFiles
from uav_runtime.workloads.sketches import is_blank

log = logging.getLogger(__name__)

SAVE_AGAIN_S = 5.0
UNCHECKED = "it answers the test picture with zeros, so no drone can check its scores: export it without NMS"


class Offers(EdgePart):
    """Making one reads the disk. With no edge running, the command line makes one for its `commands`."""

    def __init__(self, state_dir: str) -> None:
        self._files, self._file = OfferedFiles(state_dir), editions_file(state_dir)
        self._actors = self._files.folder / "actors"
        self._editions = self._file.load() or Editions()
        self._made_by: dict[str, str] = {}
        self._problems: dict[str, str] = {}
        self._holdings = WeakKeyDictionary[DroneRun, Holdings]()
        self._answered = WeakKeyDictionary[DroneStream, bytes]()  # what each connection was last told
        self._arriving = ArrivingModel(MAX_MODEL_BYTES)
        self._disk, self._changing_actor = asyncio.Lock(), asyncio.Lock()
        self._unsaved = asyncio.Event()

    def publish(self, stock: Stock, infos: Mapping[str, WorkloadInfo]) -> None:
        """A workload whose files could not be copied stays as it was offered before."""
        versions = {name: each for name, each in self._editions.versions() if name in stock.problems}
        for name, content in stock.contents.items():
            info = infos[name]
            versions[name] = WorkloadVersion(content, Expected(info.fingerprint, info.model_hash, info.sketch))
            self._made_by[name] = info.made_by(name)
            if is_blank(info.sketch):
                log.warning("[workloads.%s]: %s", name, UNCHECKED)
        self._editions.publish(versions, f"{aircraft_id()} {self._files.folder.resolve()}")
        self._problems = stock.problems
        self._unsaved.set()

    def path_of(self, sha256: str) -> Path | None:
        if any(file.sha256 == sha256 for file in self._editions.actors):
            return self._actor_path(sha256)
        offered = any(file.sha256 == sha256 for content in self._editions.contents() for file in content.files)
        return self._files.path(sha256) if offered else None

    def readers(self) -> Mapping[Topic, Reader]:
        return {"offer": self._read}

    def commands(self) -> Mapping[str, Command]:
        return {
            "offer": lambda _: self._describe(),
            "offer.lte": partial(self._change, Editions.allow_lte),
            "offer.insist": partial(self._change, Editions.insist),
            "offer.retry": partial(self._change, Editions.retry),
            "model.install": self._install,
            "model.rollback": self._roll_back,
        }

    def notices(self) -> list[str]:
        notices = [f"The drones cannot be offered {name}: {why}" for name, why in self._problems.items()]
        if self._file.failed and self._file.fault:
            notices.append(f"The edge will forget what it has offered the drones: {self._file.fault.message}")
        return notices

    async def run(self) -> None:
        """Saves the editions as they change, until cancelled."""
        try:
            while True:
                await self._unsaved.wait()
                if not await self._save():
                    await asyncio.sleep(SAVE_AGAIN_S)
        finally:
            if self._unsaved.is_set() or self._disk.locked():
                await self._save()

    def _read(self, connection: DroneStream, body: bytes) -> None:
        self._holdings[connection.run] = holdings = notes.decode(body, Holdings)
        self._answered.setdefault(connection, b"")
        if self._editions.hear(connection.peer, holdings):
            self._unsaved.set()
        self._answer(list(self._answered))

    def _answer(self, connections: Sequence[DroneStream]) -> None:
        """Each link is told, since either may be fading."""
        for connection in connections:
            answer = notes.encode(self._editions.answer(self._holdings[connection.run]))
            if connection.transport and answer != self._answered[connection]:
                self._answered[connection] = answer
                connection.post("offer", answer)

    async def _save(self) -> bool:
        def save(editions: Editions) -> None:
            with contextlib.suppress(OSError):  # which the save then reports
                self._files.folder.mkdir(parents=True, exist_ok=True)
            self._file.save(editions)

        async with self._disk:
            self._unsaved.clear()
            await asyncio.to_thread(save, notes.decode(notes.encode(self._editions), Editions))
        if self._file.failed:
            self._unsaved.set()
        return not self._file.failed

    async def _change(self, change: Callable[[Editions], None], arguments: object = None) -> dict[str, Any]:
        change(self._editions)
        saved = await self._save()
        self._answer(list(self._answered))
        if not saved and self._file.fault:
            raise UserError(f"done, but only until the edge restarts: {self._file.fault.message}")
        return await self._describe()

    async def _install(self, arguments: dict[str, Any]) -> dict[str, Any] | None:
        piece = msgspec.convert(arguments, ModelPiece)
        if (content := self._arriving.add(piece)) is None:
            return None
        async with self._changing_actor:
            file = await asyncio.to_thread(self._store_actor, piece.name, content)
            return await self._change(lambda editions: editions.install_actor(file))

    async def _roll_back(self, arguments: object) -> dict[str, Any]:
        async with self._changing_actor:
            return await self._change(Editions.roll_back_actor)

    def _store_actor(self, name: str, content: bytes) -> File:
        Actor(content, name)
        file = File(hashlib.sha256(content).hexdigest(), len(content))
        path = self._actor_path(file.sha256)
        try:
            self._actors.mkdir(parents=True, exist_ok=True)
            for old in set(self._actors.iterdir()) - {self._actor_path(each.sha256) for each in self._editions.actors}:
                old.unlink()
            write_atomically(path, content)
        except OSError as error:
            raise UserError(disk_fault(path, error).message) from error
        return file

    def _actor_path(self, sha256: str) -> Path:
        return self._actors / f"{sha256}.onnx"

    def _describe_actor(self, file: File) -> dict[str, Any]:
        path = self._actor_path(file.sha256)
        try:
            actor = Actor(read_model(path, "routing"), str(path))
        except UserError as error:
            return {"hash": file.sha256[:16], "provenance": {}, "problem": str(error)}
        return {"hash": actor.hash, "provenance": actor.card.provenance, "problem": None}

    async def _describe(self) -> dict[str, Any]:
        editions = self._editions
        workloads = {
            name: {
                "made_by": self._made_by.get(name, name),
                "bytes": sum(file.size for file in item.content.files),
                "over_lte": item.over_lte,
                "problem": UNCHECKED if item.expected and is_blank(item.expected.sketch) else None,
            }
            for name, item in editions.items.items()
            if item.content and name != ACTOR
        }
        kept = {name: items for name, drone in editions.drones.items() if (items := editions.kept(drone.editions))}
        actor = await asyncio.to_thread(self._describe_actor, editions.actors[-1]) if editions.actors else None
        return {"workloads": workloads, "actor": actor, "kept": kept}
