"""The `[workloads.NAME]` tables."""

import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from uav_runtime.common.errors import UserError

Layout = Literal["classifier", "yolo", "yolov5", "yolo-end2end", "detr"]
Resize = Literal["letterbox", "stretch", "crop", "fit"]
Activation = Literal["softmax", "sigmoid", "none"]
Interpolation = Literal["bilinear", "bicubic"]

Text = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]
_Seconds = Annotated[float, Meta(gt=0, le=3600)]
_Fraction = Annotated[float, Meta(gt=0, le=1)]
_Side = Annotated[int, Meta(ge=8, le=4096)]
# Not a tuple: in a union with a bounded int, that makes msgspec 0.23 crash the garbage collector.
_Sides = Annotated[list[_Side], Meta(min_length=2, max_length=2)]
_Quality = Annotated[int, Meta(ge=10, le=100)]  # of a JPEG
_Mean = Annotated[float, Meta(ge=0, le=1)]
_Std = Annotated[float, Meta(ge=0.001, le=1)]


class WorkloadConfig(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """One workload. A setting left at None takes the default of the model's layout (docs/flying/workloads.md)."""

    model: Text | None = None  # an ONNX file
    call: Text | None = None  # "module:function"
    path: Text | None = None  # the folder that `call` is imported from first; by default the config's
    deadline_s: _Seconds | None = None

    layout: Layout | None = None
    outputs: Annotated[list[Text], Meta(min_length=1)] | None = None  # those to read, where several could be meant
    activation: Activation | None = None  # what turns the outputs into scores
    labels: list[str] | Text | None = None  # the names, or a file of them
    threshold: Annotated[float, Meta(ge=0, lt=1)] | None = None
    max_results: Annotated[int, Meta(ge=1, le=5000)] | None = None
    iou: _Fraction | None = None

    size: _Side | _Sides | None = None  # width, height; for a model that does not fix them
    resize: Resize | None = None
    crop_fraction: Annotated[float, Meta(ge=0.25, le=1)] | None = None
    interpolation: Interpolation | None = None
    scaled_decode: bool | None = None
    channels: Literal["rgb", "bgr"] | None = None
    mean: tuple[_Mean, _Mean, _Mean] | None = None  # of pixels scaled to 0..1, in the model's channel order
    std: tuple[_Std, _Std, _Std] | None = None

    tiles: bool | None = None
    tile_px: Annotated[int, Meta(ge=32, le=16_384)] | None = None  # a tile's longer side, in the picture's pixels
    overlap: Annotated[float, Meta(ge=0.05, le=0.5)] | None = None

    shrink: bool | None = None  # resize on board before an upload, where that pays; True by default
    shrink_quality: _Quality | None = None  # send it as a JPEG, which changes pixels
    light: bool | None = None  # a first look may go as a light copy
    light_quality: _Quality | None = None

    server: Text | None = None  # http://HOST:PORT/v2/models/NAME
    server_timeout_s: _Seconds | None = None

    @property
    def allows_shrinking(self) -> bool:
        return self.model is not None and self.shrink is not False

    @property
    def allows_light(self) -> bool:
        """A function must ask for light copies, since it may read exact bytes, or act on each call."""
        if self.light is not None:
            return self.light
        return self.call is None or self.light_quality is not None

    def stray(self, keys: set[str], kind: str) -> str | None:
        """A complaint if the table sets any of `keys`, which mean nothing to this kind of workload."""
        given = [key for key in self.__struct_fields__ if key in keys and getattr(self, key) is not None]
        return f"`{given[0]}` does not apply to {kind}" if given else None


# These name something on one machine, so they are never offered to another. Nor is `labels`, when it names a file.
PLACES = ("model", "call", "path", "server", "server_timeout_s")
# These suit an aircraft's computer and radios, so a drone's own table outranks the edge's for them.
AIRCRAFTS_OWN = ("deadline_s", "shrink", "shrink_quality", "light", "light_quality")

_KEYS = set(WorkloadConfig.__struct_fields__) - {"deadline_s", "light", "light_quality"}  # Those suit every kind.
_NOT_FOR_ANOMALY = _KEYS - {"threshold", "max_results"}
_NOT_FOR_CALL = _KEYS - {"call", "path"}
_NAME = re.compile(r"\w[\w.-]{0,63}")


def is_awaited(name: str, table: WorkloadConfig) -> bool:
    """Whether the table only holds the place of a workload that is to come from the edge."""
    return name != "anomaly" and not table.stray(_KEYS - set(AIRCRAFTS_OWN), "it")


def resolve_workloads(
    tables: dict[str, WorkloadConfig], folder: Path, follows: bool = False
) -> dict[str, WorkloadConfig]:
    """Check the tables of a config file in `folder`, make their paths absolute and add the built-in `anomaly`."""

    def absolute(path: str) -> str:
        return str((folder / path).absolute())

    resolved = {"anomaly": WorkloadConfig()}
    for name, table in tables.items():
        if problem := table_problem(name, table, follows):
            raise UserError(f"[workloads.{name}]: {problem}")
        resolved[name] = msgspec.structs.replace(
            table,
            model=table.model and absolute(table.model),
            path=table.call and absolute(table.path or "."),
            labels=absolute(table.labels) if isinstance(table.labels, str) else table.labels,
        )
    return resolved


def table_problem(name: str, table: WorkloadConfig, follows: bool = False) -> str | None:
    if not _NAME.fullmatch(name):
        return "a workload's name is up to 64 letters, digits, dots, dashes and underscores"
    if table.light is False and (problem := table.stray({"light_quality"}, "a workload with light = false")):
        return problem
    if name == "anomaly":
        if table.threshold is not None and table.threshold < 0.2:
            return "a `threshold` under 0.2 would mark ordinary ground"
        return table.stray(_NOT_FOR_ANOMALY, "the built-in detector; give a workload of your own another name")
    if follows and is_awaited(name, table):
        return None
    if (table.model is None) == (table.call is None):
        return 'give exactly one of model = "FILE.onnx" and call = "module:function"'
    if table.call is not None:
        module, _, function = table.call.partition(":")
        if not all(part.isidentifier() for part in f"{module}.{function}".split(".")):
            return f'call = "{table.call}" must have the form "module:function"'
        return table.stray(_NOT_FOR_CALL, "a `call` workload")
    if table.tiles is False and (problem := table.stray({"tile_px", "overlap"}, "a model with tiles = false")):
        return problem
    if table.server is not None and not _is_model_url(table.server):
        return '`server` must have the form "http://HOST:PORT/v2/models/NAME"'
    if table.server is None and table.server_timeout_s is not None:
        return "`server_timeout_s` needs `server`"
    return table.stray({"path"}, "a model")


def _is_model_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        addressed = bool(url.hostname) and url.port != 0 and "@" not in url.netloc
    except ValueError:
        return False
    path = re.fullmatch(r"[!-~]*/v2/models/[\w.%-]+(/versions/[\w.-]+)?/?", url.path, re.ASCII)
    return url.scheme in ("http", "https") and addressed and bool(path) and not url.query
