"""Turns part of a picture into the tensors that a model takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from PIL import Image

from uav_runtime.common.errors import UserError
from uav_runtime.config.workloads import Interpolation, Resize
from uav_runtime.workloads.boxes import Array, Tensors

Size = tuple[int, int]  # width, height
Rect = tuple[int, int, int, int]  # left, top, right, bottom

_DTYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}
_MASK_DTYPES = {"tensor(int64)": "int64", "tensor(bool)": "bool", **_DTYPES}
_LETTERBOX_GREY = (114, 114, 114)  # what YOLO models are trained with
_OVERSAMPLING = 1.5  # a picture that is reduced as it is decoded stays this much larger than the model needs
_REDUCING_GAP = 8.0  # shrinking 16-fold or more starts with a quick box filter


@dataclass(frozen=True)
class InputSignature:
    """What the model's graph says about its input."""

    name: str
    dtype: str
    channels: int
    channels_first: bool
    size: Size | None  # None if the model takes any
    mask: tuple[str, Size | None] | None  # dtype and size of a DETR export's `pixel_mask`

    @classmethod
    def of(cls, inputs: Sequence[Any]) -> Self:
        masks = [each for each in inputs if each.name == "pixel_mask" and each.type in _MASK_DTYPES]
        images = [each for each in inputs if each not in masks]
        shape = images[0].shape if len(images) == 1 and images[0].type in _DTYPES else []
        if len(shape) != 4 or not {shape[1], shape[3]} & {1, 3} or (isinstance(shape[0], int) and shape[0] > 1):
            takes = ", ".join(f"{each.name} {each.type} {each.shape}" for each in inputs)
            raise UserError(f"the model must take one picture, as [1, 3, H, W] or [1, H, W, 3], but takes {takes}")
        first = shape[1] in (1, 3)
        channels, sides = (shape[1], shape[2:]) if first else (shape[3], shape[1:3])
        mask = (_MASK_DTYPES[masks[0].type], _fixed(masks[0].shape[-2:])) if masks else None
        return cls(images[0].name, _DTYPES[images[0].type], channels, first, _fixed(sides), mask)

    def feed(self, planes: Array) -> Tensors:
        """The model's inputs for one picture, given as channels × height × width."""
        tensor = planes if self.channels_first else planes.transpose(1, 2, 0)
        feed = {self.name: np.ascontiguousarray(tensor[None], self.dtype)}
        if self.mask:
            dtype, size = self.mask
            feed["pixel_mask"] = np.ones((1, *(size[::-1] if size else planes.shape[1:])), dtype)
        return feed

    def probe(self, size: Size) -> Tensors:
        """The inputs for a fixed, meaningless picture, which shows at start-up how the model answers."""
        c, y, x = np.ogrid[: self.channels, : size[1], : size[0]]
        planes = 0.5 + 0.25 * (np.sin(x / 7 + c) + np.sin(y / 11 + 2 * c))
        return self.feed(planes * 255 if self.dtype == "uint8" else planes)


def _fixed(sides: Sequence[object]) -> Size | None:
    height, width = sides
    return (width, height) if isinstance(width, int) and isinstance(height, int) and min(width, height) > 0 else None


@dataclass(frozen=True)
class InputPlacement:
    """Where a view of the picture lies in the model's input."""

    input_size: Size
    rect: Rect


@dataclass(frozen=True)
class Preparation:
    size: Size
    resize: Resize
    crop_fraction: float
    interpolation: Interpolation
    scaled_decode: bool
    channels: Literal["rgb", "bgr"]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]

    def scale(self, width: int, height: int) -> float:
        """The factor by which a picture of this size is resized to lie within the input."""
        if self.resize == "fit":
            return min(max(self.size) / max(width, height), min(self.size) / min(width, height))
        return min(self.size[0] / width, self.size[1] / height)

    def apply(
        self, image: Image.Image, signature: InputSignature, fitted: bool = False
    ) -> tuple[Tensors, InputPlacement]:
        """The model's inputs, and where the image lies in them. A `fitted` image has been through `fit` already."""
        image, rect = self._framed(image if fitted else self.fit(image))
        pixels = np.atleast_3d(np.asarray(image if signature.channels == 3 else image.convert("L")))
        planes = pixels.transpose(2, 0, 1)[:: 1 if self.channels == "rgb" else -1]
        if signature.dtype != "uint8":
            mean, std = np.array([self.mean, self.std], np.float32)[:, : signature.channels, None, None] * 255
            planes = planes.astype(np.float32, order="C")
            planes -= mean
            planes /= std
        return signature.feed(planes), InputPlacement(image.size, rect)

    def reduction(self, width: int, height: int) -> int:
        """By how much a picture may be shrunk as it is decoded, whichever way up, and still be larger than needed."""
        if not self.scaled_decode:
            return 1
        side = min(width, height) if self.resize in ("crop", "stretch") else max(width, height)
        needed = max(self.size) / (self.crop_fraction if self.resize == "crop" else 1)
        return next((factor for factor in (8, 4, 2) if side / factor >= _OVERSAMPLING * needed), 1)

    def fit(self, image: Image.Image) -> Image.Image:
        size, region = self.size, None
        if self.resize == "crop":
            region = self._centre(*image.size)
        elif self.resize != "stretch":
            scale = self.scale(*image.size)
            # To the same whole pixels as the makers: Ultralytics rounds, transformers truncates the longer side.
            width, height = (
                int(side * scale + (1e-6 if self.resize == "fit" and side == max(image.size) else 0.5))
                for side in image.size
            )
            size = max(width, 1), max(height, 1)
        return image.resize(size, Image.Resampling[self.interpolation.upper()], region, _REDUCING_GAP)

    def _framed(self, image: Image.Image) -> tuple[Image.Image, Rect]:
        size = image.size
        if self.resize != "letterbox" or size == self.size:
            return image, (0, 0, *size)
        left, top = (self.size[0] - size[0]) // 2, (self.size[1] - size[1]) // 2
        canvas = Image.new("RGB", self.size, _LETTERBOX_GREY)
        canvas.paste(image, (left, top))
        return canvas, (left, top, left + size[0], top + size[1])

    def _centre(self, *sides: int) -> tuple[float, float, float, float]:
        """What resizing and then cropping the centre would keep, to the same whole pixels as torchvision."""
        scale = max(int(wanted / self.crop_fraction) / side for wanted, side in zip(self.size, sides, strict=True))
        spans = []
        for wanted, side in zip(self.size, sides, strict=True):
            resized = int(side * scale + 1e-6)
            start = round((resized - wanted) / 2)
            spans.append((start * side / resized, (start + wanted) * side / resized))
        (x0, x1), (y0, y1) = spans
        return x0, y0, x1, y1
