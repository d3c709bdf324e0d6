"""What `uav-runtime status --json` prints. `null` is unknown or stale. Fields are only ever added."""

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.result import Position
from uav_runtime.drone.capture.last_picture import LastPicture
from uav_runtime.drone.sensors.autopilot.readings import Flight
from uav_runtime.drone.sensors.energy.meter import EnergyStatus
from uav_runtime.drone.sensors.latest import SensorStatus
from uav_runtime.learning.status import LearningStatus
from uav_runtime.protocol.offers import Following

STATUS_FORMAT = 1


class BudgetStatus(msgspec.Struct):
    limit_mb: float
    used_mb: float
    left_pct: float
    since: str | None  # the day on which this period began


class LinkStatus(msgspec.Struct, kw_only=True):
    configured: bool = False
    up: bool = False
    interface: str | None = None
    rate_mbps: float | None = None
    rtt_ms: float | None = None
    loss_pct: float | None = None
    bytes_sent: int = 0  # since the daemon started, headers included
    bytes_received: int = 0
    queued: int = 0
    budget: BudgetStatus | None = None


class WifiStatus(LinkStatus, kw_only=True):
    rssi_dbm: float | None = None
    bitrate_mbps: float | None = None
    tx_failed: int | None = None


class LteStatus(LinkStatus, kw_only=True):
    rsrq_db: float | None = None
    rsrp_dbm: float | None = None
    sinr_db: float | None = None
    technology: str | None = None


class LinksStatus(msgspec.Struct):
    wifi: WifiStatus
    lte: LteStatus


class TaskCounts(msgspec.Struct):
    submitted: int
    pending: int
    ok: int
    expired: int
    dropped: int
    failed: int
    routes: dict[str, int]  # of those that were ok


class WorkloadStatus(msgspec.Struct):
    model_hash: str
    deadline_s: float
    edge: str | None  # "same", "different" or "missing"; None until the edge has been reached
    local_s: float | None  # learned, at the size most recently run
    edge_s: float | None
    provider: str | None = None  # what runs an ONNX model on board, such as "CPUExecutionProvider"
    made_by: str | None = None  # as in its results


class RoutingStatus(msgspec.Struct):
    policy: str
    model: str
    model_hash: str | None


class WatchStatus(msgspec.Struct):
    done: int = 0  # pictures, across restarts
    pending: int = 0
    failed: int = 0  # of those done: undecodable, or the workload raised
    missed: int = 0  # overwritten or removed before they were examined
    passed_over: int = 0  # files in the folder that are no kind of picture


class CameraStatus(msgspec.Struct, kw_only=True):
    source: str  # of a URL, only the host and port
    width: int | None  # of the last frame that was picked
    height: int | None
    fps: float | None
    frames: int  # that have arrived, since the source was configured
    picked: int
    missed: int  # of those picked: failed, or skipped for lack of room
    gaps: int  # times that ground went by between two picked frames
    kept: int  # frames with finds, since the daemon started
    reopened: int


class BacklogStatus(msgspec.Struct, kw_only=True):
    pictures: int = 0  # that await their exact examination
    size_mb: float = 0.0
    first_looks: int = 0  # of those
    late: int = 0  # of those first looks: past `within_s`
    late_m2: float = 0.0  # their new ground. A picture with no footprint adds nothing.
    needs_s: float | None = 0.0  # to examine them all, by the routes that they may take now
    missed: int = 0  # since the daemon started: failed, gone or refused
    copies_mb: float = 0.0  # our own, waiting or examined
    room_mb: float | None = None  # for more of them
    safe_to_switch_off: bool = False  # No picture, place or find is only in memory.


class DeliveryStatus(msgspec.Struct):
    all_delivered: bool  # Every picture has been examined, and the edge has every result.
    pending: int  # records
    pending_finds: int
    discarded: int  # unsent, when the outbox was full
    discarded_finds: int
    log_pending_bytes: int | None


class Status(msgspec.Struct, kw_only=True):
    format: int = STATUS_FORMAT
    drone: str
    pid: int
    uptime_s: float
    routing: RoutingStatus
    links: LinksStatus
    flight: Flight
    position: Position | None
    picture: LastPicture | None = None  # the latest still or client's JPEG
    sensors: dict[str, SensorStatus]
    energy: EnergyStatus
    tasks: TaskCounts
    workloads: dict[str, WorkloadStatus]
    learning: LearningStatus
    watch: WatchStatus
    delivery: DeliveryStatus
    faults: list[Diagnosis]
    camera: CameraStatus | None = None  # None without a `source`
    backlog: BacklogStatus = msgspec.field(default_factory=BacklogStatus)
    following: Following = Following("off")
