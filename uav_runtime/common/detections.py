"""What a workload says is in a picture."""

import reprlib
from typing import Any, cast

import msgspec

MAX_LABEL_CHARS = 200  # A user's function may give any text, and the page lists every label.


class Detection(msgspec.Struct, array_like=True, gc=False):
    """One thing in a picture. The results store keeps a hash of these fields, so a change needs a new store format."""

    label: str
    score: float | None = None
    box: list[float] | None = None  # x0, y0, x1, y1 in the upright picture's pixels; a classifier gives none

    def as_output(self) -> dict[str, object]:
        """As a client finds it in `result.output`."""
        return {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}


def detections_in(output: Any, most: int | None = None) -> list[Detection]:
    """The first `most` of the detections in any workload's JSON-like output, or a classifier's best class.

    A user's function may return anything. An entry that has no label becomes a detection with its text for a label.
    """
    if not isinstance(output, dict):
        return []
    entries, classes = output.get("detections"), output.get("classes")
    if isinstance(entries, list) and entries:
        return [_read(each) for each in entries[:most]]
    if entries:
        return [_read(entries if isinstance(entries, dict) else {"detections": entries})]
    best = classes[0] if classes and isinstance(classes, list) else None
    return [_read(best)] if isinstance(best, dict) and "label" in best else []


def size_in(output: Any) -> tuple[float, float] | None:
    """The picture's width and height, if the output gives them."""
    sides = (output.get("width"), output.get("height")) if isinstance(output, dict) else (None, None)
    return cast(tuple[float, float], sides) if all(map(_is_number, sides)) else None


def _read(entry: Any) -> Detection:
    fields = entry if isinstance(entry, dict) else {}
    label, score, box = fields.get("label", entry), fields.get("score"), fields.get("box")
    return Detection(
        (label if isinstance(label, str) else reprlib.repr(label))[:MAX_LABEL_CHARS],
        score if _is_number(score) else None,
        box if isinstance(box, list) and len(box) == 4 and all(map(_is_number, box)) else None,
    )


def _is_number(value: Any) -> bool:
    """True and False are not, and neither are NaN and values too large to mean anything."""
    return type(value) in (int, float) and abs(value) < 1e12
