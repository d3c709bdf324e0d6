"""Generated aerial pictures with planted people, so that a detector's answers can be checked."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageChops, ImageDraw

Box = tuple[int, int, int, int]  # x0, y0, x1, y1

PERSON_PX = 30  # head to foot, lying down
_GROUND = [(52, 74, 40), (84, 108, 56), (112, 126, 68), (146, 138, 92), (134, 112, 84)]  # scrub, grass, bare soil
_JACKETS = [(205, 40, 40), (245, 120, 25), (35, 85, 200), (215, 55, 150), (20, 165, 200)]


@dataclass(frozen=True)
class Scene:
    jpeg: bytes
    targets: list[Box]


def scene(seed: int, size: tuple[int, int] = (1920, 1080)) -> Scene:
    """Rough pasture with a track, trees and one to three people. At the default size it is about 0.3 MB."""
    if min(size) < 4 * PERSON_PX:
        raise ValueError(f"a scene needs at least {4 * PERSON_PX} pixels a side, not {size}")
    rng = np.random.default_rng(seed)
    image = _terrain(rng, size)
    count = int(rng.integers(1, 4))
    lane = size[0] / count  # one each, so that no two touch
    places = [
        (lane * i + rng.uniform(0.6 * PERSON_PX, lane - 0.6 * PERSON_PX), rng.uniform(PERSON_PX, size[1] - PERSON_PX))
        for i in range(count)
    ]
    targets = [plant(rng, ImageDraw.Draw(image), x, y) for x, y in places]
    image = ImageChops.add(image, _noise(rng, size, 3, spread=11).convert("RGB"), offset=-128)  # tufts and stones
    image.save(jpeg := io.BytesIO(), "JPEG", quality=75)
    return Scene(jpeg.getvalue(), targets)


def found(targets: list[Box], output: Any) -> int:
    """How many targets a detector's output boxes. A box must be centred on the target and not far larger."""
    boxes = [detection["box"] for detection in output["detections"]] if output else []
    centres = [((x0 + x1) / 2, (y0 + y1) / 2) for x0, y0, x1, y1 in boxes if max(x1 - x0, y1 - y0) <= 3 * PERSON_PX]
    return sum(any(x0 <= x <= x1 and y0 <= y <= y1 for x, y in centres) for x0, y0, x1, y1 in targets)


def _noise(rng: np.random.Generator, size: tuple[int, int], grain_px: int, spread: float) -> Image.Image:
    """Smooth grey noise around 128."""
    values = rng.standard_normal((size[1] // grain_px + 2, size[0] // grain_px + 2), np.float32) * spread + 128
    return Image.fromarray(values.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def _terrain(rng: np.random.Generator, size: tuple[int, int]) -> Image.Image:
    width, height = small = size[0] // 3, size[1] // 3  # drawn small, for speed and soft edges
    dryness = _noise(rng, small, 150, spread=75)
    for grain_px in (40, 12, 4):
        dryness = Image.blend(dryness, _noise(rng, small, grain_px, spread=50), 0.2)
    levels = np.linspace(70, 186, len(_GROUND))
    dryness.putpalette(
        bytes(int(np.interp(i, levels, band)) for i in range(256) for band in zip(*_GROUND, strict=True))
    )
    image = dryness.convert("RGB")
    draw = ImageDraw.Draw(image)
    xs = np.linspace(0, width, 60)
    ys = height * (rng.uniform(0.2, 0.8) + 0.15 * np.sin(xs / width * rng.uniform(2, 6) + rng.uniform(0, 6)))
    for rut in (0, 8):
        draw.line(np.column_stack([xs, ys + rut]).ravel().tolist(), (158, 142, 108), width=3)
    for copse in rng.uniform((0, 0), small, (width * height // 40_000 + 1, 2)):
        for tree in rng.normal(copse, 28, (10, 2)):
            for shift, colour in [(3, (30, 42, 28)), (0, (44, 70, 36)), (-1, (62, 92, 46))]:  # shadow, crown, sunlit
                for x, y in rng.normal(tree + shift, 3, (6, 2)):
                    radius = 2 if shift < 0 else 5
                    draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
    return image.resize(size, Image.Resampling.BILINEAR)


def plant(rng: np.random.Generator, draw: ImageDraw.ImageDraw, x: float, y: float) -> Box:
    """Draw a person in a bright jacket, lying at any angle."""
    angle = rng.uniform(0, 2 * np.pi)
    along = PERSON_PX * np.array([np.cos(angle), np.sin(angle)])
    jacket = _JACKETS[rng.integers(len(_JACKETS))]
    for start, end, width, colour in [
        (-0.5, 0, 7, (45, 50, 70)),
        (0, 0.36, 10, jacket),
        (0.36, 0.5, 5, (190, 145, 115)),
    ]:
        draw.line([*(start * along + (x, y)), *(end * along + (x, y))], colour, width)
    half_x, half_y = np.abs(along) / 2 + np.abs(along[::-1]) / 6
    return round(x - half_x), round(y - half_y), round(x + half_x), round(y + half_y)
