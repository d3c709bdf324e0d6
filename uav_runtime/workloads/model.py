"""A user's ONNX classifier or detector as a workload."""

import ast
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from msgspec.structs import replace
from PIL import Image

from uav_runtime.common.detections import Detection
from uav_runtime.common.errors import UserError
from uav_runtime.config.workloads import Resize, WorkloadConfig
from uav_runtime.workloads import pictures, tiles
from uav_runtime.workloads.base import Cancelled, Stop, Workload, default, hash_of, identify
from uav_runtime.workloads.boxes import Array, DetectorOutput, Tensors, area, best_first, intersect
from uav_runtime.workloads.inputs import InputSignature, Preparation, Rect, Size
from uav_runtime.workloads.labels import load_labels
from uav_runtime.workloads.layouts import OutputHead, is_yolox
from uav_runtime.workloads.pictures import DecodedPicture, PictureOutput, ShrunkPayload, decode, encode
from uav_runtime.workloads.remote import InferenceServer
from uav_runtime.workloads.session import OnnxSession, read_model
from uav_runtime.workloads.sketches import INPUT, Sketch, sketch, trial_picture

# The mean and the standard deviation by which a model's red, green and blue are normalised.
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
UNIT = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
DETR_SIZE = (1333, 800)  # the limits that DETR was trained with
TILE_BELOW_SCALE = 0.5  # a picture that would shrink more than this is tiled
MOST_CANDIDATES = 30_000  # per view, before suppression

T = TypeVar("T")
Sessions = MutableMapping[tuple[str, bool], OnnxSession]  # by the model's hash, and whether it may use a GPU


@dataclass(frozen=True)
class OutputSettings:
    """What decides the output besides the model. The fingerprint hashes these fields' names, order and values."""

    head: OutputHead
    preparation: Preparation
    labels: dict[int, str]
    threshold: float
    max_results: int
    iou: float | None  # None for a head that needs no suppression
    tile: Size | None
    tile_always: bool
    overlap: float


class _NeedsEveryPixel(Cancelled):
    """Ends the decoding of a picture whose size shows that it cannot be shrunk."""


