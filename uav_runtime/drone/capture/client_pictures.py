"""Describes the pictures that clients send. Their tags are read on a thread, while their tasks are under way."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from uav_runtime.drone.capture.containers import may_have_metadata
from uav_runtime.drone.capture.identity import picture_id
from uav_runtime.drone.capture.placing import Clues, Placer, on_monotonic_clock
from uav_runtime.drone.capture.tags import Tags, read_tags
from uav_runtime.drone.recorder import Capture
from uav_runtime.protocol.client_frames import File, Submit

LONGEST_AGO_S = 1e10


class ClientPictures:
    def __init__(self, placer: Placer) -> None:
        self._placer = placer
        self._thread = ThreadPoolExecutor(1, "tags")

    def describe(self, request: Submit, payload: memoryview, submitted_at: float) -> Callable[[], Capture]:
        """Call what this returns when the task is answered, by which time the track covers the picture."""
        file = request.file
        reading = self._thread.submit(_read, payload, file) if file or may_have_metadata(payload) else None

        def picture() -> Capture:
            tags, identity = reading.result() if reading else (Tags(), None)
            clues = _clues(request, tags, submitted_at)
            self._placer.arrived(clues)
            return Capture(file.name if file else None, *self._placer.place(clues), identity)

        return picture


def _read(payload: memoryview, file: File | None) -> tuple[Tags, str | None]:
    tags = read_tags(payload)
    return tags, picture_id(payload, tags, file.modified_ns) if file else None


def _clues(request: Submit, tags: Tags, submitted_at: float) -> Clues:
    """A client in a container may count time from another zero, so only the difference of its two times is used."""
    earlier_s, file = request.submitted_at - request.captured_at, request.file
    if not abs(earlier_s) < LONGEST_AGO_S:
        return Clues(tags, None)
    if earlier_s:
        return Clues(tags, submitted_at, stated_at=submitted_at - earlier_s)
    if file is None:
        return Clues(tags, submitted_at, written_at=submitted_at)
    known = file.arrived_s is not None and abs(file.arrived_s) < LONGEST_AGO_S
    arrived_at = min(on_monotonic_clock(file.arrived_s or 0.0), submitted_at) if known else submitted_at
    return Clues(tags, arrived_at, written_at=on_monotonic_clock(file.modified_ns / 1e9))
