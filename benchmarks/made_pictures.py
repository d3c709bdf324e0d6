"""Faults that are made in real pictures, and bare ground that is made from nothing."""

import io
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIZE = (960, 720)


def photographed(pixels, rng, noise=1.5, quality=85):
    """A JPEG, with a sensor's noise."""
    pixels = np.asarray(pixels, np.float32)
    noisy = pixels + noise * rng.standard_normal((*pixels.shape[:2], 1), np.float32)
    Image.fromarray(noisy.clip(0, 255).round().astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def stamped(image, text="2031-05-17 14:03:22  CAM 1"):
    image = image.copy()
    ImageDraw.Draw(image).text((8, 8), text, "white", font_size=image.height // 20)
    return image


def defocused(image, share):
    """The blur's standard deviation is this share of the longer side."""
    return image.filter(ImageFilter.GaussianBlur(share * max(image.size)))


def smeared(image, share, angle_deg):
    """The camera moved by this share of the longer side while the shutter was open."""
    length = round(share * max(image.size))
    padded = np.pad(np.asarray(image), ((length, length), (length, length), (0, 0)), "reflect")
    total = np.zeros((image.height, image.width, 3), np.uint16)
    for step in range(length):
        top, left = (length + round(step * turn(math.radians(angle_deg))) for turn in (math.sin, math.cos))
        total += padded[top : top + image.height, left : left + image.width]
    return Image.fromarray((total / length).round().astype(np.uint8))


def exposed(image, mean):
    """Scaled until its mean would be this, had nothing been clipped."""
    pixels = np.asarray(image, np.float32)
    return (pixels * mean / pixels.mean()).clip(0, 255)


def covered(image, share, level):
    pixels = np.array(image)
    pixels[:, : round(share * image.width)] = level
    return pixels


def lens_cap(rng, size=SIZE):
    """As automatic gain shows it: dark, tinted and grainy, and brighter to one side."""
    tint = rng.uniform(6, 28) * rng.uniform(0.85, 1.15, 3) * np.linspace(0.85, 1.15, size[0])[:, None]
    grain = _lumps(rng, size, rng.choice([1, 2])) * rng.uniform(2, 10)
    return Image.fromarray((tint + grain).clip(0, 255).astype(np.uint8))


def snow(rng, size=SIZE):
    drifts = sum(_lumps(rng, size, cell) * cell**0.6 for cell in (4, 16, 64, 256)) * rng.uniform(0.05, 0.3)
    return rng.uniform(170, 242) * np.array([0.97, 0.99, 1.02]) + drifts


def water(rng, size=SIZE):
    rows, columns = np.ogrid[: size[1], : size[0]]
    angle, wavelength = rng.uniform(0, math.pi), rng.uniform(20, 150)
    phase = 2 * math.pi * (rows * math.sin(angle) + columns * math.cos(angle)) / wavelength
    swell = np.sin(phase[..., None] + _lumps(rng, size, 100)) * rng.uniform(0, 6)
    return rng.uniform(0.6, 1.8) * np.array([30, 65, 90]) + swell + _lumps(rng, size, 3) * rng.uniform(0, 3)


def plain_ground(rng, size=SIZE):
    """What a user's test might paint: one colour, in soft patches or none."""
    patches = _lumps(rng, size, rng.choice([8, 16, 32, 64])) * rng.choice([0, 2, 4, 8])
    return rng.uniform(0.7, 1.6) * np.array([70, 110, 55]) + patches


def _lumps(rng, size, cell):
    """Smooth noise with a standard deviation of about one."""
    coarse = rng.standard_normal((size[1] // cell + 2, size[0] // cell + 2), np.float32)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))[..., None]