@dataclass(frozen=True)
class OnnxWorkload:
    settings: OutputSettings
    signature: InputSignature
    infer: Callable[[Tensors, Stop], Tensors]
    shrink_quality: int | None

    def run(self, payload: bytes, stop: Stop) -> object:
        picture = decode(payload, stop, self._reduction)
        if self.settings.head.layout == "classifier":
            return self._classify(picture, stop)
        seen = self._look(picture, (0, 0, picture.width, picture.height), stop)
        views = [] if picture.fitted else self._tiles(picture.width, picture.height)
        if views and (tile := self.settings.tile):
            tiled = np.concatenate([self._look(picture, view, stop) for view in views])
            overlap_px, scale = min(tile) * self.settings.overlap, self.settings.preparation.scale(*picture.image.size)
            seen = tiles.merge(seen, tiled, picture.image.size, overlap_px, scale, self.settings.max_results, stop)
        return DetectorOutput(picture, map(self._label, seen["class"].tolist()), seen["score"], seen["box"])

    def shrink(self, payload: bytes, stop: Stop) -> bytes:
        """A payload that gives the model the same input in fewer bytes, or with `shrink_quality` nearly the same."""

        def reduction(width: int, height: int) -> int:
            if self.shrink_quality is None and self._tiles(width, height):
                raise _NeedsEveryPixel
            return self._reduction(width, height)

        try:
            picture = original = decode(payload, stop, reduction)
        except _NeedsEveryPixel:
            return b""
        if not picture.fitted and not self._tiles(picture.width, picture.height):
            picture = picture._replace(image=self.settings.preparation.fit(picture.image), fitted=True)
        elif self.shrink_quality is None:
            return b""
        shrunk = ShrunkPayload(encode(picture, self.shrink_quality))
        shrunk.picture = original
        return shrunk

    def _reduction(self, width: int, height: int) -> int:
        tiled = self._tiles(width, height) or self._tiles(height, width)
        return 1 if tiled else self.settings.preparation.reduction(width, height)

    def _label(self, number: int) -> str:
        return self.settings.labels.get(number, str(number))

    def _classify(self, picture: DecodedPicture, stop: Stop) -> object:
        settings = self.settings
        feed, placed = settings.preparation.apply(picture.image, self.signature, picture.fitted)
        outputs = self.infer(feed, stop)
        settings.head.check(outputs, placed.input_size)
        scores = settings.head.scores(outputs[settings.head.outputs[0]].ravel())
        best = np.argsort(-scores, kind="stable")[: settings.max_results]
        classes = [
            Detection(self._label(number), round(float(scores[number]), 4)).as_output()
            for number in best[scores[best] >= settings.threshold].tolist()
        ]
        return PictureOutput(picture, classes=classes)

    def _tiles(self, width: int, height: int) -> list[Rect]:
        """The tiles to examine a picture of this size in, or none if one view is enough."""
        settings = self.settings
        if settings.tile and (settings.tile_always or settings.preparation.scale(width, height) < TILE_BELOW_SCALE):
            views = tiles.plan((width, height), settings.tile, settings.overlap)
            return views if len(views) > 1 else []
        return []

    def _look(self, picture: DecodedPicture, view: Rect, stop: Stop) -> Array:
        """What the detector sees in one view, in the picture's pixels."""
        settings = self.settings
        image = picture.image if view == (0, 0, picture.width, picture.height) else picture.image.crop(view)
        feed, placed = settings.preparation.apply(image, self.signature, picture.fitted)
        boxes, scores, classes = settings.head.detections(self.infer(feed, stop), placed.input_size, settings.threshold)
        x0, y0, x1, y1 = placed.rect
        scale = (view[2] - view[0]) / (x1 - x0), (view[3] - view[1]) / (y1 - y0)
        seen = np.empty(len(boxes), tiles.CANDIDATE)
        seen["box"] = (boxes - (x0, y0) * 2) * (scale * 2) + view[:2] * 2
        seen["score"], seen["class"], seen["view"] = scores, classes, view
        seen = best_first(seen[np.isfinite(boxes).all(axis=1)])[:MOST_CANDIDATES]
        if settings.iou is not None:
            seen = tiles.suppress(seen, settings.iou, settings.max_results, stop)
        seen["box"] = intersect(seen["box"], seen["view"])
        return seen[area(seen["box"]) > 0][: settings.max_results]


def load(config: WorkloadConfig, *, threads: int, gpu: bool, sessions: Sessions | None = None) -> Workload:
    """Workloads that differ only in their settings share one of the `sessions`."""
    assert config.model
    path, gpu, sessions = Path(config.model), gpu and not config.server, default(sessions, {})
    files = read_model(path)
    model_hash = hash_of(files.values())
    if not (session := sessions.get((model_hash, gpu))):
        session = sessions[model_hash, gpu] = OnnxSession(path, files, threads=threads, gpu=gpu)
    signature = InputSignature.of(session.inputs)
    size = _input_size(config, signature, session)
    probe = signature.probe(size)
    answer = session.infer(probe, Stop())  # which also warms the model up
    head = OutputHead.of(config, answer, size, session.metadata)
    if is_yolox(head, answer, size) and signature.dtype != "uint8" and config.std is None:
        raise UserError(
            "this looks like YOLOX, which finds nothing in pixels scaled to 0..1. For its usual 0..255, set "
            'channels = "bgr" and std = [0.003922, 0.003922, 0.003922]; for 0..1, set std = [1, 1, 1]'
        )
    settings, unusual = _settings(config, head, signature, size, session.metadata)
    infer = session.infer
    ranked = head.layout in ("detr", "yolo-end2end")
    if config.server:
        expected = {name: answer[name] for name in head.outputs}
        timeout_s = default(config.server_timeout_s, 5.0)
        infer = InferenceServer(config.server, timeout_s, probe, expected, ranked=ranked).infer
    blank = DecodedPicture(Image.new("RGB", (8, 8)), 8, 8)
    decode(encode(blank, None), Stop())  # This loads the codecs, which must not count in the first run's time.
    model = OnnxWorkload(settings, signature, infer, config.shrink_quality)
    info = identify(model_hash, [pictures.REVISION, settings], **{"threshold": settings.threshold} | unusual)
    provider = "inference server" if config.server else session.provider
    sketched = _sketch(settings, signature, session, ranked)
    info = replace(info, provider=provider, failed_provider=session.failed_provider, sketch=sketched)
    return Workload(model.run, info, model.shrink)


