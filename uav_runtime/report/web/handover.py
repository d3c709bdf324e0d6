"""The routes and the work by which finds reach a team: downloads and ATAK."""

import asyncio
import contextlib
import io

import msgspec
from aiohttp import web

from uav_runtime.config.outside import atak_address
from uav_runtime.report.handover.atak_sender import AtakSender
from uav_runtime.report.handover.export_formats import EXPORTS, ExportFormat
from uav_runtime.report.storage.database import ResultsDatabase
from uav_runtime.report.web.backend import Backend, OpenSearch, blocking, body_of, search_of
from uav_runtime.system.identity import fleet_id

ATAK_EVERY_S = 1.0

routes = web.RouteTableDef()


class _Filter(msgspec.Struct, forbid_unknown_fields=True):
    """What the page's filter lets through. None is no filter."""

    finds: set[int] | None = None
    runs: set[tuple[str, str]] | None = None  # each with its aircraft's label first


@routes.post(f"/export/{{kind:{'|'.join(EXPORTS)}}}")
async def export(request: web.Request) -> web.Response:
    shown, search = await body_of(request, _Filter), await search_of(request)
    return await blocking(_download, EXPORTS[request.match_info["kind"]], search, shown)


def _download(kind: ExportFormat, search: OpenSearch, shown: _Filter) -> web.Response:
    report = kind.chosen(search.updates.report(), shown.finds, shown.runs)
    kind.write(report, file := io.StringIO(newline=""))
    unplaced = sum(not find.point for find in report.finds) if kind.waypoints else 0
    headers = {"Content-Disposition": f'attachment; filename="{kind.file_name}"', "X-Unplaced": str(unplaced)}
    return web.Response(text=file.getvalue(), content_type=kind.content_type, headers=headers)


async def background(backend: Backend) -> None:
    senders: dict[str, AtakSender] = {}  # by search
    while True:
        fault = None
        if atak := backend.config.atak:
            with contextlib.suppress(OSError):  # The page shows the store's fault.
                search = await backend.search(name := backend.catalogue.current().id)
                fault = await blocking(_keep_up, atak, backend.config.credentials, name, search, senders)
        backend.atak_fault = fault
        await asyncio.sleep(ATAK_EVERY_S)


def _keep_up(atak: str, credentials: str, name: str, search: OpenSearch, senders: dict[str, AtakSender]) -> str | None:
    """Returns what is wrong."""
    if name not in senders:  # A spare edge gives a find the same uid, and another team does not.
        senders[name] = AtakSender(search.folder, f"uav-runtime.{fleet_id(credentials)}.{name}")
    if senders[name].misses(search.updates.kept()):
        search.updates.work(whole=True)  # A find that is only not read from the store yet must not be withdrawn.
    kept, runs = search.updates.kept(), search.store.use(ResultsDatabase.runs)
    try:
        senders[name].send(atak_address(atak), kept, {run.name for run in runs.values() if run.emulated})
        for earlier in senders.keys() - {name}:
            senders[earlier].finish(atak_address(atak))
    except OSError as error:
        return f"ATAK at {atak} cannot be reached, so its finds may be out of date: {error.strerror or error}"
    unplaced = ", ".join(str(find.number) for find in kept if not find.point)
    return f"Kept find(s) {unplaced} have no position, and so are not on ATAK" if unplaced else None
