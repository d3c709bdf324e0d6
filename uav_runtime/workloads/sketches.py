"""The test picture, and the sketch of a workload's answer to it, by which two machines are compared.

A model is sketched by its input and its raw outputs, before any threshold. So two machines that both find nothing in
the picture agree only if they compute the same scores.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]  # not from `boxes`, which would load the picture libraries into the daemon
Sketch = dict[str, bytes]  # by tensor

INPUT = ""  # its name in a sketch, which no output of a model can have
ROWS, COLUMNS = 16, 10  # of each tensor's sketch
SAME_MODEL_ERROR = 0.05  # relative; leaves room for a GPU's half precision


def trial_picture() -> bytes:
    """A PPM of mottled ground and three bright objects. Whole numbers make it the same on every machine."""
    y, x, channel = np.ogrid[:192, :256, :3]
    pixels = 70 + abs((x + 2 * y + 40 * channel) % 96 - 48) + (x * x * 7 + y * y * 13 + x * y * (3 + channel)) % 23
    for colour, (left, top, width, height) in enumerate([(40, 30, 14, 28), (120, 110, 30, 14), (190, 60, 18, 18)]):
        pixels[top : top + height, left : left + width] = 255 * np.eye(3, dtype=int)[colour]
    return b"P6 256 192 255\n" + bytes(pixels.astype(np.uint8))


def sketch(tensors: Mapping[str, Array]) -> Sketch:
    """Each tensor is cut down to some of its rows, with their greatest and their mean, so that no peak is missed."""
    sketched = {}
    for name, tensor in tensors.items():
        rows = np.moveaxis(tensor, int(np.argmax(tensor.shape)), 0)
        rows = rows.reshape(len(rows), -1) if rows.size else np.zeros((1, 1))
        rows = rows[:, _spread(rows.shape[1], COLUMNS)].astype(np.float32)
        picked = np.linspace(0, len(rows) - 1, ROWS - 2).astype(int)
        sketched[name] = np.vstack([rows[picked], rows.max(axis=0), rows.mean(axis=0)]).astype("<f4").tobytes()
    return sketched


def _spread(count: int, most: int) -> list[int]:
    """The first columns hold a detector's box and objectness, so they are always taken."""
    first = most // 2
    return list(range(count)) if count <= most else [*range(first), *np.linspace(first, count - 1, first).astype(int)]


def is_blank(sketched: Sketch) -> bool:
    """Whether the outputs show nothing at all, as those of a model that applies its own threshold may."""
    return not any(_values(data).any() for name, data in sketched.items() if name != INPUT)


def difference(ours: Sketch, theirs: Sketch) -> float:
    """Relative, in the tensor where it is greatest."""
    if not ours or {name: len(each) for name, each in ours.items()} != {n: len(each) for n, each in theirs.items()}:
        return np.inf
    errors = [relative_error(_values(theirs[name]), _values(data)) for name, data in ours.items()]
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


def _values(data: bytes) -> Array:
    return np.frombuffer(data, "<f4").reshape(ROWS, -1).astype(float)


def relative_error(expected: Array, given: Array) -> float:
    """Taken for each column and then averaged, or a detector's coordinates would drown out its small scores."""
    along = int(np.argmax(expected.shape))
    with np.errstate(invalid="ignore"):
        return float(np.mean(np.abs(expected - given).mean(along) / (np.abs(expected).mean(along) + 1e-6)))