def _sketch(settings: OutputSettings, signature: InputSignature, session: OnnxSession, ranked: bool) -> Sketch:
    """`ranked` says that rounding may change the order of the outputs' rows."""
    feed, _ = settings.preparation.apply(decode(trial_picture(), Stop()).image, signature)
    answer = session.infer(feed, Stop())
    outputs = {name: np.sort(answer[name], axis=1) if ranked else answer[name] for name in settings.head.outputs}
    return sketch({INPUT: feed[signature.name], **outputs})


def _input_size(config: WorkloadConfig, signature: InputSignature, session: OnnxSession) -> Size:
    if config.size is not None:
        width, height = [config.size] * 2 if isinstance(config.size, int) else config.size
        if signature.size not in (None, (width, height)):
            raise UserError(f"`size` is {(width, height)}, but the model takes only {signature.size}")
        return width, height
    if signature.size:
        return signature.size
    if "imgsz" in session.metadata:  # as Ultralytics writes it
        height, width = ast.literal_eval(session.metadata["imgsz"])
        return width, height
    if config.layout == "detr" or "pred_boxes" in session.outputs:
        return DETR_SIZE
    raise UserError("the model takes pictures of any size, so set `size` to the one that it was trained on")


def _settings(
    config: WorkloadConfig, head: OutputHead, signature: InputSignature, size: Size, meta: dict[str, str]
) -> tuple[OutputSettings, dict[str, object]]:
    """What the config leaves out is filled in as the makers of that family of models do it. Also gives what differs."""
    unusual: dict[str, object] = {}

    def chosen(key: str, usual: T) -> T:
        if (value := default(getattr(config, key), usual)) != usual:
            unusual[key] = value
        return value

    classifier, detr = head.layout == "classifier", head.layout == "detr"
    yolo, suppresses = not (classifier or detr), head.layout in ("yolo", "yolov5")
    ultralytics = yolo or meta.get("task") == "classify"
    usual: Resize = "crop" if classifier else "letterbox" if yolo else "stretch" if signature.size else "fit"
    resize = chosen("resize", usual)
    if resize == "crop" and not classifier:
        raise UserError('resize = "crop" would hide the edges of the picture from a detector')
    if resize == "fit" and signature.size:
        raise UserError(f'resize = "fit" needs a model that takes any size, but this one takes only {signature.size}')
    for applies, keys, kind in [
        (not classifier, {"tiles", "tile_px", "overlap"}, "a classifier"),
        (suppresses, {"iou"}, f'layout "{head.layout}"'),
        (not yolo, {"activation"}, f'layout "{head.layout}"'),
        (resize == "crop", {"crop_fraction"}, f'resize = "{resize}"'),
        (signature.dtype != "uint8", {"mean", "std"}, "a model that takes 8-bit pixels"),
    ]:
        if not applies and (problem := config.stray(keys, kind)):
            raise UserError(problem)

    mean, std = UNIT if ultralytics else IMAGENET
    preparation = Preparation(
        size=size,
        resize=resize,
        crop_fraction=chosen("crop_fraction", 1.0 if ultralytics else 0.875),
        interpolation=chosen("interpolation", "bilinear"),
        scaled_decode=chosen("scaled_decode", True),
        channels=chosen("channels", "rgb"),
        mean=chosen("mean", mean),
        std=chosen("std", std),
    )
    zoom = chosen("tile_px", max(size)) / max(size)
    settings = OutputSettings(
        head=head,
        preparation=preparation,
        labels=load_labels(config.labels, meta, head.classes),
        threshold=chosen("threshold", 0.0 if classifier else 0.5 if detr else 0.25),
        max_results=chosen("max_results", 5 if classifier else 300),
        iou=chosen("iou", 0.45 if head.layout == "yolov5" else 0.7) if suppresses else None,
        tile=None if classifier or not chosen("tiles", True) else (round(size[0] * zoom), round(size[1] * zoom)),
        tile_always=config.tile_px is not None,
        overlap=chosen("overlap", 0.2),
    )
    return settings, unusual
