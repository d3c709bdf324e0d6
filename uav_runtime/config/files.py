"""The drone's and the edge's config files. Loading checks every key and makes every path absolute."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, field

from uav_runtime.common.errors import UserError
from uav_runtime.config.autopilot import MavlinkConfig
from uav_runtime.config.board import BoardConfig
from uav_runtime.config.camera import CameraConfig
from uav_runtime.config.cost import CostConfig
from uav_runtime.config.outside import atak_address, tile_origin
from uav_runtime.config.stream_source import resolve_source
from uav_runtime.config.workloads import Text, WorkloadConfig, resolve_workloads
from uav_runtime.ground.geodesy import Base
from uav_runtime.protocol.radio_frames import RadioName
from uav_runtime.routing.radio_queue import DEFAULT_MAX_QUEUE_S
from uav_runtime.routing.routes import LTE, ROUTE_NAMES, WIFI
from uav_runtime.scheduling.turns import DEFAULT_SCHEDULER, SchedulerName
from uav_runtime.system.address import is_loopback, split_address
from uav_runtime.system.tomlfile import convert, read_toml

STORE_MB = 50_000.0
CONFIG_FORMAT = 1
DEFAULT_DEADLINE_S = 10.0


class Table(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class LinkConfig(Table, kw_only=True):
    edge: str
    interface: Annotated[str, Meta(pattern=r"^[^\s/\x00]{1,15}$")] | None = None
    max_queue_ms: Annotated[float, Meta(ge=10, le=10_000)] = 1000 * DEFAULT_MAX_QUEUE_S  # delay added to telemetry
    shared_radio: RadioName | None = None  # drones that give one name take turns. None: the link's name; "": no turns
    budget_mb: Annotated[float, Meta(ge=0, le=1e9)] | None = None  # None: unlimited
    budget_reset: Literal["day", "month", "never"] = "month"
    budget_reset_day: Annotated[int, Meta(ge=1, le=28)] = 1

    def __post_init__(self) -> None:
        split_address(self.edge)


class LteConfig(LinkConfig, kw_only=True):
    modem: Text | None = None


class Links(Table):
    wifi: LinkConfig | None = None
    lte: LteConfig | None = None

    def by_route(self) -> dict[int, LinkConfig]:
        return {route: link for route, link in ((WIFI, self.wifi), (LTE, self.lte)) if link}

    def shared_radios(self) -> dict[int, str]:
        links = self.by_route().items()
        return {r: (link.shared_radio or ROUTE_NAMES[r]).lower() for r, link in links if link.shared_radio != ""}


class RoutingConfig(Table):
    policy: Literal["actor", "greedy", "wifi-first", "local"] = "actor"
    model: Text | None = None  # None: the shipped actor
    queue_mb: Annotated[float, Meta(ge=64, le=64_000)] = 192.0
    within_s: Annotated[float, Meta(ge=1, le=3600)] = 30.0  # from photographing ground to its first look


class LearningConfig(Table):
    enabled: bool = True
    interval_s: Annotated[float, Meta(ge=0.05, le=3600)] = 3.0
    listen: str | None = None  # for peers. None: port 7448 on Wi-Fi, or any loopback port if the edge is on loopback
    peers: Annotated[list[str], Meta(max_length=1000)] = []  # besides those that the edge names

    def __post_init__(self) -> None:
        for address in filter(None, [self.listen, *self.peers]):
            split_address(address)


class WatchConfig(Table):
    folder: Text
    workload: str = "anomaly"
    trust_camera_clock: bool = False  # even when its pictures arrive long after the times in them


class CommonConfig(Table, kw_only=True):
    format: int = CONFIG_FORMAT
    credentials: Text = "credentials"
    state_dir: Text = "state"
    threads: Annotated[int, Meta(ge=1, le=256)] | None = None  # per worker
    base: Base | None = None
    workloads: dict[str, WorkloadConfig] = {}

    def resolve(self, folder: Path) -> None:
        self.credentials = str(folder / self.credentials)
        self.state_dir = str(folder / self.state_dir)
        self.workloads = resolve_workloads(self.workloads, folder, isinstance(self, DroneConfig) and self.follow_edge)


class DroneConfig(CommonConfig, kw_only=True):
    socket: Text = "tasks.sock"
    socket_group: Text | None = None
    log_mb: Annotated[float, Meta(ge=1, le=1e6)] = 512.0
    outbox_mb: Annotated[float, Meta(ge=0.1, le=1e6)] = 256.0
    backlog_mb: Annotated[float, Meta(ge=1, le=1e7)] = 8000.0  # our own copies: about four flights of 3.5 MB stills
    follow_edge: bool = False  # take the workloads and the actor that the edge offers
    links: Links = field(default_factory=Links)
    routing: RoutingConfig = field(default_factory=RoutingConfig)
    cost: CostConfig = field(default_factory=CostConfig)
    board: BoardConfig = field(default_factory=BoardConfig)
    mavlink: MavlinkConfig | None = None
    learning: LearningConfig = field(default_factory=LearningConfig)
    watch: WatchConfig | None = None
    camera: CameraConfig | None = None

    def resolve(self, folder: Path) -> None:
        super().resolve(folder)
        self.socket = str(folder / self.socket)
        self.board = msgspec.structs.replace(self.board, sysfs=str(folder / self.board.sysfs))
        if self.routing.model:
            self.routing.model = str(folder / self.routing.model)
        if watch := self.watch:
            watch.folder = str(folder / watch.folder)
            self._check_workload("watch", watch.workload)
        if (camera := self.camera) and camera.source is not None:
            camera.source = resolve_source(camera.source, folder)
            self._check_workload("camera", camera.workload)
        wifi, learning = self.links.wifi, self.learning
        # Loopback peers are left over from a one-machine fleet.
        if wifi and not is_loopback(split_address(wifi.edge)[0]):
            learning.peers = [peer for peer in learning.peers if not is_loopback(split_address(peer)[0])]
            if learning.listen and is_loopback(split_address(learning.listen)[0]):
                learning.listen = None
        lte = self.links.lte
        if lte and lte.modem and lte.modem.lower() != "modemmanager" and "://" not in lte.modem:
            lte.modem = str(folder / lte.modem)

    def _check_workload(self, table: str, name: str) -> None:
        if name not in self.workloads:
            raise UserError(f"{table}.workload: {name!r} is not one of {', '.join(self.workloads)}")

    @property
    def stream_source(self) -> str | None:
        return str(self.camera.source) if self.camera and self.camera.source else None

    def deadlines_s(self) -> dict[str, float]:
        return {name: workload.deadline_s or DEFAULT_DEADLINE_S for name, workload in self.workloads.items()}


class EdgeConfig(CommonConfig, kw_only=True):
    listen: str
    workers: Annotated[int, Meta(ge=1, le=256)] | None = None  # None: one per core
    scheduler: SchedulerName = DEFAULT_SCHEDULER  # of uplink turns
    page: str | None = None  # the live page and /metrics. None: port 7480 on loopback, or another if that is taken
    tiles: Text | None = None  # the map's background: an MBTiles file, or a URL with {z}, {x} and {y}
    atak: Text | None = None  # where kept finds go as Cursor on Target
    store_mb: Annotated[float, Meta(ge=1, le=1e8)] = STORE_MB  # for results, pictures and flight logs together

    def __post_init__(self) -> None:
        split_address(self.listen)
        if self.page:
            split_address(self.page)
        if self.atak:
            atak_address(self.atak)
        tile_origin(self.tiles)

    def resolve(self, folder: Path) -> None:
        super().resolve(folder)
        if self.tiles and "://" not in self.tiles:
            self.tiles = str(folder / self.tiles)


C = TypeVar("C", DroneConfig, EdgeConfig)


def load_config(path: Path, kind: type[C]) -> C:
    table = read_toml(path)
    if not table:
        raise UserError(f"{path} is empty: copy it again, or write it with `uav-runtime init`")
    if isinstance(table.get("format"), int) and table["format"] != CONFIG_FORMAT:
        raise UserError(f"{path} has format {table['format']!r}, and this release reads format {CONFIG_FORMAT}")
    if kind is DroneConfig and "listen" in table:
        raise UserError(f"{path} has `listen`, so it is an edge's config; this command needs a drone's")
    if kind is EdgeConfig and "listen" not in table and ("links" in table or "socket" in table):
        raise UserError(f"{path} is a drone's config; this command needs the edge's")
    if isinstance(workloads := table.get("workloads"), dict):  # first, so that an error names the workload
        for name, workload in workloads.items():
            convert(workload, WorkloadConfig, path, f"workloads.{name}")
    config = convert(table, kind, path)
    try:
        config.resolve(path.absolute().parent)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    return config
