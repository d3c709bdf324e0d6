"""The bodies of the notes on topic "offer", by which drones follow the edge's workloads and actor.

Each workload is an *item*, under its name, and so is the actor. Each change of an item is a new *edition*, with a
random id. An edge offers its edition only in place of one that it knows to be earlier, so no clock is trusted.
"""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from uav_runtime.protocol.transfer import FileSize, Sha256

ACTOR = "the actor"  # No workload's name has a space.
LINEAGE = 12  # the editions of an item that a drone can name
MAX_ITEMS = 256
SMALL_BYTES = 2_000_000  # An item's files may go over LTE unasked if no more than this is missing.

Item = Annotated[str, Meta(pattern=rf"^(\w[\w.-]{{0,63}}|{ACTOR})\Z")]
Code = Annotated[str, Meta(pattern=r"^[0-9a-f]{12}\Z")]


class File(msgspec.Struct, frozen=True, array_like=True):
    sha256: Sha256
    size: FileSize


class Content(msgspec.Struct, omit_defaults=True):
    """What an item is made of. `anomaly` has only settings, and the actor only a model."""

    settings: dict[str, Any] = {}  # as in a `[workloads]` table, less every key that names a file, module or server
    model: File | None = None
    weights: dict[str, File] = {}  # by what the model calls them
    labels: File | None = None
    json_labels: bool = False

    @property
    def files(self) -> list[File]:
        return list(dict.fromkeys(filter(None, [self.labels, self.model, *self.weights.values()])))


class Expected(msgspec.Struct):
    """What a workload is, and does, once the edge has loaded it."""

    fingerprint: Sha256
    model_hash: Sha256
    sketch: dict[str, bytes]  # of its answer to the test picture


class Edition(msgspec.Struct, array_like=True):
    digest: Code  # of its content
    lineage: Annotated[list[Code], Meta(min_length=1, max_length=LINEAGE)]  # the ids of earlier ones, and its own

    @property
    def id(self) -> str:
        return self.lineage[-1]


class Offered(msgspec.Struct, omit_defaults=True):
    edition: Edition
    content: Content | None = None  # None: it is withdrawn, and a drone goes back to its own, if it has one.
    expected: Expected | None = None
    over_lte: bool = False  # however large


class Holdings(msgspec.Struct, omit_defaults=True):
    """From a drone, on each new connection and after each change."""

    editions: Annotated[dict[Item, Edition], Meta(max_length=MAX_ITEMS)] = {}
    lost: list[Item] = []  # It took these, but they no longer load.


class OfferList(msgspec.Struct, omit_defaults=True):
    """From the edge, to `Holdings`, and again whenever it would be different."""

    offers: Annotated[dict[Item, Offered], Meta(max_length=MAX_ITEMS)] = {}
    kept: list[Item] = []  # The edge's are different, but not known to be later.


class Following(msgspec.Struct, frozen=True):
    """How a drone stands with what the edge offers."""

    state: Literal["current", "fetching", "waiting_for_wifi", "trying", "failed", "kept", "unknown", "off"]
    what: str = ""  # the item
    done_bytes: int = 0
    total_bytes: int = 0
    why: str = ""

    def __str__(self) -> str:
        progress = f"{self.done_bytes / 1e6:.1f} of {self.total_bytes / 1e6:.1f} MB"
        text = {
            "current": "up to date",
            "fetching": f"fetching {self.what}: {progress}",
            "waiting_for_wifi": f"waiting for Wi-Fi to fetch {self.what}: {progress}",
            "trying": f"trying {self.what}",
            "failed": f"could not load {self.what}",
            "kept": f"keeps its own version of {self.what}",
            "unknown": "has not heard what the edge offers",
            "off": "does not follow the edge",
        }[self.state]
        return f"{text}: {self.why}" if self.why else text


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]


def earlier_name(name: str, fingerprint: str) -> str:
    """The name under which the edge goes on running a workload that it has replaced, for drones yet to switch."""
    return f"{name}@{fingerprint[:8]}"


def earlier_names(drone: Mapping[str, str], edge: Mapping[str, str]) -> dict[str, str]:
    """The edge's names for those of a drone's workloads that it holds only as earlier ones. Both give fingerprints."""
    return {
        name: earlier
        for name, mark in drone.items()
        if edge.get(name) != mark and edge.get(earlier := earlier_name(name, mark)) == mark
    }
