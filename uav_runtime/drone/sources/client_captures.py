"""Turns a client's request into a capture, or adds its picture to the backlog. Its tags are read on a thread."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from uav_runtime.common.result import Result
from uav_runtime.drone.backlog.arrivals import Arrival, Arrivals
from uav_runtime.drone.capture.capture import Capture, Origin, Respond
from uav_runtime.drone.capture.containers import may_have_metadata, stored_size
from uav_runtime.drone.capture.identity import picture_id
from uav_runtime.drone.capture.placing import Clues, Placer, on_monotonic_clock, on_wall_clock
from uav_runtime.drone.capture.tagged_view import TaggedView
from uav_runtime.drone.capture.tags import Tags, read_tags
from uav_runtime.drone.checking import shows_pose
from uav_runtime.protocol.client_frames import MAX_DEADLINE_S, File, Submit
from uav_runtime.routing.routes import ROUTE_NAMES

LONGEST_AGO_S = 1e10
LONGEST_SENDING_S = 60.0  # A request that seems older than its deadline by this much was timed on another clock.


def mistake_in(request: Submit) -> str | None:
    if request.route is not None and request.route not in ROUTE_NAMES:
        return f"unknown route {request.route!r}: use {', '.join(ROUTE_NAMES)}"
    if request.deadline_s is not None and not 0 < request.deadline_s <= MAX_DEADLINE_S:
        return f"the deadline must be above 0 and at most {MAX_DEADLINE_S:.0f} s, not {request.deadline_s}"
    return None


class ClientCaptures:
    """A client in a container may count time from another zero, so only differences of its times are trusted."""

    def __init__(self, placer: Placer, arrivals: Arrivals) -> None:
        self._placer, self._arrivals = placer, arrivals
        self._thread = ThreadPoolExecutor(1, "tags")

    def make(self, request: Submit, payload: memoryview, deadlines_s: dict[str, float], respond: Respond) -> Capture:
        file = request.file
        deadline_s = request.deadline_s or deadlines_s.get(request.workload, 0.0)
        submitted_at = _submitted_at(request, deadline_s)
        reading = self._thread.submit(_read, payload, file) if file or may_have_metadata(payload) else None
        untagged = Tags(view=TaggedView(size=stored_size(payload)))

        def origin() -> Origin:
            tags, identity = reading.result() if reading else (untagged, None)
            clues = _clues(request, tags, submitted_at)
            self._placer.arrived(clues)
            time_s, position, view = self._placer.place(clues)
            return Origin(file.name if file else None, time_s, position, identity, view=view)

        pinned = ROUTE_NAMES.index(request.route) if request.route in ROUTE_NAMES else None
        bare = not (file or (reading and shows_pose(payload)))
        return Capture(request.workload, payload, origin, submitted_at, deadline_s, respond, pinned, bare=bare)

    def add(self, request: Submit, payload: memoryview, respond: Respond) -> None:
        def reply(refusal: str | None) -> None:
            respond(Result(status="failed" if refusal else "ok", error=refusal, workload=request.workload), None)

        file, submitted_at = request.file, _submitted_at(request, 0.0)
        stated_at = _clues(request, Tags(), submitted_at).stated_at
        modified_ns = file.modified_ns if file else int(on_wall_clock(stated_at or submitted_at) * 1e9)
        clues = partial(_clues, request, submitted_at=submitted_at)
        name = file.name if file else None
        self._arrivals.take(Arrival("client", request.workload, payload, modified_ns, clues, name), reply)


def _submitted_at(request: Submit, deadline_s: float) -> float:
    now = time.monotonic()
    return request.submitted_at if 0 <= now - request.submitted_at < deadline_s + LONGEST_SENDING_S else now


def _read(payload: memoryview, file: File | None) -> tuple[Tags, str | None]:
    tags = read_tags(payload)
    return tags, picture_id(payload, tags, file.modified_ns) if file else None


def _clues(request: Submit, tags: Tags, submitted_at: float) -> Clues:
    earlier_s, file = request.submitted_at - request.captured_at, request.file
    if not abs(earlier_s) < LONGEST_AGO_S:
        return Clues(tags, None)
    if earlier_s:
        return Clues(tags, submitted_at, stated_at=submitted_at - earlier_s)
    if file is None:
        return Clues(tags, submitted_at, written_at=submitted_at)
    known = file.arrived_s is not None and abs(file.arrived_s) < LONGEST_AGO_S
    arrived_at = min(on_monotonic_clock(file.arrived_s or 0.0), submitted_at) if known else submitted_at
    return Clues(tags, arrived_at, written_at=on_monotonic_clock(file.modified_ns / 1e9), is_file=True)
